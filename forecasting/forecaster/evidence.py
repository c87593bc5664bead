"""Backtest forecasts beside their truths: what ensemble weights and calibration learn from."""

from typing import NamedTuple, Self

import numpy as np


class Evidence(NamedTuple):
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

    def before(self, cutoff: int) -> Self:
        """The rows whose truth was known at `cutoff`."""
        known = self.period < cutoff
        return type(self)(*(part[known] for part in self))

    def relative_variance(self, horizon: int) -> float:
        """About the relative variance of what the rows show. Many series in one window still show one regime."""
        windows = len(np.unique(self.period)) / horizon
        return (1 + 20 / (len(np.unique(self.series)) * horizon**0.5)) / windows
