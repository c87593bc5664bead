"""What happened after each cutoff of a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forecasting.evaluation.metrics import scales
from forecasting.evaluation.plan import Plan
from forecasting.evaluation.series_weights import series_weights
from forecasting.forecaster.drift import pooled_drift
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.panel.by_target import targets_of, units_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import UNSCALED_METRICS, Pipeline

_ROWS = 24_000
"""Weights and calibration learn from at most this many forecasts."""
_NEAR_ZERO = 0.1
"""In a percentage error, a truth counts as larger by this share of its series' scale, so that no zero decides alone."""


@dataclass(frozen=True)
class Folds:
    """What happened after each cutoff."""

    truth: np.ndarray
    """(series, cutoffs, horizon); NaN where missing, and where the series was new or retired at the cutoff."""
    scale: np.ndarray
    """(series, cutoffs), as is `floor`."""
    floor: np.ndarray
    periods: np.ndarray
    """(cutoffs, horizon)."""
    metric: str
    early_truths: dict[int, np.ndarray]
    """By cutoff, `truth` as it was known then: only its periods before that cutoff, and without later revisions."""
    drifts: tuple[float, ...]
    """The pooled drift as known at each cutoff, and last at the end of the history."""
    sampled: np.ndarray | None = None
    """(series, cutoffs): the only windows that have a truth, if the backtest is kept to a sample."""
    weight: np.ndarray | None = None
    """(series, cutoffs): how much each counts in the scores. None where all count alike."""
    targets: np.ndarray | None = None
    """(series,): which of several targets each belongs to."""

    @classmethod
    def of(cls, panel: Panel, pipeline: Pipeline, plan: Plan) -> Self:
        periods = np.add.outer(plan.cutoffs, np.arange(pipeline.gap, pipeline.reach))
        output, scale, floor, unscored, drifts = Output.of(pipeline, plan.problem), [], [], [], []
        for cutoff in plan.cutoffs:
            known = panel.known_at(cutoff)
            # A summed series that had retired got no forecast. One that retired later is scored on its zeros.
            recent = known.target if panel.presence is None else known.target[:, -(panel.retire_after or cutoff) :]
            unscored.append(np.isnan(recent).all(axis=1))
            scale.append(scales(known, plan.season))
            floor.append(output.floors(known))
            drifts.append(pooled_drift(known.target, plan.problem))
        drifts.append(pooled_drift(panel.known_at(panel.length).target, plan.problem))

        def truth_at(cutoff: int) -> np.ndarray:
            truth = np.where(periods < cutoff, panel.truth_at(cutoff)[:, periods.clip(max=cutoff - 1)], np.nan)
            truth[np.stack(unscored, 1)] = np.nan
            return truth

        early = {cutoff: truth_at(cutoff) for cutoff in plan.cutoffs}
        truth = truth_at(panel.length)
        return cls(
            truth=truth,
            scale=np.stack(scale, 1),
            floor=np.stack(floor, 1),
            periods=periods,
            metric=pipeline.metric,
            early_truths=early,
            drifts=tuple(drifts),
            weight=series_weights(panel, pipeline, plan.cutoffs),
            targets=targets_of(panel.ids, pipeline),
        )

    def within(self, sampled: np.ndarray) -> Self:
        """Without the truths of the (series, cutoffs) that are not `sampled`."""
        kept = np.where(sampled, 1.0, np.nan)[..., None]
        early = {cutoff: truth * kept for cutoff, truth in self.early_truths.items()}
        return replace(self, truth=self.truth * kept, early_truths=early, sampled=sampled)

    def evidence(self, members: Sequence[np.ndarray]) -> Evidence:
        """A bounded sample of the members' quantiles. Which rows are drawn does not depend on their values."""
        sampled = True if self.sampled is None else self.sampled[..., None]
        cells = np.flatnonzero(np.broadcast_to(sampled, self.truth.shape))
        cells = np.random.default_rng(0).choice(cells, min(len(cells), _ROWS), replace=False)
        series, fold, step = np.unravel_index(np.sort(cells), self.truth.shape)
        quantiles, scale = np.stack([member[series, fold, step] for member in members], 1), self.scale[series, fold]
        unit = units_of(self.scale, self.targets)[series, fold]

        def against(truths: np.ndarray) -> Evidence:
            truth, weight = truths[series, fold, step], 1 / scale
            if self.metric in UNSCALED_METRICS:
                weight = 1 / unit
            elif self.metric in ("smape", "mape"):
                weight = 1 / (np.abs(truth) + _NEAR_ZERO * scale)
            scored = ~np.isnan(truth + weight)
            return Evidence(
                quantiles=quantiles[scored],
                truth=truth[scored],
                floor=self.floor[series, fold][scored],
                weight=weight[scored],
                series=series[scored],
                step=step[scored],
                period=self.periods[fold, step][scored],
                before=lambda cutoff: against(self.early_truths[cutoff]),
                series_weight=None if self.weight is None else self.weight[series, fold][scored],
                unit=unit[scored],
            )

        return against(self.truth)
