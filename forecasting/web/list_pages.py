"""Long lists, a page at a time."""

from typing import NamedTuple, Self

_ROWS = 25


class ListPage(NamedTuple):
    number: int
    """From 1."""
    start: int
    stop: int
    total: int

    @classmethod
    def of(cls, number: int, total: int, rows: int | None = None) -> Self:
        """A page beyond the last is the last, since a list may have shrunk since its link was made."""
        rows = rows or _ROWS
        number = max(1, min(number, -(-total // rows)))
        return cls(number, (number - 1) * rows, min(number * rows, total), total)
