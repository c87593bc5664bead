"""The key `compare`: the forecasts of other systems, each a source under a name of its own."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from forecasting.config.sections import Column, Columns, Source

ROLE_PREFIX = "compare-"
"""Before an incumbent's name, this makes its role among the side sources."""
FORECAST_COLUMNS = ("forecast", "fcst", "prediction", "predicted", "yhat", "y_hat", "p50", "median", "mean")
ORIGIN_COLUMNS = ("origin", "cutoff", "forecast_origin")
MADE_AT_COLUMNS = ("made_at", "made_on", "created_at", "issued_at", "as_of", "run_date", "forecast_date")
"""The names under which these columns are found without being declared, in the order of preference."""
_DEFAULT_NAME = "incumbent"


class Incumbent(Source):
    """A source of forecasts to compare with. Its id columns have the pipeline's names."""

    time: Columns = ()
    """The column of the times that are forecast, if it is not named as the pipeline's."""
    forecast: Column | None = None
    """The column of forecasts. Found by its name, or as the only other column, by default."""
    origin: Column | None = None
    """The column with the last period that each forecast had seen."""
    made_at: Column | None = None
    """The column that says when each forecast was made. It had seen the periods that were over by then."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names by which its header is recognised, beside the pipeline's own."""
        declared = filter(None, (*self.time, self.forecast, self.origin, self.made_at))
        return (*declared, *FORECAST_COLUMNS, *ORIGIN_COLUMNS, *MADE_AT_COLUMNS)

    @model_validator(mode="after")
    def _dated_one_way(self) -> Self:
        if self.origin and self.made_at:
            raise ValueError("give only one of 'origin' and 'made_at'")
        return self


def by_name(value: object) -> dict[Any, Any]:
    """What is given under `compare`, as sources by their names. A single source needs no name."""
    if isinstance(value, dict) and not value.keys() & {"uri", "connection"}:
        return value
    return {} if value is None else {_DEFAULT_NAME: value}


def _plain_names(incumbents: dict[str, Incumbent]) -> dict[str, Incumbent]:
    for name in incumbents:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name):
            raise ValueError(f"'{name}' cannot name an incumbent. Use letters, digits, _ and -.")
    return incumbents


_IncumbentOrUri = Annotated[
    Incumbent,
    BeforeValidator(
        lambda value: {"uri": value} if isinstance(value, str) else value, json_schema_input_type=str | Incumbent
    ),
]
Incumbents = Annotated[
    dict[str, _IncumbentOrUri],
    BeforeValidator(by_name, json_schema_input_type=str | Incumbent | dict[str, str | Incumbent]),
    AfterValidator(_plain_names),
]
