"""The record of a snapshot that has been read and split into shards."""

from datetime import datetime, timedelta

from pydantic import Field

from forecasting.cores import usable_cores
from forecasting.panel.grid import Grid
from forecasting.panel.schema import Schema
from forecasting.records import Stored

_MOST_SHARDS_AT_ONCE = 4
"""Each takes its own memory. Further cores are left to the libraries' own threads."""


class Dataset(Stored):
    """A snapshot, as one pipeline file reads it at one time."""

    key: str
    snapshot: str
    as_of: datetime | None = None
    """The time as of which it was read. None in format 1, where that is the `as_of` of its run."""
    shards: int
    series: int
    rows: int
    grid: Grid
    data_schema: Schema = Field(Schema(), alias="schema")
    """How it was read. Empty in format 1."""
    repairs: dict[str, int]
    """Those made while reading; cleaning the shards adds to them."""
    raw_chunks: int = 0
    """How many files hold the raw rows, where these are too many for the expectations to judge as one table."""

    def shards_at_once(self) -> int:
        """How many of them this process should work on at a time."""
        return min(self.shards, usable_cores(), _MOST_SHARDS_AT_ONCE)

    @property
    def observed_until(self) -> datetime:
        return self.grid.observed_until

    @property
    def period(self) -> timedelta:
        return self.grid.period
