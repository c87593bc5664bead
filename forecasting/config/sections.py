"""The nested mappings of a pipeline file."""

import codecs
import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic_core import PydanticKnownError

from forecasting.config.secret_names import names_a_secret
from forecasting.errors import suggest
from forecasting.records import Record


def listed(value: object) -> Sequence[object]:
    if value is None:
        return ()
    return value if isinstance(value, list | tuple) else (value,)


def _cron(text: str) -> str:
    from croniter import croniter

    try:
        croniter(text).get_next()
    except (ValueError, LookupError):
        raise ValueError(f"'{text}' is not a cron schedule that ever fires. Write it as \"0 5 * * *\".") from None
    return text


def _duration(value: object) -> object:
    units = "s|sec|second|m|min|minute|h|hour|d|day|w|week"
    if match := re.fullmatch(rf"(\d+(?:\.\d+)?) ?({units})s?(?<!\dms)", str(value).lower()):
        return float(match[1]) * _SECONDS[match[2][0]]
    if isinstance(value, str) and not value.startswith("P"):
        raise ValueError(f"'{value}' is not a length of time. Write it as 90s, 30min, 6h, 2d or 1w.")
    return value


Column = Annotated[str, Field(min_length=1)]
Columns = Annotated[
    tuple[Column, ...], BeforeValidator(listed, json_schema_input_type=str | int | list[str | int] | None)
]
Texts = Annotated[tuple[str, ...], BeforeValidator(listed, json_schema_input_type=str | float | list[str | float])]
Cron = Annotated[str, AfterValidator(_cron)]
Duration = Annotated[timedelta, Field(gt=timedelta()), BeforeValidator(_duration, json_schema_input_type=str | float)]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


_QUOTED_OR_SINCE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?<![:\w])(:since)\b""", re.DOTALL)


def split_at_since(query: str) -> list[str]:
    """The text around each parameter `:since` of an SQL query. One in quotes or in a comment is text."""
    spans = [found.span() for found in _QUOTED_OR_SINCE.finditer(query) if found[1]]
    edges = [0, *chain.from_iterable(spans), len(query)]
    return [query[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _is_written_out(value: str) -> bool:
    return bool(value) and not re.search(r"\$\{\w+\}", value)


def _no_secret_in_address(uri: str | None) -> str | None:
    rest = (uri or "").partition("://")[2]
    passwords = re.findall(r"^[^/?:@]*:(?!\d+[/?])(.*)@", rest)
    parameters = re.findall(r"[?&;]([^=&;?]+)=([^&;]*)", rest)
    secrets = (value for name, value in parameters if names_a_secret(name))
    if any(map(_is_written_out, (*passwords, *secrets))):
        raise ValueError("a password or key is written in the address. Put ${VARIABLE} in its place.")
    return uri


Address = Annotated[str | None, AfterValidator(_no_secret_in_address)]


class UnknownKey(ValueError):
    def __init__(self, key: str, valid: Iterable[str]) -> None:
        super().__init__(f"unknown key '{key}'. {suggest(str(key), valid)}")
        self.key = key


class Section(Record):
    """A mapping that refuses unknown keys, and offers the nearest valid one."""

    model_config = ConfigDict(
        extra="forbid",
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKey(key, cls.model_fields)
        return keys

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_flag_for_a_number(cls, given: object, validate: Callable[[object], Any]) -> Any:
        """Otherwise `gap: yes` would be a gap of 1."""
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float, timedelta):
            raise PydanticKnownError("time_delta_type" if isinstance(value, timedelta) else "float_type")
        return value


class Source(Section):
    """Where rows come from, and how to read them."""

    uri: Address = None
    """A path, glob, s3:// or http(s):// address; with `query`, a database URL. May hold ${VARIABLE}."""
    query: str | None = None
    """An SQL query."""
    window: Duration | None = Field(None, exclude_if=lambda window: window is None)
    """Fetch only new rows, and again those of this last stretch of time, by a `query` with `>= :since`."""
    connection: str | None = None
    """The Airflow connection that holds the address or the credentials."""
    headers: dict[str, str] = {}
    """HTTP headers. Values may hold ${VARIABLE}."""
    accumulate: bool = False
    """Keep every answer of a polled address, and read them all."""
    poll: Cron | None = None
    """A cron schedule on which to poll between runs. Implies `accumulate`."""
    overlap: Literal["add", "replace"] | None = None
    """Whether a later file adds to earlier ones or replaces them, where both have rows. Told from them by default."""
    lists: Literal["events", "changes"] | None = None
    """Whether a covariate is zero in a period without a row, or keeps its value. Told from the rows by default."""
    format: Literal["csv", "parquet", "json", "jsonl", "excel"] | None = None
    """Told from the bytes by default, as are the options below."""
    records: str | None = None
    """The dotted path to the list of rows in a JSON document."""
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    """A strftime pattern, such as %d/%m/%Y."""

    @field_validator("headers")
    @classmethod
    def _no_secret_in_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if names_a_secret(name) and _is_written_out(value):
                raise ValueError(f"a secret is written in the header '{name}'. Put ${{VARIABLE}} in its place.")
        return headers

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = separator and _SEPARATORS.get(separator, separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in "\"'\r\n"):
            raise ValueError('give one character, such as ";", or one of: tab, comma, semicolon, pipe, space.')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding '{encoding}'. Use a name such as utf-8 or cp1250.") from None
        return encoding and codecs.lookup(encoding).name

    @field_validator("date_format")
    @classmethod
    def _known_directives(cls, pattern: str | None) -> str | None:
        directives = re.findall("%(.?)", pattern or "")
        known = set(directives) <= set("YyGmbBdjUWVaAuwHIMSfpz") and len(set(directives)) == len(directives)
        if pattern is not None and not (known and set(directives) & set("YyG")):
            raise ValueError(f'\'{pattern}\' is not a pattern for dates. Write it as "%d/%m/%Y" or "%m/%d/%y %H:%M".')
        return pattern

    @property
    def accumulates(self) -> bool:
        return self.accumulate or self.poll is not None

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.uri or self.connection):
            raise ValueError("give a 'uri' or a 'connection'")
        return self

    @model_validator(mode="after")
    def _window_and_parameter_go_together(self) -> Self:
        has_parameter = len(split_at_since(self.query or "")) > 1
        if self.window and not has_parameter:
            raise ValueError("'window' needs a 'query' that limits the time column, as in: where day >= :since")
        if has_parameter and not self.window:
            raise ValueError("the query has :since, so say how late rows may be corrected, as in window: 7d")
        if self.window and self.accumulates:
            raise ValueError("'window' keeps the earlier rows itself. Remove 'poll' and 'accumulate'.")
        return self


SourceOrUri = Annotated[
    Source,
    BeforeValidator(
        lambda value: {"uri": value} if isinstance(value, str) else value, json_schema_input_type=str | Source
    ),
]


class Schedule(Section):
    """Cron schedules, in the pipeline's time zone."""

    forecast: Cron | None = None
    retrain: Cron | None = None


class Bounds(Section):
    """The range in which the target can lie. Values outside are set aside, and forecasts stay inside."""

    min: float | None = None
    max: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value, infinite where none is set."""
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("'min' must be below 'max'")
        return self


class Mask(Section):
    """Observations not to believe: those whose `column` is true, or meets the one condition given."""

    column: Column
    above: float | None = None
    below: float | None = None
    equals: Annotated[
        str | None,
        BeforeValidator(
            lambda value: value if value is None else str(value), json_schema_input_type=str | float | bool | None
        ),
    ] = None

    @model_validator(mode="after")
    def _one_condition(self) -> Self:
        if [self.above, self.below, self.equals].count(None) < 2:
            raise ValueError("give only one of 'above', 'below' and 'equals'")
        return self


class Backtest(Section):
    """How candidates are compared."""

    windows: Annotated[int, Field(ge=1, le=100)] | None = None
    """The number of cutoffs; chosen from the data by default."""
    refit: bool = False
    """Fit again at every cutoff."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """The share by which a new recipe must beat the champion's."""


class Notify(Section):
    """Where changes of state, promotions and decay are announced."""

    webhook: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of the environment variable that holds the webhook's address."""
    connection: str | None = None
    """The Airflow connection that holds the webhook's address."""
