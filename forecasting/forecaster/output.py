"""The form of a pipeline's forecasts: their steps, levels and range."""

from typing import Self

import numpy as np
from pydantic import Field

from forecasting.config.targets import TARGET_COLUMN
from forecasting.models.contract import Problem
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.records import Record


class Output(Record):
    gap: int
    levels: tuple[float, ...]
    low: float | None
    high: float | None
    nonnegative: bool
    keeps_signs: bool = False
    """In data that is otherwise not negative, a series that is mostly negative has no floor."""
    keeps_width: bool = False
    """Quantiles are not rounded where that would make them all one count other than zero."""
    keeps_distribution: bool = False
    """Forecasts carry their whole distribution, for totals and sample paths."""
    nonnegative_targets: tuple[str, ...] = Field((), exclude_if=lambda targets: not targets)
    """Those of several targets that are not negative, whatever the others are."""

    @classmethod
    def of(cls, pipeline: Pipeline, problem: Problem) -> Self:
        low, high = pipeline.bounds.min, pipeline.bounds.max
        return cls(
            gap=pipeline.gap,
            levels=pipeline.quantiles,
            low=low,
            high=high,
            nonnegative=problem.nonnegative,
            keeps_signs=problem.keeps_signs,
            keeps_width=problem.limited,
            keeps_distribution=bool(pipeline.totals),
            nonnegative_targets=tuple(name for name, nonnegative in problem.targets.items() if nonnegative),
        )

    def floors(self, history: Panel) -> np.ndarray:
        """(series,): the declared bound, else zero for data that is not negative, or a series' own low below it."""
        if self.low is None and (self.nonnegative or self.nonnegative_targets):
            floors = np.fmin.reduce(history.target, axis=1, initial=0)
            if self.keeps_signs:
                rows = np.flatnonzero(floors < 0)
                floors[rows[mean_of(np.sign(history.target[rows]), 1) < 0]] = -np.inf
            if not self.nonnegative:
                floors[~history.ids[TARGET_COLUMN].isin(self.nonnegative_targets)] = -np.inf
            return floors
        return np.full(history.series, -np.inf if self.low is None else self.low)
