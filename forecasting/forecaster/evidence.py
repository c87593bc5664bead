"""Backtest forecasts beside their truths: what ensemble weights and calibration learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

_SERIES_PER_REGIME = 20
"""With about this many series at a horizon of 1, their own noise is as large as that of the window that they share."""


@dataclass(frozen=True)
class Evidence:
    """Rows of (series, cutoff, step) with a known truth."""

    quantiles: np.ndarray
    """(rows, members, LEVELS). The rest is (rows,)."""
    truth: np.ndarray
    floor: np.ndarray
    weight: np.ndarray
    """What a unit of error costs in the metric."""
    series: np.ndarray
    step: np.ndarray
    period: np.ndarray
    before: Callable[[int], "Evidence"] = field(repr=False)
    """Gives the evidence that one of the backtest's cutoffs had: the truths known by then, without later revisions."""

    def relative_variance(self, horizon: int) -> float:
        """About the relative variance of what the rows show. Many series in one window still show one regime."""
        windows = len(np.unique(self.period)) / horizon
        return (1 + _SERIES_PER_REGIME / (len(np.unique(self.series)) * horizon**0.5)) / windows
