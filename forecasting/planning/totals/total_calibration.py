"""What totals learn from a backtest, and how well they held in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forecasting.models.contract import FINE_LEVELS, Forecast
from forecasting.models.levels import normal_scores
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.path_values import as_counts, path_distribution, sum_quantiles, truth_scores
from forecasting.planning.totals.step_dependence import (
    Aim,
    StepDependence,
    observed_aims,
    pattern_variances,
)
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.planning.totals.total_windows import TotalWindow

_MOST_STEPS, _FEWEST_SERIES = 200_000, 20
"""Each level learns from about this many backtested steps, of at least this many series."""
_INTERVAL = 0.8
"""The central interval that totals are calibrated on. A wider one would be set by the few series that stop selling."""
_TOTALS_FOR_HALF, _HORIZONS_FOR_HALF = 45, 1.5
"""The stretch that totals ask for is half believed with this many of them, or if they cover this many horizons."""
_LARGEST_STRETCH = 2
_SPAN_WEIGHT = 8
"""Beside 1 for the sums of scores: the totals themselves have the last word."""


@dataclass(frozen=True)
class LevelBacktest:
    """The backtest of the series, or of the nodes of one level."""

    level: str
    forecasts: Sequence[Forecast]
    """One for each cutoff."""
    truth_at: Callable[[int | None], np.ndarray]
    """(series, cutoffs, horizon) as known at a cutoff, or for None in the end. NaN where unknown."""


class _Backtested(NamedTuple):
    """One window's totals at one cutoff. They sum only the steps that have a truth."""

    fold: int
    window: TotalWindow
    summed: np.ndarray
    """(series, steps)."""
    distribution: np.ndarray
    """(series, FINE_LEVELS)."""
    quantiles: np.ndarray
    """(series, the levels that are scored)."""
    variance: float
    """Of the sum of the scores of the paths that gave them."""

    def truth(self, truths: np.ndarray) -> np.ndarray:
        sums = np.where(self.summed, self.window.of(truths[:, self.fold]), 0).sum(axis=1)
        return np.where(self.summed.any(axis=1), sums, np.nan)


def _span_aim(totals: Sequence[_Backtested], truths: np.ndarray, guess: StepDependence, whole: bool) -> Aim | None:
    """The variance under which the intervals of one span's `totals` would have held their level.

    Both sides share the stretch: misses on one side alone mostly show a shift that passes.
    """
    random, scores = np.random.default_rng(0), []
    for total in totals:
        found = truth_scores(total.distribution, total.truth(truths), whole, random.random(len(truths)))
        scores.append(found[~np.isnan(found)] * np.sqrt(total.variance / guess.variance(total.window.steps)))
    if not (count := sum(map(len, scores))):
        return None
    stretch = np.quantile(np.abs(np.concatenate(scores)), _INTERVAL) / normal_scores([(1 + _INTERVAL) / 2])[0]
    # Many series in one stretch of time still show one regime.
    periods = {total.window.last - back for total in totals for back in range(len(total.window.steps))}
    trust = 1 / (1 + _TOTALS_FOR_HALF / count + _HORIZONS_FOR_HALF * truths.shape[-1] / len(periods))
    by_window = [pattern_variances(np.array(total.window.steps)) for total in totals]
    relative = np.mean([variances / (variances @ guess.weights) for variances in by_window], axis=0)
    return Aim(relative, np.clip(stretch, 1 / _LARGEST_STRETCH, _LARGEST_STRETCH) ** (2 * trust), _SPAN_WEIGHT)


def _dependence(
    distributions: np.ndarray, truths: np.ndarray, passed: np.ndarray, totals: Sequence[_Backtested], whole: bool
) -> StepDependence:
    """The dependence that the steps' errors show, corrected by how the totals have held."""
    aims = observed_aims(truth_scores(distributions, truths, whole, within=0.5), passed)
    guess = StepDependence.nearest(aims)
    over = [total for total in totals if len(total.window.steps) > 1 and passed[total.fold, total.window.steps[-1]]]
    for span in dict.fromkeys(total.window.span for total in over):
        if aim := _span_aim([total for total in over if total.window.span == span], truths, guess, whole):
            aims.append(aim)
    return StepDependence.nearest(aims)


def _coverage(
    level: str, span: str, totals: Sequence[_Backtested], truths: np.ndarray, columns: Sequence[str]
) -> TotalCoverage:
    """The totals' quantiles are the p10 and the p90, then those of `columns`."""
    truth = np.concatenate([np.empty(0), *(total.truth(truths) for total in totals)])
    scored = ~np.isnan(truth)
    if not scored.any():
        return TotalCoverage(level=level, span=span, count=0, coverage=None, at_or_below={})
    quantiles, truth = np.concatenate([total.quantiles for total in totals])[scored], truth[scored, None]
    at_or_below = truth <= quantiles
    return TotalCoverage(
        level=level,
        span=span,
        count=len(truth),
        coverage=round(float(np.mean((truth[:, 0] >= quantiles[:, 0]) & at_or_below[:, 1])), 4),
        at_or_below=dict(zip(columns, at_or_below[:, 2:].mean(axis=0).round(4).tolist(), strict=True)),
    )


def calibrate_level(
    backtest: LevelBacktest, windows: dict[int, list[TotalWindow]], pipeline: Pipeline, whole: bool
) -> tuple[StepDependence, list[TotalCoverage]]:
    """The dependence that all cutoffs show, and each span's coverage. `windows` are by cutoff, in ascending order."""
    final = backtest.truth_at(None)
    rows = np.random.default_rng(0).permutation(len(final))[: max(_FEWEST_SERIES, _MOST_STEPS // final[0].size)]
    distributions = np.stack([path_distribution(forecast.select(rows)) for forecast in backtest.forecasts], axis=1)
    # A pretrained model is backtested on a sample, and has no forecast elsewhere.
    final = np.where(np.isnan(distributions[..., 0]), np.nan, final[rows])
    periods = np.add.outer(list(windows), np.arange(pipeline.gap, pipeline.reach))
    reported = dict(
        sorted({0.95: "p95", **dict(zip(pipeline.quantiles, pipeline.quantile_columns, strict=True))}.items())
    )

    totals: list[_Backtested] = []
    for fold, cutoff in enumerate(windows):
        known = backtest.truth_at(cutoff)[rows, :fold]
        dependence = _dependence(distributions[:, :fold], known, periods[:fold] < cutoff, totals, whole)
        scores = dependence.draw(pipeline.horizon)
        for window in windows[cutoff]:
            summed, variance = ~np.isnan(window.of(final[:, fold])), dependence.variance(window.steps)
            steps = np.where(summed[..., None], window.of(distributions[:, fold]), 0)
            found = sum_quantiles(steps, scores[window.steps], variance, (0.1, 0.9, *reported, *FINE_LEVELS))
            published, fine = np.split(found, [-len(FINE_LEVELS)], axis=1)
            totals.append(
                _Backtested(fold, window, summed, fine, as_counts(published, steps) if whole else published, variance)
            )

    by_span = {str(span): [total for total in totals if total.window.span == span] for span in pipeline.totals}
    coverage = [_coverage(backtest.level, span, of, final, list(reported.values())) for span, of in by_span.items()]
    return _dependence(distributions, final, np.ones(periods.shape, bool), totals, whole), coverage
