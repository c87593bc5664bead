"""History with forecast bands, for notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.errors import UsageError, suggest
from forecasting.panel.by_target import targets_of, units_of
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel, series_names
from forecasting.pipeline import Pipeline
from forecasting.report.charts import history_with_bands
from forecasting.report.drawing import Drawing
from forecasting.report.page import render
from forecasting.report.traces import Fan, Trace, shown_periods

_LARGEST = 4


@dataclass(frozen=True, repr=False)
class Chart:
    """Shows itself in a notebook. It holds no script, and loads nothing."""

    title: str
    drawings: dict[str, Drawing]
    """By the name of the series."""

    def __repr__(self) -> str:
        return f"<Chart of {self.title}: {', '.join(self.drawings)}>"

    def _repr_html_(self) -> str:
        return render("plot.html", chart=self, whole_page=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as an HTML page."""
        Path(path).write_text(render("plot.html", chart=self, whole_page=True), encoding="utf-8")


def _label(ids: tuple[str, ...], name: str, has_namesake: bool) -> str:
    """The ids ("a / b", "c") and ("a", "b / c") have one name, so quotes tell them apart."""
    return " / ".join(map(repr, ids)) if has_namesake else name


def series_to_draw(panel: Panel, series: str | Sequence[str] | None, pipeline: Pipeline) -> np.ndarray:
    """The positions of the named series, by default of the four that were largest of late.

    Several ids make one name: `paris / bread`. Without its target, a name stands for the series of each target.
    """
    active = np.flatnonzero(panel.status() != "retired")
    if series is None:
        sizes = mean_of(np.abs(panel.target[active, -shown_periods(pipeline.reach) :]), 1)
        sizes /= units_of(sizes, targets_of(panel.ids.iloc[active], pipeline))
        return active[np.argsort(-sizes, kind="stable")[:_LARGEST]]
    names = series_names(panel.ids)[active]
    wanted = [str(name) for name in np.atleast_1d(np.array(series, object))]
    own_ids = list(pipeline.in_data(pipeline.id))
    without_target = series_names(panel.ids[own_ids])[active] if own_ids else names
    for name in wanted:
        if name not in names and name not in without_target:
            raise UsageError(f"The forecast has no series '{name}'. {suggest(name, names)}")
    return np.array([row for name in wanted for row in active[(names == name) | (without_target == name)]], int)


def plot(panel: Panel, rows: np.ndarray, forecast: pd.DataFrame, pipeline: Pipeline) -> Chart:
    """The series at the positions `rows`, each with its rows of the `forecast` that follows `panel`."""
    names, levels, drawings = series_names(panel.ids), list(pipeline.quantile_columns), {}
    shown = slice(max(0, panel.length - shown_periods(pipeline.reach)), panel.length)
    for row in rows:
        ids = tuple(panel.ids.iloc[row])
        name = _label(ids, names[row], has_namesake=(names == names[row]).sum() > 1)
        own = forecast[(forecast[list(pipeline.id)].to_numpy() == np.array(ids, object)).all(axis=1)]
        fans = []
        if len(own):  # A horizon that holds only closed times has no rows.
            times = pd.DatetimeIndex(own[pipeline.time_column])
            times = times.tz_convert(panel.times.tz) if times.tz else times
            fan = Fan.of(times, own["mean"].to_numpy(float), own[levels].to_numpy(float), pipeline.quantiles)
            fans.append((fan, "forecast", "Forecast"))
        trace = Trace.of(panel.times[shown], panel.target[row, shown])
        drawings[name] = history_with_bands(trace, fans, f"History and forecast of {name}")
    return Chart(pipeline.target_name, drawings)
