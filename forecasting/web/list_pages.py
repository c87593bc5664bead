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
    def of(cls, number: int, total: int) -> Self:
        """A page beyond the last is the last, since a list may have shrunk since its link was made."""
        number = max(1, min(number, -(-total // _ROWS)))
        return cls(number, (number - 1) * _ROWS, min(number * _ROWS, total), total)
