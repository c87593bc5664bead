"""How good the backtest says each recipe is, and where the winner errs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from forecasting.evaluation.metrics import scales
from forecasting.evaluation.promotion import paired_gain
from forecasting.models.families import BASELINE
from forecasting.panel.by_target import targets_of, units_of
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel, series_names
from forecasting.pipeline import Pipeline
from forecasting.records import Record
from forecasting.report.traces import Fan, Trace, Values, shown_periods

if TYPE_CHECKING:
    from forecasting.evaluation.leaderboard import Entry
    from forecasting.evaluation.selection import Selection
    from forecasting.forecaster.forecaster import Forecaster

BINS = 41
_GROUPS = 150
_EXAMPLES = 4
_CELLS = 200_000


class Estimate(Record):
    """A share, and half the width of its 90% interval; None where there is too little to resample."""

    value: float
    margin: float | None = Field(alias="doubt")

    @property
    def clear(self) -> bool:
        """The interval excludes zero."""
        return self.margin is not None and abs(self.value) > self.margin


class Histogram(Record):
    edges: Sequence[float]
    shares: Sequence[float]
    """Of all values, so what lies beyond the edges is lacking."""

    @classmethod
    def of(cls, values: np.ndarray, edges: np.ndarray) -> Self:
        return cls(edges=edges.tolist(), shares=(np.histogram(values, edges)[0] / len(values)).tolist())


class Example(Record):
    name: str
    error: float | None
    naive: float | None
    history: Trace
    backtest: Fan
    forecast: Fan | None
    """None for a retired series."""


class EnsembleLag(Record):
    """An ensemble beside a member that scores better, since the ensemble had to learn its weights on the way."""

    ensemble: str
    member: str
    first_weights: dict[str, float]
    by_window: dict[str, Values]
    """The error of each of the two in each window, oldest first."""


class Performance(Record):
    over_naive: dict[str, Estimate | None]
    """By entry: its error over seasonal naive's, less one."""
    winner_over: dict[str, Estimate | None]
    """By entry: the winner's error over its own, less one."""
    beats_naive: float | None
    """The share of series in which the winner does."""
    error_by_step: dict[str, Values]
    bias_by_step: Values
    coverage_by_step: Values
    residuals: Histogram | None
    largest: tuple[Example, ...]
    worst: tuple[Example, ...]
    ensemble_lag: EnsembleLag | None = None


def spread_rows(panel: Panel, count: int) -> np.ndarray:
    """Up to `count` series that have a value, spread evenly over the ids."""
    rows = np.flatnonzero(~np.isnan(panel.target).all(axis=1))
    count = min(len(rows), max(count, 1))
    return rows[np.arange(count) * len(rows) // max(count, 1)]


def excess(losses: np.ndarray, base: np.ndarray, cutoffs: Sequence[int], horizon: int) -> Estimate | None:
    """By how much (series, cutoffs) `losses` exceed `base`, by the bootstrap that promotions use.

    Many series are resampled in groups, whose sums vary as those of single series do.
    """
    both = np.isfinite(losses + base)
    if not base[both].sum() > 0:
        return None
    sums = np.zeros((3, min(len(base), _GROUPS), len(cutoffs)))
    for total, cells in zip(sums, (base, losses, both), strict=True):
        np.add.at(total, np.arange(len(base)) % _GROUPS, np.where(both, cells, 0.0))
    gain = paired_gain(np.where(sums[2] > 0, sums[0], np.nan), sums[1], cutoffs, horizon)
    margin = np.nan if gain.at_least is None else gain.share - gain.at_least
    return Estimate(value=-gain.share, margin=margin if np.isfinite(margin) else None)


def _residuals(selection: "Selection", panel: Panel, pipeline: Pipeline) -> Histogram | None:
    """Truth less mean: in the target's units for one series, else over each series' scale."""
    plan, parts = selection.plan, []
    rows = spread_rows(panel, _CELLS // max(panel.length, len(plan.cutoffs) * pipeline.horizon))
    few = panel.select(rows)
    scale = scales(few, plan.season)[:, None] if panel.series > 1 else 1.0
    for cutoff, forecast in zip(plan.cutoffs, selection.winner.forecasts, strict=True):
        truth = few.target[:, cutoff + pipeline.gap : cutoff + pipeline.reach]
        scored = ~np.isnan(few.target[:, :cutoff]).all(axis=1)
        parts.append(((truth - forecast.mean[rows, : truth.shape[1]]) / scale)[scored].ravel())
    residuals = np.concatenate(parts)
    residuals = residuals[np.isfinite(residuals)]
    if not residuals.size or not (width := np.quantile(np.abs(residuals), 0.99)) > 1e-300:
        return None
    bins = min(BINS, int(2 * len(residuals) ** 0.4) | 1)
    return Histogram.of(residuals, np.linspace(-width, width, bins + 1) * 1.05)


def _examples(
    rows: np.ndarray,
    folds: np.ndarray,
    selection: "Selection",
    forecaster: "Forecaster",
    panel: Panel,
    pipeline: Pipeline,
) -> tuple[Example, ...]:
    """Each with its backtest window of `folds`, and the forecast from the origin."""
    if not len(rows):
        return ()
    few, winner, examples = panel.select(rows), selection.winner, []
    coming, retired = forecaster.forecast(few), few.status() == "retired"
    errors = {entry.name: entry.by_series[pipeline.metric].to_numpy() for entry in selection.entries}
    for n, (row, fold, name) in enumerate(zip(rows, folds, series_names(few.ids), strict=True)):
        cutoff, past = selection.plan.cutoffs[fold], winner.forecasts[fold]
        window = slice(cutoff + pipeline.gap, cutoff + pipeline.reach)
        shown = slice(max(0, min(panel.length - shown_periods(pipeline.reach), cutoff - pipeline.reach)), panel.length)
        ahead = panel.times[panel.length + pipeline.gap :]
        example = Example(
            name=name,
            error=errors[winner.name][row],
            naive=errors[BASELINE][row] if BASELINE in errors else None,
            history=Trace.of(panel.times[shown], few.target[n, shown]),
            backtest=Fan.of(panel.times[window], past.mean[row], past.quantiles[row], pipeline.quantiles),
            forecast=None if retired[n] else Fan.of(ahead, coming.mean[n], coming.quantiles[n], pipeline.quantiles),
        )
        examples.append(example)
    return tuple(examples)


def _highest(values: np.ndarray) -> np.ndarray:
    rows = np.argsort(-values, kind="stable")[:_EXAMPLES]
    return rows[~np.isnan(values[rows])]


def _ensemble_lag(selection: "Selection") -> EnsembleLag | None:
    """Of the winner if that is an ensemble, else of the best one. None if none of its members ranks above it."""
    ensemble = next((each for each in (selection.winner, *selection.entries) if len(each.recipe.members) > 1), None)
    if ensemble is None:
        return None
    members = ensemble.weights | ensemble.first_weights
    best = next(each for each in selection.entries if each is ensemble or each.name in members)
    # An ensemble that was its best member from the start has that member's errors.
    if best is ensemble or not mean_of(best.losses) < mean_of(ensemble.losses):
        return None
    by_window = {each.name: mean_of(each.losses, 0).tolist() for each in (ensemble, best)}
    return EnsembleLag(
        ensemble=ensemble.name, member=best.name, first_weights=ensemble.first_weights, by_window=by_window
    )


def performance(selection: "Selection", forecaster: "Forecaster", panel: Panel, pipeline: Pipeline) -> Performance:
    winner, entries = selection.winner, {entry.name: entry for entry in selection.entries}
    naive = entries.get(BASELINE)

    def compared(entry: "Entry", base: "Entry | None") -> Estimate | None:
        return excess(entry.losses, base.losses, selection.plan.cutoffs, pipeline.horizon) if base else None

    saved = mean_of(naive.losses - winner.losses, 1) if naive else np.empty(0)
    saved = saved[~np.isnan(saved)]
    sizes = mean_of(np.abs(panel.target[:, -shown_periods(pipeline.reach) :]), 1)
    sizes /= units_of(sizes, targets_of(panel.ids, pipeline))
    backtested = np.any([np.isfinite(forecast.mean[:, 0]) for forecast in winner.forecasts], axis=0)
    largest = _highest(np.where(backtested, sizes, np.nan))
    worst = _highest(winner.by_series[pipeline.metric].to_numpy()) if panel.series > _EXAMPLES else largest[:0]
    last_scored = -1 - np.isfinite(winner.losses[largest])[:, ::-1].argmax(axis=1)
    folds = np.concatenate([last_scored, np.nan_to_num(winner.losses[worst], nan=-1).argmax(axis=1)])
    examples = _examples(np.concatenate([largest, worst]), folds, selection, forecaster, panel, pipeline)
    return Performance(
        over_naive={name: compared(entry, naive) for name, entry in entries.items()},
        winner_over={name: compared(winner, entry) for name, entry in entries.items()},
        beats_naive=(saved > 0).mean() if saved.size else None,
        error_by_step={name: entry.by_step[pipeline.metric].tolist() for name, entry in entries.items()},
        bias_by_step=winner.by_step["bias"].tolist(),
        coverage_by_step=winner.by_step["coverage"].tolist(),
        residuals=_residuals(selection, panel, pipeline),
        largest=examples[: len(largest)],
        worst=examples[len(largest) :],
        ensemble_lag=_ensemble_lag(selection),
    )
