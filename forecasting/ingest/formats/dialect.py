"""How the lines of delimited text divide into cells."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from forecasting.ingest.formats.table import count_matches

_SEPARATORS = "\t;|,"
"""In a tie the comma comes last, since it also stands within numbers and names."""
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 100_000, 3
"""So much text is tried with each separator, and at least so many lines."""


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    def reader(self, lines: Iterable[str]) -> "csv._reader":  # type: ignore[name-defined]
        return csv.reader(lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True)

    def cells(self, line: str) -> list[str]:
        return next(self.reader([line.strip(" \r\n")]), [])


def find_dialect(lines: Sequence[str], wanted: Collection[str], declared: str | None, known: str | None) -> Dialect:
    """The dialect under which a row holds the `wanted` columns, else under which the most rows are equally wide.

    The `known` separator of earlier files settles a tie.
    """
    short = sum(total <= _SAMPLE_CHARACTERS for total in accumulate(map(len, lines)))
    lines = [line for line in lines[: max(short, _SAMPLE_LINES)] if line.strip()]
    text = "".join(lines)

    def merit(dialect: Dialect) -> tuple[int, int, int]:
        try:
            rows = [row for row in map(dialect.cells, lines) if len(row) > 1]
        except csv.Error:  # A wrong separator can make one cell of a very long line.
            return 0, 0, 0
        matches = 0
        for row in rows if wanted else ():
            if (matches := max(matches, count_matches(row, wanted))) >= 2:
                break
        equally_wide = max(Counter(map(len, rows)).values(), default=0)
        still_quoted = sum(len(cell) > 1 and cell[0] == cell[-1] in "\"'" for row in rows for cell in row[:10])
        return min(matches, 2), equally_wide, -still_quoted

    separators = declared or "".join(mark for mark in dict.fromkeys((known or "") + _SEPARATORS) if mark in text)
    if not declared:
        one_column = count_matches(lines[:1], wanted) > 0
        separators = separators.replace(" ", "") + (" " if _is_aligned(lines) and not one_column else "")
    quotes = "\"'" if "'" in text else '"'
    return max((Dialect(mark, quote) for quote in quotes for mark in separators or ","), key=merit)


def _is_aligned(lines: Sequence[str]) -> bool:
    """Whether spaces alone divide the data. One space may be that between a date and its time of day."""
    data = lines[len(lines) // 2 :]
    spaced = sum(("  " in line or len(line.split()) > 2) and not set(line) & set(_SEPARATORS) for line in data)
    return spaced > len(data) / 2 and all(len(line.split()) > 1 for line in (lines[0], data[0]))
