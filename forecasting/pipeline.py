"""The pipeline file as a frozen type. Cheap to import: DAG files load it on every parse."""

import json
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from forecasting.config.destination import PIPELINE_COLUMN, Destination
from forecasting.config.editor_schema import as_file_schema
from forecasting.config.groupings import Groupings, check_groupings, grouping_columns
from forecasting.config.incumbents import ROLE_PREFIX, Incumbents
from forecasting.config.pipeline_file import PipelineFile, bases_among
from forecasting.config.sections import (
    Backtest,
    Bounds,
    Column,
    Columns,
    Duration,
    Mask,
    Notify,
    Schedule,
    Section,
    Source,
    SourceOrUri,
    Texts,
    listed,
)
from forecasting.config.special_days import CountryColumn, Holidays, Stretches
from forecasting.config.targets import Targets, check_several_targets, with_target_column, without_target_column
from forecasting.config.total_spans import Spans, check_spans
from forecasting.config.tune import TuneKey
from forecasting.config.what_if import MOST_SCENARIOS, Direction, Scenario, check_scenario_columns, check_what_if
from forecasting.config.wrong_values import key_faults
from forecasting.errors import UsageError

PresetName = Literal["fast", "balanced", "best"]
Metric = Literal["sql", "wql", "mase", "mae", "rmse", "smape", "mape", "wape"]
UNSCALED_METRICS = ("wql", "mae", "rmse", "wape")
"""They add up errors in the target's units, so that a large series counts more than a small one."""

MAX_HORIZON = 10_000
OUTPUT_COLUMNS = ("step", "mean", "model", "status", "origin", "revision", "as_of")
HOLIDAYS = "public_holidays"
"""The name of the future covariate that `holidays` makes."""
EVENT_COLUMNS = ("name", "start", "end")
OVERRIDE_COLUMNS = ("start", "end", "value", "factor", "reason", "author")
FREQUENCY = re.compile(r"([1-9]\d{0,5})?(B(?=[MQY]))?(ms|s|min|h|D|B|W|[MQY])((?<=[MQY])[SE])?(?:-([A-Z]{3}))?")
"""A pandas alias: a count, B for months that avoid weekends, the unit, S or E for start or end, and an anchor."""
WEEKDAYS = ("THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED")
"""From 1970-01-01 on."""
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_OLDER_ALIASES = {
    "H": "h", "T": "min", "S": "s", "d": "D", "w": "W", "M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS",
    "hourly": "h", "daily": "D", "weekly": "W", "monthly": "MS", "quarterly": "QS", "yearly": "YS",
}  # fmt: skip

_FROM_USER = "from user"
"""The context of validation for keys that a user has just given, as against stored ones."""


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


Models = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_models, json_schema_input_type=str | list[str | dict[str, Any]] | dict[str, Any]),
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
    target: Targets
    """The column to forecast, or a list of them. With `aggregate: count` it may be left out, or name a new column."""
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON, strict=True)]
    """How many periods to forecast."""

    frequency: str | None = None
    """A pandas alias; inferred when the data leaves no doubt."""
    timezone: str | None = None
    static: Columns = ()
    """Covariates that are constant per series."""
    future: Columns = ()
    """Covariates that are known ahead."""
    past: Columns = ()
    """Covariates that are known only up to the origin."""
    holidays: Holidays = None
    """A country code such as FR or US-NY, a list of them, or `{column: name}` for each series' own."""
    events: SourceOrUri | None = None
    """A source of events: `name`, `start`, and if wanted `end` and any id or static column."""
    closed: Column | None = None
    """A column, known ahead, that is true where a series is closed: not learned from, and forecast as 0."""
    exclude: Stretches = ()
    """The first and last dates of stretches that are neither learned from nor scored."""
    overrides: SourceOrUri | None = None
    """Planners' overrides: id or static columns, `start`, `end`, `value` or `factor`, `reason`, `author`."""
    monotone: dict[Column, Direction] = {}
    """The `future` columns with which the forecast may only go `up`, or only `down`, as it does with a price."""
    scenarios: dict[Column, Scenario] = Field({}, max_length=MOST_SCENARIOS)
    """Other plans for `future` columns, by name, which are published beside the forecast."""
    explain: bool = False
    """Publish what the calendar, each event and each covariate add to every row of the forecast."""

    layout: Literal["long", "dates_in_columns", "series_in_columns"] | None = None
    """A row for each value, a column for each date, or a column for each series. Told from the header by default."""
    join: tuple[SourceOrUri, ...] = ()
    """Further sources of covariates, joined on the columns that they share with the first."""
    label: Literal["start", "end"] | None = None
    """Whether a date starts or ends its period."""
    available_at: Column | None = None
    """The column that says when a row became known."""
    missing_values: Texts = ()
    """Numbers or words that stand for no value."""
    aggregate: Literal["sum", "mean", "last", "max", "min", "count"] | None = None
    """How to combine several rows in one period."""
    fill: Literal["missing", "zero", "forward", "interpolate"] | None = None
    """What a gap in the target becomes: by default zero where rows are summed or counted, else missing."""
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

    preset: PresetName = "balanced"
    models: Models | None = None
    """Candidates by name. With `family` among its parameters, a candidate may have any name."""
    tune: TuneKey = None
    """Search for the parameters of each candidate that has a search space: true, or a number of trials."""
    ensemble: bool = True
    metric: Metric = "sql"
    weight: Column | None = None
    """A column, such as revenue or the target, by which series count in every score. It is no covariate."""
    compare: Incumbents = {}
    """Other systems' forecasts by name, scored beside the winner: the id columns, the time, `forecast`, `origin`."""
    quantiles: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        tuple(n / 10 for n in range(1, 10)), min_length=1, max_length=99
    )
    hierarchy: Groupings = ()
    """Levels whose means add up, each a list of id and static columns; [] is the total."""
    totals: Spans = ()
    """Sums over time, with their own quantiles: a number of first steps, or day, week, month, quarter or year."""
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
    publish: Destination | None = None
    """An SQL table that gets each forecast too: `uri` or `connection`, and `table`."""
    keep: Duration | None = None
    """How long a forecast can be replayed, such as 90d. Without it, the daily pruning removes no snapshot."""

    @model_validator(mode="before")
    @classmethod
    def _counts_need_no_target(cls, keys: Any) -> Any:
        return {"target": "count"} | keys if isinstance(keys, dict) and keys.get("aggregate") == "count" else keys

    @model_validator(mode="before")
    @classmethod
    def _several_targets_need_an_id(cls, keys: Any) -> Any:
        return with_target_column(keys) if isinstance(keys, dict) else keys

    @field_serializer("id", "static")
    def in_data(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        """Those of the `columns` that the data has: not the one that names each of several targets."""
        return without_target_column(columns) if self.several_targets else columns

    @field_validator("join", mode="before", json_schema_input_type=SourceOrUri | list[SourceOrUri])
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return listed(value)

    @field_validator("season", mode="before", json_schema_input_type=int | list[int] | None)
    @classmethod
    def _seasons(cls, value: object) -> object:
        if any(isinstance(period, bool) for period in listed(value)):
            raise ValueError("give the length of each season in periods, as in [7, 365], or 1 for none.")
        return None if value is None else listed(value) or None

    @field_validator("mask", mode="before", json_schema_input_type=str | Mask | None)
    @classmethod
    def _column_alone(cls, value: object) -> object:
        return {"column": value} if isinstance(value, str) else value

    @field_validator("frequency")
    @classmethod
    def _current_alias(cls, given: str | None) -> str | None:
        if given is None:
            return None
        count, name, anchor = re.findall(r"(?s)^(\d*) ?([^-]*)(.*)", given)[0]
        alias = count + _OLDER_ALIASES.get(name, name) + anchor.upper()
        match = FREQUENCY.fullmatch(alias)
        if not match or match[5] not in (None, *{"W": WEEKDAYS, "Q": MONTHS, "Y": MONTHS}.get(match[3], ())):
            raise ValueError(
                f"unknown frequency '{given}'. Use a pandas alias such as 15min, h, D, B, W-MON, MS, ME, QS or YS."
            )
        return alias

    @field_validator("quantiles")
    @classmethod
    def _ascending(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @field_validator("keep")
    @classmethod
    def _longer_than_a_run(cls, keep: timedelta | None) -> timedelta | None:
        if keep and keep < timedelta(days=1):
            raise ValueError("give a day or more, with its unit, such as 90d.")
        return keep

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone '{zone}'. Use a name such as Europe/Paris.") from None

    @field_validator("models")
    @classmethod
    def _known_families(cls, models: Models | None, info: ValidationInfo) -> Models | None:
        from forecasting.models.families import family_of

        for name, parameters in (models or {}).items():
            # A stored pipeline must still open once a plug-in that it tried has been uninstalled.
            if info.context == _FROM_USER:
                family_of(name, parameters)
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or name == "ensemble":
                raise ValueError(f"'{name}' cannot name a candidate. Use letters, digits, _ and -.")
        return models

    @field_validator("compare")
    @classmethod
    def _no_name_of_a_model(cls, incumbents: Incumbents, info: ValidationInfo) -> Incumbents:
        from forecasting.models.families import FAMILIES

        for name in incumbents if info.context == _FROM_USER else ():
            if name.removeprefix("champion_") in ("ensemble", *FAMILIES, *(info.data.get("models") or ())):
                raise ValueError(f"'{name}' is the name of a model. Call the incumbent otherwise, such as old_{name}.")
        return incumbents

    @model_validator(mode="after")
    def _possible_for_all_targets(self) -> Self:
        if self.several_targets:
            check_several_targets(self)
        return self

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        """An id may be static too, and a part of the time may be a covariate."""
        roles = {
            "id": self.id,
            "time": (self.time_column,),
            "target": self.targets,
            "static": [column for column in self.static if column not in self.id],
            "future": self.future,
            "past": self.past,
            "closed": [column for column in self.known_ahead if column not in self.future],
            "available_at": filter(None, [self.available_at]),
            "holidays": [HOLIDAYS, *set(self.labels) - {*self.id, *self.static}] if self.holidays else [],
        }
        seen: dict[str, str] = {}
        for role, columns in roles.items():
            for column in columns:
                if other := seen.get(column.strip().casefold()):
                    raise ValueError(f"the column '{column}' is under '{other}' and again under '{role}'. Keep one.")
                seen[column.strip().casefold()] = role
        if self.weight and (taken := seen.get(self.weight.strip().casefold())) in ("id", "time", "available_at"):
            raise ValueError(f"the column '{self.weight}' is under '{taken}'. For 'weight', name one such as revenue.")
        if len(self.time) > 5:
            raise ValueError("give 'time' at most five parts: year, month, day, hour and minute")
        if self.layout == "series_in_columns" and not self.id:
            raise ValueError("with series in columns, give 'id' a name for the column that their names go into")
        if self.layout == "dates_in_columns" and len(self.time) > 1:
            raise ValueError("with dates in columns, give 'time' one name, for the column that they go into")
        return self

    @model_validator(mode="after")
    def _possible_totals(self) -> Self:
        check_spans(self.totals, self.horizon, (*self.id, self.time_column))
        check_groupings(self.hierarchy, self.id, self.static, ("mean", "status", *self.quantile_columns))
        return self

    @model_validator(mode="after")
    def _possible_plans(self) -> Self:
        planned = [column for column in self.future if column != self.closed]
        check_what_if(self.monotone, self.scenarios, planned, (*self.id, *self.static), self.horizon)
        if self.scenarios:
            check_scenario_columns((*self.id, self.time_column))
        return self

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target

    @property
    def several_targets(self) -> bool:
        return len(self.targets) > 1

    @property
    def target_name(self) -> str:
        """The target's column. For several, their names as messages and titles give them."""
        return ", ".join(self.targets)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column of the data that has a role."""
        roles = self.in_data((*self.id, *self.time, *self.targets, *self.labels, *self.known_ahead, *self.past))
        roles += (self.weight_column or "",)
        return tuple(dict.fromkeys(filter(None, (*roles, self.mask.column if self.mask else None, self.available_at))))

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that are constant per series: the ids, the static ones, and the country for `holidays`."""
        country = [self.holidays.column] if isinstance(self.holidays, CountryColumn) else []
        return tuple(dict.fromkeys((*self.id, *self.static, *country)))

    @property
    def total_labels(self) -> tuple[str, ...]:
        """The columns that name a row of the table `totals`: the ids, and those of the hierarchy."""
        return grouping_columns((self.id, *self.hierarchy))

    @property
    def known_ahead(self) -> tuple[str, ...]:
        """The columns that have values after the origin."""
        return tuple(dict.fromkeys((*self.future, *filter(None, [self.closed]))))

    @property
    def side_sources(self) -> dict[str, Source]:
        """The sources that hold neither the target nor covariates, by their role."""
        roles = {"events": self.events, "overrides": self.overrides}
        roles |= {ROLE_PREFIX + name: source for name, source in self.compare.items()}
        return {role: source for role, source in roles.items() if source}

    def side_columns(self, role: str) -> tuple[str, ...]:
        """The columns that a side source may have."""
        if incumbent := self.compare.get(role.removeprefix(ROLE_PREFIX)) if role.startswith(ROLE_PREFIX) else None:
            return (*self.id, *self.time, *self.targets, *incumbent.columns)
        return (*{"events": EVENT_COLUMNS, "overrides": OVERRIDE_COLUMNS}[role], *self.labels)

    @property
    def sources(self) -> tuple[Source, ...]:
        """All that is pulled, in the order of a snapshot."""
        return (self.source, *self.join, *self.side_sources.values())

    @property
    def weighs_by_target(self) -> bool:
        """One of several targets is a `weight_column` like any other, by which all of them are weighed."""
        return self.weight is not None and self.weight.strip().casefold() == self.target_name.strip().casefold()

    @property
    def weight_column(self) -> str | None:
        """The column to read for `weight`, spelt as under its other role if it has one. None for the target."""
        if self.weight is None or self.weighs_by_target:
            return None
        roles = {name.strip().casefold(): name for name in (*self.labels, *self.known_ahead, *self.past, *self.targets)}
        return roles.get(self.weight.strip().casefold(), self.weight)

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


def _refuse_clash_with_output(pipeline: Pipeline, where: str) -> None:
    """SQL engines take `Model` and `model` for one column. This is no validator, so that stored models still load."""
    taken = (*OUTPUT_COLUMNS, *pipeline.quantile_columns, *([PIPELINE_COLUMN] if pipeline.publish else []))
    for column in (*pipeline.id, pipeline.time_column):
        if (name := column.strip().casefold()) in taken:
            raise UsageError(
                f"{where}: the column '{column}' clashes with an output column, '{name}'. Rename it in the data."
            )


def parse_pipeline(keys: dict[str, Any], where: str, file: PipelineFile | None = None) -> Pipeline:
    """Validate `keys`, or refuse them in a message that starts with `where`. That of a `file` gives the lines too."""
    try:
        pipeline = Pipeline.model_validate(keys, context=_FROM_USER)
    except ValidationError as error:
        faults = (file.with_place(fault) if file else str(fault) for fault in key_faults(error, keys))
        raise UsageError(f"{where}: {'; '.join(faults)}") from None
    _refuse_clash_with_output(pipeline, where)
    return pipeline


def load_pipeline(path: Path) -> Pipeline:
    """Read one pipeline file, with those that it extends."""
    file = PipelineFile(path)
    return parse_pipeline(file.keys(Pipeline.model_fields), str(path), file)


def file_schema() -> str:
    """The JSON Schema of a pipeline file, for editors."""
    from forecasting.models.families import FAMILIES

    schema = Pipeline.model_json_schema()
    # A plug-in may add any name, so editors are given ours as examples only.
    name, listing, _ = schema["properties"]["models"]["anyOf"][:3]
    name["examples"] = listing["items"]["anyOf"][0]["examples"] = list(FAMILIES)
    return json.dumps(as_file_schema(schema), indent=1) + "\n"


def pipeline_files(folder: Path) -> list[Path]:
    """The pipeline files directly inside `folder`, without the files that only serve as their bases."""
    paths = sorted(path for pattern in ("*.yaml", "*.yml") for path in folder.glob(pattern))
    bases = bases_among(paths)
    return [path for path in paths if path not in bases]
