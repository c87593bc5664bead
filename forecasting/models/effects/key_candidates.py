"""The keys among which effects are looked for, as one sparse table of keys by columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forecasting.models.effects.date_keys import DateKey, Kind, Weekend, moved
from forecasting.models.effects.day_grid import DayGrid

_VARIANT = 0.9
"""A roundabout key is chosen over a plain one only if this share of its evidence still exceeds the plain one's."""
_FEWEST_YEARS, _FEWEST_MONTHS = 2, 4
"""How often a key that comes every year, or every month or quarter, must have been seen."""
_FEWEST_YEARS_OF_WEEKS = 3
"""Two years of weeks fit six neighbouring dates equally well, and those fall in different weeks of the next."""
_WITHIN_A_MONTH = {
    "days_to_month_end": range(7),
    "day_of_month": range(1, 31),
    "business_day": range(1, 11),
    "business_days_to_month_end": range(6),
    "days_to_quarter_end": range(7),
    "day_of_quarter": range(1, 31),
    "business_days_to_quarter_end": range(3),
}
_HOLIDAY_NEIGHBOURS = (-1, 1, -2, 2, -3, 3, -4, 4)
_WEEKDAY_NEIGHBOURS = {0: (-1, 1, -2, -3), 3: (1, -1, 2, 3, 4), 6: (-1, -2)}
"""The days around a Monday, a Thursday and a Sunday that move with it, as Black Friday does."""
_WIDELY_KEPT = (
    *(DateKey(kind="date", code=code) for code in (1225, 101, 1224, 1231, 1226, 501)),
    *(DateKey(kind="easter", offset=offset) for offset in (0, -2, 1, -1)),
)
"""Days that so many countries keep that they need less proof than an arbitrary date."""
_TURN_OF_THE_MONTH = (
    *(DateKey(kind=kind, code=0) for kind in ("days_to_month_end", "business_days_to_month_end")),
    *(DateKey(kind=kind, code=1) for kind in ("day_of_month", "business_day")),
)
_FEWEST_TURNS = 3
"""The first and last day of the month matter so often that they need to be seen less often than its other days."""
_EASTER_DAYS = sorted(range(-52, 62), key=abs)
"""From carnival to Corpus Christi."""
_EASTER_DAYS_FOR_MONTHS = (*sorted(range(-7, 8), key=abs), -47, 39, 49)


@dataclass(frozen=True)
class _Group:
    """Keys that are alike, and share one allowance of false finds. `which` is the key of each of `days`."""

    keys: Sequence[dict[str, object]]
    days: np.ndarray
    which: np.ndarray
    preference: float = 1.0
    fewest: int = _FEWEST_YEARS


def _by_code(grid: DayGrid, kind: Kind, weekend: Weekend = "kept", offset: int = 0, weekday: int = -1) -> _Group:
    days, codes = grid.days.coded(kind)
    wanted = (
        np.isin(codes, _WITHIN_A_MONTH[kind]) if kind in _WITHIN_A_MONTH else (codes % 10 == weekday) | (weekday < 0)
    )
    codes, which = np.unique(codes[wanted], return_inverse=True)
    keys = [{"kind": kind, "code": code, "offset": offset, "weekend": weekend} for code in codes.tolist()]
    preference = _VARIANT ** ((weekend != "kept") + kind.startswith("weekday_of") + (offset != 0) / 2)
    fewest = _FEWEST_MONTHS if kind in (*_WITHIN_A_MONTH, "weekday_of_month") else _FEWEST_YEARS
    return _Group(keys, moved(days[wanted], offset, weekend), which, preference, fewest)


def _listed(grid: DayGrid, keys: Sequence[DateKey], places: str = "", preference: float = 1.0) -> _Group:
    days = [grid.days.of(key, places) for key in keys]
    which = np.repeat(np.arange(len(keys)), [len(own) for own in days])
    return _Group([dict(key) for key in keys], np.concatenate(days), which, preference)


def _holiday_groups(grid: DayGrid, places: str) -> Iterator[_Group]:
    if not (names := list(grid.days.holidays(places))):
        return
    variants: list[tuple[Sequence[int], Weekend, float]] = [((0,), "kept", 1 / _VARIANT)]
    if not grid.monthly:
        variants += [((0,), "skipped", 1.0), (_HOLIDAY_NEIGHBOURS, "kept", 1.0)]
    for offsets, weekend, preference in variants:
        keys = [DateKey(kind="holiday", name=name, offset=n, weekend=weekend) for n in offsets for name in names]
        yield _listed(grid, keys, places, preference)
        if not grid.monthly:
            yield _listed(grid, [DateKey(kind="any_holiday", offset=n, weekend=weekend) for n in offsets[:2]], places)


def _groups(grid: DayGrid, places: str) -> Iterator[_Group]:
    """Of keys that fit equally well, the earlier is chosen."""
    yield from _holiday_groups(grid, places)
    if not grid.monthly:
        yield _listed(grid, _WIDELY_KEPT)
    offsets = _EASTER_DAYS_FOR_MONTHS if grid.monthly else _EASTER_DAYS
    yield _listed(grid, [DateKey(kind="easter", offset=offset) for offset in offsets])
    if grid.monthly:
        yield from (_by_code(grid, "day"), _by_code(grid, "day", "skipped"), _by_code(grid, "weekday"))
        return
    if round(grid.column_days) == 7:
        yield _by_code(grid, "week_of_year")
    kinds: tuple[Kind, ...] = ("date", "days_to_month_end", "day_of_month", "business_day")
    for kind in (*kinds, "business_days_to_month_end", "weekday_of_month", "weekday_of_year"):
        yield _by_code(grid, kind)
    quarterly: tuple[Kind, ...] = ("days_to_quarter_end", "day_of_quarter", "business_days_to_quarter_end")
    yield from (_by_code(grid, kind) for kind in quarterly)
    if round(grid.column_days) == 1:
        yield replace(_listed(grid, _TURN_OF_THE_MONTH), fewest=_FEWEST_TURNS)
        yield from (_by_code(grid, "date", "skipped"), _by_code(grid, "date", "monday_after"))
        yield from (_by_code(grid, "day_of_month", "friday_before"), _by_code(grid, "day_of_month", "monday_after"))
        for weekday, neighbours in _WEEKDAY_NEIGHBOURS.items():
            yield from (_by_code(grid, "weekday_of_year", offset=offset, weekday=weekday) for offset in neighbours)


@dataclass(frozen=True)
class KeyTable:
    """An entry says that a column of the history holds an amount of a key."""

    fields: list[dict[str, object]]
    """Those of each key. The next three are (keys,) too."""
    rivals: np.ndarray
    """Among how many keys of its sort it might stand out by chance."""
    preference: np.ndarray
    fewest: np.ndarray
    key: np.ndarray
    """(entries,), as are the last two."""
    column: np.ndarray
    amount: np.ndarray

    @classmethod
    def of(cls, grid: DayGrid, places: str, first: int) -> Self:
        """For the columns from `first` on, which are numbered from 0."""
        groups = list(_groups(grid, places))
        sizes = [len(group.keys) for group in groups]
        keys = np.concatenate(
            [group.which + start for group, start in zip(groups, np.cumsum([0, *sizes]), strict=False)]
        )
        days = np.concatenate([group.days for group in groups])
        starts, stops = (dates[first : grid.length] for dates in grid.column_dates)
        columns = np.searchsorted(starts, days, "right") - 1
        held = (columns >= 0) & (days < stops[columns])
        entries, amounts = np.unique(keys[held] * len(starts) + columns[held], return_counts=True)
        fields = [key for group in groups for key in group.keys]
        neighbours = np.array([key["kind"] == "weekday_of_year" and key["offset"] != 0 for key in fields])
        fewest = np.repeat([group.fewest for group in groups], sizes)
        if grid.column_days > 2 and not grid.monthly:
            fewest[[key["kind"] in ("date", "week_of_year", "weekday_of_year") for key in fields]] = (
                _FEWEST_YEARS_OF_WEEKS
            )
        return cls(
            fields=fields,
            rivals=np.where(neighbours, neighbours.sum(), np.repeat(sizes, sizes)),
            preference=np.repeat([group.preference for group in groups], sizes),
            fewest=fewest,
            key=entries // len(starts),
            column=entries % len(starts),
            amount=amounts.astype(float),
        )

    def dense(self, columns: int) -> np.ndarray:
        """(keys, columns)."""
        amounts = np.zeros((len(self.fields), columns), np.float32)
        amounts[self.key, self.column] = self.amount
        return amounts

    def sums(self, by_entry: np.ndarray) -> np.ndarray:
        """(keys,)."""
        return np.bincount(self.key, by_entry, len(self.fields))
