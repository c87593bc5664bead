"""The nested mappings of a pipeline file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from forecasting.errors import suggest
from forecasting.records import Record


def _listed(value: object) -> object:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


Columns = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]


class Section(Record):
    """A mapping that refuses unknown keys, and offers the nearest valid one."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return keys


class Source(Section):
    """Where rows come from, and how to read them."""

    uri: str | None = None
    """A path, glob, s3:// or http(s):// address; with `query`, a database URL. May hold ${VARIABLE}."""
    query: str | None = None
    """An SQL query."""
    connection: str | None = None
    """The Airflow connection that holds the address or the credentials."""
    headers: dict[str, str] = {}
    """HTTP headers. Values may hold ${VARIABLE}."""
    accumulate: bool = False
    """Keep every answer of a polled address, and read them all."""
    poll: str | None = None
    """A cron schedule on which to poll between runs. Implies `accumulate`."""
    format: Literal["csv", "parquet", "json", "jsonl", "excel"] | None = None
    records: str | None = None
    """The dotted path to the list of rows in a JSON document."""
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A strftime pattern, such as %d/%m/%Y."""

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.uri or self.connection):
            raise ValueError("give a 'uri' or a 'connection'")
        return self


SourceOrUri = Annotated[
    Source,
    BeforeValidator(
        lambda value: {"uri": value} if isinstance(value, str) else value, json_schema_input_type=str | Source
    ),
]


class Schedule(Section):
    """Cron schedules, in the pipeline's time zone."""

    forecast: str | None = None
    retrain: str | None = None


class Bounds(Section):
    """The range in which the target can lie. Values outside are set aside, and forecasts stay inside."""

    min: float | None = None
    max: float | None = None


class Mask(Section):
    """Observations not to believe: those whose `column` is true, or meets the one condition given."""

    column: str
    above: float | None = None
    below: float | None = None
    equals: str | None = None


class Backtest(Section):
    """How candidates are compared."""

    windows: Annotated[int, Field(ge=1, le=100)] | None = None
    """The number of cutoffs; chosen from the data by default."""
    refit: bool = False
    """Fit again at every cutoff."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """The share by which a new recipe must beat the champion's."""


class Notify(Section):
    """Where failures, refusals, promotions and decay are announced."""

    webhook: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of the environment variable that holds the webhook's address."""
    connection: str | None = None
    """The Airflow connection that holds the webhook's address."""
