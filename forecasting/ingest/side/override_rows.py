"""The source `overrides`: its rows, read and checked against the series and against each other.

A row that lies wholly in the past changes no forecast, so it is dropped before any check.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table, folded
from forecasting.ingest.side.override_conflicts import find_conflict
from forecasting.ingest.side.side_rows import (
    DAY_FIRST,
    MONTH_FIRST,
    DatedRows,
    MainData,
    nearest_label,
    read_dated_rows,
    series_columns,
    whole_columns,
)
from forecasting.ingest.values.numbers import Numbers
from forecasting.panel.calendar import NEVER, Calendar, to_index
from forecasting.panel.series_choice import chosen_series
from forecasting.pipeline import OVERRIDE_COLUMNS

logger = logging.getLogger(__name__)

MAX_OVERRIDE_ROWS = 1_000_000
_ROLE = "overrides"
_A_CHANGE = r"\+|[-\N{MINUS SIGN}].*%"
"""How a value starts if its author meant "more" or "less": +50, -10%."""
_TYPES = {"start": "int64", "end": "int64", "value": float, "factor": float, "reason": str, "author": str}
_WRITTEN = "\x1fwritten"
"""While rows are checked, this column names each as its file has it."""


def _covered_periods(starts: np.ndarray, stops: np.ndarray, calendar: Calendar) -> tuple[np.ndarray, np.ndarray]:
    """The first and last period whose date lies in each stretch. If none does, the period that holds the stretch.

    Where there is no such period either, as on a weekend among business days, the last comes before the first.
    """
    holding, last = calendar.periods(starts), calendar.periods(stops - 1)
    first = holding + (calendar.labels(holding) < starts)
    last = last - (calendar.labels(last) >= stops)
    within_one = (last < first) & (starts < calendar.bounds(holding)[1])
    return np.where(within_one, holding, first), np.where(within_one, holding, last)


def _is_past(read: DatedRows, main: MainData) -> np.ndarray:
    """Whether all that can be read of a row's dates lies in periods that have been observed."""
    has_start = read.starts != NEVER
    latest = np.maximum(read.starts + 1, read.stops)
    last_period = _covered_periods(np.where(has_start, np.minimum(read.starts, latest - 1), 0), latest, main.calendar)[
        1
    ]
    # An end that cannot be read may lie anywhere.
    return (last_period <= main.origin) & ~read.unreadable_end & (has_start | read.has_end)


def _filtered(columns: dict[str, pa.Array], kept: np.ndarray) -> dict[str, pa.Array]:
    return {name: column.filter(kept) for name, column in columns.items()}


def _dated_rows(columns: dict[str, pa.Array], table: Table, main: MainData) -> tuple[DatedRows, np.ndarray]:
    """The rows, and which of them are past. A date such as 03/04/2020 is past whether its day or its month is first."""
    with suppress(DataRefused):
        read = read_dated_rows(columns, table, _ROLE, main)
        return read, _is_past(read, main)
    readings = [read_dated_rows(columns, table, _ROLE, main, order) for order in (DAY_FIRST, MONTH_FIRST)]
    past, impossible = [_is_past(read, main) for read in readings], [r.starts == NEVER for r in readings]
    surely_past = (past[0] | past[1]) & (past[0] | impossible[0]) & (past[1] | impossible[1])
    if surely_past.all():
        return readings[0], surely_past
    read = read_dated_rows(_filtered(columns, ~surely_past), table, _ROLE, main)
    return read, _is_past(read, main)


def _values(cells: pd.Series, wanted: np.ndarray, table: Table, main: MainData) -> np.ndarray:
    """The `wanted` cells as numbers. The others are read only where they must show the decimal mark."""
    for read in (wanted, np.ones_like(wanted)):
        numbers, column = Numbers("value", main.source(_ROLE).decimal), pa.array(cells[read], pa.string())
        with suppress(DataRefused):
            numbers.read(column, table.decimal_commas)
            numbers.settle()
            return numbers.read(column, table.decimal_commas)[0][wanted[read]]
    example = next(iter(cells[wanted & cells.str.contains("[.,]")]), "")
    raise DataRefused(
        f"In {table.name}, the value '{example}' may hold a decimal mark or a thousands separator. "
        f"""Under '{_ROLE}', set decimal: "." or decimal: ","."""
    )


def _factors(cells: pd.Series) -> np.ndarray:
    """No factor runs into thousands, so a comma is a decimal mark. `10%` may mean 0.1 or 1.1, and is not read."""
    plain = cells.str.strip("xX\N{MULTIPLICATION SIGN} ").str.replace(",", ".")
    return np.asarray(pd.to_numeric(plain, errors="coerce"), float)


def _amount_faults(text: pd.DataFrame, rows: pd.DataFrame, main: MainData) -> dict[str, pd.Series]:
    has_value, has_factor = text["value"] != "", text["factor"] != ""
    low, high = main.pipeline.bounds.limits
    # Zero is the same in every unit.
    without_unit = (
        has_value & (rows["value"] != 0) & (text.get(TARGET_COLUMN, "") == "") & main.pipeline.several_targets
    )
    return {
        "has both a value and a factor. Keep one": has_value & has_factor,
        "has neither a value nor a factor. Give it one": ~has_value & ~has_factor,
        "has a change for its value. Write the forecast itself, or a factor": text["value"].str.match(_A_CHANGE),
        "has a value that is no number. Mend it": has_value & ~np.isfinite(rows["value"]),
        "has no possible factor. Write 1.2 for 20% more, and 0.8 for 20% less": has_factor
        & ~rows["factor"].between(0, np.inf, "left"),
        "has a value outside the pipeline's 'bounds'. Mend one of them": has_value & ~rows["value"].between(low, high),
        f"gives one value to all of {main.pipeline.target_name}. Name one in a column '{TARGET_COLUMN}'": without_unit,
    }


def _rows(table: Table, main: MainData) -> pd.DataFrame | None:
    """Those of one table that are not past."""
    if not table.has("start"):
        raise DataRefused(f"{table.name} has no column 'start'. Give that name to the column of the first dates.")
    if not (table.has("value") or table.has("factor")):
        raise DataRefused(f"{table.name} has no column 'value' or 'factor'. Add one, to say what each override does.")
    selectors = series_columns(table, _ROLE, OVERRIDE_COLUMNS, main)
    too_many = f"{table.name} has over {MAX_OVERRIDE_ROWS:,} overrides. Remove those that are past."
    names = [*selectors, *filter(table.has, OVERRIDE_COLUMNS)]
    if not (columns := whole_columns(table, names, MAX_OVERRIDE_ROWS, too_many)):
        return None
    read, past = _dated_rows(columns, table, main)
    if not (live := ~past & (read.text != "").any(axis=1).to_numpy()).any():
        return None
    cells = read.text.reindex(columns=[*selectors, *OVERRIDE_COLUMNS], fill_value="")
    text = cells[live].reset_index(drop=True)
    written = pd.Series("", text.index).str.cat(
        [(f"{name}=" + text[name] + ", ").where(text[name] != "", "") for name in names]
    )
    rows = text.assign(value=_values(cells["value"], live, table, main), factor=_factors(text["factor"]))
    rows[_WRITTEN] = "(" + written.str.removesuffix(", ") + f") in {table.name}"
    date_faults = {fault: found[live] for fault, found in read.faults.items()}
    for fault, found in (date_faults | _amount_faults(text, rows, main)).items():
        if found.any():
            raise DataRefused(f"The override {rows[_WRITTEN][found].iloc[0]} {fault}.")
    first, last = _covered_periods(read.starts[live], read.stops[live], main.calendar)
    rows = rows.assign(start=main.calendar.labels(np.maximum(first, main.origin + 1)), end=main.calendar.labels(last))
    return rows.assign(author=rows["author"].str.split().str.join(" "))[first <= last]


def _check_matches(rows: pd.DataFrame, selectors: list[str], main: MainData) -> None:
    choices = rows.drop_duplicates(selectors) if selectors else rows[:0]
    matched = chosen_series(choices[selectors], main.labels[selectors].drop_duplicates())[0]
    if not len(unmatched := np.setdiff1d(np.arange(len(choices)), matched)):
        return
    row = choices.iloc[unmatched[0]]
    fault = f"The override {row[_WRITTEN]} matches no series."
    if main.may_lack_series:
        logger.warning("%s", fault)
        return
    where = {name: row[name] for name in selectors if row[name]}
    others = f" So it is with {len(unmatched) - 1:,} more." if len(unmatched) > 1 else ""
    raise DataRefused(f"{fault} {nearest_label(where, main.labels)}Mend or remove its row.{others}")


def _check_agreement(rows: pd.DataFrame, selectors: list[str], main: MainData) -> None:
    if conflict := find_conflict(rows, selectors, main.labels):
        one, other, series = rows.iloc[conflict[0]], rows.iloc[conflict[1]], main.labels.iloc[conflict[2]]
        name = ", ".join(f"{column}={series[column]}" for column in main.pipeline.id) or "the series"
        time = f"{to_index(np.array([other['start']]), main.calendar.zone)[0]:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        raise DataRefused(
            f"The override {other[_WRITTEN]} contradicts {one[_WRITTEN]}: both change {name} on {time}. "
            "Remove one, or narrow its series or its dates."
        )


def read_overrides(tables: Sequence[Table], main: MainData) -> pa.Table:
    """The rows that are not past: the id and static columns in use, empty for any series, and OVERRIDE_COLUMNS.

    `start` and `end` are the times of a row's first and last period, in microseconds. It has a `value` or a `factor`.
    """
    for column in main.pipeline.labels:
        if folded(column) in (*OVERRIDE_COLUMNS, "model mean"):
            raise DataRefused(f"Overrides have a column '{column}' of their own. Rename the one in the data.")
    parts = []
    for table in tables:
        with refusing_damage(table.name):
            parts.append(_rows(table, main))
    given = [part for part in parts if part is not None] or [pd.DataFrame(columns=[*_TYPES, _WRITTEN])]
    rows = pd.concat(given, ignore_index=True).astype(_TYPES)
    selectors = [name for name in main.pipeline.labels if name in rows]
    rows[selectors] = rows[selectors].fillna("")
    rows = rows.drop_duplicates([*selectors, "start", "end", "value", "factor"], ignore_index=True)
    _check_matches(rows, selectors, main)
    _check_agreement(rows, selectors, main)
    return pa.Table.from_pandas(rows[[*selectors, *OVERRIDE_COLUMNS]], preserve_index=False).replace_schema_metadata()
