"""What the pages make of a few published rows: overrides, scenarios, explanations and totals.

Every frame here is indexed by local time.
"""

from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from forecasting.pipeline import Pipeline
from forecasting.report.axes import Axis, time_axis, value_axis
from forecasting.report.charts import bar_axis
from forecasting.report.drawing import Drawing
from forecasting.report.traces import clock

_COLOURS = ("first", "second", "third", "fourth")
"""The styles of the scenarios or effects in one chart. More could not be told apart."""
_ROUNDING = 1e-5
"""A difference below this share of the forecast is rounding, and is not shown."""
_MOST_BARS = 200


class OverriddenStretch(NamedTuple):
    """Consecutive periods with one reason and author. The means are averages over them."""

    first: datetime
    last: datetime
    model_mean: float
    mean: float
    reason: str
    author: str


def overridden_stretches(means: pd.DataFrame) -> list[OverriddenStretch]:
    """From `SeriesForecast.means`."""
    notes = means[["overridden", "reason", "author"]].astype(object).fillna("")
    stretch = (notes != notes.shift()).any(axis=1).cumsum()
    return [
        OverriddenStretch(
            *rows.index[[0, -1]], *rows[["model_mean", "mean"]].mean(), *notes.loc[rows.index[0], ["reason", "author"]]
        )
        for _, rows in means[means["overridden"]].groupby(stretch)
    ]


def lines_ahead(lines: dict[str, tuple[pd.Series, str]], description: str) -> Drawing:
    """Forecasts with their styles, by label. The last is drawn on top."""
    times = np.concatenate([clock(line.index) for line, _ in lines.values()])
    values = value_axis(*(line for line, _ in lines.values()))
    drawing = Drawing(time_axis(times.min(), times.max()), values, description)
    for label, (line, style) in lines.items():
        drawing.line(clock(line.index), line, style, label)
    return drawing


def by_size(parts: pd.DataFrame, forecast: pd.Series) -> pd.DataFrame:
    """The columns that are more than rounding, by how far they reach from zero."""
    sizes = parts.abs().sum().sort_values(ascending=False, kind="stable")
    return parts[sizes.index[sizes > _ROUNDING * forecast.abs().sum()]]


def largest_first(values: pd.Series) -> pd.Series:
    return values.sort_values(key=abs, ascending=False, kind="stable")


class ScenariosShown(NamedTuple):
    base: float
    """The sum of the published means."""
    changes: dict[str, float]
    """What each scenario adds to that, largest first."""
    axis: Axis
    drawing: Drawing

    @property
    def sums(self) -> list[float]:
        """Of the plan and of each scenario, from the lowest."""
        return sorted(self.base + change for change in (0, *self.changes.values()))

    @classmethod
    def of(cls, base: pd.Series, rows: pd.DataFrame) -> Self:
        """`rows` have a `scenario` and its `change`. Those that change nothing are left out."""
        by_scenario = rows.pivot(columns="scenario", values="change").reindex(base.index).fillna(0)
        changes = by_size(by_scenario, base)
        lines = {name: (base + changes[name], style) for name, style in zip(changes, _COLOURS, strict=False)}
        drawing = lines_ahead(lines | {"As planned": (base, "forecast")}, "The scenarios beside the forecast")
        sums = largest_first(changes.sum())
        return cls(base.sum(), sums.to_dict(), bar_axis(sums), drawing)


def _stacked_bars(effects: pd.DataFrame) -> Drawing:
    """What raises the forecast is stacked upwards, and what lowers it downwards."""
    effects = effects.iloc[:: -(-len(effects) // _MOST_BARS)]
    stacks = [(name, effects[name], style) for name, style in zip(effects, _COLOURS, strict=False)]
    stacks += [("All others", effects.iloc[:, len(stacks) :].sum(axis=1), "naive")] * (effects.shape[1] > len(stacks))
    times, values = clock(effects.index), np.array([values for _, values, _ in stacks])
    ends = np.where(values > 0, values.clip(min=0).cumsum(0), values.clip(max=0).cumsum(0))
    spacing = min(np.diff(np.unique(times)), default=86_400)
    across = time_axis(times.min() - spacing / 2, times.max() + spacing / 2)
    drawing = Drawing(across, value_axis([0], ends), "What each effect adds to each period")
    for (name, _, style), own, end in zip(stacks, values, ends, strict=True):
        drawing.bars(times, np.where(own == 0, np.nan, end), 0.8 * spacing, style, name, start=end - own)
    return drawing


class ExplanationShown(NamedTuple):
    """All figures are averages over the forecast's periods."""

    mean: float
    recent: float
    """Of as many periods before the forecast. NaN if they have no value."""
    base: float
    effects: dict[str, float]
    """Largest first. With `base` they add up to `mean`."""
    axis: Axis
    drawing: Drawing | None

    @classmethod
    def of(cls, parts: pd.DataFrame, recent: pd.Series) -> Self:
        """From `base` and the effects, as the table `explanations` has them."""
        mean = parts.sum(axis=1)
        effects = by_size(parts.drop(columns="base"), mean)
        averages, drawing = largest_first(effects.mean()), None if effects.empty else _stacked_bars(effects)
        return cls(mean.mean(), recent.mean(), parts["base"].mean(), averages.to_dict(), bar_axis(averages), drawing)


class TotalShown(NamedTuple):
    span: str
    first: datetime
    last: datetime
    mean: float
    quantiles: list[float]
    actual: float
    """What has already happened in it."""
    status: str


class TotalsShown(NamedTuple):
    columns: list[str]
    """Those of the quantiles."""
    rows: list[TotalShown]

    @classmethod
    def of(cls, rows: pd.DataFrame, pipeline: Pipeline) -> Self:
        """From rows of the table `totals`, of which those for single steps are left out."""
        columns = list(pipeline.quantile_columns)
        totals = [
            TotalShown(row["span"], first, row["end"], row["mean"], list(row[columns]), row["actual"], row["status"])
            for first, row in rows[rows["span"] != "step"].iterrows()
        ]
        return cls(columns, totals)
