"""The key `publish`: an SQL table that gets each forecast too."""

import re
from typing import Self

from pydantic import field_validator, model_validator

from forecasting.config.sections import Address, Section

PIPELINE_COLUMN = "pipeline"
"""The table's column that names the pipeline, so that several can share it."""


class Destination(Section):
    """An SQL table that gets each forecast, once it is in the store."""

    uri: Address = None
    """A database URL. A password in it must be a ${VARIABLE}."""
    connection: str | None = None
    """The Airflow connection that holds the database's address, in place of `uri`."""
    table: str
    """A name, or schema.name. The table is created if it is absent."""
    history: bool = True
    """Keep the forecast of every `as_of`. With false, the table holds the pipeline's newest forecast alone."""

    @field_validator("table")
    @classmethod
    def _one_or_two_names(cls, table: str) -> str:
        if not re.fullmatch(r"[^.\0]+(\.[^.\0]+)?", table) or "${" in table:
            raise ValueError("give a table's name, or its schema and name, as in analytics.forecasts.")
        return table

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if bool(self.uri) == bool(self.connection):
            raise ValueError("give either a 'uri' or a 'connection'")
        if self.uri and not re.match(r"[\w+]+://|\$\{", self.uri):
            raise ValueError("give 'uri' a database URL, as in postgresql://host/name or sqlite:///forecasts.db.")
        return self

    @property
    def name(self) -> str:
        return self.table.rpartition(".")[2]

    @property
    def schema_name(self) -> str | None:
        return self.table.rpartition(".")[0] or None
