"""The keys of a pipeline file, proposed from a look at the data."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import date_columns, plain_batches
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.raw_file import RawFile, refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.grid.frequency import find_calendar, plausible_range
from forecasting.ingest.propose.roles import adds_up, id_columns, is_code, named_target, repeats, time_columns
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.numbers import Numbers
from forecasting.ingest.values.text import as_text, from_cells
from forecasting.ingest.values.times import Times, are_times, part_named
from forecasting.panel.calendar import DAY, HOUR, MINUTE, NEVER, Calendar
from forecasting.pipeline import MAX_HORIZON, Pipeline

_CELLS = 5_000_000
"""About how much of the data is looked at."""
_SENTINELS = (-99, -999, -9999)
_STEPS = {"min": MINUTE, "5min": 5 * MINUTE, "15min": 15 * MINUTE, "h": HOUR, "D": DAY}
_HORIZONS = {DAY: 28, 7 * DAY: 13, 31 * DAY: 12, 92 * DAY: 4}
_MAX_COVARIATES = 10
_DRAFT = Pipeline(name="draft", source=Source(uri="."), time=("time",), target="target", horizon=1)


def propose(*files: RawFile) -> dict[str, Any]:
    """Roles, frequency and horizon. They are a first draft: only the user knows what the columns mean."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = unpacked(files, Path(scratch))
        if not plain:
            raise DataRefused(f"{files[0].name} holds no data file. Check its address.")
        table = open_table(plain[0], _DRAFT.source, ())
        dates = [table.columns[position] for position in date_columns(table)]
        if len(dates) > max(len(table.columns) / 2, 2):
            keys = _dates_in_columns(table, dates)
        else:
            tables = (open_table(file, _DRAFT.source, table.columns) for file in plain)
            keys = _long(_head(tables, [name for name in table.columns if table.columns.count(name) == 1]), table)
    keys |= {key: keys[key][0] for key in ("id", "time") if len(keys[key]) == 1}
    return {key: value for key, value in keys.items() if value}


def _head(tables: Iterable[Table], names: Sequence[str]) -> pd.DataFrame:
    parts, cells = [], 0
    for table in tables:
        with refusing_damage(table.name):
            for batch in plain_batches(table, names, RepairLog()):
                parts.append(pa.table({name: as_text(column) for name, column in batch.items()}))
                if (cells := cells + len(parts[-1]) * len(table.columns)) > _CELLS:
                    return pa.concat_tables(parts).to_pandas()
    if not parts:
        raise DataRefused("The data has a header and no rows. Check the source.")
    return pa.concat_tables(parts).to_pandas()


def _times(text: pd.DataFrame) -> np.ndarray:
    reader, columns = Times(list(text)), [from_cells(text[name]) for name in text]
    reader.read(columns)
    reader.settle()
    codes, times, _ = reader.read(columns)
    return times[codes]


def _dates_in_columns(table: Table, dates: list[str]) -> dict[str, Any]:
    labels = [name for name in table.columns if name not in dates and table.columns.count(name) == 1]
    text = _head([table], labels) if labels else pd.DataFrame()
    keys = {"layout": "dates_in_columns", "id": id_columns(text, np.zeros(len(text))), "time": ["date"]}
    return keys | {"target": "value"} | _timing(_times(pd.DataFrame({"header": dates})), np.zeros(len(dates)))


def _long(text: pd.DataFrame, table: Table) -> dict[str, Any]:
    time = time_columns(text, table.name)
    times = _times(text[time])
    text, times = text[times != NEVER].drop(columns=time), times[times != NEVER]
    measures, labels = {}, []
    for name in (name for name in text if not part_named(name) and (text[name] != "").any()):
        reader = Numbers(name, may_be_text=True)
        values = reader.read(from_cells(text[name]), table.semicolons)[0]
        if not (reader.holds_text or is_code(name) or np.isnan(values).all()):
            measures[name] = values
        elif is_code(name) or not are_times(text[name].iloc[:20].tolist()).all():
            labels.append(name)
    named = named_target(list(measures))
    target = named or next(iter(measures), None)
    ids = _ids(text, times, labels, [name for name in measures if name != target])
    series = text.groupby(ids).ngroup().to_numpy() if ids else np.zeros(len(text), int)
    keys: dict[str, Any] = {"id": ids, "time": time, "target": target}
    if target is None:
        return keys | _timing(times, series, several=True) | {"aggregate": "count"}
    if len(measures) > 1 and not (named or labels or ids or repeats(series, times)):
        return keys | {"id": ["series"], "target": "value", "layout": "series_in_columns"} | _timing(times, series)

    values = measures[target]
    lowest = np.nanmin(values, where=~np.isin(values, _SENTINELS), initial=0)
    sentinels = [value for value in _SENTINELS if value < lowest - 20 and value in values]
    valued = ~np.isnan(values) & ~np.isin(values, sentinels)
    rows = pd.DataFrame({"series": series, "time": times, "value": values})[valued].drop_duplicates()
    conflicts = repeats(rows["series"].to_numpy(), rows["time"].to_numpy())
    keys |= _timing(times[valued], series[valued], several=conflicts > 0) | {"missing_values": sentinels}
    if "aggregate" in keys:
        return keys | {"aggregate": "sum" if adds_up(target) else "mean"}
    others = [name for name in (*measures, *labels) if name not in (target, *ids)]
    ahead = times > times[valued].max()
    keys |= _covariates(text[others], series, ahead, list(measures), varying=len(rows) == valued.sum())
    # Rows that give future covariates say how far the user wants to look.
    return keys | ({"horizon": min(len(np.unique(times[ahead])), MAX_HORIZON)} if keys["future"] else {})


def _ids(text: pd.DataFrame, times: np.ndarray, labels: list[str], measures: list[str]) -> list[str]:
    if ids := id_columns(text[labels], times):
        return ids
    if _regular_calendar(times, several=True) is None:
        # Moments seldom coincide, so they cannot show which column names the series.
        return [name for name in labels if 1 < text[name].nunique() <= len(text) / 10][:1]
    codes = id_columns(text[measures[:1]], times)
    return codes if codes and not repeats(pd.factorize(text[codes[0]])[0], times) else []


def _covariates(
    text: pd.DataFrame, series: np.ndarray, ahead: np.ndarray, numeric: list[str], varying: bool
) -> dict[str, list[str]]:
    """Columns that are `varying` are left out where rows repeat, since the repeats may differ in them."""
    constant = [name for name in text if text[name].groupby(series).nunique().max() == 1]
    changing = [name for name in text if varying and name not in constant]
    future = [name for name in changing if (text[name][ahead] != "").any()]
    roles = {
        "static": [name for name in constant if 1 < text[name].nunique() <= series.max()],
        "future": future,
        "past": [name for name in changing if name in numeric and name not in future],
    }
    return {role: names[:_MAX_COVARIATES] for role, names in roles.items()}


def _plausible(times: np.ndarray) -> np.ndarray:
    distinct = np.unique(times[times != NEVER])
    if len(distinct) < 2:
        raise DataRefused("The data holds fewer than two times, so it shows no frequency. Give a longer history.")
    low, high = plausible_range(distinct)
    return distinct[(low <= distinct) & (distinct <= high)]


def _regular_calendar(times: np.ndarray, several: bool) -> Calendar | None:
    times = _plausible(times)
    try:
        calendar = find_calendar(_DRAFT.model_copy(update={"aggregate": "sum" if several else None}), times)
    except DataRefused:
        return None
    return calendar if calendar.span >= MINUTE or len(times) * calendar.span > 0.9 * np.ptp(times) else None


def _timing(times: np.ndarray, series: np.ndarray, several: bool = False) -> dict[str, Any]:
    """The horizon and the frequency; and `aggregate`, if a period has `several` rows or the times are irregular."""
    length = np.ptp(_plausible(times))
    if calendar := _regular_calendar(times, several):
        frequency, span = calendar.alias, calendar.span
    else:
        # The shortest step in which a series has a reading or two, and a hundred thousand of which span the data.
        gap = 1.5 * pd.Series(times).sort_values().groupby(pd.Series(series)).diff().median()
        frequency = next((name for name, step in _STEPS.items() if step >= max(gap, length / 1e5)), "D")
        span, several = _STEPS[frequency], True
    usual = min(DAY // span, 96) if span < DAY else next((n for step, n in _HORIZONS.items() if span <= step), 3)
    horizon = int(max(min(usual, length // span // 4), 1))
    return {"horizon": horizon, "frequency": frequency} | ({"aggregate": "mean"} if several else {})
