"""A table of any format, and how its header and columns are found."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from forecasting.errors import DataRefused, suggest
from forecasting.ingest.repairs import RepairLog

BATCH_CELLS = 2_000_000
HEAD_ROWS = 100
"""How far down a header is looked for."""
TIME_WORDS = r"date|time|ds|day|week|month|year|period|quarter|moment|datum|zeit|fecha|jour|semaine|mois"


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    read: Callable[[Sequence[int], RepairLog], Iterator[list[pa.Array]]]
    """Batches of the columns at the given positions. Rows that have no place in the table go to the repair log."""
    encoding: str | None = None
    separator: str | None = None
    """Of delimited text, as is `encoding`."""

    @property
    def semicolons(self) -> bool:
        """Separated by semicolons, as where the comma is the decimal mark."""
        return self.separator == ";"

    def find(self, column: str) -> int | None:
        """The position of a column, whatever its letter case and surrounding space."""
        for same in (str, folded):
            found = [n for n, name in enumerate(self.columns) if same(name) == same(column)]
            if len(found) > 1:
                raise DataRefused(f"{self.name} has {len(found)} columns named '{column}'. Rename all but one.")
            if found:
                return found[0]
        return None

    def has(self, *columns: str) -> bool:
        return all(self.find(column) is not None for column in columns)

    def position(self, column: str) -> int:
        position = self.find(column)
        if position is None:
            raise DataRefused(f"{self.name} has no column '{column}'. {suggest(column, self.columns)}")
        return position


def in_memory(name: str, columns: Sequence[str], column_at: Callable[[int], pa.Array]) -> Table:
    def read(positions: Sequence[int], repairs: RepairLog) -> Iterator[list[pa.Array]]:
        yield [column_at(position) for position in positions]

    return Table(name, columns, read)


@lru_cache(maxsize=2**14)
def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).strip("\ufeff").casefold().replace("_", " ").split())


def count_matches(row: Sequence[str], wanted: Collection[str]) -> int:
    return len(set(map(folded, row)).intersection(map(folded, wanted)))


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first row that holds the most `wanted` names and is about as wide as the table.

    Without a match, the first such row that names a time, else the first of them.
    """
    widths = [max((n + 1 for n, cell in enumerate(row) if cell.strip()), default=0) for row in rows]
    usual = Counter(width for width in widths[len(rows) // 2 :] if width).most_common(1)
    width = usual[0][0] if usual else 1

    def merit(n: int) -> tuple[int, bool, bool, int]:
        wide = widths[n] > 0.5 * width and sum(bool(cell.strip()) for cell in rows[n]) >= 0.5 * width
        names_time = wide and count_matches(rows[n], TIME_WORDS.split("|")) > 0
        return count_matches(rows[n], wanted), wide, names_time, -n

    return max(range(len(rows)), key=merit)


def column_names(header: Sequence[str]) -> list[str]:
    """A column without a name is called by its place: `column1` is the first."""
    return [cell.strip() or f"column{n}" for n, cell in enumerate(header, 1)]
