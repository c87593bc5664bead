"""How a feed is read. It is inferred from the first data, and later data is read by it.

A part that the data has not shown yet is None, as is the decimal mark of a column that has held only whole numbers.
Readers keep to what is known. Where the data plainly contradicts it they report what they found, and `changes_since`
names the difference, so that it can be refused.
"""

from typing import Literal, Self

from forecasting.panel.calendar import Calendar
from forecasting.panel.grid import Listing
from forecasting.records import Record, Stored

_DATE_ORDERS = {"%d/%m/%Y": "day first", "%m/%d/%Y": "month first", "%y/%m/%d": "year first"}


class ColumnType(Record):
    kind: Literal["number", "text"]
    decimal: Literal[".", ","] | None = None
    blank_is_label: bool | None = None
    """In text, an empty cell is a category of its own, as in a column that names rare events."""
    is_measure: bool = False
    """It has held other numbers than 0 and 1, so no word in it stands for true or false."""

    def __str__(self) -> str:
        if self.kind == "text":
            return "text, and an empty cell is a category" if self.blank_is_label else "text"
        return f"numbers with '{self.decimal}' as the decimal mark" if self.decimal else "numbers"

    def contradicts(self, other: Self) -> bool:
        return self.kind != other.kind or {self.decimal, other.decimal} == {".", ","}


class SourceFormat(Record):
    """How the files of one source are written."""

    encoding: str | None = None
    """If it is not Unicode, it holds for each later file that is not Unicode either."""
    separator: str | None = None
    date_orders: dict[str, str] = {}
    """By column of times, the pattern of dates such as 03/04/2026, which do not show their order themselves."""


class Schema(Stored):
    sources: tuple[SourceFormat, ...] = ()
    """That of `source`, then that of each `join`."""
    columns: dict[str, ColumnType] = {}
    calendar: Calendar | None = None
    listings: dict[str, Listing] = {}
    """The covariates that have rows for only some periods."""

    def source(self, position: int) -> SourceFormat:
        return self.sources[position] if position < len(self.sources) else SourceFormat()

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(sorted(name for name, column in self.columns.items() if column.kind == "text"))

    def changes_since(self, earlier: Self) -> dict[str, list[str]]:
        """What is read otherwise than by the `earlier` schema, in words, by the kind of change."""
        now, then, frequency = self.calendar, earlier.calendar, []
        if now and then and (now.unit, now.step) != (then.unit, then.step):
            frequency.append(f"the frequency is {now.alias}, and was {then.alias}")
        return {
            "same frequency": frequency,
            "same dates": [
                f"the dates in '{name}' are written {_DATE_ORDERS[order]}, and were written {_DATE_ORDERS[before]}"
                for position, source in enumerate(self.sources)
                for name, order in source.date_orders.items()
                if (before := earlier.source(position).date_orders.get(name, order)) != order
            ],
            "same types": [
                f"the column '{name}' holds {column}, and held {earlier.columns[name]}"
                for name, column in self.columns.items()
                if column.contradicts(earlier.columns.get(name, column))
            ],
        }

    def in_words(self) -> list[tuple[str, str]]:
        """Each part with how it is read, for `check` to print."""
        parts = []
        for position, source in enumerate(self.sources):
            written = [source.encoding, source.separator and f"separated by {source.separator!r}"]
            if any(written):
                parts.append((f"join {position}" if position else "source", ", ".join(filter(None, written))))
            parts += [(name, f"dates, {_DATE_ORDERS[order]}") for name, order in source.date_orders.items()]
        parts += [(name, str(column)) for name, column in self.columns.items()]
        parts += [(name, f"lists only {listing}") for name, listing in self.listings.items()]
        if calendar := self.calendar:
            side = "end" if calendar.ends else "start"
            parts.append(("calendar", f"{calendar.alias} in {calendar.zone or 'UTC'}; times {side} their periods"))
        return parts
