"""Delimited text that was damaged on its way: line ends that are lost, or a last row that is cut off."""

import re
from collections.abc import Sequence
from pathlib import Path

from forecasting.errors import DataRefused
from forecasting.ingest.formats.dialect import Dialect

MAX_LINE = 4 << 20
"""The most characters in a line. That is room for some 200,000 series side by side."""
_MANY_CELLS = 100
_TAIL_BYTES = 1 << 16
_ROWS_THAT_SHOW_A_HABIT = 10


def lost_line_ends(name: str, finding: str) -> DataRefused:
    return DataRefused(f"{name} has a line {finding}, so its line ends seem to be lost. Export it again.")


def refuse_run_on_row(name: str, cells: int, columns: int) -> None:
    """A stray separator adds a cell or two. A line that is many rows wide would take all of them with it."""
    if cells > max(3 * columns, _MANY_CELLS):
        raise lost_line_ends(name, f"of {cells:,} cells among {columns:,} columns")


def refuse_run_on_head(name: str, rows: Sequence[Sequence[str]]) -> None:
    """A very wide last line repeats its cells if it is many rows in one, and is no header then."""
    filled = [row for row in rows if row]
    cells = list(filter(None, filled[-1]))
    if len(cells) > _MANY_CELLS and len(set(cells)) < 0.9 * len(cells):
        refuse_run_on_row(name, len(cells), max(map(len, filled[:-1]), default=1))


def refuse_cut_row(path: Path, name: str, encoding: str, dialect: Dialect) -> None:
    """A file without a final line end is refused only if its last row stops short of what all before it have."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        *earlier, last = re.split(r"\r\n?|\n", file.read().decode(encoding, "replace"))
    rows = [dialect.cells(line) for line in earlier[1:] if line.strip()] if last.strip() else []
    if len(rows) >= _ROWS_THAT_SHOW_A_HABIT and _stops_short(last, rows, dialect):
        raise DataRefused(
            f"{name} is cut off in mid-row: it ends with {last[-60:]!r}. Deliver it again. If it is whole, end it "
            "with a line end."
        )


def _stops_short(line: str, rows: list[list[str]], dialect: Dialect) -> bool:
    last = dialect.cells(line)
    first = re.sub(r"\d", "0", last[0])
    begins_like_a_row = any(row[0] == last[0] for row in rows) or (
        "0" in first and (len(last) > 1 or not first.isdigit()) and re.sub(r"\d", "0", rows[-1][0]).startswith(first)
    )
    if not begins_like_a_row:  # A footnote or a total.
        return False
    if len(last) < min(map(len, rows)):
        return True
    if line.count(dialect.quote) % 2 and line.endswith(dialect.separator + dialect.quote + last[-1]):
        return True
    if not (number := re.fullmatch(r"-?\d+([.,]\d*)?", last[-1])):
        return False
    decimals = {len(found[1]) if (found := re.fullmatch(r"-?\d+[.,](\d+)", row[-1])) else 0 for row in rows}
    written = len(number[1] or ".") - 1
    if number[1] and not written:
        return max(decimals) > 0
    # Whole numbers that were saved as 12.0 may well be followed by a 12 that was added by hand.
    return len(decimals) == 1 and max(written, 1) < min(decimals)
