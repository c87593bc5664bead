"""Guesses at what the columns of an unknown table are for, from their names and from how they vary."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.formats.table import TIME_WORDS, folded
from forecasting.ingest.values.times import are_times, part_named
from forecasting.pipeline import OUTPUT_COLUMNS

_FLOWS = ("sales|sold|demand|units|quantity|qty", r"cases|\bcount|views|visit|load|orders", "revenue|amount|volume")
_TARGETS = ("^(y|target|value|obs value)$", *_FLOWS, "total|value|available|temp")
"""The likeliest first."""
_CODES = r"\b(id|no|nr|nbr|code|key)$|^(store|shop|item|product|sku|dept|station|series|site|meter|sensor)(id)?$"
_MOMENTS = rf"{TIME_WORDS}|report|update|created"
_PARTS = (("year", "month", "day"), ("year", "week"), ("year", "month"), ("year", "quarter"))


def is_code(name: str) -> bool:
    """Its numbers name things, and measure nothing."""
    return bool(re.search(_CODES, folded(name)))


def adds_up(name: str) -> bool:
    return bool(re.search("|".join(_FLOWS), folded(name)))


def named_target(measures: Sequence[str]) -> str | None:
    return next((name for pattern in _TARGETS for name in measures if re.search(pattern, folded(name))), None)


def time_columns(text: pd.DataFrame, file: str) -> list[str]:
    """A column of whole dates, else the parts of one, else numbers whose name speaks of time."""
    some = text.iloc[:: len(text) // 500 + 1]

    def mostly(name: str, pattern: str) -> bool:
        return bool(some[name].str.fullmatch(pattern, case=False).mean() >= 0.7)

    readable = [name for name in text if are_times(some[name].tolist()).mean() >= 0.7]
    named = [name for name in readable if re.search(_MOMENTS, folded(name)) or part_named(name)]
    parts = {part_named(name): name for name in reversed(text.columns)}
    for name in (*named, *readable):
        if not mostly(name, r"\d*([.,]\d+)?") and text[name].nunique() > 1:
            clocks = [other for other in text if mostly(other, r"\d\d?:\d\d(:\d\d)? ?([ap]m)?")]
            clock = next(iter(clocks), parts.get("hour"))
            return [name, clock] if clock and mostly(name, r"[^:]*( 00:00:00[.0]*)?") else [name]
    for name in text:
        if name in readable and mostly(name, r"\d{4}"):
            parts.setdefault("year", name)
        elif mostly(name, r"\D+") and are_times([f"{cell} 2000" for cell in some[name]]).mean() >= 0.7:
            parts.setdefault("month", name)
    for needed in (needed for needed in _PARTS if set(needed) <= set(parts)):
        return [parts[part] for part in (*needed, *(("hour", "minute") if "day" in needed else ())) if part in parts]
    if not named:
        raise DataRefused(f"No column of {file} holds dates. Its columns are: {', '.join(text.columns[:40])}.")
    return named[:1]


def id_columns(text: pd.DataFrame, times: np.ndarray) -> list[str]:
    """A few of the columns, which tell apart the rows of one time and yet leave each series a history."""
    codes = pd.DataFrame({name: pd.factorize(text[name])[0] for name in text if name not in OUTPUT_COLUMNS})
    told = len(np.unique(times))
    most_series = len(times) / np.clip(told / 2, 1, 10)
    chosen: list[str] = []
    while told < len(times) and len(chosen) < 4:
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
