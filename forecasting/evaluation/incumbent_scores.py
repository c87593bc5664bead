"""Incumbents beside the winner of a backtest. They are scored once it is chosen, and so have no say in that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forecasting.evaluation.leaderboard import Entry
from forecasting.evaluation.metrics import Errors
from forecasting.evaluation.plan import Plan
from forecasting.evaluation.promotion import paired_gain
from forecasting.evaluation.target_errors import TargetErrors, errors_of
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.ingest.values.text import Vocabulary, from_cells
from forecasting.panel.calendar import NEVER, to_index
from forecasting.panel.incumbent_forecasts import IncumbentForecasts
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_FOR_POINT_FORECASTS = {"sql": "mase", "wql": "wape"}
"""A point forecast would lose on a quantile loss for having no spread. Each of these is that loss at the median."""
_POINT_SCORES = ("mase", "mae", "rmse", "smape", "mape", "wape", "bias")


@dataclass(frozen=True)
class ScoredIncumbent:
    forecast: np.ndarray
    """(series, cutoffs, horizon); NaN where it had made none by the cutoff, or the backtest has no truth."""
    comparison: IncumbentComparison


def _at_cutoffs(rows: IncumbentForecasts, panel: Panel, plan: Plan, periods: np.ndarray) -> tuple[np.ndarray, ...]:
    """The newest forecast that was made by each cutoff, and the position of its origin in the panel's times.

    Both are (series, cutoffs, horizon), and `periods` is (cutoffs, horizon).
    """
    forecast, origins = np.full((2, panel.series, *periods.shape), np.nan)
    if not len(rows.time):
        return forecast, origins
    vocabulary, times = Vocabulary(list(panel.ids)), panel.times.as_unit("us").asi8
    ours = vocabulary.number([from_cells(panel.ids[name]) for name in panel.ids], panel.series)
    series = pd.Index(ours).get_indexer(vocabulary.number(list(rows.ids.values()), len(rows.time), grow=False))
    period = pd.Index(times).get_indexer(rows.time)
    for fold, cutoff in enumerate(plan.cutoffs):
        step = period - periods[fold, 0]
        usable = np.flatnonzero(
            (series >= 0) & (step >= 0) & (step < periods.shape[1]) & (rows.origin <= times[cutoff - 1])
        )
        newest = usable[~pd.Index(series[usable] * periods.shape[1] + step[usable]).duplicated(keep="last")]
        forecast[series[newest], fold, step[newest]] = rows.forecast[newest]
        origins[series[newest], fold, step[newest]] = np.searchsorted(times, rows.origin[newest])
    return forecast, origins


def _span(first: pd.Timestamp, last: pd.Timestamp) -> str:
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}".replace(" 00:00", "")


def _why_no_points(rows: IncumbentForecasts, panel: Panel, periods: np.ndarray) -> str:
    if not len(rows.time):
        return "It holds no forecast."
    first, last = to_index(np.array([rows.time.min(), rows.time.max()]), str(panel.times.tz or ""))
    start, end = panel.times[periods.min()], panel.times[min(periods.max(), panel.length - 1)]
    if first > end or last < start:
        return (
            f"Its forecasts are for {_span(first, last)}, and the backtest's for {_span(start, end)}. "
            "Give the forecasts that it made for those times."
        )
    return (
        f"None of its forecasts for {_span(start, end)} is for a scored series and period, and was made by the "
        "cutoff. Give its earlier forecasts too, or set more windows under 'backtest'."
    )


def score_incumbent(
    rows: IncumbentForecasts, winner: Entry, panel: Panel, pipeline: Pipeline, plan: Plan
) -> ScoredIncumbent:
    """Both are scored on the points that both forecast, with the backtest's truths, scales and weights."""
    folds, metric = winner.folds, _FOR_POINT_FORECASTS.get(pipeline.metric, pipeline.metric)
    forecast, origins = _at_cutoffs(rows, panel, plan, folds.periods)
    shared = ~np.isnan(forecast + folds.truth)
    forecast[~shared] = np.nan
    all_points = np.count_nonzero(~np.isnan(folds.truth))
    counts = IncumbentComparison(
        winner=winner.name, metric=metric, points=int(shared.sum()), all_points=int(all_points)
    )
    if not shared.any():
        why = _why_no_points(rows, panel, folds.periods)
        return ScoredIncumbent(forecast, counts.model_copy(update={"notes": (why, *rows.notes)}))

    def errors(mean: np.ndarray, median: np.ndarray) -> Errors | TargetErrors:
        truth = np.where(shared, folds.truth, np.nan)
        return errors_of(folds.targets, truth, mean, median[..., None], (0.5,), folds.scale, weight=folds.weight)

    def point_scores(scored: Errors | TargetErrors) -> dict[str, float | None]:
        overall = scored.overall()
        return {name: overall[name] if np.isfinite(overall[name]) else None for name in _POINT_SCORES}

    theirs = errors(forecast, forecast)
    ours = errors(np.stack([each.mean for each in winner.forecasts], 1), winner.median)
    gain = paired_gain(theirs.losses(metric), ours.losses(metric), plan.cutoffs, pipeline.horizon)
    margin = np.nan if gain.at_least is None else gain.share - gain.at_least
    their_scores, our_scores = point_scores(theirs), point_scores(ours)
    their_error, our_error = their_scores[metric], our_scores[metric]
    older_by, caveats = None, []
    if rows.origin[0] == NEVER:
        caveats.append("It gives no origins, so its forecasts may have seen more than ours had at each cutoff.")
    elif older_by := float((np.array(plan.cutoffs)[:, None] - 1 - origins)[shared].mean()):
        caveats.append(f"Its forecasts were on average {older_by:.1f} periods older than ours, which favours ours.")
    found = {
        "series": int(shared.any(axis=(1, 2)).sum()),
        "scores": their_scores,
        "winner_scores": our_scores,
        "gain": 1 - our_error / their_error if their_error and our_error is not None else None,
        "gain_margin": float(margin) if np.isfinite(margin) else None,
        "older_by": older_by,
        "notes": (*caveats, *rows.notes),
    }
    return ScoredIncumbent(forecast, counts.model_copy(update=found))
