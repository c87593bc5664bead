"""How a forecast follows its mean to another value."""

from typing import NamedTuple, Self

import numpy as np

LARGEST_FACTOR = 4.0
"""A mean that grows by more, as from next to nothing, takes its quantiles the rest of the way by a shift."""


class ValueRange(NamedTuple):
    """Where forecasts may lie. The arrays broadcast to (rows, horizon)."""

    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray
    """The values are amounts, which start at zero."""

    def select(self, rows: np.ndarray) -> "ValueRange":
        return ValueRange(*(values[rows] for values in self))


class MeanMove(NamedTuple):
    """Values are multiplied by `factor`, and `shift` is added. Both are (rows, horizon)."""

    factor: np.ndarray
    shift: np.ndarray

    @classmethod
    def between(cls, old: np.ndarray, new: np.ndarray, scales: np.ndarray) -> Self:
        """From one mean to another. Amounts are scaled, so that a quantile of zero stays zero. The rest is shifted."""
        ratio = np.divide(new, old, out=np.ones_like(old), where=scales & (old > 0))
        factor = ratio.clip(0, LARGEST_FACTOR)
        return cls(factor, np.where(scales & (old > 0) & (factor == ratio), 0, new - old * factor))

    def __call__(self, values: np.ndarray, limits: ValueRange) -> np.ndarray:
        """For `values` (rows, horizon, levels)."""
        moved = values * self.factor[..., None] + self.shift[..., None]
        return np.asarray(moved.clip(limits.low[..., None], limits.high[..., None], out=moved))
