"""The sources that are neither the target nor covariates. Each has a role, which is its key in the pipeline file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from forecasting.config.incumbents import ROLE_PREFIX
from forecasting.config.sections import Source
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.formats.table import Table
from forecasting.ingest.side.event_rows import read_events
from forecasting.ingest.side.incumbent_rows import read_incumbent
from forecasting.ingest.side.override_rows import read_overrides
from forecasting.ingest.side.side_rows import MainData
from forecasting.panel.event_list import EventList
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class SideData:
    events: EventList
    """They go into every shard, since models learn from them."""
    tables: dict[str, pa.Table]
    """The checked rows of each other side source, by its role. They are stored beside the shards."""


def open_side_source(pipeline: Pipeline, role: str, files: Sequence[RawFile], folder: Path) -> list[Table]:
    """Archives are unpacked into `folder`. A file without any column, such as an empty JSON list, is left out."""
    wanted, source = pipeline.side_columns(role), pipeline.side_sources.get(role) or Source(uri=role)
    tables = (open_table(file, source, wanted) for file in unpacked(files, folder, wanted))
    return [table for table in tables if table.columns]


def _events(tables: Sequence[Table] | None, stored: EventList | None, main: MainData) -> EventList:
    if tables is None:
        return stored or EventList()
    events = read_events(tables, main)
    now = main.calendar.bounds(np.array([main.origin + 1]))[0][0]
    return stored.continued_by(events, int(now)) if stored else events


def read_side_sources(
    opened: Mapping[str, Sequence[Table]], main: MainData, stored_events: EventList | None
) -> SideData:
    """`opened` has the tables of each role. A fitted model passes its `stored_events`, which new ones continue."""
    tables: dict[str, pa.Table] = {}
    if "overrides" in opened:
        tables["overrides"] = read_overrides(opened["overrides"], main)
    for role in (role for role in opened if role.startswith(ROLE_PREFIX)):
        tables[role] = read_incumbent(opened[role], role.removeprefix(ROLE_PREFIX), main)
    return SideData(_events(opened.get("events"), stored_events, main), tables)
