"""A table of any format, and how its columns are found."""

import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa

from forecasting.errors import DataRefused, suggest
from forecasting.ingest.repairs import RepairLog

BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    read: Callable[[Sequence[int], RepairLog], Iterator[list[pa.Array]]]
    """Batches of the columns at the given positions. Rows that have no place in the table go to the repair log."""
    encoding: str | None = None
    """That of its source's text. Any one file may be Unicode instead."""
    separator: str | None = None
    decimal_commas: bool = False
    """The file looks as if the comma were its decimal mark, so `1.234` alone may be a thousand and more."""
    sheets: tuple[str, ...] = ()
    """Of a workbook, the sheet that was read, and then the others that hold dates."""
    from_path: tuple[str, ...] = ()
    """The last of the columns, which are written in the file's path."""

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
    """A name without what may differ between two spellings of it, such as the `#` before a header."""
    plain = unicodedata.normalize("NFKC", name).strip("\ufeff").removeprefix("# ")
    return " ".join(plain.casefold().replace("_", " ").split())


def count_matches(row: Sequence[str], wanted: Collection[str]) -> int:
    return len(set(map(folded, row)).intersection(map(folded, wanted)))
