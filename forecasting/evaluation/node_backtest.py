"""A recipe's backtest, reconciled at each cutoff with only what was known there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forecasting.evaluation.blending import Blended, blend_folds
from forecasting.evaluation.node_folds import AtCutoff, NodeFolds
from forecasting.evaluation.node_lessons import NodeRecord
from forecasting.evaluation.plan import Plan
from forecasting.evaluation.trial import Trial
from forecasting.forecaster.output import Output
from forecasting.forecaster.upper_levels import FINE_MEDIAN, UpperLevels, as_sums, node_output, node_problem, stretched
from forecasting.models.contract import FINE_LEVELS, Forecast
from forecasting.pipeline import Pipeline
from forecasting.planning.hierarchy.moves import MeanMove, ValueRange
from forecasting.planning.hierarchy.nodes import Nodes, sum_rows
from forecasting.planning.hierarchy.reconciliation import BaseForecasts, moved_series, summed_forecast

_FINE_LOW, _FINE_HIGH = FINE_LEVELS.index(0.1), FINE_LEVELS.index(0.9)


@dataclass(frozen=True)
class NodeBacktest:
    folds: NodeFolds
    """What the nodes were scored against. All entries share it."""
    median: np.ndarray
    """(nodes, cutoffs, horizon)."""
    forecasts: list[Forecast]
    """One per cutoff."""
    upper: UpperLevels
    """Learned from all cutoffs, for the final fit."""


def _sum_present(nodes: Nodes, at: AtCutoff, base: Forecast, series: Forecast) -> Forecast:
    present = at.present[:, None]
    counted = series.moved(series.mean * present, lambda quantiles: quantiles * present[..., None])
    limits = ValueRange(np.where(present, at.limits.low, 0), np.where(present, at.limits.high, 0), at.limits.scales)
    return summed_forecast(nodes, at.present, base, limits, [counted])


def _note_intervals(record: NodeRecord, fold: int, at: AtCutoff, summed: Forecast, stretches: np.ndarray) -> None:
    assert summed.distribution is not None
    rows, members = at.modelled.rows, at.modelled.members
    low, median, high = (summed.distribution[rows, :, level] for level in (_FINE_LOW, FINE_MEDIAN, _FINE_HIGH))
    floor = sum_rows(members, np.where(at.limits.scales, at.limits.low.clip(min=0), at.limits.low))
    unstretch = np.exp(-stretches)[:, None]
    record.median[rows, fold] = median
    record.below[rows, fold] = np.where((floor < low) & (low < median), (median - low) * unstretch, np.nan)
    free = (median < high) & (high < sum_rows(members, at.limits.high))
    record.above[rows, fold] = np.where(free, (high - median) * unstretch, np.nan)


def reconcile_backtest(
    series: Blended, members: Sequence[Trial], folds: NodeFolds, pipeline: Pipeline, plan: Plan
) -> tuple[Blended, NodeBacktest]:
    """The forecasts of the `series` once they are reconciled, and those of the nodes. Both have their distribution."""
    nodes, output = folds.nodes, node_output(Output.of(pipeline, plan.problem))
    trials = [member.of_nodes() for member in members]
    means = blend_folds(trials, folds.means, folds.means, pipeline, node_problem(plan.problem), output)
    record = NodeRecord.empty(nodes, folds.sums.periods)
    reconciled, medians, of_nodes = [], [], []
    for fold, (cutoff, at) in enumerate(zip(plan.cutoffs, folds.cutoffs, strict=True)):
        own, modelled, known = series.forecasts[fold], at.modelled, folds.sums.early_truths[cutoff]
        weighted = (member for member, weight in zip(members, means.fold_weights[fold], strict=True) if weight)
        heard = np.all([member.nodes["sound"][modelled.rows, fold] for member in weighted], axis=0)
        sums = as_sums(means.forecasts[fold].select(modelled.rows), modelled.counts)
        assert own.spread is not None
        base = BaseForecasts(own.mean, own.spread * at.youth, at.limits, sums, heard)

        changes, stretches = base.changes(modelled), record.stretches(known)[nodes.level[modelled.rows]]
        move = MeanMove.between(base.own_mean, base.own_mean + record.trust(known) * changes, at.limits.scales)
        reconciled.append(moved_series(own, move, at.limits))
        medians.append(move(series.median[:, fold, :, None], at.limits)[..., 0])
        of_nodes.append(_sum_present(nodes, at, stretched(sums, stretches), reconciled[-1]))

        record.bottom_up[modelled.rows, fold] = sum_rows(modelled.members, base.own_mean)
        record.change[modelled.rows, fold] = sum_rows(modelled.members, changes)
        record.spread[modelled.rows, fold] = sums.spread
        _note_intervals(record, fold, at, of_nodes[-1], stretches)

    truth = folds.sums.truth
    upper = UpperLevels(
        weights=means.weights,
        calibration=means.calibration,
        trust=record.trust(truth),
        stretches=tuple(record.stretches(truth).tolist()),
    )
    median = np.stack([each.distribution[..., FINE_MEDIAN] for each in of_nodes if each.distribution is not None], 1)
    series = replace(series, forecasts=reconciled, median=np.stack(medians, 1))
    return series, NodeBacktest(folds, median, of_nodes, upper)
