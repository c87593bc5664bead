"""The value of the key `totals`."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from forecasting.config.sections import listed
from forecasting.errors import suggest

CalendarSpan = Literal["day", "week", "month", "quarter", "year"]
Span = Annotated[int, Field(ge=1)] | CalendarSpan
"""What a total sums over: so many first steps, or each period of the calendar."""
CALENDAR_SPANS: tuple[CalendarSpan, ...] = get_args(CalendarSpan)
SERIES = "series"
"""The level of the series themselves, in the table of totals."""
TOTALS_COLUMNS = ("level", "span", "end", "actual", "estimated")
"""What the table of totals has beside the columns of a forecast."""


def _span(entry: object) -> int | str:
    text = str(entry).strip().lower()
    if text in CALENDAR_SPANS:
        return text
    if text.isascii() and text.isdigit() and int(text) > 0:
        return int(text)
    nearest = f" {suggest(text, CALENDAR_SPANS)}" if text.isalpha() else ""
    raise ValueError(
        f"'{entry}' is neither a number of steps nor a period of the calendar, as in [14, week, month].{nearest}"
    )


def _spans(value: object) -> object:
    """In one order and without repeats, so that the same spans are always the same task."""
    spans = {_span(entry) for entry in listed(value)}
    counts = sorted(span for span in spans if isinstance(span, int))
    return (*counts, *(span for span in CALENDAR_SPANS if span in spans))


Spans = Annotated[tuple[Span, ...], BeforeValidator(_spans, json_schema_input_type=Span | list[Span] | None)]


def check_spans(spans: Sequence[Span], horizon: int, columns: Sequence[str]) -> None:
    """Raises ValueError for totals that no data could give. `columns` are those that name a row of the table."""
    for span in spans:
        if isinstance(span, int) and span > horizon:
            raise ValueError(
                f"totals: the first {span} steps reach beyond the horizon of {horizon}. Raise 'horizon', or sum fewer."
            )
    for column in columns if spans else ():
        if column.strip().casefold() in TOTALS_COLUMNS:
            raise ValueError(f"totals: the table of totals has its own column '{column}'. Rename it in the data.")
