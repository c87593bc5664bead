"""The values of the keys `scenarios` and `monotone`."""

from collections.abc import Collection, Mapping
from math import isfinite, nan
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from forecasting.config.flag_labels import PLAIN_FLAGS
from forecasting.config.sections import Section, listed
from forecasting.errors import UsageError, suggest
from forecasting.records import Record

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Direction = Literal["up", "down"]
"""Which way the forecast goes when a covariate rises."""

MOST_SCENARIOS = 50
"""Each one publishes as many rows as the forecast has."""
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def _as_written(value: object) -> object:
    """Python's values as the text that a data file would hold."""
    if isinstance(value, bool):
        return str(value).lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _labels(value: object) -> object:
    return [PLAIN_FLAGS.get(each, each) if isinstance(each, str) else _as_written(each) for each in listed(value)]


Written = Annotated[str, BeforeValidator(_as_written, json_schema_input_type=str | float | bool)]
Labels = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_labels, json_schema_input_type=str | float | bool | list[str | float | bool]),
]


class CovariateChange(Section):
    """What a scenario does to one covariate."""

    factor: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Multiplies it: 0.9 is 10% less."""
    add: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """Is added to it."""
    value: Written | None = None
    """Takes its place: a number, yes or no, or a label of a column of text."""

    @model_validator(mode="before")
    @classmethod
    def _a_mapping(cls, keys: Any) -> Any:
        if not isinstance(keys, dict | cls):
            raise ValueError("say how the column changes, as in {factor: 0.9}, {add: -1} or {value: 1}")
        return keys

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(each is not None for each in (self.factor, self.add, self.value)) != 1:
            raise ValueError("give exactly one of 'factor', 'add' and 'value'")
        return self

    @property
    def number(self) -> float:
        """The `value` for a column of numbers. NaN if it is none."""
        text = str(self.value).strip().lower()
        try:
            return _FLAGS[text] if text in _FLAGS else float(text)
        except ValueError:
            return nan


class Scenario(Record):
    """Another plan for some `future` columns. Every key but `where` and `steps` names one."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, use_attribute_docstrings=True)
    __pydantic_extra__: dict[str, CovariateChange] = Field(init=False)

    where: dict[str, Labels] = {}
    """The series that it applies to: one value or a list, by id or static column. All by default."""
    steps: tuple[Annotated[int, Field(ge=1, strict=True)], Annotated[int, Field(ge=1, strict=True)]] | None = None
    """One step, or the first and the last. All by default."""

    @field_validator("steps", mode="before", json_schema_input_type=int | list[int] | None)
    @classmethod
    def _first_and_last(cls, value: object) -> object:
        if len(steps := listed(value)) > 2:
            raise ValueError("give one step, or the first and the last, as in [1, 7]")
        return (steps[0], steps[-1]) if steps else None

    @property
    def changes(self) -> dict[str, CovariateChange]:
        """By column."""
        return self.__pydantic_extra__

    def check(self, future: Collection[str], labels: Collection[str], horizon: int) -> None:
        """Raise ValueError unless it fits a pipeline with these `future` columns, and these id and static ones."""
        if not self.changes:
            raise ValueError("it changes nothing. Name a 'future' column, as in {price: {factor: 0.9}}.")
        for column in self.changes:
            _require_future(column, future)
        for column in self.where.keys() - set(labels):
            cure = suggest(column, labels) if labels else "This pipeline has none: remove 'where'."
            raise ValueError(f"'{column}' under 'where' is no id or static column. {cure}")
        first, last = self.steps or (1, horizon)
        if first > last:
            raise ValueError(f"its steps end before they start. Write them as [{last}, {first}].")
        if last > horizon:
            raise ValueError(f"step {last} lies beyond the horizon of {horizon}. Lower it, or raise 'horizon'.")

    def chooses(self, labels: "pd.DataFrame") -> "np.ndarray":
        """(series,): whether it applies to the series that have these `labels`, which are text."""
        import numpy as np

        labels = labels[list(self.where)].replace(PLAIN_FLAGS)
        matches = (labels[column].isin(wanted).to_numpy(bool) for column, wanted in self.where.items())
        return np.asarray(np.all([np.ones(len(labels), bool), *matches], axis=0))

    def check_data(self, labels: "pd.DataFrame", text_columns: Collection[str]) -> None:
        """Raise ValueError unless it fits the data. `labels` are the id and static columns of all series."""
        for column, wanted in self.where.items():
            found = set(labels[column].replace(PLAIN_FLAGS))
            for text in (text for text in wanted if text not in found):
                raise ValueError(f"no series has '{text}' in '{column}'. {suggest(text, sorted(found))}")
        if not self.chooses(labels).any():
            raise ValueError("no series has all the values under 'where' at once. Remove or correct one.")
        for column, change in self.changes.items():
            if column in text_columns and change.value is None:
                raise ValueError(f"'{column}' holds text. Give one of its labels, as in {{value: leaflet}}.")
            if column not in text_columns and change.value is not None and not isfinite(change.number):
                raise ValueError(f"'{column}' holds numbers, and '{change.value}' is none. Write it as 0.5.")


def _require_future(column: str, future: Collection[str]) -> None:
    if column not in future:
        cure = suggest(column, future) if future else "List it there, and give its planned values in the data."
        raise ValueError(f"'{column}' is not under 'future', and only such a column has a plan. {cure}")


def check_what_if(
    monotone: Collection[str],
    scenarios: Mapping[str, Scenario],
    future: Collection[str],
    labels: Collection[str],
    horizon: int,
) -> None:
    """Raise ValueError, naming the key, unless both fit the pipeline. `future` are the columns that can be planned."""
    key = "monotone"
    try:
        for column in monotone:
            _require_future(column, future)
        for name, scenario in scenarios.items():
            key = f"scenarios.{name}"
            scenario.check(future, labels, horizon)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def check_scenario_columns(key_columns: Collection[str]) -> None:
    """Raise ValueError if an id or the time has the name of a column that the table `scenarios` adds."""
    for column in key_columns:
        if column.strip().casefold() in ("scenario", "change"):
            raise ValueError(f"the column '{column}' clashes with one of the table 'scenarios'. Rename it in the data.")


def check_scenarios_on_data(
    scenarios: Mapping[str, Scenario], labels: "pd.DataFrame", text_columns: Collection[str]
) -> None:
    """Raise UsageError, naming the scenario, for one that chooses no series or does not fit a column's type."""
    for name, scenario in scenarios.items():
        try:
            scenario.check_data(labels, text_columns)
        except ValueError as error:
            raise UsageError(f"scenarios.{name}: {error}") from None
