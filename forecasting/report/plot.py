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


def _label(ids: tuple[str, ...], name: str, has_namesake: bool) -> str:
    """The ids ("a / b", "c") and ("a", "b / c") have one name, so quotes tell them apart."""
    return " / ".join(map(repr, ids)) if has_namesake else name


def _chosen(sizes: pd.Series, series: str | Sequence[str] | None) -> list[int]:
    """Positions in `sizes`, whose index holds the series' names."""
    if series is None:
        return list(sizes.reset_index(drop=True).nlargest(_LARGEST).index)
    wanted = [str(name) for name in np.atleast_1d(np.array(series, object))]
    for name in wanted:
        if name not in sizes.index:
            raise UsageError(f"The forecast has no series '{name}'. {suggest(name, sizes.index)}")
    return [int(position) for name in wanted for position in np.flatnonzero(sizes.index == name)]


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
    ids = forecast[list(pipeline.id)].astype(str)
    numbers = ids.groupby(list(pipeline.id), sort=False).ngroup().to_numpy() if pipeline.id else np.zeros(len(ids), int)
    ids = ids.iloc[np.unique(numbers, return_index=True)[1]]
    sizes = forecast["mean"].abs().groupby(numbers).sum().set_axis(series_names(ids))
    panel, _ = read_frame(history, pipeline, schema, require_future=False)
    known, namesakes, drawings = panel.ids.to_numpy(str), sizes.index.duplicated(keep=False), {}
    for number in _chosen(sizes, series):
        own = tuple(ids.iloc[number])
        name = _label(own, sizes.index[number], namesakes[number])
        rows = forecast[numbers == number].sort_values(pipeline.time_column)
        times = pd.DatetimeIndex(rows[pipeline.time_column])
        if times.tz:
            times = times.tz_convert(panel.times.tz)
        fan = Fan.of(times, rows["mean"].to_numpy(float), rows[levels].to_numpy(float), pipeline.quantiles)
        # The history may go on past the forecast, when that was made from an earlier part of it.
        start = min(int(panel.times.searchsorted(times[0])), panel.length)
        shown = slice(max(0, start - shown_periods(pipeline.reach)), min(start + len(times), panel.length))
        trace = Trace.of(panel.times[shown], panel.target[(known == np.array(own, str)).all(axis=1), shown][:1].ravel())
        drawings[name] = history_with_bands(trace, [(fan, "forecast", "Forecast")], f"History and forecast of {name}")
    return Chart(pipeline.target, drawings)
