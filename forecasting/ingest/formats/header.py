"""Where a table starts among the first rows of a file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

import numpy as np

from forecasting.ingest.formats.table import count_matches, folded
from forecasting.ingest.values.times import are_times

HEAD_ROWS = 100
"""How far down a header is looked for."""
TIME_WORDS = r"date|time|ds|day|week|month|year|period|quarter|moment|datum|zeit|fecha|jour|semaine|mois|yyyymmdd"

_COLUMNS_WITH_TIMES = 12
"""The time is looked for in this many columns from the left."""
_MEASURE = r"(?!(\d{6}|\d{8})$)[\d.,]*"
"""A number that passes for a year or a count of days only by its size."""

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: list[str]
    """Empty where a column has no name."""
    end: int
    """How many rows lie above the data."""


def unnamed(position: int) -> str:
    """A column without a name is called by its place: `column1` is the first."""
    return f"column{position + 1}"


def column_names(header: Sequence[str]) -> list[str]:
    return [name or unnamed(position) for position, name in enumerate(header)]


def filled_width(row: Sequence[str]) -> int:
    """Up to the last cell that is not empty."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def dated_rows(rows: Rows) -> np.ndarray:
    """Which rows have a time in the first column that mostly holds times. They are data, and no header."""
    columns = zip_longest(*(row[:_COLUMNS_WITH_TIMES] for row in rows), fillvalue="")
    for position, cells in enumerate(columns):
        dated = are_times([cell if position == 0 or not re.fullmatch(_MEASURE, cell.strip()) else "" for cell in cells])
        if dated[len(rows) // 2 :].mean() > 0.5:
            return dated
    return np.zeros(len(rows), bool)


def find_header(rows: Rows, wanted: Collection[str]) -> Header:
    """The first row that holds the most `wanted` names and is about as wide as the table.

    Without a match it is a row above the data: the first that names a time, else the first that is wide enough.
    """
    widths = list(map(filled_width, rows))
    usual = Counter(width for width in widths[len(rows) // 2 :] if width).most_common(1)
    width = usual[0][0] if usual else 1
    matches = []
    for row in rows:
        matches.append(count_matches(row, wanted) if wanted else 0)
        if matches[-1] == len(wanted) > 1:  # No later row can do better.
            break

    def is_wide(n: int) -> bool:
        return widths[n] > 0.5 * width and sum(bool(cell.strip()) for cell in rows[n]) >= 0.5 * width

    def merit(n: int) -> tuple[bool, bool, bool, int]:
        names_time = is_wide(n) and count_matches(rows[n], TIME_WORDS.split("|")) > 0
        return is_wide(n), names_time, widths[n] >= width, -n

    most = max(matches)
    candidates = [n for n, count in enumerate(matches) if count == most]
    if not most and (data := [n for n in np.flatnonzero(dated_rows(rows)).tolist() if is_wide(n)]):
        candidates = [n for n in range(data[0]) if is_wide(n) or widths[n] >= width]
        if not candidates:
            return Header([""] * len(rows[data[0]]), data[0])
    return _named_by_two_rows(rows, max(candidates, key=merit), wanted)


def _named_by_two_rows(rows: Rows, at: int, wanted: Collection[str]) -> Header:
    """Columns that the header row does not tell apart are named with the row above or below: `Oil Production`."""
    names = [cell.strip() for cell in rows[at]]
    counts, taken = Counter(names), set(map(folded, wanted))
    if len(counts) == len(names) and "" not in counts:
        return Header(names, at + 1)

    def cells(n: int) -> list[str]:
        row = [cell.strip() for cell in rows[n][: len(names)]] if 0 <= n < len(rows) else []
        return row + [""] * (len(names) - len(row))

    def joined(upper: list[str], lower: list[str], unclear: list[bool]) -> list[str] | None:
        # Merged cells have their text in the first.
        groups: Iterator[str] = accumulate(upper, lambda left, cell: cell or left)
        both = [
            f"{group} {cell}".strip() if rename and folded(name or unnamed(n)) not in taken else name
            for n, (name, group, cell, rename) in enumerate(zip(names, groups, lower, unclear, strict=True))
        ]
        named = list(filter(None, both))
        return both if both != names and len(set(named)) == len(named) else None

    repeated = [bool(name) and counts[name] > 1 for name in names]
    if any(repeated) and (both := joined(cells(at - 1), names, repeated)):
        return Header(both, at + 1)
    below = cells(at + 1)
    if not any(re.match(r"[-+]?\d", cell) for cell in below) and not are_times(below).any():
        merged = [n > 0 and not name and bool(below[n]) for n, name in enumerate(names)]
        unclear = list(map(any, zip(repeated, merged, [*merged[1:], False], strict=True)))
        if both := joined(names, below, unclear):
            return Header(both, at + 2)
    return Header(names, at + 1)
