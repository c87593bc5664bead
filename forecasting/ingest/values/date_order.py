"""Whether dates such as 03/04/2026 have their day or their month first, and whether all of a feed agrees on it."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from forecasting.errors import DataRefused
from forecasting.ingest.values.column_evidence import ColumnEvidence
from forecasting.ingest.values.dates import ORDERS, read_date

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = range(3)
"""Positions in ORDERS."""
_TYPING_ERRORS = 0.02
"""The share of dates that may be impossible in the right order."""
_SHORTEST_MONTH = 28


class _Stretch(NamedTuple):
    """The distinct dates of rows that stand together in a file."""

    file: str
    spellings: frozenset[str]
    deliveries: int
    """How many stretches have just these dates. `file` has the last of them."""


def is_ambiguous(spelling: str) -> bool:
    """Whether the order decides which day a date names, or if it names any."""
    return len(set(read_date(spelling))) > 1


def note_stretches(evidence: ColumnEvidence, spellings: Sequence[str], rows: np.ndarray, file: str) -> None:
    """Note how a batch's dates stand together under either order. Its `rows` are positions in `spellings`."""
    for order in (DAY_FIRST, MONTH_FIRST):
        for part in np.split(rows, _starts_of_additions(spellings, rows, order)):
            present = np.flatnonzero(np.bincount(part, minlength=len(spellings))).tolist()
            evidence.note_list(f"stretch {order}", (spellings[n] for n in present), file)


class DateOrder:
    """Judges a column's dates as they are spelt. The `known` order of earlier data holds wherever they fit it."""

    def __init__(self, column: str, spellings: Collection[str], known: int | None) -> None:
        self._column, self._known = column, known
        self._ambiguous = set(filter(is_ambiguous, spellings))

    def settle(self, evidence: ColumnEvidence, known_period_days: float | None) -> int | None:
        """The one order of all dates, or None if they all show their order themselves."""
        if not self._ambiguous:
            return None
        orders = self.fitting_orders()
        if len(orders) > 1:
            example = min(text for text in self._ambiguous if len({read_date(text)[order] for order in orders}) > 1)
            raise DataRefused(
                f"In the column '{self._column}', '{example}' may have its day or its month first, and no other "
                f"date settles it. Under 'source', set date_format to {_patterns(example, orders)}."
            )
        order = orders[0]
        if order == YEAR_FIRST:
            return order
        kind = f"stretch {order}"
        stretches = [
            _Stretch(evidence.file(kind, text), frozenset(json.loads(text)), count)
            for text, count in evidence.counts(kind).items()
        ]
        turned = _turned_date(stretches, order)
        if not turned and self._is_turned_export(order, known_period_days):
            turned = stretches[-1].file, max(self._ambiguous)
        if turned:
            file, example = turned
            usual, other = ("day", "month") if order == DAY_FIRST else ("month", "day")
            raise DataRefused(
                f"The dates in '{self._column}' are written {usual} first, but '{example}' in {file} seems to be "
                f"written {other} first. Deliver all dates in one order. If they are, set date_format to "
                f"{_patterns(example, [order])} under 'source'."
            )
        return order

    def _is_turned_export(self, order: int, known_period_days: float | None) -> bool:
        """A short export of a daily or weekly feed, whose dates are months apart unless they are turned round."""
        if (known_period_days or _SHORTEST_MONTH) >= _SHORTEST_MONTH:
            return False
        as_read, turned = (_ordinals(self._ambiguous, each) for each in (order, 1 - order))
        all_exist = len(turned) == len(self._ambiguous) > 1
        return bool(all_exist and np.ptp(turned) < _SHORTEST_MONTH <= np.diff(as_read).min())

    def fitting_orders(self) -> list[int]:
        """The orders under which the dates exist; of several, the one that gives a regular calendar."""
        readings = list(zip(*map(read_date, sorted(self._ambiguous)), strict=True))
        failures = [days.count(None) for days in readings]
        gaps = [np.diff(_ordinals(self._ambiguous, order)) for order in range(len(ORDERS))]
        # Almost any date exists with its year first, so there a typing error must not decide.
        fewest = min(*failures[:YEAR_FIRST], failures[YEAR_FIRST] + max(0.1 * len(self._ambiguous), 1))
        allowed = fewest + _TYPING_ERRORS * len(self._ambiguous)
        orders = [
            order
            for order, days in enumerate(readings)
            if failures[order] <= allowed and any(days) and days not in readings[:order]
        ]
        regular = [
            order for order in orders if len(gaps[order]) and gaps[order].max() <= 5 * np.quantile(gaps[order], 0.25)
        ]
        leeway = 10 if YEAR_FIRST in regular else 1
        if YEAR_FIRST in orders and gaps[YEAR_FIRST].sum() > leeway * gaps[orders[0]].sum():
            orders.remove(YEAR_FIRST)  # Days taken for years stretch over decades.
        orders = [order for order in orders if order in regular] or orders
        if YEAR_FIRST not in orders:
            orders = [order for order in orders if failures[order] == min(failures[n] for n in orders)]
        if self._known is not None and any(readings[self._known] == readings[order] for order in orders):
            return [self._known]
        return orders


def _patterns(example: str, orders: Sequence[int]) -> str:
    """Each order as a `date_format` for dates that are spelt like the example."""
    mark, year = re.findall(r"\D", example)[0], "%Y" if re.search(r"\d{4}", example) else "%y"
    return " or ".join(repr(list(ORDERS)[order].replace("/", mark).replace("%Y", year)) for order in orders)


def _ordinal(day: date | None) -> int:
    return day.toordinal() if day else 0


def _ordinals(spellings: Collection[str], order: int) -> np.ndarray:
    """The distinct days that exist, in order."""
    return np.array(sorted({_ordinal(read_date(text)[order]) for text in spellings} - {0}), int)


def _starts_of_additions(spellings: Sequence[str], rows: np.ndarray, order: int) -> list[int]:
    """Where rows with turned dates would begin, had they been added to the end of the batch.

    That is after the last date that shows its order: at the first leap in time, or at the last step back.
    """
    as_read, turned = (np.array([_ordinal(read_date(text)[n]) for text in spellings], int) for n in (order, 1 - order))
    certain = np.flatnonzero(((as_read > 0) & (turned == 0))[rows])
    start = int(certain[-1]) if len(certain) else 0
    steps = np.diff(as_read[rows[start:]])
    leaps = np.flatnonzero((steps < 0) | (steps >= _SHORTEST_MONTH))
    return sorted({start + int(step) + 1 for step in (*leaps[:1], *np.flatnonzero(steps < 0)[-1:])})


def _turned_date(stretches: Sequence[_Stretch], order: int) -> tuple[str, str] | None:
    """A file and a date in it that has day and month the other way round than the rest of the feed.

    Such a date is out of place as it is read: it does not exist, lies far from the others, or is given more often
    than its neighbours. Turned round, it is the one that comes next.
    """
    deliveries: Counter[int] = Counter()
    for stretch in stretches:
        for text in stretch.spellings:
            deliveries[_ordinal(read_date(text)[order])] += stretch.deliveries
    days = np.array(sorted(deliveries.keys() - {0}))
    if len(days) < 3:
        return None
    short_gap, long_gap = np.quantile(np.diff(days), [0.25, 0.85], method="lower")

    def is_out_of_place(day: int) -> bool:
        at = int(np.searchsorted(days, day))
        neighbours = [int(other) for other in days[max(at - 1, 0) : at + 2] if other != day]
        distance = min(abs(other - day) for other in neighbours)
        repeated = deliveries[day] > max(deliveries[other] for other in neighbours)
        return not day or repeated or not short_gap / 2 <= distance <= 3 * long_gap

    suspects: dict[str, str] = {}
    for file, spellings, _ in stretches:
        as_read, turned = ({text: _ordinal(read_date(text)[n]) for text in spellings} for n in (order, 1 - order))
        dates = [text for text in spellings if as_read[text] or turned[text]]
        if not dates or not all(turned[text] for text in dates):
            continue
        impossible = sorted(text for text in dates if not as_read[text])
        if len(impossible) > 1:
            return file, impossible[0]
        if impossible or np.ptp([turned[text] for text in dates]) <= np.ptp([as_read[text] for text in dates]):
            suspects |= {text: file for text in dates if is_out_of_place(as_read[text])}
    if not suspects:
        return None
    # A date such as 05/05 belongs to either order, so it does not show where the history ends.
    sound = {text for stretch in stretches for text in stretch.spellings} - suspects.keys()
    end = _ordinals([text for text in sound if len(set(read_date(text)[:YEAR_FIRST])) > 1], order).max(initial=0)
    for text in sorted(suspects):
        as_read_day, turned_day = (_ordinal(read_date(text)[n]) for n in (order, 1 - order))
        if turned_day != as_read_day and 0 < turned_day - end <= 2 * long_gap + 1:
            return suspects[text], text
    return None
