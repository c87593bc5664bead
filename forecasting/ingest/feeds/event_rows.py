"""The source `events`: its rows, read and checked against the series."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused, suggest
from forecasting.ingest.feeds.layout import plain_batches
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog, count_set_aside
from forecasting.ingest.values.dates import ORDERS
from forecasting.ingest.values.text import as_text, is_text
from forecasting.ingest.values.times import Times
from forecasting.panel.calendar import DAY, NEVER, Calendar, to_utc, to_wall
from forecasting.panel.event_list import EventList, EventRow
from forecasting.pipeline import EVENT_COLUMNS, Pipeline

logger = logging.getLogger(__name__)

MAX_EVENT_ROWS, MAX_EVENT_NAMES = 100_000, 1000
_NUMERIC_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
_DAY_FIRST, _MONTH_FIRST, _ = ORDERS
_LIKE_END = {"stop", "until", "to", "finish", "end date", "enddate", "end time", "ends", "last"}


def _selectors(table: Table, pipeline: Pipeline, source_columns: Sequence[str]) -> list[str]:
    """The id and static columns that the table has. One that only looks like such would widen events to all series."""
    selectors = [name for name in pipeline.labels if folded(name) not in EVENT_COLUMNS and table.has(name)]
    used = set(map(folded, (*EVENT_COLUMNS, *selectors)))
    unused = set(map(folded, source_columns)) - set(map(folded, (*pipeline.time, pipeline.target)))
    for column in (column for column in table.columns if folded(column) not in used):
        if folded(column) in _LIKE_END and not table.has("end"):
            raise DataRefused(f"{table.name} has a column '{column}'. If it ends the events, name it 'end'.")
        absent = [folded(name) for name in pipeline.labels if name not in selectors]
        if folded(column) in unused or get_close_matches(folded(column), absent, cutoff=0.8):
            raise DataRefused(
                f"The column '{column}' of {table.name} is no id or static column of the pipeline, so it cannot say "
                "which series an event is for. List it under 'static', spell it as there, or remove it."
            )
    return selectors


def _with_year_first(text: pd.Series, table: Table, data_order: str | None) -> pd.Series:
    """Events follow no calendar that could show how to read 03/04/2026, so only another date, or the data, can."""
    parts = text.str.extract(_NUMERIC_DATE).dropna().astype(int)
    shown = [order for order, n in ((_DAY_FIRST, 0), (_MONTH_FIRST, 1)) if (parts[n] > 12).any()]
    order = shown[0] if len(shown) == 1 else None if shown else data_order
    if order not in (_DAY_FIRST, _MONTH_FIRST) and len(doubtful := parts.index[parts[0] != parts[1]]):
        raise DataRefused(
            f"In {table.name}, '{text[doubtful[0]]}' may have its day or its month first. Write dates as 2026-04-03, "
            "or set 'date_format' under 'events'."
        )
    month, day = (1, 2) if order == _MONTH_FIRST else (2, 1)
    return text.str.replace(_NUMERIC_DATE, lambda m: f"{m[3]:0>2}-{m[month]:0>2}-{m[day]:0>2}", regex=True).str.replace(
        r"^(\d\d-\d\d-\d\d)\b", r"20\1", regex=True
    )


def _times(columns: Sequence[pa.Array], table: Table, pipeline: Pipeline, data_order: str | None) -> list[np.ndarray]:
    """The time in each cell, or NEVER. Starts and ends are written alike, so they settle their order together."""
    date_format = pipeline.events.date_format if pipeline.events else None
    columns, texts = list(columns), [n for n, column in enumerate(columns) if is_text(column)]
    if texts and not date_format:
        together = pa.concat_arrays([as_text(columns[n]) for n in texts]).to_pandas()
        for n, part in zip(
            texts, np.split(_with_year_first(together, table, data_order).to_numpy(), len(texts)), strict=True
        ):
            columns[n] = pa.array(part, pa.string())
    read = (Times(["start"], pipeline.timezone, date_format).read([column], table.name) for column in columns)
    return [times[codes] for codes, times, _ in read]


def event_stops(starts: np.ndarray, ends: np.ndarray, calendar: Calendar) -> np.ndarray:
    """When each event is over. An end that is a date includes its day. Without one, an event lasts for its day.

    Where periods are shorter, an event that starts at a time of day and has no end lasts for one period.
    """
    last = np.where(ends == NEVER, starts, ends)
    wall = to_wall(last, calendar.zone)
    day_over = to_utc(wall // DAY * DAY + DAY, calendar.zone)
    open_ended = starts + calendar.span if calendar.span < DAY else day_over
    # An evening's event that ends at midnight does not take the next day.
    to_midnight = (to_wall(starts, calendar.zone) % DAY != 0) & (last > starts)
    return np.select([(wall % DAY == 0) & ~to_midnight, last == starts], [day_over, open_ended], last)


def _rows(
    table: Table, selectors: list[str], pipeline: Pipeline, calendar: Calendar, data_order: str | None
) -> Iterator[EventRow]:
    repairs, names = RepairLog(), ["name", "start", *filter(table.has, ["end"]), *selectors]
    cells: dict[str, list[pa.Array]] = {name: [] for name in names}
    for batch in plain_batches(table, names, repairs):
        for name, column in batch.items():
            cells[name].append(column.dictionary_decode() if pa.types.is_dictionary(column.type) else column)
        if sum(map(len, cells["name"])) > MAX_EVENT_ROWS:
            raise DataRefused(f"{table.name} has over {MAX_EVENT_ROWS:,} events. Make so many a 'future' column.")
    if count_set_aside(repairs.counts):
        row = repairs.examples["row"].iloc[0]
        raise DataRefused(f"A row of {table.name} does not fit its columns: {row}. Quote names that hold a separator.")
    if not cells["name"]:
        return
    columns = {name: pa.concat_arrays(parts) for name, parts in cells.items()}
    text = pd.DataFrame({name: as_text(column).to_pandas() for name, column in columns.items()})
    starts, *given = _times(
        [columns[name] for name in ("start", "end") if name in columns], table, pipeline, data_order
    )
    ends = given[0] if given else np.full(len(starts), NEVER)
    filled = (text != "").any(axis=1).to_numpy()
    stops = event_stops(np.where(starts == NEVER, 0, starts), ends, calendar)
    faults = {
        "has no name. Give it one": text["name"].to_numpy() == "",
        "has no possible start. Write it as 2026-04-03": starts == NEVER,
        "has no possible end. Write it as 2026-04-03, or leave it empty": (ends == NEVER) & (text.get("end", "") != ""),
        "ends before it starts. Mend its dates": stops <= starts,
    }
    for fault, rows in faults.items():
        if len(positions := np.flatnonzero(rows & filled)):
            row = ", ".join(f"{name}={cell}" for name, cell in text.iloc[positions[0]].items())
            raise DataRefused(f"In {table.name}, the event ({row}) {fault}.")
    for record, start, stop in zip(text[filled].to_dict("records"), starts[filled], stops[filled], strict=True):
        where = {name: record[name] for name in selectors if record[name]}
        yield EventRow(name=" ".join(record["name"].split()), start=int(start), stop=int(stop), where=where)


def read_events(
    tables: Iterable[Table], pipeline: Pipeline, calendar: Calendar, source_columns: Sequence[str], order: str | None
) -> EventList:
    """`source_columns` and the `order` of day and month are those of the pipeline's first source."""
    rows: list[EventRow] = []
    for table in (table for table in tables if table.columns):
        with refusing_damage(table.name):
            for column in ("name", "start"):
                table.position(column)
            rows += _rows(table, _selectors(table, pipeline, source_columns), pipeline, calendar, order)
    if len(names := {row.name for row in rows}) > MAX_EVENT_NAMES:
        raise DataRefused(
            f"The events have {len(names):,} names, and the limit is {MAX_EVENT_NAMES:,}. An effect is learned for "
            "each name, so give events of one kind the same name."
        )
    return EventList(rows=tuple(sorted(rows, key=lambda row: (row.start, row.stop, row.name, *row.where.items()))))


def check_matches(events: EventList, labels: pd.DataFrame, refuse: bool) -> None:
    """An event that is for no series is most often misspelt, and would go unforecast."""
    columns = list(dict.fromkeys(column for row in events.rows for column in row.where))
    selections = list({tuple(row.where.items()): row for row in events.rows if row.where}.values())
    matched = EventList(rows=tuple(selections)).matches(labels[columns].drop_duplicates())[0]
    for row in (selections[position] for position in np.setdiff1d(np.arange(len(selections)), matched)[:1]):
        where = ", ".join(f"{name}={text}" for name, text in row.where.items())
        fault = f"The event '{row.name}' is for {where}, and there is no such series."
        if not refuse:
            logger.warning("%s", fault)
            return
        unknown = [(text, labels[name].unique()) for name, text in row.where.items() if text not in labels[name].values]
        raise DataRefused(f"{fault} {suggest(*unknown[0]) + ' ' if unknown else ''}Mend or remove its row in 'events'.")
