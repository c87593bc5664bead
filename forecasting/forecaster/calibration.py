"""Corrections learned from backtest residuals: intervals that hold their level, and a mean without bias."""

from typing import Self

import numpy as np

from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.models.contract import LEVELS, MEDIAN, Forecast
from forecasting.models.levels import expectation, interpolate, pinball
from forecasting.records import Record

_TAILS = (0.01, 0.1)
"""The intervals that are calibrated: the 98% and the 80% one. Narrower ones follow the latter."""
_FACTORS = np.linspace(np.log(0.4), np.log(4), 47)
_LOW, _HIGH = LEVELS.index(0.1), LEVELS.index(0.9)


def _shrunk(estimate: np.ndarray, variance: float) -> np.ndarray:
    """An estimate within its own noise is nearly dropped; one far outside is kept."""
    return estimate**3 / (estimate**2 + variance)


def _stretch(evidence: Evidence, quantiles: np.ndarray, tail: float, groups: np.ndarray) -> np.ndarray:
    """For each group of steps, the log of the factor on an interval's width that makes it hold its level.

    Both sides share the factor: misses on one side alone mostly show a passing shift, not a wrong shape.
    """
    median, ends = quantiles[:, [MEDIAN]], quantiles[:, [LEVELS.index(tail), -1 - LEVELS.index(tail)]]
    # An end that rests on the floor says nothing about width.
    rows, sides = np.nonzero((ends != median) & (ends > evidence.floor[:, None]))
    needed = (evidence.truth[:, None] - median)[rows, 0] / (ends - median)[rows, sides]
    bins = len(_FACTORS) + 1
    cells = groups[rows] * bins + np.searchsorted(_FACTORS, np.log(needed.clip(min=1e-9)))
    counts = np.bincount(cells, minlength=(groups.max() + 1) * bins).reshape(-1, bins)
    # Each group leans on the others.
    shares = (counts + counts.mean(0)).cumsum(1)
    enough = shares[:, -1] * tail >= 3
    return enough * np.array([np.interp((1 - tail) * row[-1], row[:-1], _FACTORS) for row in shares])


def _lift(evidence: Evidence, quantiles: np.ndarray, horizon: int) -> float:
    """The mean's shortfall in widths of the 80% interval, as far as successive stretches of time agree on it."""
    # Large series count for more, as in a total, but no few of them decide.
    weight = np.minimum(evidence.weight, np.quantile(evidence.weight, 0.1))
    stretch = (evidence.period - evidence.period.min()) * 6 // (np.ptp(evidence.period) + 1)
    widths = np.bincount(stretch, (quantiles[:, _HIGH] - quantiles[:, _LOW]) * weight)
    if not widths.any():
        return 0.0
    shortfalls = np.bincount(stretch, (evidence.truth - expectation(quantiles)) * weight)
    lifts = shortfalls[widths > 0] / widths[widths > 0]
    variance = lifts.var() / len(lifts) + 0.03**2 * evidence.relative_variance(horizon)
    return float(_shrunk(np.asarray(np.median(lifts)), variance).clip(-0.25, 0.25))


class Calibration(Record):
    steps: tuple[float, ...] = (0.0,)
    stretches: tuple[tuple[float, ...], ...] = ((0.0,),) * len(_TAILS)
    """For each interval and each of `steps`, the log of the factor on the distance from the median."""
    lift: float = 0.0
    """Added to the mean, in widths of the 80% interval."""
    rounded: bool = False
    """The quantiles of small counts are whole numbers."""

    @classmethod
    def learn(cls, evidence: Evidence, quantiles: np.ndarray, horizon: int, whole: bool) -> Self:
        """From the blend's `quantiles` (rows, LEVELS) for the rows of `evidence`."""
        if not len(evidence.truth):
            return cls()
        variance = 0.6**2 * evidence.relative_variance(horizon) + 0.1**2
        groups = np.unique((3 * (evidence.step / horizon) ** 0.5).astype(int), return_inverse=True)[1]
        stretched = cls(
            steps=tuple(np.bincount(groups, evidence.step) / np.bincount(groups)),
            stretches=tuple(tuple(_shrunk(_stretch(evidence, quantiles, tail, groups), variance)) for tail in _TAILS),
        )
        quantiles = np.maximum(stretched._stretched(quantiles, evidence.step), evidence.floor[:, None])
        plain, rounded = (
            pinball(evidence.truth, each, LEVELS) @ evidence.weight for each in (quantiles, quantiles.round())
        )
        update = {"lift": _lift(evidence, quantiles, horizon), "rounded": bool(whole and rounded < 0.995 * plain)}
        return stretched.model_copy(update=update)

    def _stretched(self, quantiles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        outer, inner = (np.interp(np.arange(steps.max() + 1), self.steps, row)[:, None] for row in self.stretches)
        inwardness = np.interp(np.minimum(LEVELS, LEVELS[::-1]), _TAILS, (0, 1))
        factors = np.exp(outer + (inner - outer) * inwardness)
        median = quantiles[..., MEDIAN, None]
        stretched = median + (quantiles - median) * factors[steps]
        for level in (1, 0):
            np.minimum(stretched[..., level], stretched[..., level + 1], out=stretched[..., level])
            np.maximum(stretched[..., -1 - level], stretched[..., -2 - level], out=stretched[..., -1 - level])
        return stretched

    def apply(
        self, quantiles: np.ndarray, failed: np.ndarray, floors: np.ndarray, output: Output
    ) -> tuple[Forecast, np.ndarray]:
        """The forecast and its median, from raw `quantiles` (series, horizon, LEVELS)."""

        def bounded(values: np.ndarray) -> np.ndarray:
            return values.clip(floors.reshape(-1, *[1] * (values.ndim - 1)), output.high, out=values)

        quantiles = bounded(self._stretched(quantiles, np.arange(quantiles.shape[1])))
        mean = expectation(quantiles) + self.lift * (quantiles[..., _HIGH] - quantiles[..., _LOW])
        wanted, median = interpolate(quantiles, LEVELS, output.levels), quantiles[..., MEDIAN].copy()
        if self.rounded:
            wanted, median = wanted.round(), median.round()
        return Forecast(bounded(mean), bounded(wanted), failed), bounded(median)
