"""The pipeline file as a frozen type. Cheap to import: DAG files load it on every parse."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml
from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from forecasting.errors import UsageError, suggest
from forecasting.sections import Backtest, Bounds, Columns, Mask, Notify, Schedule, Section, SourceOrUri

Family = Literal[
    "seasonal_naive", "linear", "random_forest", "xgboost", "lstm", "gru",
    "ets", "theta", "arima", "prophet", "chronos", "sklearn",
]  # fmt: skip
Preset = Literal["fast", "balanced", "best"]
Metric = Literal["sql", "wql", "mase", "mae", "rmse", "smape", "mape"]

MAX_HORIZON = 10_000
OUTPUT_COLUMNS = ("step", "mean", "model", "status", "origin", "revision", "as_of")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _duration(value: object) -> object:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|m|h|d|w)", str(value).lower())
    return float(match[1]) * _SECONDS[match[2]] if match else value


def _models(value: object) -> object:
    """A name, a list of names and one-key mappings, or a mapping, as parameters by name."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list | tuple):
        entries = (entry if isinstance(entry, dict) else {str(entry): {}} for entry in value)
        value = {name: parameters for entry in entries for name, parameters in entry.items()}
    if isinstance(value, dict):
        return {name: parameters or {} for name, parameters in value.items()}
    return value


Duration = Annotated[timedelta, BeforeValidator(_duration, json_schema_input_type=str | float)]
Models = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_models, json_schema_input_type=list[str | dict[str, Any]] | dict[str, Any]),
]


class Pipeline(Section):
    """What to forecast, from which data, and when."""

    name: str = Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=100)
    """The file's stem."""
    folder: str = "."
    """The file's folder, where relative paths start."""

    source: SourceOrUri
    id: Columns = ()
    """The columns that name a series; none for a single series."""
    time: Annotated[Columns, Field(min_length=1)]
    """The time column, or the columns that hold its parts: year, then month and day, or week."""
    target: str
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON, strict=True)]

    frequency: str | None = None
    """A pandas alias; inferred when the data leaves no doubt."""
    timezone: str | None = None
    static: Columns = ()
    """Covariates that are constant per series."""
    future: Columns = ()
    """Covariates that are known ahead."""
    past: Columns = ()
    """Covariates that are known only up to the origin."""
    holidays: str | None = None
    """A country code, with a subdivision if wanted: FR, or US-NY."""

    layout: Literal["long", "dates_in_columns", "series_in_columns"] | None = None
    join: tuple[SourceOrUri, ...] = ()
    """Further sources of covariates, joined on the columns that they share with the first."""
    label: Literal["start", "end"] | None = None
    """Whether a date starts or ends its period."""
    available_at: str | None = None
    """The column that says when a row became known."""
    missing_values: Columns = ()
    aggregate: Literal["sum", "mean", "last", "max", "min", "count"] | None = None
    """How to combine several rows in one period."""
    fill: Literal["missing", "zero", "forward", "interpolate"] | None = None
    bounds: Bounds = Bounds()
    mask: Mask | None = None
    outliers: bool = False
    """Replace outliers in the history by a rolling median, where that lowers the backtest error."""
    gap: Annotated[int, Field(ge=0, le=MAX_HORIZON)] = 0
    """Periods skipped between the origin and the first step."""
    expectations: tuple[dict[str, Any], ...] = ()
    """Built-in Great Expectations checks on the raw rows, each as `expect_name: {arguments}`."""
    max_delay: Duration | None = None
    retire_after: Annotated[int, Field(ge=1)] | None = None
    """Periods of silence after which a series gets no forecast."""

    preset: Preset = "balanced"
    models: Models | None = None
    """Candidates by name. With `family` among its parameters, a candidate may have any name."""
    ensemble: bool = True
    metric: Metric = "sql"
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        tuple(n / 10 for n in range(1, 10)), min_length=1, max_length=99
    )
    season: tuple[Annotated[int, Field(ge=1)], ...] | None = None
    """Seasonal periods; the first also scales MASE and SQL."""
    context: Annotated[int, Field(ge=1)] | None = None
    backtest: Backtest = Backtest()
    time_limit: Duration | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"

    schedule: Schedule = Schedule()
    approval: bool = False
    """A person approves before a champion is replaced."""
    notify: Notify = Notify()
    csv: bool = False
    """Publish a CSV copy beside the newest Parquet file."""

    @field_validator("join", "season", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return value if value is None or isinstance(value, list | tuple) else (value,)

    @field_validator("quantiles")
    @classmethod
    def _ascending(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone '{zone}'. Use a name such as Europe/Paris.") from None

    @field_validator("models")
    @classmethod
    def _known_families(cls, models: Models | None) -> Models | None:
        for name, parameters in (models or {}).items():
            family = str(parameters.get("family", name))
            if family not in get_args(Family):
                raise ValueError(f"unknown model '{family}'. {suggest(family, get_args(Family))}")
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or name == "ensemble":
                raise ValueError(f"'{name}' cannot name a candidate. Use letters, digits, _ and -.")
        return models

    @model_validator(mode="after")
    def _no_clash_with_output(self) -> Self:
        for column in (*self.id, self.time_column):
            if column in (*OUTPUT_COLUMNS, *self.quantile_columns):
                raise ValueError(f"the column '{column}' clashes with an output column. Rename it in the data.")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that has a role."""
        roles = (*self.id, *self.time, self.target, *self.static, *self.future, *self.past)
        return tuple(dict.fromkeys(filter(None, (*roles, self.mask and self.mask.column, self.available_at))))

    @property
    def fills_zero(self) -> bool:
        """Whether a period without rows is zero."""
        return self.fill == "zero" or (self.fill is None and self.aggregate in ("sum", "count"))

    @property
    def time_column(self) -> str:
        """The name of the time column in forecasts."""
        return self.time[0] if len(self.time) == 1 else "date"

    @property
    def quantile_columns(self) -> tuple[str, ...]:
        """0.1 is `p10`, and 0.025 is `p2_5`."""
        return tuple(f"p{100 * level:.10g}".replace(".", "_") for level in self.quantiles)

    @property
    def reach(self) -> int:
        """Periods from the origin to the last step."""
        return self.gap + self.horizon


def parse_pipeline(keys: dict[str, Any], where: str) -> Pipeline:
    """Validate `keys`, or refuse them in a message that starts with `where`."""
    try:
        return Pipeline.model_validate(keys)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            text = fault["msg"].removeprefix("Value error, ")
            faults.append(f"add the key '{key}'" if fault["type"] == "missing" else f"{key}: {text}".lstrip(": "))
        raise UsageError(f"{where}: {'; '.join(faults)}") from None


def load_pipeline(path: Path) -> Pipeline:
    """Read one pipeline file."""
    try:
        keys = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except OSError as error:
        raise UsageError(f"Cannot read the pipeline file {path}: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(keys, dict):
        raise UsageError(f"{path} must hold keys: source, time, target and horizon at least.")
    return parse_pipeline(keys | {"name": path.stem, "folder": str(path.resolve().parent)}, str(path))


def pipeline_files(folder: Path) -> list[Path]:
    """The pipeline files directly inside `folder`."""
    return sorted(path for pattern in ("*.yaml", "*.yml") for path in folder.glob(pattern))
