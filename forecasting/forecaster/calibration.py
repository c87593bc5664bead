"""Corrections learned from backtest residuals: intervals that hold their level, and a mean without bias."""

from typing import Self

import numpy as np

from forecasting.forecaster.ensemble import Combined
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.models.contract import FINE_LEVELS, LEVELS, MEDIAN, Forecast
from forecasting.models.levels import central_width, expectation, interpolate, mean_deviation, pinball
from forecasting.records import Record

_TAILS = (0.01, 0.1)
"""The intervals that are calibrated: the 98% and the 80% one. Narrower ones follow the latter."""
_FACTORS = np.linspace(np.log(0.4), np.log(4), 47)
"""The logarithms of the factors by which an interval can be stretched, about 5% apart."""
_FEWEST_MISSES = 3
"""An interval is calibrated only on rows enough to expect this many beyond it."""
_STEP_GROUPS = 3
"""The steps are calibrated in groups, which are narrower at the start of the horizon."""
_STRETCH_NOISE, _LEAST_STRETCH_NOISE = 0.6, 0.1
"""The standard error of a log factor, for evidence of a relative variance of 1, and for unlimited evidence."""
_PRIOR_STRETCH, _FEW_SERIES = 0.1, 20
"""Models that were fitted on few series are too sure of themselves. This is the log factor for one series before any
evidence, and half of it holds for this many."""
_TIME_BLOCKS = 6
"""The backtest is cut into this many blocks of time, to see whether a bias persists."""
_LIFT_NOISE, _LARGEST_LIFT = 0.2, 0.25
"""In widths of the 80% interval. The first is how far the mean misses in one window by a shift that will pass."""
_LARGEST_SHIFT = 0.05
"""The lift moves the mean by at most this share of its height above the floor. A skewed forecast's interval is several
times that height, and most of a large bias in a backtest is a shift that passes, or that the final fit learns."""
_SHARE_ON_FLOOR, _NEAR_FLOOR = 0.02, 0.1
"""Where this share of the truths rests on the floor, lower quantiles within so many widths of it are put on it."""
_WEIGHT_CAP = 0.1
"""Weights fall with a series' size. Capped at this quantile, series count by size, but the largest count alike."""
_ROUNDING_GAIN = 0.995
"""Quantiles of counts are rounded if that brings the loss below this share."""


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
    # The mean counts of all groups are added to each, which steadies a group with few rows.
    shares = (counts + counts.mean(0)).cumsum(1)
    enough = shares[:, -1] * tail >= _FEWEST_MISSES
    return enough * np.array([np.interp((1 - tail) * row[-1], row[:-1], _FACTORS) for row in shares])


def _lift(evidence: Evidence, mean: np.ndarray, width: np.ndarray, horizon: int) -> float:
    """The mean's shortfall in widths of the 80% interval, as far as successive blocks of time agree on it."""
    weight = np.minimum(evidence.weight, np.quantile(evidence.weight * evidence.unit, _WEIGHT_CAP) / evidence.unit)
    block = (evidence.period - evidence.period.min()) * _TIME_BLOCKS // (np.ptp(evidence.period) + 1)
    widths = np.bincount(block, width * weight)
    if not widths.any():
        return 0.0
    shortfalls = np.bincount(block, (evidence.truth - mean) * weight)
    lifts = shortfalls[widths > 0] / widths[widths > 0]
    variance = lifts.var() / len(lifts) + _LIFT_NOISE**2 * evidence.relative_variance(horizon)
    return float(_shrunk(np.asarray(np.median(lifts)), variance).clip(-_LARGEST_LIFT, _LARGEST_LIFT))


def _gains_by_rounding(evidence: Evidence, quantiles: np.ndarray) -> bool:
    quantiles = np.maximum(quantiles, evidence.floor[:, None])
    plain, rounded = (
        pinball(evidence.truth, each, LEVELS) @ evidence.weight for each in (quantiles, quantiles.round())
    )
    return bool(rounded < _ROUNDING_GAIN * plain)


def _drifted_mean(quantiles: np.ndarray, drift: float, steps: np.ndarray) -> np.ndarray:
    return np.asarray(expectation(quantiles) * np.exp(drift * (steps + 1)))


class Calibration(Record):
    steps: tuple[float, ...] = (0.0,)
    stretches: tuple[tuple[float, ...], ...] = ((0.0,),) * len(_TAILS)
    """For each interval and each of `steps`, the log of the factor on the distance from the median."""
    lift: float = 0.0
    """Added to the mean, in widths of the 80% interval."""
    rounded: bool = False
    """The quantiles of small counts are whole numbers."""
    snap: float = 0.0
    """Quantiles below the median that lie nearer to the floor than this many widths of the 80% interval rest on it."""
    stretches_mean: bool = True
    """True only in older models, whose mean is that of the stretched quantiles. That inflates it if they are skewed.

    Nor is their lift bounded.
    """
    drift: float = 0.0
    """The change of the mean's logarithm with each step."""

    @classmethod
    def learn(cls, evidence: Evidence, combined: Combined, horizon: int, whole: bool, drift: float = 0.0) -> Self:
        """From the `combined` forecasts (rows, LEVELS) for the rows of `evidence`."""
        if not len(evidence.truth):
            return cls(stretches_mean=False, drift=drift)
        quantiles, for_mean = combined.quantiles, np.maximum(combined.for_mean, evidence.floor[:, None])
        variance = _STRETCH_NOISE**2 * evidence.relative_variance(horizon) + _LEAST_STRETCH_NOISE**2
        groups = np.unique((_STEP_GROUPS * (evidence.step / horizon) ** 0.5).astype(int), return_inverse=True)[1]
        prior = _PRIOR_STRETCH / (1 + len(np.unique(evidence.series)) / _FEW_SERIES)
        needed = (_stretch(evidence, quantiles, tail, groups) for tail in _TAILS)
        stretched = cls(
            steps=tuple(np.bincount(groups, evidence.step) / np.bincount(groups)),
            stretches=tuple(tuple(prior + _shrunk(each - prior, variance)) for each in needed),
        )
        lift = _lift(evidence, _drifted_mean(for_mean, drift, evidence.step), central_width(for_mean), horizon)
        update = {
            "lift": lift,
            "drift": drift,
            "stretches_mean": False,
            "snap": _NEAR_FLOOR if (evidence.truth == evidence.floor).mean() >= _SHARE_ON_FLOOR else 0.0,
            "rounded": whole and _gains_by_rounding(evidence, stretched._stretched(quantiles, evidence.step)),
        }
        return stretched.model_copy(update=update)

    def _stretched(self, quantiles: np.ndarray, steps: np.ndarray) -> np.ndarray:
        outer, inner = (np.interp(np.arange(steps.max() + 1), self.steps, row)[:, None] for row in self.stretches)
        inwardness = np.interp(np.minimum(LEVELS, LEVELS[::-1]), _TAILS, (0, 1))
        factors = np.exp(outer + (inner - outer) * inwardness)
        median = quantiles[..., MEDIAN, None]
        stretched = median + (quantiles - median) * factors[steps]
        # The outer levels have factors of their own, which must not carry them across the inner ones.
        for level in (1, 0):
            np.minimum(stretched[..., level], stretched[..., level + 1], out=stretched[..., level])
            np.maximum(stretched[..., -1 - level], stretched[..., -2 - level], out=stretched[..., -1 - level])
        return stretched

    def apply(
        self,
        combined: Combined,
        failed: np.ndarray,
        floors: np.ndarray,
        output: Output,
        counts: np.ndarray | slice = slice(None),
    ) -> tuple[Forecast, np.ndarray]:
        """The forecast and its median, from raw forecasts (series, horizon, LEVELS).

        `counts` chooses the series that may be rounded.
        """

        def bounded(values: np.ndarray) -> np.ndarray:
            return values.clip(floors.reshape(-1, *[1] * (values.ndim - 1)), output.high, out=values)

        steps = np.arange(combined.quantiles.shape[1])
        quantiles = bounded(self._stretched(combined.quantiles, steps))
        for_mean = quantiles if self.stretches_mean else bounded(combined.for_mean.copy())
        mean = _drifted_mean(for_mean, self.drift, steps)
        largest = np.inf if self.stretches_mean else _LARGEST_SHIFT * np.abs(mean - floors[:, None])
        mean += np.clip(self.lift * central_width(for_mean), -largest, largest)
        if self.snap:
            lower, floor = quantiles[..., :MEDIAN], floors[:, None, None]
            np.copyto(lower, floor, where=lower - floor < self.snap * central_width(quantiles)[..., None])
        wanted, median = interpolate(quantiles, LEVELS, output.levels), quantiles[..., MEDIAN].copy()
        if self.rounded:
            whole, median[counts] = wanted[counts].round(), median[counts].round()
            # From 0 to 0 says that no sale is likely. Any other count is not as certain as a single point claims.
            collapsed = (whole[..., :1] == whole[..., -1:]) & (whole[..., :1] != 0) & (len(output.levels) > 1)
            wanted[counts] = np.where(collapsed & output.keeps_width, wanted[counts], whole)
        distribution = bounded(interpolate(quantiles, LEVELS, FINE_LEVELS)) if output.keeps_distribution else None
        forecast = Forecast(bounded(mean), bounded(wanted), failed, mean_deviation(quantiles), distribution)
        return forecast, bounded(median)
