"""Statistics that pass over missing values."""

import numpy as np


def mean_of(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of what is not NaN, and NaN where all is. Unlike numpy's, it gives no warning."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(present, values, 0).sum(axis) / present.sum(axis)


def median_of(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The median of what is not NaN, and NaN where all is. Unlike numpy's, it gives no warning."""
    ordered, count = np.sort(values, axis), (~np.isnan(values)).sum(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, middle, axis) for middle in (np.maximum(count - 1, 0) // 2, count // 2))
    return ((low + high) / 2).squeeze(axis)
