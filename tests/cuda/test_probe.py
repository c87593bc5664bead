"""What `device` does on a machine whose GPU cannot be used. The errors are those of torch and CuPy."""

import pytest
import torch

from forecasting.errors import ForecastingError
from forecasting.models import device
from forecasting.models.device import resolve_device
from tests.cuda.emulation import emulated_cuda

BROKEN = {
    "old driver": ("torch.ones", RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")),
    "old card": (
        "torch.ones",
        RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging consider"),
    ),
    "broken CuPy": ("cupy.from_dlpack", ImportError("libnvrtc.so.13: cannot open shared object file")),
}


@pytest.fixture(params=BROKEN)
def fault(request):
    """The first line of the error that the GPU gives."""
    function, error = BROKEN[request.param]

    def fail(*arguments, **options):
        raise error

    device._warn_once.cache_clear()
    with emulated_cuda(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(function, fail)
        yield str(error).splitlines()[0]


def test_a_sound_gpu_is_used_unless_the_cpu_is_asked_for(cuda):
    assert [resolve_device(wanted) for wanted in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


def test_auto_goes_on_with_the_cpu_and_says_why_once(fault, caplog):
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    (warning,) = caplog.messages
    assert fault in warning and "driver 580" in warning and "\n" not in warning


def test_requiring_cuda_fails_with_the_cause(fault):
    with pytest.raises(ForecastingError, match="nvidia-smi") as refusal:
        resolve_device("cuda")
    assert fault in str(refusal.value)


@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a GPU")
def test_without_a_gpu_auto_is_silent_and_cuda_fails(caplog):
    assert resolve_device("auto") == "cpu" and not caplog.messages
    with pytest.raises(ForecastingError, match="no CUDA device"):
        resolve_device("cuda")
