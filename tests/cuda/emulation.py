"""A CUDA device for machines that have none.

Tensors stay in host memory, and their storage is marked as being on the device. The emulation refuses what CUDA
refuses, such as mixed devices, and rounds differently from the CPU, as a GPU does. It holds for one thread, and says
nothing of kernels, speed or memory.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xgboost
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from forecasting.models.device import resolve_device

aten = torch.ops.aten
_PROPERTIES = SimpleNamespace(name="Emulated GPU", total_memory=16 * 2**30, major=9, minor=0)
_MAY_MIX_DEVICES = {"copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}
_SUMS = {aten.sum, aten.nansum, aten.mean}
_PRODUCTS = {aten.mm, aten.bmm, aten.mv, aten.dot, aten.addmm}


class DeviceFault(BaseException):
    """What would fail on a GPU. It is no Exception, so that the code's own fallbacks cannot hide it."""


def _on_device(tensor):
    return getattr(tensor.untyped_storage(), "on_cuda", False)


def _device_of(tensor):
    return torch.device("cuda:0") if _on_device(tensor) else tensor.device


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_cuda = True
    return result


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _names_cuda(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def _parallel_scan(values, axis):
    """A cumulative sum by doubling strides. Adding a zero may change such a sum, which it never does on a CPU."""
    sums, stride = values.transpose(axis, 0).clone(), 1
    while stride < len(sums):
        sums[stride:] = sums[stride:] + sums[:-stride]
        stride *= 2
    return sums.transpose(0, axis).contiguous()


class _OtherRounding(TorchDispatchMode):
    """Sums run backwards, cumulative ones in parallel, and a division by a number multiplies by its reciprocal."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, operation = kwargs or {}, func.overloadpacket
        if operation in _PRODUCTS:
            *bias, left, right = args
            if not left.is_floating_point():
                raise DeviceFault("CUDA multiplies no matrices of integers.")
            return func(*bias, left.flip(-1), right.flip(-min(2, right.dim())), **kwargs)
        if operation in _SUMS and args[0].is_floating_point():
            axes = args[1] if len(args) > 1 and args[1] else range(args[0].dim())
            return func(args[0].flip(list(axes)), *args[1:], **kwargs)
        if operation is aten.cumsum and args[0].is_floating_point():
            return _parallel_scan(args[0].to(kwargs.get("dtype") or args[0].dtype), args[1])
        if func is aten.div.Tensor and not isinstance(args[1], Tensor) and args[1]:
            return args[0] * (1 / args[1])
        return func(*args, **kwargs)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_cuda = _names_cuda(device)
        return generator

    def __init__(self, device="cpu"):
        pass


class _Devices(TorchFunctionMode):
    """Tracks which tensors are on the device."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._move(name, *args, **kwargs)
        if name in ("device", "_parse_to"):
            return func(*args, **kwargs)

        inputs = _tensors(args, kwargs)
        if (device := kwargs.get("device")) is not None:
            if on_cuda := _names_cuda(device):
                kwargs = kwargs | {"device": "cpu"}
        elif on_cuda := any(map(_on_device, inputs)):
            self._check(name, args, inputs)
        if (generator := kwargs.get("generator")) and getattr(generator, "on_cuda", False) != on_cuda:
            raise DeviceFault(f"{name} got a generator of another device.")
        if not on_cuda or name in _MAY_MIX_DEVICES:
            return func(*args, **kwargs)
        with _OtherRounding():
            result = func(*args, **kwargs)
        # On a GPU, `as_tensor` copies where the CPU would share the memory.
        return _marked(result.clone() if name == "as_tensor" else result)

    @staticmethod
    def _attribute(getter, tensor):
        faked = {"device": _device_of(tensor), "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", None)
        return faked[name] if name in faked and _on_device(tensor) else getter(tensor)

    @staticmethod
    def _move(name, tensor, *args, **kwargs):
        if name != "to":
            device, dtype = name, None
        elif args and isinstance(args[0], Tensor):
            device, dtype = _device_of(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        on_cuda = _names_cuda(device := device or _device_of(tensor))
        copy = kwargs.get("copy", False) or on_cuda != _on_device(tensor)
        moved = tensor.to("cpu" if on_cuda else device, dtype or tensor.dtype, copy=copy)
        return _marked(moved) if on_cuda else moved

    @staticmethod
    def _check(name, args, inputs):
        """For a call with some input on the device. Single numbers and indices may come from the host."""
        if name in ("numpy", "__array__"):
            raise DeviceFault("NumPy cannot read a tensor on the device.")
        if name in ("__getitem__", "__setitem__"):
            inputs = _tensors(args[0], args[2:])
        if name not in _MAY_MIX_DEVICES and any(tensor.dim() and not _on_device(tensor) for tensor in inputs):
            raise DeviceFault(f"{name} got tensors on both the device and the host.")


class _DeviceArray(np.ndarray):
    """Stands for an array of CuPy."""


def _from_dlpack(tensor):
    if not tensor.is_cuda:
        raise DeviceFault("CuPy cannot read a tensor on the host.")
    return tensor.cpu().numpy().view(_DeviceArray)


class _Matrix(xgboost.QuantileDMatrix):
    def __init__(self, rows, **options):
        self.on_cuda = isinstance(rows, _DeviceArray)
        super().__init__(rows, **options)


class _Booster(xgboost.Booster):
    """It computes on the CPU, but once it is given the device, it takes rows only from there."""

    on_cuda = False

    def __init__(self, params=None, cache=None, model_file=None):
        super().__init__(self._without_device(params or {}), cache, model_file)

    def set_param(self, params, value=None):
        super().set_param(self._without_device(params) if isinstance(params, dict) else params, value)

    def boost(self, rows, iteration, *, grad, hess):
        self._require_same_device(rows.on_cuda, isinstance(grad, _DeviceArray), isinstance(hess, _DeviceArray))
        super().boost(rows, iteration, grad=grad, hess=hess)

    def inplace_predict(self, rows, **options):
        self._require_same_device(isinstance(rows, _DeviceArray))
        return super().inplace_predict(rows, **options)

    def _without_device(self, settings):
        if "device" in settings:
            self.on_cuda = _names_cuda(settings["device"])
        return {name: value for name, value in settings.items() if name != "device"}

    def _require_same_device(self, *on_cuda):
        if set(on_cuda) != {self.on_cuda}:
            raise DeviceFault("XGBoost would copy rows between the host and the device.")


@contextmanager
def emulated_cuda():
    """In this block torch, CuPy and XGBoost seem to have one GPU."""
    if resolve_device("auto") == "cuda":
        pytest.skip("there is a real GPU, and the caches of the models would mix its tensors with emulated ones")
    cupy = pytest.importorskip("cupy", reason="CuPy is installed only on Linux")
    with pytest.MonkeyPatch.context() as patch, torch.backends.cudnn.flags(enabled=False), _Devices():
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "get_device_properties", lambda device=None: _PROPERTIES)
        patch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
        patch.setattr(torch, "Generator", _Generator)
        patch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # Else Chronos moves its weights in other threads.
        patch.setattr(cupy, "from_dlpack", _from_dlpack)
        patch.setattr(xgboost, "QuantileDMatrix", _Matrix)
        patch.setattr(xgboost, "Booster", _Booster)
        yield
