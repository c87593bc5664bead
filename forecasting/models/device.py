"""Where models run."""

import logging
from functools import cache
from typing import TYPE_CHECKING, Any

from forecasting.errors import ForecastingError

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

_CPU_CELLS = 2_000_000
_GPU_BYTES_PER_CELL = 256
"""Room for the many float64 copies that a batch passes through, and for other work on the device."""
_REQUIREMENTS = "CUDA 13 needs driver 580 or later and a card of compute capability 7.5 or later; see nvidia-smi."


def as_array(values: "Tensor") -> Any:
    """The same memory as an array of NumPy or, on CUDA, of CuPy. XGBoost takes no tensors."""
    if not values.is_cuda:
        return values.numpy()
    import cupy

    return cupy.from_dlpack(values)


def _cuda_fault() -> str | None:
    """Why a small computation on CUDA fails, if it does.

    `torch.cuda.is_available` cannot tell: it hides an old driver, and accepts a card for which torch has no kernels.
    """
    import torch

    try:
        ones = torch.ones(2, 2, device="cuda")
        as_array(ones @ ones).copy().tolist()  # Reading the result waits for the kernels, and so for their errors.
    except Exception as error:  # Each library has errors of its own, and a torch without CUDA raises AssertionError.
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def unused_gpu(wanted: str) -> str | None:
    """Why `device: auto` leaves this machine's GPU unused. None if it uses it, or there is none."""
    return _cuda_fault() if wanted == "auto" and _has_gpu() else None


def _has_gpu() -> bool:
    """Also one that torch cannot use, since it asks the driver and not CUDA."""
    import torch

    return torch.cuda.device_count() > 0


@cache
def _warn_once(fault: str) -> None:
    log.warning("Computing on the CPU, since this machine's GPU cannot be used: %s. %s", fault, _REQUIREMENTS)


def resolve_device(wanted: str) -> str:
    """`cpu` or `cuda`, for a pipeline's `device`."""
    if wanted == "cpu" or (wanted == "auto" and not _has_gpu()):
        return "cpu"
    if not (fault := _cuda_fault()):
        return "cuda"
    if wanted == "cuda":
        raise ForecastingError(
            f"The pipeline has 'device: cuda', but no CUDA device works: {fault}. {_REQUIREMENTS} "
            "To use the CPU instead, set 'device: auto'."
        )
    _warn_once(fault)
    return "cpu"


def batch_size(cells_each: int, device: str) -> int:
    """How many items to work on at once: what suits a CPU's cache, or a small share of a GPU's memory."""
    cells = _CPU_CELLS
    if device != "cpu":
        import torch

        cells = torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_CELL
    return max(1, cells // cells_each)
