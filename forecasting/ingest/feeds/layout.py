"""Long and wide tables as batches of long rows, under the pipeline's column names."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.errors import DataRefused
from forecasting.ingest.formats.header import unnamed
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.dates import read_date
from forecasting.ingest.values.number_spellings import EMPTY
from forecasting.ingest.values.text import as_text, is_text, to_codes
from forecasting.ingest.values.time_parts import part_named
from forecasting.ingest.values.times import are_times
from forecasting.pipeline import Pipeline

Batch = dict[str, pa.Array]

PARTS_IN_COLUMNS = "parts_in_columns"
"""The layout with a row for each year and a column for each month, or the like for quarters, days and hours."""
_PART_HEADINGS = {
    "month": (r"(?:m|month ?)?(0?[1-9]|1[0-2])", 12),
    "quarter": (r"(?:q|qtr ?|quarter ?)([1-4])", 4),
    "day": (r"(?:d|day ?)?(0?[1-9]|[12]\d|3[01])", 31),
    "hour": (r"(?:h|he|hr|hour)? ?((?:[01]?\d|2[0-4])(?::[0-5]\d)?)h?", 24),
}
"""For each part of a time, a heading that holds its value, and how many such columns there are at least."""


def part_columns(table: Table, part: str | None) -> dict[int, str]:
    """The value of the `part` for which each column stands, if all of its values have a column."""
    if part not in _PART_HEADINGS:
        return {}
    pattern, count = _PART_HEADINGS[part]
    values = {}
    for position, name in enumerate(map(folded, table.columns)):
        if match := re.fullmatch(pattern, name):
            values[position] = match[1]
        elif part == "month" and name.rstrip(".").isalpha() and (day := read_date(f"1 {name} 2000")[0]):
            values[position] = str(day.month)
    return values if len(set(values.values())) == len(values) >= count else {}


def date_columns(table: Table, date_format: str | None = None) -> list[int]:
    return np.flatnonzero(are_times(table.columns, date_format)).tolist()


def layout_of(table: Table, pipeline: Pipeline) -> str:
    """Long if the table has all the columns; else as declared, else the wide layout whose own columns are absent."""
    if pipeline.several_targets or table.has(*pipeline.id, *pipeline.time, pipeline.target_name):
        return "long"
    if pipeline.layout or table.has(pipeline.target_name):
        return pipeline.layout or "long"
    if not table.has(*pipeline.time):
        *whole, last = pipeline.time
        if whole and table.has(*whole) and part_columns(table, part_named(last)):
            return PARTS_IN_COLUMNS
        return "dates_in_columns" if len(date_columns(table, pipeline.source.date_format)) > 1 else "long"
    # A misspelt name must not turn a long table on its side, nor summing hide that it did.
    names = [folded(name) for name in table.columns]
    absent = not any(get_close_matches(folded(name), names) for name in (*pipeline.id[-1:], pipeline.target_name))
    several = len(names) - len(table.from_path) > len(pipeline.time) + len(pipeline.id)
    return "series_in_columns" if pipeline.id and absent and several and not pipeline.aggregate else "long"


def made_columns(layout: str, pipeline: Pipeline) -> tuple[str, ...]:
    """The names that a wide table's headings and cells get."""
    if layout == "long":
        return ()
    return (pipeline.id[-1] if layout == "series_in_columns" else pipeline.time[-1], pipeline.target_name)


def plain_batches(table: Table, names: Sequence[str], repairs: RepairLog) -> Iterator[Batch]:
    positions = {name: table.position(name) for name in names}
    distinct = sorted(set(positions.values()))
    for columns in table.read(distinct, repairs):
        if len(columns[0]):
            yield {name: columns[distinct.index(position)] for name, position in positions.items()}


def long_batches(table: Table, pipeline: Pipeline, names: Sequence[str], repairs: RepairLog) -> Iterator[Batch]:
    """The columns `names` of the main source."""
    layout = layout_of(table, pipeline)
    if layout == "long":
        yield from plain_batches(table, names, repairs)
        return
    heading, target = made_columns(layout, pipeline)
    kept = {name: table.position(name) for name in names if name not in (heading, target)}
    spread = {n: text for n, text in _headings(table, layout, pipeline).items() if n not in kept.values()}
    if not spread:
        raise DataRefused(f"{table.name} has no columns for the layout {layout}. Check 'layout' and the header.")
    for columns in table.read([*kept.values(), *spread], repairs):
        if not len(columns[0]):
            continue
        labels, cells = columns[: len(kept)], dict(zip(spread, columns[len(kept) :], strict=True))
        if layout == "series_in_columns":
            cells = _with_numbers(cells)
        if len({column.type for column in cells.values()}) > 1:
            cells = {position: _as_cells(column) for position, column in cells.items()}
        if not cells:
            continue
        values, rows = pa.concat_arrays(list(cells.values())), len(columns[0])
        headings = pa.array([spread[position] for position in cells])
        places = np.arange(len(cells), dtype=np.int32).repeat(rows)
        batch = {heading: pa.DictionaryArray.from_arrays(places, headings), target: values}
        for name, column in zip(kept, labels, strict=True):
            codes, distinct = to_codes(column)
            batch[name] = pa.DictionaryArray.from_arrays(np.tile(codes, len(cells)), distinct)
        if layout == "dates_in_columns" and values.null_count:
            # A line without any value is a footnote, or at best a series of which nothing is known.
            valued = values.is_valid().to_numpy(zero_copy_only=False).reshape(-1, rows).any(axis=0)
            repairs.count("notes", rows - valued.sum())
            if not valued.all():
                batch = {name: column.filter(np.tile(valued, len(cells))) for name, column in batch.items()}
        if layout == PARTS_IN_COLUMNS:  # Every row has a column for the 31st, and this year's for December.
            filled = pc.invert(pc.is_in(as_text(values), pa.array(EMPTY)))
            batch = {name: column.filter(filled) for name, column in batch.items()}
        if len(batch[target]):
            yield batch


def _headings(table: Table, layout: str, pipeline: Pipeline) -> dict[int, str]:
    """The columns of a wide table that hold values, each with the time or the series for which it stands."""
    if layout == PARTS_IN_COLUMNS:
        return part_columns(table, part_named(pipeline.time[-1]))
    if layout == "dates_in_columns":
        return {n: table.columns[n] for n in date_columns(table, pipeline.source.date_format)}
    return {n: name for n, name in enumerate(table.columns) if name != unnamed(n) and name not in table.from_path}


def _as_cells(column: pa.Array) -> pa.Array:
    return pc.if_else(column.is_valid(), as_text(column), None)


def _with_numbers(columns: dict[int, pa.Array]) -> dict[int, pa.Array]:
    """Without the columns of remarks, weekdays or further dates beside the series."""
    texts = {n: c.cast(pa.string()) for n, c in columns.items() if is_text(c) or pa.types.is_dictionary(c.type)}
    wordy = set()
    if texts:  # All in one, since a pattern is compiled anew for each call.
        text = pa.concat_arrays(list(texts.values()))
        numeric = pc.match_substring_regex(text, r"^\PL*\d\PL*$|\d[eE][+-]?\d")
        dated = pc.match_substring_regex(text, r"\d[./-]\d{1,2}[./-]\d|\d:\d\d")
        numbers = pc.and_not(numeric, dated).fill_null(False).to_numpy(zero_copy_only=False).reshape(len(texts), -1)
        wordy = {position for position, found in zip(texts, numbers.any(axis=1), strict=True) if not found}
    return {n: column for n, column in columns.items() if n not in wordy and not pa.types.is_temporal(column.type)}
