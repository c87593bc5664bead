"""Where models run."""

from forecasting.errors import ForecastingError

_CPU_CELLS = 2_000_000
_GPU_BYTES_PER_CELL = 256
"""Room for the many float64 copies that a batch passes through, and for other work on the device."""


def resolve_device(wanted: str) -> str:
    """`cpu` or `cuda`, for a pipeline's `device`."""
    if wanted == "cpu":
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda":
        raise ForecastingError(
            "The pipeline has 'device: cuda', but torch finds no CUDA device. "
            "Check the driver with nvidia-smi, or set 'device: auto'."
        )
    return "cpu"


def batch_size(cells_each: int, device: str) -> int:
    """How many items to work on at once: what suits a CPU's cache, or a small share of a GPU's memory."""
    cells = _CPU_CELLS
    if device != "cpu":
        import torch

        cells = torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_CELL
    return max(1, cells // cells_each)
