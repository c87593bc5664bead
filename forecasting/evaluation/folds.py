"""What happened after each cutoff of a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from forecasting.evaluation.metrics import scales
from forecasting.evaluation.plan import Plan
from forecasting.forecaster.evidence import Evidence
from forecasting.forecaster.output import Output
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_ROWS = 24_000


@dataclass(frozen=True)
class Folds:
    """What happened after each cutoff."""

    truth: np.ndarray
    """(series, cutoffs, horizon); NaN where missing, and where the series had no history at the cutoff."""
    scale: np.ndarray
    """(series, cutoffs), as is `floor`."""
    floor: np.ndarray
    periods: np.ndarray
    """(cutoffs, horizon)."""
    metric: str

    @classmethod
    def of(cls, panel: Panel, pipeline: Pipeline, plan: Plan) -> Self:
        periods = np.add.outer(plan.cutoffs, np.arange(pipeline.gap, pipeline.reach))
        truth = np.where(periods < panel.length, panel.target[:, periods.clip(max=panel.length - 1)], np.nan)
        output, scale, floor = Output.of(pipeline, plan.problem), [], []
        for fold, cutoff in enumerate(plan.cutoffs):
            known = panel.known_at(cutoff)
            truth[np.isnan(known.target).all(axis=1), fold] = np.nan
            scale.append(scales(known, plan.season))
            floor.append(output.floors(known))
        return cls(truth, np.stack(scale, 1), np.stack(floor, 1), periods, pipeline.metric)

    def evidence(self, members: Sequence[np.ndarray]) -> Evidence:
        """A bounded sample of the members' quantiles. Which rows are drawn does not depend on their values."""
        cells = np.random.default_rng(0).choice(self.truth.size, min(self.truth.size, _ROWS), replace=False)
        series, fold, step = np.unravel_index(np.sort(cells), self.truth.shape)
        truth, scale = self.truth[series, fold, step], self.scale[series, fold]
        weight = 1 / scale
        if self.metric in ("wql", "mae", "rmse"):
            weight = np.ones_like(truth)
        elif self.metric in ("smape", "mape"):
            weight = 1 / (np.abs(truth) + 0.1 * scale)
        quantiles = np.stack([member[series, fold, step] for member in members], 1)
        rows = (quantiles, truth, self.floor[series, fold], weight, series, step, self.periods[fold, step])
        scored = ~np.isnan(truth + weight)
        return Evidence(*(part[scored] for part in rows))
