"""History with forecast bands, for notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.errors import UsageError, suggest
from forecasting.ingest.from_frame import read_frame
from forecasting.panel.panel import series_names
from forecasting.panel.schema import Schema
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


def _chosen(forecast: pd.DataFrame, names: np.ndarray, series: str | Sequence[str] | None) -> list[str]:
    if series is None:
        return list(forecast["mean"].abs().groupby(names, sort=False).sum().nlargest(_LARGEST).index)
    wanted, known = [str(name) for name in np.atleast_1d(np.array(series, object))], dict.fromkeys(names)
    for name in wanted:
        if name not in known:
            raise UsageError(f"The forecast has no series '{name}'. {suggest(name, known)}")
    return wanted


def plot(
    history: pd.DataFrame,
    forecast: pd.DataFrame,
    pipeline: Pipeline,
    series: str | Sequence[str] | None = None,
    schema: Schema | None = None,
) -> Chart:
    """The named series, by default the four largest. Several ids make one name: `paris / bread`."""
    levels = list(pipeline.quantile_columns)
    if lacking := [name for name in (*pipeline.id, pipeline.time_column, "mean", *levels) if name not in forecast]:
        raise UsageError(f"The forecast lacks the column '{lacking[0]}'. Pass what `predict` returned.")
    if forecast.empty:
        raise UsageError("The forecast has no rows. Pass what `predict` returned.")
    names = series_names(forecast[list(pipeline.id)].astype(str))
    panel, _ = read_frame(history, pipeline, schema, require_future=False)
    known, drawings = series_names(panel.ids), {}
    for name in _chosen(forecast, names, series):
        rows = forecast[names == name].sort_values(pipeline.time_column)
        times = pd.DatetimeIndex(rows[pipeline.time_column])
        if times.tz:
            times = times.tz_convert(panel.times.tz)
        fan = Fan.of(times, rows["mean"].to_numpy(float), rows[levels].to_numpy(float), pipeline.quantiles)
        # The history may go on past the forecast, when that was made from an earlier part of it.
        start = min(int(panel.times.searchsorted(times[0])), panel.length)
        shown = slice(max(0, start - shown_periods(pipeline.reach)), min(start + len(times), panel.length))
        trace = Trace.of(panel.times[shown], panel.target[known == name, shown][:1].ravel())
        drawings[name] = history_with_bands(trace, [(fan, "forecast", "Forecast")], f"History and forecast of {name}")
    return Chart(pipeline.target, drawings)
