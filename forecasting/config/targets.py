"""The value of the key `target`, and what a list of several columns means for the other keys.

Each of them becomes a series of its own for every id. One more id column, TARGET_COLUMN, holds its name. That column
is also static, so that models can tell the targets apart, and in every grouping, so that no sum mixes them.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from forecasting.config.sections import listed

if TYPE_CHECKING:
    from forecasting.pipeline import Pipeline

TARGET_COLUMN = "target"
IN_UNITS = ("mae", "rmse")
"""These scores are in a target's own unit, so they have no mean over targets."""


def _one_or_several(value: object) -> object:
    """A list of one is that column."""
    names = listed(value)
    if not names or not all(isinstance(name, str | int | float) and not isinstance(name, bool) for name in names):
        raise ValueError("name the column to forecast, or a list of them, as in [units, revenue].")
    if "" in names:
        raise ValueError("give the name of a column, and not an empty text.")
    return str(names[0]) if len(names) == 1 else tuple(map(str, names))


Targets = Annotated[
    str | tuple[str, ...], BeforeValidator(_one_or_several, json_schema_input_type=str | int | list[str | int])
]


def with_target_column(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of a pipeline file, with TARGET_COLUMN among the ids, static columns and groupings if it needs one."""
    if len(listed(keys.get("target"))) < 2:
        return keys
    for role in ("id", "time", "target", "static", "future", "past", "closed", "available_at", "weight"):
        if any(str(name).strip().casefold() == TARGET_COLUMN for name in listed(keys.get(role))):
            raise ValueError(
                f"with several targets, forecasts get a column '{TARGET_COLUMN}' that names each. Remove it from "
                f"'{role}'. If the data has a column of that name, rename it."
            )
    added: dict[str, Any] = {role: [*listed(keys.get(role)), TARGET_COLUMN] for role in ("id", "static")}
    groupings = (without_target_column(listed(grouping)) for grouping in listed(keys.get("hierarchy")))
    return keys | added | {"hierarchy": [[*grouping, TARGET_COLUMN] for grouping in groupings]}


def without_target_column(columns: Iterable[Any]) -> tuple[str, ...]:
    return tuple(column for column in columns if column != TARGET_COLUMN)


def check_several_targets(pipeline: "Pipeline") -> None:
    """Raises ValueError for a key that cannot be right for all of several targets."""
    one_each = "or give each target a pipeline of its own"
    if pipeline.aggregate == "count":
        raise ValueError("'aggregate: count' gives one number for a period, so it takes one 'target', and not a list.")
    if pipeline.layout not in (None, "long"):
        raise ValueError(
            f"the cells of the layout {pipeline.layout} hold one target. Deliver a column for each target, {one_each}."
        )
    if pipeline.metric in IN_UNITS:
        raise ValueError(
            f"the metric {pipeline.metric} would add the errors of '{pipeline.targets[0]}' to those of "
            f"'{pipeline.targets[1]}'. Choose one without a unit, such as wape or mase, {one_each}."
        )
    if pipeline.monotone:
        raise ValueError(
            "'monotone' learns one response for all series, and a price cut that raises units can lower revenue. "
            f"Remove it, {one_each}."
        )
    if pipeline.hierarchy and not pipeline.in_data(pipeline.id):
        raise ValueError("hierarchy: targets are never added to each other. Give 'id', or remove 'hierarchy'.")
