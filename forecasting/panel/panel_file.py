"""A panel as one file, whose bytes depend on the panel alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.panel.arrow_streams import append, streams
from forecasting.panel.calendar import Calendar
from forecasting.panel.event_list import EventList
from forecasting.panel.panel import EARLIER, Panel
from forecasting.panel.spans import SPAN
from forecasting.records import Stored


class _Contents(Stored):
    """What the file's first table says of the panel, and of the tables that follow."""

    frequency: str
    series: int
    future: tuple[str, ...]
    past: tuple[str, ...]
    earlier: tuple[str, ...]
    categorical: tuple[str, ...]
    fill: str | None
    retire_after: int | None
    presence: bool = False
    weight_shape: tuple[int, ...] | None = None
    calendar: Calendar | None = None
    places: tuple[str, ...] | None = None
    spans: tuple[str, ...] = ()
    event_list: EventList = EventList()
    written: dict[str, tuple[str, ...]] = {}


def save_panel(panel: Panel, path: Path) -> None:
    contents = _Contents(
        frequency=panel.frequency,
        series=panel.series,
        future=tuple(panel.future),
        past=tuple(panel.past),
        earlier=tuple(panel.earlier),
        categorical=tuple(sorted(panel.categorical)),
        fill=panel.fill,
        retire_after=panel.retire_after,
        presence=panel.presence is not None,
        weight_shape=None if panel.weight is None else panel.weight.shape,
        calendar=panel.calendar,
        places=None if panel.places is None else tuple(panel.places.tolist()),
        spans=tuple(panel.spans),
        event_list=panel.event_list,
        written={name: tuple(texts.tolist()) for name, texts in panel.written.items()},
    )
    path.unlink(missing_ok=True)
    append(path, pa.table({"times": panel.times}, metadata={"panel": contents.model_dump_json()}))
    for frame in (panel.ids, panel.static):
        # Through lists, so that the bytes hold nothing of the buffers that the columns were cut from.
        append(path, pa.table({name: pa.array(frame[name].tolist(), from_pandas=True) for name in frame}))
    for cells in (*panel.earlier.values(), *panel.spans.values()):
        append(path, pa.table({name: cells[name] for name in cells.dtype.names or ()}))
    optional = (values for values in (panel.presence, panel.weight, panel.masked) if values is not None)
    for values in (panel.target, *panel.future.values(), *panel.past.values(), *optional):
        append(path, pa.table({"values": values.ravel()}))


def load_panel(path: Path) -> Panel:
    tables = (stream.read_all() for stream in streams(path))
    first = next(tables)
    contents = _Contents.model_validate_json(first.schema.metadata[b"panel"])
    times = pd.DatetimeIndex(first["times"].to_pandas()).rename(None)
    ids, static = (_frame(next(tables), contents.series) for _ in range(2))
    earlier = {name: _records(next(tables), EARLIER) for name in contents.earlier}
    spans = {name: _records(next(tables), SPAN) for name in contents.spans}
    arrays = (np.array(table["values"].to_numpy()).reshape(contents.series, -1) for table in tables)
    return Panel(
        ids=ids,
        times=times,
        frequency=contents.frequency,
        target=next(arrays),
        static=static,
        future={name: next(arrays) for name in contents.future},
        past={name: next(arrays) for name in contents.past},
        categorical=frozenset(contents.categorical),
        fill=contents.fill,
        retire_after=contents.retire_after,
        presence=next(arrays) if contents.presence else None,
        weight=next(arrays).reshape(contents.weight_shape) if contents.weight_shape else None,
        masked=next(arrays, None),
        earlier=earlier,
        calendar=contents.calendar,
        places=None if contents.places is None else np.array(contents.places, str),
        spans=spans,
        event_list=contents.event_list,
        written={name: np.array(texts, object) for name, texts in contents.written.items()},
    )


def _frame(table: pa.Table, series: int) -> pd.DataFrame:
    columns = {
        name: column.cast(pa.float64() if pa.types.is_null(column.type) else column.type).to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(series))


def _records(table: pa.Table, dtype: np.dtype) -> np.ndarray:
    cells = np.empty(len(table), dtype)
    for name in table.column_names:
        cells[name] = table[name].to_numpy()
    return cells
