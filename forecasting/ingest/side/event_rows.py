"""The source `events`: its rows, read and checked against the series."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.side.side_rows import MainData, nearest_label, read_dated_rows, series_columns, whole_columns
from forecasting.panel.event_list import EventList, EventRow
from forecasting.pipeline import EVENT_COLUMNS

logger = logging.getLogger(__name__)

MAX_EVENT_ROWS, MAX_EVENT_NAMES = 100_000, 1000


def _rows(table: Table, main: MainData) -> Iterator[EventRow]:
    for column in ("name", "start"):
        table.position(column)
    selectors = series_columns(table, "events", EVENT_COLUMNS, main)
    names = ["name", "start", *filter(table.has, ["end"]), *selectors]
    too_many = f"{table.name} has over {MAX_EVENT_ROWS:,} events. Make so many a 'future' column."
    if not (columns := whole_columns(table, names, MAX_EVENT_ROWS, too_many)):
        return
    read = read_dated_rows(columns, table, "events", main)
    text = read.text
    filled = (text != "").any(axis=1).to_numpy()
    for fault, rows in ({"has no name. Give it one": text["name"].to_numpy() == ""} | read.faults).items():
        if len(positions := np.flatnonzero(rows & filled)):
            row = ", ".join(f"{name}={cell}" for name, cell in text.iloc[positions[0]].items())
            raise DataRefused(f"In {table.name}, the event ({row}) {fault}.")
    records = text[filled].to_dict("records")
    for record, start, stop in zip(records, read.starts[filled], read.stops[filled], strict=True):
        where = {name: record[name] for name in selectors if record[name]}
        yield EventRow(name=" ".join(record["name"].split()), start=int(start), stop=int(stop), where=where)


def _check_matches(events: EventList, main: MainData) -> None:
    """An event that is for no series is most often misspelt, and would go unforecast."""
    columns = list(dict.fromkeys(column for row in events.rows for column in row.where))
    selections = list({tuple(row.where.items()): row for row in events.rows if row.where}.values())
    matched = EventList(rows=tuple(selections)).matches(main.labels[columns].drop_duplicates())[0]
    for row in (selections[position] for position in np.setdiff1d(np.arange(len(selections)), matched)[:1]):
        where = ", ".join(f"{name}={text}" for name, text in row.where.items())
        fault = f"The event '{row.name}' is for {where}, and there is no such series."
        if main.may_lack_series:
            logger.warning("%s", fault)
            return
        raise DataRefused(f"{fault} {nearest_label(row.where, main.labels)}Mend or remove its row in 'events'.")


def read_events(tables: Iterable[Table], main: MainData) -> EventList:
    rows: list[EventRow] = []
    for table in tables:
        with refusing_damage(table.name):
            rows += _rows(table, main)
    if len(names := {row.name for row in rows}) > MAX_EVENT_NAMES:
        raise DataRefused(
            f"The events have {len(names):,} names, and the limit is {MAX_EVENT_NAMES:,}. An effect is learned for "
            "each name, so give events of one kind the same name."
        )
    events = EventList(rows=tuple(sorted(rows, key=lambda row: (row.start, row.stop, row.name, *row.where.items()))))
    _check_matches(events, main)
    return events
