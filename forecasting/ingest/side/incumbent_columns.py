"""Which columns of an incumbent's table hold the time, the forecast and its origin."""

from collections.abc import Iterable
from typing import NamedTuple

from forecasting.config.incumbents import FORECAST_COLUMNS, MADE_AT_COLUMNS, ORIGIN_COLUMNS, Incumbent
from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import layout_of
from forecasting.ingest.formats.header import unnamed
from forecasting.ingest.formats.table import Table, folded
from forecasting.pipeline import Pipeline

_TIME_COLUMNS = ("date", "ds", "time", "timestamp", "period", "target_date")
_NO_FORECASTS = ("step", "horizon", "lag", "actual", "actuals", "index", "")


class IncumbentColumns(NamedTuple):
    reading: Pipeline
    """The table as a pipeline's first source: the forecast is its target, and the origin its `available_at`."""
    made_at: bool
    """That column says when a forecast was made, and not which period it saw last."""


def _first_in(table: Table, names: Iterable[str]) -> str | None:
    return next((name for name in names if table.has(name)), None)


def _time_columns(table: Table, source: Incumbent, pipeline: Pipeline) -> tuple[str, ...]:
    if source.time or table.has(*pipeline.time):
        return source.time or pipeline.time
    return (usual,) if (usual := _first_in(table, _TIME_COLUMNS)) else pipeline.time


def _only_other_column(table: Table, name: str, reading: Pipeline, pipeline: Pipeline) -> str:
    """The forecast is the one column that is left. Beside another, that of the target's name may hold actuals."""
    roles = (*reading.time, reading.available_at or "", *pipeline.labels, *pipeline.known_ahead, *pipeline.past)
    taken = set(map(folded, (*roles, *_NO_FORECASTS, *table.from_path)))
    others = [column for n, column in enumerate(table.columns) if folded(column) not in taken and column != unnamed(n)]
    if len(others) != 1:
        doubt = f"any of {', '.join(map(repr, others[:5]))} may hold the forecast" if others else "no column is left"
        raise DataRefused(
            f"In {table.name}, {doubt}. Name the column of forecasts 'forecast', or set it under 'compare', as in "
            f"{{{name}: {{uri: ..., forecast: COLUMN}}}}."
        )
    return others[0]


def find_columns(table: Table, name: str, pipeline: Pipeline) -> IncumbentColumns:
    """As the incumbent `name` declares them, else by their usual names. A wide table has no column of forecasts."""
    source = pipeline.compare[name]
    if pipeline.several_targets and not table.has(TARGET_COLUMN):
        raise DataRefused(
            f"{table.name} has no column '{TARGET_COLUMN}'. Give it a row for each forecast, and name there which of "
            f"{pipeline.target_name} it is for."
        )
    time = _time_columns(table, source, pipeline)
    taken = set(map(folded, (*time, *pipeline.labels)))  # An id may well be called `origin`.

    def usual(names: Iterable[str]) -> str | None:
        return _first_in(table, (column for column in names if folded(column) not in taken))

    origin = source.origin or (None if source.made_at else usual(ORIGIN_COLUMNS))
    made_at = None if origin else source.made_at or usual(MADE_AT_COLUMNS)
    forecast = source.forecast or usual((name, *FORECAST_COLUMNS))
    reading = Pipeline(
        name=pipeline.name,
        source=source,
        id=pipeline.id,
        time=time,
        target=pipeline.target_name,
        horizon=pipeline.horizon,
        timezone=pipeline.timezone,
        missing_values=pipeline.missing_values,
    ).model_copy(update={"target": forecast or pipeline.target_name, "available_at": origin or made_at})
    # With series in columns, any table that lacks the id would pass for one.
    layout = layout_of(table, reading)
    if layout == "long" or (layout == "series_in_columns" and (forecast or pipeline.layout == "long")):
        for column in (*pipeline.id, *time, *filter(None, [forecast, reading.available_at])):
            table.position(column)
        forecast = forecast or _only_other_column(table, name, reading, pipeline)
        reading = reading.model_copy(update={"target": forecast, "layout": "long"})
    return IncumbentColumns(reading, made_at is not None)
