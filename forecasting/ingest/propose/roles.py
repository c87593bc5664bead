"""Guesses at what the columns of an unknown table are for, from their names and from how they vary."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.formats.header import TIME_WORDS
from forecasting.ingest.formats.table import folded
from forecasting.ingest.values.time_parts import part_named
from forecasting.ingest.values.times import are_times
from forecasting.pipeline import OUTPUT_COLUMNS

_FLOWS = ("sales|sold|demand|units|quantity|qty", r"cases|\bcount|views|visit|load|orders", "revenue|amount|volume")
_TARGETS = ("^(y|target|value|obs value)$", *_FLOWS, "total|value|available|temp|^average$")
"""The likeliest first."""
_ESTIMATES = r"forecast|predict|\bplan|budget"
_CODES = r"\b(id|no|nr|nbr|code|key)$|^(store|shop|item|product|sku|dept|station|stn|series|site|meter|sensor)(id)?$"
_MOMENTS = rf"{TIME_WORDS}|yyyymm|report|update|created"
_PARTS = (("year", "month", "day"), ("year", "day of year"), ("year", "week"), ("year", "month"), ("year", "quarter"))
_PART_VALUES = {
    "year": r"(\d\d)?\d\d",
    "quarter": r"q?0?[1-4]",
    "month": r"m?(0?[1-9]|1[0-2])|\D+",
    "week": r"w?[0-5]?\d",
    "day of year": r"[0-3]?\d?\d",
    "day": r"[0-3]?\d",
    "hour": r"[0-2]?\d(:?[0-5]\d)?",
    "minute": r"[0-5]?\d",
}
"""What a column must hold to be the part that its name speaks of: `temp_min` holds no minutes."""
_COMPACT_DATE = r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}"
_MOST = 0.7
_MOST_IDS = 4


def is_code(name: str) -> bool:
    """Its numbers name things, and measure nothing."""
    return bool(re.search(_CODES, folded(name)))


def adds_up(name: str) -> bool:
    return bool(re.search("|".join(_FLOWS), folded(name)))


def named_target(measures: Sequence[str]) -> str | None:
    """Someone else's forecast of it comes last."""
    named = [name for pattern in _TARGETS for name in measures if re.search(pattern, folded(name))]
    return min(named, key=lambda name: bool(re.search(_ESTIMATES, folded(name))), default=None)


def repeats_the_time(column: pd.Series, times: np.ndarray) -> bool:
    """A column such as `month` beside whole dates. `easter_day` is named like one, but holds only 0 and 1."""
    if not part_named(str(column.name)) or set(column.unique()) <= {"0", "1", "true", "false", "True", "False", ""}:
        return False
    return bool(column.groupby(times).nunique().max() == 1 and not column.str.contains(r"\.\d*[1-9]|^-").any())


def time_columns(text: pd.DataFrame, file: str) -> list[str]:
    """A column of whole dates, else the parts of one, else numbers whose name speaks of time."""
    some = text.iloc[:: len(text) // 500 + 1]

    def mostly(name: str, pattern: str) -> bool:
        return bool(some[name].str.fullmatch(pattern, case=False).mean() >= _MOST)

    readable = [name for name in text if are_times(some[name].tolist()).mean() >= _MOST]
    named = [name for name in readable if re.search(_MOMENTS, folded(name)) or part_named(name)]
    parts = {
        part: name
        for name in reversed(text.columns)
        if (part := part_named(name)) and mostly(name, rf"(?:{_PART_VALUES[part]})(\.0)?")
    }
    for name in (*named, *readable):
        if (not mostly(name, r"\d*([.,]\d+)?") or mostly(name, _COMPACT_DATE)) and text[name].nunique() > 1:
            clocks = [other for other in text if mostly(other, r"\d\d?:\d\d(:\d\d)? ?([ap]m)?( ?- ?\d\d?:\d\d)?")]
            clock = next(iter(clocks), parts.get("hour"))
            return [name, clock] if clock and mostly(name, r"(?!\d{9})[^:]*( 00:00:00[.0]*)?") else [name]
    for name in text:
        if name in readable and mostly(name, r"\d{4}"):
            parts.setdefault("year", name)
        elif mostly(name, r"q0?[1-4]"):
            parts.setdefault("quarter", name)
        elif mostly(name, r"\D+|m\d\d") and are_times([f"{cell} 2000" for cell in some[name]]).mean() >= _MOST:
            parts.setdefault("month", name)
    if "year" in parts:
        parts = _parts_by_place(text, parts["year"]) | parts
    if "month" not in parts and "day" not in parts and (days := [n for n in text if folded(n) == "day"]):
        parts.setdefault("day of year", days[0])
    for needed in (needed for needed in _PARTS if set(needed) <= set(parts)):
        clock_parts = ("hour", "minute") if needed[-1].startswith("day") and "hour" in parts else ()
        return [parts[part] for part in (*needed, *clock_parts) if part in parts]
    # In a long name, such as `Day-ahead load in MW`, a word for time is not what the column holds.
    named = [name for name in named if len(folded(name).split()) <= 3] or [
        name for name in text.columns[:1] if name in readable and text[name][text[name] != ""].is_monotonic_increasing
    ]
    if not named:
        raise DataRefused(f"No column of {file} holds dates. Its columns are: {', '.join(text.columns[:40])}.")
    return named[:1]


def _parts_by_place(text: pd.DataFrame, year: str) -> dict[str, str]:
    """Whatever they are called, columns after the year that run from 1 to 12 and from 1 to 31 are month and day."""
    parts = {}
    following = text.columns[text.columns.get_loc(year) + 1 :]
    for (part, last), name in zip({"month": 12, "day": 31}.items(), following, strict=False):
        if part_named(name) not in (None, part) or set(pd.to_numeric(text[name], "coerce").dropna()) != set(
            range(1, last + 1)
        ):
            break
        parts[part] = name
    return parts


def id_columns(text: pd.DataFrame, times: np.ndarray) -> list[str]:
    """A few of the columns, which tell apart the rows of one time and yet leave each series a history."""
    codes = pd.DataFrame({name: pd.factorize(text[name])[0] for name in text if name.casefold() not in OUTPUT_COLUMNS})
    told = len(np.unique(times))
    most_series = len(times) / np.clip(told / 2, 1, 10)
    chosen: list[str] = []
    while told < len(times) and len(chosen) < _MOST_IDS:
        gains = {}
        for name in codes.columns.difference(chosen, sort=False):
            series = codes.groupby([*chosen, name], sort=False).ngroup()
            if series.max() < most_series:
                gains[name] = len(times) - repeats(series.to_numpy(), times)
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or gains[best] < 1.02 * told:
            break
        chosen, told = [*chosen, best], gains[best]
    return [name for name in text if name in chosen]


def repeats(series: np.ndarray, times: np.ndarray) -> int:
    """How many rows have the series and the time of an earlier one."""
    return int(pd.DataFrame({"series": series, "time": times}).duplicated().sum())
