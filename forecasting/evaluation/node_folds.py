"""What happened to the nodes of a hierarchy after each cutoff of a backtest.

The nodes are sums of the backtest's own series. Where those are a sample, the hierarchy is a small copy of the whole.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from forecasting.evaluation.folds import Folds
from forecasting.evaluation.metrics import scales
from forecasting.evaluation.node_trial import present_at
from forecasting.evaluation.plan import Plan
from forecasting.forecaster.output import Output
from forecasting.forecaster.upper_levels import node_floors, series_floors, series_range
from forecasting.models.effects.adjustment import NO_ADJUSTMENT
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.panel.by_target import targets_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.hierarchy.gaps_in_sums import Usual, block_length, whole_sum
from forecasting.planning.hierarchy.moves import ValueRange
from forecasting.planning.hierarchy.node_sums import Children, NodeSums
from forecasting.planning.hierarchy.nodes import NO_NODE, ModelledNodes, Nodes
from forecasting.planning.hierarchy.reconciliation import youth

_MOST_MISSING_TRUTH = 0.25
"""A node is not scored for a period in which more than this share of it has no value."""


class AtCutoff(NamedTuple):
    """The hierarchy as it was at one cutoff."""

    present: np.ndarray
    """(series,): whether it was part of its nodes, being neither still to come nor retired."""
    modelled: ModelledNodes
    limits: ValueRange
    """Of the series, as is their `youth`."""
    youth: np.ndarray


@dataclass(frozen=True)
class NodeFolds:
    nodes: Nodes
    cutoffs: tuple[AtCutoff, ...]
    sums: Folds
    """Of all nodes: what they are scored against."""
    means: Folds
    """Of the modelled nodes alone, each as the mean of its series: what weights and calibration learn from."""

    @classmethod
    def of(cls, panel: Panel, pipeline: Pipeline, plan: Plan, folds: Folds) -> Self:
        """`folds` are those of the series."""
        nodes, output = Nodes.of(panel.labels, pipeline.hierarchy), Output.of(pipeline, plan.problem)
        shape = (len(nodes), len(plan.cutoffs))
        scale, floor, counts = np.full(shape, np.nan), np.zeros(shape), np.full(shape, np.nan)
        cutoffs, counted, usual = [], [], []
        for fold, cutoff in enumerate(plan.cutoffs):
            known = replace(panel.known_at(cutoff), static=panel.static[[]], future={}, past={})
            present, children = present_at(panel, cutoff), Children.of(panel, known, NO_ADJUSTMENT, ClosureFlags())
            modelled, closed = nodes.modelled(present), children.closed[:, pipeline.gap :]
            floors, young = series_floors(output, known), youth(known.target, plan.problem.season)
            cutoffs.append(AtCutoff(present, modelled, series_range(output, floors, closed), young))
            counted.append(present[:, None] & ~closed)
            usual.append([each[:, -1:] for each in Usual.by_block(known.target, block_length(plan.problem.season))])

            sums = NodeSums(modelled, plan.problem.season)
            sums.add(children)
            own = scales(sums.history(np.arange(len(modelled.rows))), plan.season) * modelled.counts
            of_only_series = nodes.sum(np.where(present, folds.scale[:, fold], 0))
            scale[:, fold] = np.where(of_only_series > 0, of_only_series, np.nan)
            several = modelled.stand_in != NO_NODE
            scale[several, fold] = own[modelled.stand_in[several]]
            floor[modelled.rows, fold] = node_floors(floors, modelled)
            counts[modelled.rows, fold] = modelled.counts

        counts_now = np.stack(counted, 1)
        each = Usual(*(np.stack(part, 1) * counts_now for part in zip(*usual, strict=True)))
        everyone = Usual(*map(nodes.sum, each))

        def summed(truth: np.ndarray) -> np.ndarray:
            missing = Usual(*(nodes.sum(part * np.isnan(truth)) for part in each))
            return whole_sum(nodes.sum(np.nan_to_num(truth) * counts_now), everyone, missing, _MOST_MISSING_TRUTH)

        present = np.column_stack([at_cutoff.present for at_cutoff in cutoffs])
        of_sums = replace(
            folds,
            truth=summed(folds.truth),
            early_truths={cutoff: summed(truth) for cutoff, truth in folds.early_truths.items()},
            scale=scale,
            floor=floor * np.nan_to_num(counts),
            weight=None if folds.weight is None else nodes.sum(folds.weight * present),
            targets=targets_of(nodes.table, pipeline),
        )
        of_means = replace(
            of_sums,
            truth=of_sums.truth / counts[..., None],
            early_truths={cutoff: truth / counts[..., None] for cutoff, truth in of_sums.early_truths.items()},
            scale=scale / counts,
            floor=floor,
            weight=_learning_weights(nodes, np.ones(shape) if of_sums.weight is None else of_sums.weight),
        )
        return cls(nodes, tuple(cutoffs), of_sums, of_means)


def _learning_weights(nodes: Nodes, weight: np.ndarray) -> np.ndarray:
    """(nodes, cutoffs). A level counts by the root of its number of nodes.

    The leaderboard counts all levels alike, but the few windows of the total would then teach mostly their noise.
    """
    shares = np.zeros_like(weight)
    for level in range(len(nodes.groupings)):
        rows = nodes.level == level
        total = weight[rows].sum(axis=0)
        shares[rows] = np.sqrt(rows.sum()) * weight[rows] / np.where(total > 0, total, 1)
    return shares
