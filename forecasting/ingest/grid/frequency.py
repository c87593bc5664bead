"""The calendar that a set of times follows. Times are distinct and sorted."""

from collections.abc import Iterator

import numpy as np

from forecasting.errors import DataRefused
from forecasting.panel.calendar import DAY, HOUR, MINUTE, SECOND, WEEK, Calendar, Unit, to_index, to_wall
from forecasting.pipeline import FREQUENCY, MONTHS, WEEKDAYS, Pipeline

_STEPS: dict[str, tuple[Unit, int]] = {
    "ms": ("clock", 1000), "s": ("clock", SECOND), "min": ("clock", MINUTE), "h": ("clock", HOUR),
    "D": ("day", 1), "W": ("day", 7), "B": ("business_day", 1),
    "M": ("month", 1), "Q": ("month", 3), "Y": ("month", 12),
}  # fmt: skip
_ROUND_STEPS = np.array([n * size for size in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 20, 30)] + [HOUR])
_MOST = 0.9
_RECENT_TIMES = 30
_NEARLY = 0.2
_STRAY_WEEKENDS, _FEW_WEEKEND_DAYS, _SETTLED_WEEKS = 0.05, 2, 12
"""Weekend dates are strays if there are this many for each week; or this few, in a feed that is known to be of business
days or is so many weeks long. More than those few within the last four weeks are a new habit."""


def plausible_range(times: np.ndarray) -> tuple[int, int]:
    """The first and last time, without the few that lie further from the rest than the rest is long."""
    few = min(max(2, len(times) // 50), (len(times) - 1) // 3)
    if not few:
        return times[0], times[-1]
    gaps = np.diff(times)
    chasms = np.flatnonzero(gaps > max(times[-1 - few] - times[few], 100 * np.median(gaps)))
    before, after = chasms[chasms < few], chasms[chasms >= len(gaps) - few]
    return times[before[-1] + 1 if len(before) else 0], times[after[0] if len(after) else -1]


def on_weekends(times: np.ndarray, zone: str | None) -> np.ndarray:
    return ~np.is_busday((to_wall(times, zone) // DAY).astype("M8[D]"))


def without_stray_weekends(pipeline: Pipeline, times: np.ndarray, known: Calendar | None) -> np.ndarray:
    """The dates of business days without the odd Saturday or Sunday among them. Other times stay as they are."""
    daily = len(times) > 2 and abs(np.median(np.diff(times)) / DAY - 1) < _NEARLY
    if not daily or pipeline.frequency not in (None, "B") or (pipeline.frequency and pipeline.aggregate):
        return times
    weekend, weeks = on_weekends(times, pipeline.timezone), (times[-1] - times[0]) / WEEK
    if pipeline.frequency:
        return times[~weekend]
    if known and known.unit != "business_day":
        return times
    few = weekend.sum() <= max(_STRAY_WEEKENDS * weeks, _FEW_WEEKEND_DAYS if known or weeks >= _SETTLED_WEEKS else 0)
    new_habit = weekend[times > times[-1] - 4 * WEEK].sum() > _FEW_WEEKEND_DAYS
    return times[~weekend] if few and not new_habit else times


def are_labels(times: np.ndarray, calendar: Calendar) -> bool:
    """Whether the times name periods, rather than moments within them."""
    return len(times) < 2 or bool(np.median(np.diff(times)) >= 0.8 * calendar.span)


def _keeps_to(times: np.ndarray, calendar: Calendar) -> bool:
    """Whether the newest times are the calendar's labels, and not only of every other period or fewer."""
    recent = times[-_RECENT_TIMES:]
    periods = calendar.periods(recent, snap=True)
    adjacent = len(recent) < 3 or np.diff(periods).min() == 1
    return bool(adjacent and (calendar.labels(periods) == recent).all() and _follows(times, calendar))


def find_calendar(pipeline: Pipeline, times: np.ndarray, known: Calendar | None = None) -> Calendar:
    """The `known` calendar while the data keeps to it.

    Otherwise the declared frequency, anchored as the data is; else the one frequency that the data follows.
    """
    if known and _keeps_to(times, known):
        return known
    if pipeline.frequency:
        return _declared(pipeline, pipeline.frequency, times)
    for unit, step in _likely_steps(to_wall(times, pipeline.timezone)):
        calendar = _anchored(pipeline, unit, step, times)
        if _follows(times, calendar) and not (pipeline.aggregate and calendar.span < MINUTE):
            return calendar
    shown = ", ".join(map(str, to_index(times[-4:], pipeline.timezone)))
    raise DataRefused(
        f"The times in '{', '.join(pipeline.time)}' show no one frequency (they end with {shown}). "
        "Set 'frequency', such as D or 15min, and 'aggregate' if a period can hold several rows."
    )


def _commonest(values: np.ndarray) -> tuple[int, float]:
    """The most frequent value, and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()]), counts.max() / len(values)


def _likely_steps(wall: np.ndarray) -> Iterator[tuple[Unit, int]]:
    gaps = np.diff(wall)
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return
    for gap in dict.fromkeys(np.quantile(gaps, [0.5, 0.1], method="lower").tolist()):
        days = round(gap / DAY)
        if days >= 26 and (days % 7 or (gaps % gap).any()):
            yield "month", round(days / 30.44)
        if gap >= 0.8 * DAY:
            dates = wall // DAY
            weekends = np.isin(dates % 7, (2, 3)).any()
            if days == 1 and not weekends and dates[-1] - dates[0] >= 11:
                yield "business_day", 1
            yield "day", days
            if days % 7 in (1, 6) and days > 1:
                yield "day", round(days / 7) * 7
        else:
            nearest = int(_ROUND_STEPS[np.abs(_ROUND_STEPS - gap).argmin()]) if gap < HOUR else round(gap / HOUR) * HOUR
            if abs(nearest - gap) <= 0.1 * gap and (gaps % gap).any():
                yield "clock", nearest
            yield "clock", gap


def _follows(times: np.ndarray, calendar: Calendar) -> bool:
    """Nearly every time has a period to itself, and lies where that period's label does."""
    periods = calendar.periods(times, snap=True)
    if (np.diff(periods) == 0).sum() > 0.02 * len(times):
        return False
    if calendar.unit == "day" and calendar.step % 7 == 0:
        # Weeks may shift now and then, as they do where every year starts with a new one.
        shifts = np.diff(calendar.units(times)) % calendar.step != 0
        return bool(shifts.sum() <= max(0.15 * len(times), len(times) > 3))
    off = np.abs(times - calendar.labels(periods))
    allowed = {"clock": calendar.step // 10, "month": 6 * DAY}.get(calendar.unit, DAY - 1)
    return bool((off <= allowed).mean() >= 0.98)


def _anchored(pipeline: Pipeline, unit: Unit, step: int, times: np.ndarray) -> Calendar:
    """The calendar of that step whose labels are the times."""
    calendar = Calendar(unit=unit, step=step, zone=pipeline.timezone)
    wall = to_wall(times, pipeline.timezone)
    ends = False
    if unit == "clock":
        steady = step <= HOUR or _commonest(times % step)[1] > _commonest(wall % step)[1]
        phase, share = _commonest((times if steady else wall) % step)
        if share < 0.5:
            phase = int((times[-1] - wall[-1]) % step) if steady else 0
            typical = np.median((wall + step // 2) % step) - step // 2
            phase = int(phase + (typical if abs(typical) > step / 20 else 0)) // SECOND * SECOND % step
        found = {"steady": steady, "phase": phase}
    else:
        time_of_day, share = _commonest(wall % DAY)
        phases = calendar.units(times) % step
        phase, settled = _commonest(phases)
        # Shifting weeks go on from the latest; a single late report does not move them.
        shifts = unit == "day" and (settled < _MOST or (phases[-3:] != phase).all())
        found = {
            "phase": int(phases[-1]) if shifts else phase,
            "shifts": bool(shifts),
            "time_of_day": time_of_day if share >= 0.5 else 0,
        }
        if unit == "month":
            found |= _day_of_month(wall)
            ends = found["day"] == 31
        elif unit == "day" and step % 7 == 0:
            ends = not shifts and WEEKDAYS[phase % 7] not in ("SUN", "MON")
    ends = ends if pipeline.label is None else pipeline.label == "end"
    return calendar.model_copy(update=found | {"ends": bool(ends)})


def _day_of_month(wall: np.ndarray) -> dict[str, int]:
    dates = to_index(wall, None)
    day, share = _commonest(dates.day.to_numpy())
    if dates.is_month_end.mean() >= share:
        day, share = 31, dates.is_month_end.mean()
    if share >= _MOST:
        return {"day": day}
    typical = int(np.median(dates.day))
    return {"day": 31 if typical > 25 else 1 if typical < 5 else day, "on_weekdays": bool(dates.day_of_week.max() < 5)}


def _declared(pipeline: Pipeline, alias: str, times: np.ndarray) -> Calendar:
    count, business, name, side, anchor = FREQUENCY.findall(alias)[0]
    unit, size = _STEPS[name]
    step = size * int(count or 1)
    if unit == "clock" and step % DAY == 0:
        unit, step = "day", step // DAY
    calendar = _anchored(pipeline, unit, step, times)
    exact = (calendar.labels(calendar.periods(times, snap=True)) == times).all()
    if exact or (not pipeline.aggregate and _follows(times, calendar)):
        return calendar
    # The times are moments, so the alias places the periods, as it does in pandas.
    ends = (name == "W" or side == "E") if pipeline.label is None else pipeline.label == "end"
    found = {"steady": unit == "clock" and step <= HOUR, "ends": ends}
    if name == "W":
        found["phase"] = WEEKDAYS.index(anchor or ("SUN" if ends else "MON"))
    elif unit == "month":
        month = MONTHS.index(anchor or ("DEC" if side == "E" else "JAN"))
        month += (side == "E") - ends  # `label` may name the other end of the same periods.
        found |= {"phase": month % step, "day": 31 if ends else 1, "on_weekdays": bool(business)}
    elif found["steady"]:
        found["phase"] = int((times[-1] - to_wall(times[-1:], pipeline.timezone)[0]) % step)
    return Calendar.model_validate({"unit": unit, "step": step, "zone": pipeline.timezone} | found)
