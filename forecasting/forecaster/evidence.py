"""Backtest forecasts beside their truths: what ensemble weights and calibration learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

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
    series_weight: np.ndarray | None = None
    """How much the row's series counts in the scores, if the pipeline has a `weight`. Calibration takes no notice."""
    effective_series: float | None = None
    """Set by `weighted`: as many series of equal weight would be as much evidence."""
    unit: np.ndarray | float = 1.0
    """With several targets, the usual scale of the row's own."""

    def weighted(self) -> "Evidence":
        """With the series' weights in `weight`, as the scores have them."""
        if self.series_weight is None or not self.series_weight.any():
            return self
        relative = self.series_weight / self.series_weight.mean()
        totals = np.bincount(self.series, relative)
        effective = float(totals.sum() ** 2 / (totals**2).sum())  # Kish's effective sample size.
        return replace(self, weight=self.weight * relative, series_weight=None, effective_series=effective)

    def relative_variance(self, horizon: int) -> float:
        """About the relative variance of what the rows show. Many series in one window still show one regime."""
        windows = len(np.unique(self.period)) / horizon
        series = self.effective_series or len(np.unique(self.series))
        return (1 + _SERIES_PER_REGIME / (series * horizon**0.5)) / windows
