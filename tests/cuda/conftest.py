from contextlib import nullcontext

import pytest

from forecasting.models.device import resolve_device
from tests.cuda.emulation import emulated_cuda


@pytest.fixture
def cuda():
    """The machine's GPU, or else an emulated one."""
    with nullcontext() if resolve_device("auto") == "cuda" else emulated_cuda():
        yield
