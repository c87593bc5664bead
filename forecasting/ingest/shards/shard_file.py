"""Shard files: a table of series, then their rows from each feed, placed in periods."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import RAW, TypedRows
from forecasting.ingest.grid.frequency import are_labels, on_weekends
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.ids import SeriesList
from forecasting.ingest.values.text import from_cells
from forecasting.panel.arrow_streams import append, appending, streams
from forecasting.panel.calendar import DAY, Calendar, to_index, to_utc, to_wall
from forecasting.panel.event_list import EventList
from forecasting.panel.grid import Listing
from forecasting.panel.panel import expand_ranges
from forecasting.pipeline import Pipeline

ID, STATIC, KEY, LABEL = "id:", "static:", "key:", "label:"
"""Prefixes in the table of series. A series' KEY for a feed is the number that its rows have there.

A LABEL is a column as it is written, by which events and holidays find their series.
"""
_EVENTS = b"events"
NO_COPIES = -1
"""In the column `copies`, marks the rows of a file that neither repeats another nor is repeated."""
_LONG_AGO, _EARLIEST_CHANGE = np.iinfo(np.int32).min, -100 * 365 * DAY
"""The earliest position and time that a row can keep. Those before them count as the same."""

RowArrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class TimeRange:
    """What a run can use: `length` periods from `first` on, the `reach` after them, and what was known by `as_of`."""

    calendar: Calendar
    snap: bool
    first: int
    length: int
    plausible: tuple[int, int]
    as_of: int
    last_planned: int | None
    """The position of the last row without a target, if the first source has future covariates."""


def write_shards(
    pipeline: Pipeline,
    feeds_rows: Sequence[TypedRows],
    series: SeriesList,
    window: TimeRange,
    copies: np.ndarray,
    listings: dict[str, Listing],
    events: EventList,
    folder: Path,
    shard_cells: float,
    repairs: RepairLog,
) -> list[Path]:
    """Contiguous ranges of the series, of even size and at most about `shard_cells` cells or rows.

    `copies` has a number for each file of the first source, which is the same for files that repeat each other.
    """
    load = np.cumsum(np.maximum(series.rows, window.length + pipeline.reach))
    shard_of = np.unique((load - 1) * max(np.ceil(load[-1] / shard_cells), 1) // load[-1], return_inverse=True)[1]
    paths = [folder / f"shard-{n}.arrows" for n in range(shard_of[-1] + 1)]
    keys = [
        np.arange(len(load), dtype=np.int32),
        *(_joined_keys(typed_rows, series, window, pipeline.reach, listings) for typed_rows in feeds_rows[1:]),
    ]
    table = pa.table(
        {ID + name: from_cells(series.keys[name]) for name in pipeline.id}
        | {STATIC + name: from_cells(series.static[name]) for name in pipeline.static}
        | {KEY + str(n): numbers for n, numbers in enumerate(keys)}
        | {LABEL + name: from_cells(series.keys[name]) for name in pipeline.labels if name not in pipeline.id},
        metadata={_EVENTS: events.model_dump_json()},
    )
    for n, path in enumerate(paths):
        path.unlink(missing_ok=True)
        append(path, table.filter(shard_of == n))
    for typed_rows, numbers in zip(feeds_rows, keys, strict=True):
        # A joined row goes to every shard that has a series with its key.
        pairs = np.unique(numbers[numbers >= 0].astype(np.int64) * len(paths) + shard_of[numbers >= 0])
        edges = np.searchsorted(pairs // len(paths), np.arange(len(typed_rows.rows) + 1))
        shards = (pairs % len(paths)).astype(np.min_scalar_type(len(paths)))
        with ExitStack() as stack:
            writers: list[pa.ipc.RecordBatchStreamWriter] = []
            for batch in _placed(pipeline, typed_rows, series, window, copies, listings, repairs):
                writers = writers or [stack.enter_context(appending(path, batch.schema)) for path in paths]
                if len(paths) == 1:
                    writers[0].write_batch(batch)
                    continue
                number = batch["series"].to_numpy()
                if typed_rows.feed.main:
                    destination = shards[number]
                else:
                    rows, pair = expand_ranges(edges[number], edges[number + 1])
                    batch, destination = batch.take(rows), shards[pair]
                order = np.argsort(destination, kind="stable")
                batch = batch.take(order)
                stops = np.searchsorted(destination[order], np.arange(len(paths), dtype=shards.dtype), "right")
                for writer, start, stop in zip(writers, [0, *stops], stops, strict=False):
                    if stop > start:
                        writer.write_batch(batch.slice(start, stop - start))
    return paths


def is_dated_by_day(typed_rows: TypedRows, window: TimeRange) -> bool:
    """Whether a joined source names whole days, where the periods are shorter."""
    return window.calendar.span < DAY and not (to_wall(typed_rows.times, window.calendar.zone) % DAY).any()


def _over_whole_days(batch: pa.RecordBatch, calendar: Calendar) -> pa.RecordBatch:
    """Each row once for every period of its day, since an event that is named by its date lasts all day."""
    starts = batch["time"].dictionary_decode().to_numpy()
    ends = to_utc(to_wall(starts, calendar.zone) + DAY, calendar.zone)
    rows, periods = expand_ranges(calendar.periods(starts + 1), calendar.periods(ends + 1))
    times = pa.array(calendar.labels(periods), pa.int64()).dictionary_encode()
    return batch.take(rows).set_column(batch.column_names.index("time"), "time", times)


def _joined_keys(
    typed_rows: TypedRows, series: SeriesList, window: TimeRange, reach: int, listings: dict[str, Listing]
) -> np.ndarray:
    columns = [from_cells(series.keys[name]) for name in typed_rows.feed.keys]
    numbers = typed_rows.vocabulary.number(columns, len(series.keys), grow=False)
    start, end = window.calendar.bounds(np.array([window.first, window.first + window.length + reach]))
    lasting = "changes" in map(listings.get, typed_rows.feed.covariates)
    if (numbers < 0).all() or not (((start[0] <= typed_rows.times) | lasting) & (typed_rows.times < end[1])).any():
        raise DataRefused(
            f"The source of '{typed_rows.feed.covariates[0]}' has no row for any series and period of the first. "
            f"Check its times{''.join(f', and how it spells {key}' for key in typed_rows.feed.keys)}."
        )
    return numbers


def _placed(
    pipeline: Pipeline,
    typed_rows: TypedRows,
    series: SeriesList,
    window: TimeRange,
    copies: np.ndarray,
    listings: dict[str, Listing],
    repairs: RepairLog,
) -> Iterator[pa.RecordBatch]:
    """The rows inside the window, with their periods counted from its first."""
    main, source = typed_rows.feed.main, typed_rows.feed.source
    has_copies = main and (copies != NO_COPIES).any() and not source.accumulates
    snap = window.snap if main else are_labels(typed_rows.times, window.calendar)
    calendar, listed = window.calendar, {listings.get(name) for name in typed_rows.feed.covariates}
    whole_days = not main and listed == {"events"} and is_dated_by_day(typed_rows, window)
    # A change from before the first period still holds in it.
    earliest = _LONG_AGO if "changes" in listed and not main else 0
    # A weekly or monthly value that is dated on a weekend is no stray: it goes to the Friday before.
    by_day = (
        main or listed == {"events"} or (len(typed_rows.times) > 1 and np.median(np.diff(typed_rows.times)) < 2 * DAY)
    )
    weekdays_only = calendar.unit == "business_day" and snap and by_day and not earliest
    for batch in typed_rows.batches():
        batch = _over_whole_days(batch, calendar) if whole_days else batch
        codes, times = batch["time"].indices.to_numpy(), batch["time"].dictionary.to_numpy()
        possible = np.maximum(times, _EARLIEST_CHANGE if earliest else window.plausible[0] - 2 * calendar.span)
        periods = np.maximum(calendar.periods(possible, snap) - window.first, _LONG_AGO)
        weekend = on_weekends(possible, calendar.zone) if weekdays_only else np.zeros(len(times), bool)
        keep = ((periods >= earliest) & (periods < window.length + pipeline.reach) & ~weekend)[codes]
        columns = {name: batch[name] for name in batch.column_names if not name.startswith(RAW)}
        files = columns.pop("file")
        if source.overlap == "replace" or (source.accumulates and source.overlap is None):
            columns["poll"] = files  # With this column, a later file overrules an earlier one.
        if has_copies:
            columns |= {"file": files, "copies": copies[files.to_numpy()]}
        if main:
            columns["series"] = series.positions[batch["series"].to_numpy()]
            unknown = times > window.as_of
            stray = ~unknown & ((times < window.plausible[0]) | (times > window.plausible[1]) | weekend)
            if stray.any() or unknown.any():
                valued = ~np.isnan(batch["target"].to_numpy())
                strays = times[codes[stray[codes] & valued]]
                examples = to_index(strays, pipeline.timezone)
                repairs.set_aside("stray_time", len(strays), ({"row": f"{pipeline.time_column}={t}"} for t in examples))
                keep &= ~(stray[codes] & valued)
                if pipeline.known_ahead:
                    columns["target"] = np.where(unknown[codes], np.nan, batch["target"].to_numpy())
                else:
                    keep &= ~(unknown[codes] & valued)
        if "available" in columns:
            keep &= batch["available"].to_numpy() <= window.as_of
        columns["period"] = periods.astype(np.int32)[codes]
        # Rows keep their times where a period may hold several. Elsewhere they must agree.
        if not pipeline.aggregate and (main or snap):
            del columns["time"]
        else:
            columns["time"] = times[codes]
        placed = pa.record_batch(columns)
        yield placed if keep.all() else placed.filter(keep)


def read_shard(path: Path) -> tuple[pa.Table, list[RowArrays]]:
    """The table of series, and each feed's rows. The series of a row in the first feed is a position in that table."""
    table, *feeds = (stream.read_all() for stream in streams(path))
    rows = [{name: feed[name].to_numpy() for name in feed.column_names} for feed in feeds]
    rows[0]["series"] = rows[0]["series"] - table[KEY + "0"][0].as_py()
    return table, rows


def events_of(table: pa.Table) -> EventList:
    """Those of all series, which every shard holds. Format 1 has none."""
    return EventList.model_validate_json((table.schema.metadata or {}).get(_EVENTS, "{}"))


def columns_of(table: pa.Table, prefix: str) -> pd.DataFrame:
    names = [name for name in table.column_names if name.startswith(prefix)]
    columns = {name.removeprefix(prefix): table[name].to_pandas() for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))
