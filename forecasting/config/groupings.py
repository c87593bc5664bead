"""The value of the key `hierarchy`."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from forecasting.config.sections import Column, listed
from forecasting.config.total_spans import SERIES, TOTALS_COLUMNS
from forecasting.errors import suggest

Grouping = tuple[Column, ...]
"""The columns whose labels the series of a node share. The total has none."""
TOTAL = "total"
_EXAMPLE = "[[], [region], [region, family]]"


def _groupings(value: object) -> object:
    """A column by itself is a grouping of one."""
    groupings = [listed(entry) for entry in listed(value)]
    if any(isinstance(column, dict | list | None) for grouping in groupings for column in grouping):
        raise ValueError(f"give a list of groupings, each a list of columns, as in {_EXAMPLE}")
    return groupings


Groupings = Annotated[
    tuple[Grouping, ...],
    BeforeValidator(_groupings, json_schema_input_type=str | list[str | int | list[str | int]] | None),
]


def level_name(grouping: Grouping) -> str:
    return "/".join(grouping) or TOTAL


def grouping_columns(groupings: Sequence[Grouping]) -> tuple[str, ...]:
    """Those of all groupings, each once."""
    return tuple(dict.fromkeys(column for grouping in groupings for column in grouping))


def _check_column(column: str, labels: Sequence[str]) -> None:
    if column.casefold() == TOTAL and column not in labels:
        raise ValueError(f"hierarchy: write the total as [], as in {_EXAMPLE}")
    if column not in labels:
        raise ValueError(
            f"hierarchy: '{column}' is neither under 'id' nor under 'static'. If it is a column with one value for "
            f"each series, list it under 'static'. {suggest(column, labels)}"
        )


def check_groupings(
    groupings: Sequence[Grouping], ids: Sequence[str], static: Sequence[str], forecast_columns: Sequence[str]
) -> None:
    """Raises ValueError unless each grouping is a level of its own. `forecast_columns` are in the table of totals."""
    if not groupings:
        return
    if not ids:
        raise ValueError("hierarchy: a single series has nothing to add up. Give 'id', or remove 'hierarchy'.")
    for column in grouping_columns(groupings):
        _check_column(column, (*ids, *static))
    for column in (*ids, *grouping_columns(groupings)):
        if column.strip().casefold() in (*TOTALS_COLUMNS, *forecast_columns):
            raise ValueError(f"hierarchy: the table of totals has its own column '{column}'. Rename it in the data.")

    names, seen = {SERIES}, set()
    for grouping in groupings:
        written, name = f"[{', '.join(grouping)}]", level_name(grouping)
        if len(set(grouping)) < len(grouping):
            raise ValueError(f"hierarchy: {written} names a column twice. Keep one.")
        if frozenset(grouping) in seen:
            raise ValueError(f"hierarchy: {written} has the same columns as an earlier grouping. Keep one.")
        if name in names or (grouping and name == TOTAL):
            raise ValueError(f"hierarchy: '{name}' is the name of another level. Rename the column in the data.")
        seen.add(frozenset(grouping))
        names.add(name)
