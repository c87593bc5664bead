"""What events and overrides share: each row has a stretch of time, and id or static columns that choose series."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.sections import Source
from forecasting.errors import DataRefused, suggest
from forecasting.ingest.feeds.layout import plain_batches
from forecasting.ingest.formats.header import unnamed
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog, count_set_aside
from forecasting.ingest.values.dates import ORDERS, day_after
from forecasting.ingest.values.text import as_text, is_text
from forecasting.ingest.values.times import Times
from forecasting.panel.calendar import DAY, NEVER, Calendar, to_utc, to_wall
from forecasting.pipeline import Pipeline

_NUMERIC_DATE = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b"
DAY_FIRST, MONTH_FIRST, _ = ORDERS
_LIKE_END = {"stop", "until", "to", "finish", "end date", "enddate", "end time", "ends", "last"}
_LIKENESS_OF_A_MISSPELLING = 0.8
_SHARE_OF_LABELS = 0.5
"""A column is no mere remark if this share of its texts are values of one id or static column."""
_UNTIL_FURTHER_NOTICE = r"^9999\b|[./-]9999\b"
"""Business systems write an open end as 9999-12-31. It is read as FAR_AHEAD, which time zones can still handle."""
FAR_AHEAD = np.datetime64("2200-01-01", "us").astype(np.int64)


@dataclass(frozen=True)
class MainData:
    """What the pipeline's first source has shown. The side sources are read against it."""

    pipeline: Pipeline
    calendar: Calendar
    origin: int
    """The number of the last observed period in the `calendar`."""
    labels: pd.DataFrame
    """The id and static columns as they are written, one row for each series."""
    static: pd.DataFrame
    """The static columns as a panel has them: numbers or text."""
    columns: Sequence[str]
    date_order: str | None
    """Whether its dates have the day or the month first."""
    may_lack_series: bool = False
    """A fitted model may be asked for only some series. A row for none of them is then no mistake."""

    def source(self, role: str) -> Source:
        """The options for reading a side source. A fitted model may be given one that its pipeline lacks."""
        return self.pipeline.side_sources.get(role) or Source(uri=role)


def series_columns(table: Table, role: str, own_columns: Sequence[str], main: MainData) -> list[str]:
    """The id and static columns that the table has. One that only looks like such would widen rows to all series."""
    pipeline = main.pipeline
    selectors = [name for name in pipeline.labels if folded(name) not in own_columns and table.has(name)]
    used = set(map(folded, (*own_columns, *selectors)))
    unused = set(map(folded, main.columns)) - set(map(folded, (*pipeline.time, *pipeline.targets)))
    absent = [folded(name) for name in pipeline.labels if name not in selectors]
    for column in (column for column in table.columns if folded(column) not in used):
        if folded(column) in _LIKE_END and not table.has("end"):
            raise DataRefused(f"{table.name} has a column '{column}'. If it ends the {role}, name it 'end'.")
        if folded(column) in unused or get_close_matches(folded(column), absent, cutoff=_LIKENESS_OF_A_MISSPELLING):
            raise DataRefused(
                f"The column '{column}' of {table.name} is no id or static column of the pipeline, so it cannot say "
                f"which series the {role} are for. List it under 'static', spell it as there, or remove it."
            )
    others = [name for n, name in enumerate(table.columns) if folded(name) not in used and name != unnamed(n)]
    _refuse_renamed_labels(table, role, others, main.labels.drop(columns=selectors))
    return selectors


def _refuse_renamed_labels(table: Table, role: str, others: Sequence[str], absent: pd.DataFrame) -> None:
    """One of the `others` may be an `absent` id or static column under another name, such as `shop` or `store no`."""
    if not others or absent.columns.empty:
        return
    for column, cells in next(plain_batches(table, others, RepairLog()), {}).items():
        texts = pd.Series([text for text in as_text(cells).unique().to_pylist() if text])
        for label in absent if len(texts) else ():
            in_name = f" {folded(label)} " in f" {folded(column)} "
            if in_name or texts.isin(absent[label].unique()).mean() >= _SHARE_OF_LABELS:
                raise DataRefused(
                    f"The column '{column}' of {table.name} looks like the data's '{label}'. Name it '{label}' if it "
                    f"says which series the {role} are for, and else remove it."
                )


def whole_columns(table: Table, names: Sequence[str], most_rows: int, if_more: str) -> dict[str, pa.Array]:
    """The columns by name, or none if there is no row. `if_more` is the refusal of over `most_rows`."""
    repairs, rows = RepairLog(), 0
    cells: dict[str, list[pa.Array]] = {name: [] for name in names}
    for batch in plain_batches(table, names, repairs):
        for name, column in batch.items():
            cells[name].append(column.dictionary_decode() if pa.types.is_dictionary(column.type) else column)
        if (rows := rows + len(batch[names[0]])) > most_rows:
            raise DataRefused(if_more)
    if count_set_aside(repairs.counts):
        row = repairs.examples["row"].iloc[0]
        raise DataRefused(f"A row of {table.name} does not fit its columns: {row}. Quote text that holds a separator.")
    return {name: pa.concat_arrays(parts) for name, parts in cells.items() if parts}


def _date_order(text: pd.Series, table: Table, role: str, data_order: str | None) -> str:
    """These rows follow no calendar that could show how to read 03/04/2026, so only another date, or the data, can."""
    parts = text.str.extract(_NUMERIC_DATE).dropna().astype(int)
    shown = [order for order, n in ((DAY_FIRST, 0), (MONTH_FIRST, 1)) if (parts[n] > 12).any()]
    order = shown[0] if len(shown) == 1 else None if shown else data_order
    if order not in (DAY_FIRST, MONTH_FIRST) and len(doubtful := parts.index[parts[0] != parts[1]]):
        raise DataRefused(
            f"In {table.name}, '{text[doubtful[0]]}' may have its day or its month first. Write dates as 2026-04-03, "
            f"or set 'date_format' under '{role}'."
        )
    return order or DAY_FIRST


def _with_year_first(text: pd.Series, order: str) -> pd.Series:
    month, day = (1, 2) if order == MONTH_FIRST else (2, 1)
    reordered = text.str.replace(_NUMERIC_DATE, lambda m: f"{m[3]:0>2}-{m[month]:0>2}-{m[day]:0>2}", regex=True)
    return reordered.str.replace(r"^(\d\d-\d\d-\d\d)\b", r"20\1", regex=True)


def read_times(
    columns: Sequence[pa.Array], table: Table, role: str, main: MainData, order: str | None = None
) -> list[np.ndarray]:
    """The time in each cell, or NEVER. The columns are written alike, so they settle their `order` together."""
    date_format = main.source(role).date_format
    columns, texts = list(columns), [n for n, column in enumerate(columns) if is_text(column)]
    if texts and not date_format:
        codes, distinct = pd.factorize(pa.concat_arrays([as_text(columns[n]) for n in texts]).to_pandas())
        written = pd.Series(distinct)
        rewritten = _with_year_first(written, order or _date_order(written, table, role, main.date_order))
        for n, part in zip(texts, np.split(codes, len(texts)), strict=True):
            columns[n] = pa.array(rewritten.to_numpy(), pa.string()).take(part)
    read = (Times(["start"], main.pipeline.timezone, date_format).read([column], table.name) for column in columns)
    return [times[codes] for codes, times, _ in read]


def stop_times(starts: np.ndarray, ends: np.ndarray, calendar: Calendar) -> np.ndarray:
    """When each stretch is over. An end that is a date includes its day. Without one, a stretch lasts for its day.

    Where periods are shorter, one that starts at a time of day and has no end lasts for one period.
    """
    last = np.where(ends == NEVER, starts, ends)
    wall = to_wall(last, calendar.zone)
    day_over = to_utc(wall // DAY * DAY + DAY, calendar.zone)
    open_ended = starts + calendar.span if calendar.span < DAY else day_over
    # An evening that ends at midnight does not take the next day.
    to_midnight = (to_wall(starts, calendar.zone) % DAY != 0) & (last > starts)
    return np.select([(wall % DAY == 0) & ~to_midnight, last == starts], [day_over, open_ended], last)


def _with_whole_periods(stops: np.ndarray, last_dates: pd.Series, calendar: Calendar) -> np.ndarray:
    """A last date that names a week or a month, such as 2026-04, includes all of it."""
    codes, distinct = pd.factorize(last_dates)
    after = np.array([day_after(text) for text in distinct], "M8[us]")[codes]
    longer, stops = ~np.isnat(after), stops.copy()
    stops[longer] = to_utc(after[longer].astype(np.int64), calendar.zone)
    return stops


@dataclass(frozen=True)
class DatedRows:
    """The rows of one table, each from its `start` up to, but without, its `stop`."""

    text: pd.DataFrame
    """Every cell as it is written."""
    starts: np.ndarray
    stops: np.ndarray
    has_end: np.ndarray
    unreadable_end: np.ndarray

    @property
    def faults(self) -> dict[str, np.ndarray]:
        """What can be wrong with a row's dates, with the cure, and the rows of which that is true."""
        return {
            "has no possible start. Write it as 2026-04-03": self.starts == NEVER,
            "has no possible end. Write it as 2026-04-03, or leave it empty": self.unreadable_end,
            "ends before it starts. Mend its dates": self.stops <= self.starts,
        }


def read_dated_rows(
    columns: dict[str, pa.Array], table: Table, role: str, main: MainData, order: str | None = None
) -> DatedRows:
    """`order` says whether the day or the month comes first, where the dates are not to settle that themselves."""
    text = pd.DataFrame({name: as_text(column).to_pandas() for name, column in columns.items()})
    dates = [columns[name] for name in ("start", "end") if name in columns]
    starts, *given = read_times(dates, table, role, main, order)
    ends = np.full(len(starts), NEVER)
    if given:
        ends = np.where(text["end"].str.contains(_UNTIL_FURTHER_NOTICE), FAR_AHEAD, given[0])
    stops = stop_times(np.where(starts == NEVER, 0, starts), ends, main.calendar)
    has_end = (text["end"] != "").to_numpy() if given else np.zeros(len(starts), bool)
    if "%d" not in (main.source(role).date_format or ""):
        stops = _with_whole_periods(stops, text["start"].mask(has_end, text.get("end")), main.calendar)
    return DatedRows(text, starts, stops, has_end, has_end & (ends == NEVER))


def nearest_label(where: dict[str, str], labels: pd.DataFrame) -> str:
    """For a choice of series that matches none, a sentence on its first text that no series has, and a space."""
    for name, text in where.items():
        if text not in labels[name].values:
            return suggest(text, labels[name].unique()) + " "
    return ""
