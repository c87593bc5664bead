"""A count of series with their names, as a verdict or a manifest holds it. Cheap to import."""

from collections.abc import Collection
from itertools import islice
from typing import Self

from forecasting.records import Record

MOST_NAMES = 100
_NAMES_IN_A_SENTENCE = 10


class NamedSeries(Record):
    count: int = 0
    names: tuple[str, ...] = ()
    """The first MOST_NAMES of them."""

    @classmethod
    def of(cls, names: Collection[str], unnamed: int = 0) -> Self:
        return cls(count=len(names) + unnamed, names=tuple(islice(names, MOST_NAMES)))

    def __str__(self) -> str:
        shown = self.names[:_NAMES_IN_A_SENTENCE]
        return ", ".join(shown) + (f" and {self.count - len(shown):,} more" if self.count > len(shown) else "")


class Departures(Record):
    """The series that have left the forecast since the last one was published."""

    gone: NamedSeries = NamedSeries()
    """The feed no longer has any row of them."""
    retired: NamedSeries = NamedSeries()
    """They have been silent for `retire_after` periods."""
