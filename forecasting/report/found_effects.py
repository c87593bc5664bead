"""The effects of dates and events that a model holds, in words and as shares."""

import numpy as np

from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.effects.date_keys import LAST, DateKey
from forecasting.models.effects.day_grid import DayGrid
from forecasting.panel.by_target import rows_of
from forecasting.panel.panel import Panel
from forecasting.records import Record

_MOST_LISTED = 30
_SAME_SIZE = 0.01
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ON_WEEKENDS = {
    "kept": "",
    "skipped": ", unless on a weekend",
    "friday_before": ", or the Friday before",
    "monday_after": ", or the Monday after",
}


class FoundEffect(Record):
    """Sizes are shares of the ordinary value of a period."""

    title: str
    declared: bool
    size: float
    lowest: float
    highest: float
    """Over the series; in sub-daily data, also over the hours of the day."""
    periods: int
    """Of the history that hold it; days, in sub-daily data."""

    @property
    def varies(self) -> bool:
        return self.highest - self.lowest > _SAME_SIZE


class FoundEffects(Record):
    largest: tuple[FoundEffect, ...] = ()
    count: int = 0


def _ordinal(number: int) -> str:
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def title_of(key: DateKey) -> str:
    """Such as `1 day after the 4th Thursday of November`."""
    (hundreds, rest), code = divmod(key.code, 100), key.code
    month, weekday = _MONTHS[hundreds - 1], _WEEKDAYS[code % 10 % 7]
    which = "last" if rest // 10 == LAST else _ordinal(rest // 10 + 1)
    from_end = f"{_ordinal(code + 1)} last" if code else "last"
    anchor = {
        "any_holiday": "any public holiday",
        "date": f"{rest} {month}",
        "week_of_year": f"week {code} of the year",
        "easter": "Easter Sunday",
        "weekday_of_year": f"the {which} {weekday} of {month}",
        "weekday_of_month": f"the {which} {weekday} of the month",
        "day_of_month": f"the {_ordinal(code)} of the month",
        "days_to_month_end": f"the {from_end} day of the month",
        "business_day": f"the {_ordinal(code)} business day of the month",
        "business_days_to_month_end": f"the {from_end} business day of the month",
        "day_of_quarter": f"the {_ordinal(code)} day of the quarter",
        "days_to_quarter_end": f"the {from_end} day of the quarter",
        "business_days_to_quarter_end": f"the {from_end} business day of the quarter",
        "weekday": f"each further {weekday}",
        "day": "each further day",
    }.get(key.kind, key.name)
    if days := abs(key.offset):
        anchor = f"{days} day{'s' * (days > 1)} {'after' if key.offset > 0 else 'before'} {anchor}"
    return (anchor if key.name else anchor[0].upper() + anchor[1:]) + _ON_WEEKENDS[key.weekend]


def _found(learned: DateEffects, panel: Panel, target: str = "") -> list[FoundEffect]:
    """An event that covers part of a period is shown for the part that it usually covers."""
    grid, found = DayGrid(panel), []
    for effect in learned.effects:
        exposure, declared = grid.exposure(effect.key), effect.key.kind == "event"
        amounts = exposure.amounts[exposure.amounts > 0]
        sizes = np.array([effect.size, effect.lowest, effect.highest])
        sizes *= np.median(amounts) if declared and len(amounts) else 1
        size, lowest, highest = (np.expm1(sizes) if grid.monthly else sizes).tolist()
        periods = len(grid.in_columns(exposure).positions)
        title = title_of(effect.key) + (f" ({target})" if target else "")
        found.append(
            FoundEffect(title=title, declared=declared, size=size, lowest=lowest, highest=highest, periods=periods)
        )
    return found


def found_effects(learned: DateEffects, panel: Panel) -> FoundEffects:
    """The largest first."""
    found = _found(learned, panel)
    for target, own in learned.by_target.items():
        found += _found(own, panel.select(rows_of(target, panel)), target) if own.effects else []
    found.sort(key=lambda effect: (-abs(effect.size), effect.lowest - effect.highest))
    return FoundEffects(largest=tuple(found[:_MOST_LISTED]), count=len(found))
