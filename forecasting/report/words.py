"""Figures as people read them. Whatever is unknown reads as a dash."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

DASH = "\N{EN DASH}"
_MINUS = str.maketrans("-", "\N{MINUS SIGN}")
_USUAL_DIGITS = 3
_ROUNDING = 1e-6
"""Values that differ by less than this share are the same, since models work in single precision."""
_DAY = 86_400
_UNITS = (("year", 365.25 * _DAY), ("month", 30.4375 * _DAY), ("day", _DAY), ("hour", 3600), ("minute", 60))

METRICS = {
    "sql": "scaled quantile loss",
    "wql": "weighted quantile loss",
    "mase": "mean absolute scaled error",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "smape": "symmetric mean absolute percentage error",
    "mape": "mean absolute percentage error",
    "wape": "weighted absolute percentage error",
}


def figure(value: float | None, form: str) -> str:
    """`value` in a format, with a real minus sign and no negative zero."""
    if value is None or not math.isfinite(value):
        return DASH
    return format(float(value), f"+z{form[1:]}" if form[0] == "+" else f"z{form}").translate(_MINUS)


def _power_of_ten(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def number(value: float | None, digits: int = _USUAL_DIGITS) -> str:
    """So many significant digits, and all those before the point."""
    if not value or not math.isfinite(value):
        return figure(value, ".0f")
    if not 1e-4 <= abs(value) < 1e12:
        return figure(value, f".{digits - 1}e")
    return figure(value, f",.{max(0, digits - 1 - _power_of_ten(value))}f")


def digits_apart(*rows: Iterable[float | None]) -> int:
    """The digits with which `number` tells neighbours in `rows` apart, such as 6 for 1013.15 and 1013.25.

    The last digit is worth at most half the gap between them. The closest tenth of the pairs is passed over, since
    a large table has some that are close by chance.
    """
    known = ([value for value in row if value is not None and math.isfinite(value)] for row in rows)
    pairs = ((max(abs(one), abs(other)), abs(one - other)) for row in known for one, other in pairwise(row))
    needed = [1 + _power_of_ten(size) - _power_of_ten(gap / 2) for size, gap in pairs if gap > _ROUNDING * size]
    return max(_USUAL_DIGITS, sorted(needed, reverse=True)[len(needed) // 10] if needed else 0)


def signed(value: float | None) -> str:
    """A `number` that is a change."""
    return f"{'+' if value and value > 0 else ''}{number(value)}"


def share_of(change: float, base: float) -> str:
    """A change as a percentage of the size of its `base`. A small one keeps its first digit."""
    if not base:
        return DASH
    share = change / abs(base)
    decimals = -2 - _power_of_ten(share) if _ROUNDING < abs(share) < 0.001 else int(abs(share) < 0.1)
    return figure(share, f"+,.{decimals}%")


def interval_level(share: float) -> str:
    """`80%`, or `99.8%`: never rounded to none or all."""
    return f"{100 * share:.6g}%"


def span_title(span: str) -> str:
    """An entry of the key `totals`."""
    return f"First {counted(int(span), 'step')}" if span.isdigit() else span.capitalize()


def stretch(first: datetime, last: datetime, clock: bool = False) -> str:
    """`3 Jul 2024`, or `3 Jul to 9 Jul 2024`."""
    start, end = moment(first, clock), moment(last, clock)
    return end if first == last else f"{start.removesuffix(f' {last.year}')} to {end}"


def counted(count: float, noun: str) -> str:
    """`1 day`, `2.5 days`, `1,000 series`."""
    text = f"{count:,.1f}".removesuffix(".0")
    return f"{text} {noun}{'' if text == '1' or noun.endswith('s') else 's'}"


def roughly(count: float) -> float:
    """The whole number within 3% of `count`, else `count` with one decimal."""
    return round(count) if abs(count - round(count)) < 0.03 * count else round(count, 1)


def duration(span: timedelta) -> str:
    """In the largest unit that fits."""
    seconds = span.total_seconds()
    unit, length = next(((unit, length) for unit, length in _UNITS if seconds >= 0.97 * length), ("second", 1))
    return counted(roughly(seconds / length), unit)


def moment(time: datetime, clock: bool = True, zone: str | None = None, seconds: bool = False) -> str:
    """`3 Jul 2024, 05:00 UTC+02`. Without `clock`, midnight is left out.

    A time that has a zone is shown on the clock of `zone`, if that is given. Stored times keep only their offset, so
    every zone is written as one.
    """
    time = time.astimezone(ZoneInfo(zone)) if zone and time.tzinfo else time
    day = f"{time.day} {time:%b %Y}"
    if not clock and (time.hour, time.minute) == (0, 0):
        return day
    hours, minutes = f"{time:%z}"[:3], f"{time:%z}"[3:5]
    offset = f"{hours}:{minutes}".removesuffix(":00").translate(_MINUS) if time.utcoffset() else ""
    of_day = f"{time:%H:%M:%S}" if seconds else f"{time:%H:%M}"
    return f"{day}, {of_day} UTC{offset}" if time.tzinfo else f"{day}, {of_day}"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    whole = ((seconds // length, unit) for unit, length in _UNITS if seconds >= 2 * length)
    return f"{counted(*found)} ago" if (found := next(whole, None)) else "just now"


def error_beside(error: float | None, other: float | None) -> str:
    """As `against`, for a table's cell whose column names the other one."""
    if error is None or other is None or not math.isfinite(error + other):
        return DASH
    return against(error, other).rpartition(" ")[0]


def against(error: float | None, other: float | None) -> str:
    """How `error` compares, in words that the name of the other one follows."""
    if error is None or other is None or not math.isfinite(error + other):
        return "an error that could not be compared with"
    if abs(error - other) <= 0.005 * other:
        return "the same error as"
    if other == 0:
        return "more error than"
    if error > 3 * other:
        return f"{error / other:,.0f} times the error of"
    return f"{abs(error / other - 1):.0%} {'less' if error < other else 'more'} error than"
