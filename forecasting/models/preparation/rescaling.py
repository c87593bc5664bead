"""A reversible change of each series' values, which makes it easier to model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forecasting.models.contract import MEDIAN
from forecasting.models.preparation.profile import MOST_CYCLES, phases_of, seasonal_profile
from forecasting.panel.missing import mean_of

_MANY_NEGATIVES = 0.05
"""A series with a larger share of negative values has more than a few returns among its sales."""


@dataclass(frozen=True)
class Rescaling:
    """In the series `rows`, the true value is `shift` plus `factor` times the one that a model sees."""

    rows: np.ndarray
    factor: np.ndarray
    """(rows, phases), as is `shift`. Both repeat after `season` periods."""
    shift: np.ndarray
    season: float = 1.0
    widening: np.ndarray | None = None
    """(rows,): the factor on the width of intervals, which makes up for the noise that was taken for a season."""

    @classmethod
    def without_season(
        cls, target: np.ndarray, rows: np.ndarray, season: float, shorter: int = 1, finest: int = 1
    ) -> Self:
        """Takes a season out. It multiplies a positive series, adds to one with negative values, and else does both."""
        values = target[rows, -round(MOST_CYCLES * season) :]
        lowest = np.fmin.reduce(values, axis=1, keepdims=True)
        offset = np.where(lowest == 0, mean_of(values, 1)[:, None], 0)
        multiplies = lowest + offset > 0
        scaled = np.log(values + offset, out=values.copy(), where=multiplies)
        swings, fitted_noise = seasonal_profile(scaled, season, shorter, finest)
        factor = np.exp(swings * multiplies)
        shift = np.where(multiplies, offset * (factor - 1), swings)
        return cls(rows, factor, shift, season, np.sqrt((1 + fitted_noise) / (1 - fitted_noise)))

    @classmethod
    def made_positive(cls, target: np.ndarray) -> Self:
        """For the logarithm's sake, mirrors the series that are mostly negative, and lifts those of both signs."""
        rows = np.flatnonzero(np.fmin.reduce(target, axis=1) < 0)
        values = target[rows]
        sign = np.where((values < 0).sum(1) > (values > 0).sum(1), -1.0, 1.0)[:, None]
        values = values * sign
        mixed = (values < 0).sum(1) > _MANY_NEGATIVES * (~np.isnan(values)).sum(1)
        lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        # A whole range of room below the lowest value keeps the logarithm nearly straight.
        return cls(rows, sign, sign * np.where(mixed, lowest - (highest - lowest), 0)[:, None])

    def apply(self, target: np.ndarray) -> None:
        """Change `target` (series, periods) in place."""
        phases = phases_of(np.arange(-target.shape[1], 0), self.season)
        target[self.rows] = (target[self.rows] - self.shift[:, phases]) / self.factor[:, phases]

    def undo(self, quantiles: np.ndarray) -> None:
        """Change `quantiles` (series, steps, LEVELS) back, in place."""
        phases, part = phases_of(np.arange(quantiles.shape[1]), self.season), quantiles[self.rows]
        if self.widening is not None:
            median = part[..., MEDIAN, None]
            part = median + self.widening[:, None, None] * (part - median)
        quantiles[self.rows] = np.sort(part * self.factor[:, phases, None] + self.shift[:, phases, None], axis=-1)
