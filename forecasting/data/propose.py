"""The keys of a pipeline file, proposed from a look at the data."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.data.calendar import DAY, HOUR, MINUTE, NEVER, Calendar
from forecasting.data.columns import as_text
from forecasting.data.files import RawFile, open_table, refusing_damage, unpacked
from forecasting.data.frequency import find_calendar, plausible_range
from forecasting.data.layout import date_columns, plain_batches
from forecasting.data.ledger import Ledger
from forecasting.data.numbers import Numbers
from forecasting.data.table import TIME_WORDS, Table, folded
from forecasting.data.times import PARTS, Times, are_times, part_named
from forecasting.errors import DataRefused
from forecasting.pipeline import OUTPUT_COLUMNS, Pipeline
from forecasting.sections import Source

_CELLS = 5_000_000
"""About how much of the data is looked at."""
_TARGETS = (
    "^(y|target|value|obs value)$", "sales|sold|demand|units|quantity|qty", "cases|count|views|visit|load|orders",
    "revenue|amount|volume|total|value", "available|temp",
)  # fmt: skip
_ID = (
    r"(^| )(id|no|nr|nbr|code|number|key)$|^(store|shop|item|product|sku|dept|station|series|site|meter|sensor)( ?id)?$"
)
_SENTINELS = (-99, -999, -9999)
_STEPS = {"min": MINUTE, "5min": 5 * MINUTE, "15min": 15 * MINUTE, "h": HOUR, "D": DAY}
_HORIZONS = {DAY: 28, 7 * DAY: 13, 31 * DAY: 12, 92 * DAY: 4}
_MAX_COVARIATES = 10


def propose(file: RawFile) -> dict[str, Any]:
    """Roles, frequency and horizon. They are a first draft: only the user knows what the columns mean."""
    with tempfile.TemporaryDirectory() as scratch:
        files = unpacked([file], Path(scratch))
        if not files:
            raise DataRefused(f"{file.name} holds no data file. Check its address.")
        table = open_table(files[0], Source(uri="."), ())
        dates = date_columns(table)
        wide = len(dates) > max(len(table.columns) / 2, 2)
        text = _head(table, [name for n, name in enumerate(table.columns) if not (wide and n in dates)])
    if wide:
        times = _times(["header"], pd.DataFrame({"header": [table.columns[n] for n in dates]}))
        ids = _identifying(text, list(text.columns), np.zeros(len(text)))
        keys = {"layout": "dates_in_columns", "id": ids, "time": "date", "target": "value"}
        keys |= _timing(times, np.zeros(len(times)), repeats=False)
    else:
        keys = _long(text, table)
    return {key: value[0] if key in ("id", "time") and isinstance(value, list) and len(value) == 1 else value
            for key, value in keys.items() if value}  # fmt: skip


def _head(table: Table, names: list[str]) -> pd.DataFrame:
    names = [name for name in names if table.columns.count(name) == 1]
    parts: list[pd.DataFrame] = []
    with refusing_damage(table.name):
        for batch in plain_batches(table, names or table.columns[:1], Ledger()):
            parts.append(pa.table({name: as_text(column) for name, column in batch.items()}).to_pandas())
            if sum(map(len, parts)) * len(table.columns) > _CELLS:
                break
    if not parts:
        raise DataRefused(f"{table.name} has a header and no rows. Check the source.")
    return pd.concat(parts, ignore_index=True)[names]


def _times(names: list[str], text: pd.DataFrame) -> np.ndarray:
    reader, columns = Times(names), [pa.array(text[name].tolist(), pa.string()) for name in names]
    reader.read(columns)
    reader.settle()
    codes, times, _ = reader.read(columns)
    return times[codes]


def _time_columns(text: pd.DataFrame, file: str) -> list[str]:
    """A column of whole dates, else the parts of one, else numbers whose name speaks of time."""
    spread = text.iloc[:: len(text) // 500 + 1]
    readable = [name for name in text if are_times(spread[name].tolist()).mean() >= 0.7]
    readable.sort(key=lambda name: not re.search(rf"{TIME_WORDS}|report|update|created", folded(name)))
    numeric = [name for name in readable if spread[name].str.fullmatch(r"[\d]*([.,]\d+)?").mean() > 0.5]
    if whole := [name for name in readable if name not in numeric and text[name].nunique() > 1]:
        clocks = [
            name for name in text if spread[name].str.fullmatch(r"(?i)\d\d?:\d\d(:\d\d)? ?([ap]m)?").mean() >= 0.7
        ]
        clocks += [name for name in text if part_named(name) == "hour"]
        return [whole[0], *clocks[: not spread[whole[0]].str.contains(r":(?!00(?::00)?(?:\.0+)?$)|[1-9]0?:").any()]]
    parts = {part_named(name): name for name in reversed(text.columns)}
    for name in text:
        if "year" not in parts and name in numeric and (spread[name].str.len() == 4).mean() > 0.7:
            parts["year"] = name
        elif (
            name not in readable
            and spread[name].str.isalpha().any()
            and are_times([f"{cell} 2000" for cell in spread[name] if cell]).all()
        ):
            parts["month"] = name
    for chosen in (["year", "month", "day"], ["year", "week"], ["year", "month"], ["year", "quarter"]):
        if set(chosen) <= set(parts):
            finer = [part for part in PARTS if part in ("hour", "minute") and part in parts and "day" in chosen]
            return [parts[part] for part in (*chosen, *finer)]
    if readable and (re.search(rf"{TIME_WORDS}|report|update|created", folded(readable[0])) or part_named(readable[0])):
        return readable[:1]
    raise DataRefused(f"No column of {file} holds dates. Its columns are: {', '.join(text.columns[:40])}.")


def _identifying(text: pd.DataFrame, candidates: list[str], times: np.ndarray) -> list[str]:
    """A few columns that tell apart the rows of one time."""
    codes = pd.DataFrame({name: pd.factorize(text[name])[0] for name in candidates if name not in OUTPUT_COLUMNS})

    def distinct(names: list[str]) -> int:
        return codes[names].assign(**{"": times}).groupby([*names, ""], sort=False).ngroups

    chosen: list[str] = []
    told = len(np.unique(times))
    while len(chosen) < min(len(codes.columns), 4) and told < len(times):
        gains = {name: distinct([*chosen, name]) for name in codes if name not in chosen}
        best = max(gains, key=gains.__getitem__)
        if gains[best] < 1.02 * told:
            break
        chosen, told = [*chosen, best], gains[best]
    return [name for name in candidates if name in chosen]


def _long(text: pd.DataFrame, table: Table) -> dict[str, Any]:
    time = _time_columns(text, table.name)
    times = _times(time, text)
    text, times = text[times != NEVER].drop(columns=time), times[times != NEVER]
    numbers = {}
    for name in text:
        reader, column = Numbers(name, may_be_text=True), pa.array(text[name].tolist(), pa.string())
        values = reader.read(column, table.semicolons)[0]
        if reader.reading != "text" and not np.isnan(values).all() and not part_named(name):
            numbers[name] = values
    labels = [name for name in text if name not in numbers and not part_named(name) and (text[name] != "").any()]
    labels = [name for name in labels if not are_times(text[name].iloc[:20].tolist()).all()]
    coded = [name for name in numbers if re.search(_ID, folded(name))]
    measures = [name for name in numbers if name not in coded]
    named = [name for pattern in _TARGETS for name in measures if re.search(pattern, folded(name))]
    target = next(iter(named or measures), None)
    # A column with a new value in most rows names events, not series.
    codes = [name for name in measures if name != target and (numbers[name] % 1 == 0).all()]
    lasting = [name for name in text if name in (*labels, *coded) and text[name].nunique() <= len(text) / 2]
    ids = _identifying(text, lasting, times)
    if not ids and codes and len(_identifying(text, codes[:1], times)) and _repeats(text[codes[:1]], times) == 0:
        ids = codes[:1]
    if (
        not ids
        and not named
        and not labels
        and len(measures) > 1
        and len(measures) == len(text.columns)
        and not _repeats(text[[]], times)
    ):
        keys: dict[str, Any] = {"layout": "series_in_columns", "id": "series", "time": time, "target": "value"}
        return keys | _timing(times, np.zeros(len(times)), repeats=False)

    series = text.groupby(ids).ngroup().to_numpy() if ids else np.zeros(len(text), int)
    keys = {"id": ids, "time": time, "target": target}
    if target is None:
        return keys | _timing(times, series, repeats=True) | {"aggregate": "count"}
    values = numbers[target]
    ordinary = values[~np.isin(values, _SENTINELS) & ~np.isnan(values)]
    sentinels = [value for value in _SENTINELS if value in values and value < ordinary.min(initial=0) - 20]
    valued = ~np.isnan(values) & ~np.isin(values, sentinels)
    rows = pd.DataFrame({"series": series, "time": times, "value": values})[valued].drop_duplicates()
    repeats = _repeats(rows[["series"]], rows["time"].to_numpy())
    keys |= _timing(rows["time"].to_numpy(), rows["series"].to_numpy(), repeats > 0)
    if "aggregate" in keys:
        flows = re.search("|".join(_TARGETS[1:4]), folded(target))
        keys["aggregate"] = "sum" if repeats > 0.05 or (flows and "frequency" in keys) else "mean"
        return keys | {"missing_values": sentinels}
    others = [name for name in (*measures, *labels) if name not in (target, *ids)]
    constant = [name for name in others if text[name].groupby(series).nunique().max() == 1]
    changing = [name for name in others if name not in constant]
    if rows.shape[0] < valued.sum():  # Rows that repeat may differ in other columns.
        changing = []
    ahead = times > rows["time"].max()
    future = [name for name in changing if (text[name][ahead] != "").any()]
    return (
        keys
        | {
            "static": [name for name in constant if 1 < text[name].nunique() < series.max() + 1][:_MAX_COVARIATES],
            "future": future[:_MAX_COVARIATES],
            "past": [name for name in changing if name in numbers and name not in future][:_MAX_COVARIATES],
            "missing_values": sentinels,
        }
        | _reaching(keys["horizon"], times[ahead] if future else None)
    )


def _reaching(horizon: int, ahead: np.ndarray | None) -> dict[str, int]:
    """Rows that give future covariates say how far the user wants to look."""
    return {"horizon": horizon if ahead is None else len(np.unique(ahead))}


def _repeats(ids: pd.DataFrame, times: np.ndarray) -> float:
    """The share of rows whose series and time another row has too."""
    return ids.assign(**{"": times}).duplicated().mean()


def _timing(times: np.ndarray, series: np.ndarray, repeats: bool) -> dict[str, Any]:
    """The horizon and the frequency; and `aggregate`, if a period has several rows."""
    distinct = np.unique(times[times != NEVER])
    if len(distinct) < 2:
        raise DataRefused("The data holds fewer than two times, so it shows no frequency. Give a longer history.")
    low, high = plausible_range(distinct)
    draft = Pipeline.model_construct(time=("time",), aggregate="sum" if repeats else None)  # type: ignore[call-arg]
    calendar: Calendar | None = None
    with suppress(DataRefused):
        calendar = find_calendar(draft, distinct[(low <= distinct) & (distinct <= high)])
    if calendar and (calendar.span >= MINUTE or len(distinct) * calendar.span > 0.9 * (high - low)):
        frequency, span = calendar.alias, calendar.span
    else:
        # The shortest step in which a series has a reading or two, and a hundred thousand of which span the data.
        gap = 1.5 * pd.Series(times).sort_values().groupby(pd.Series(series)).diff().median()
        frequency = next((name for name, step in _STEPS.items() if step >= max(gap, (high - low) / 1e5)), "D")
        span, repeats = _STEPS[frequency], True
    usual = min(DAY // span, 96) if span < DAY else next((n for step, n in _HORIZONS.items() if span <= step), 3)
    horizon = int(max(min(usual, (high - low) // span // 4), 1))
    return {"horizon": horizon, "frequency": frequency} | ({"aggregate": "mean"} if repeats else {})
