"""A DataFrame to a Panel, by the same path as files."""

import logging
import math
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused, UsageError
from forecasting.ingest.formats.deliveries import OpenTables
from forecasting.ingest.formats.frames import Frame, open_frame
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import count_set_aside
from forecasting.ingest.shards.clean import clean
from forecasting.ingest.shards.split import split_tables
from forecasting.ingest.side.side_sources import open_side_source
from forecasting.panel.event_list import EventList
from forecasting.panel.panel import Panel
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline

logger = logging.getLogger(__name__)

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


FrameOrPath: TypeAlias = Frame | str | Path
Events: TypeAlias = FrameOrPath


class FrameData(NamedTuple):
    panel: Panel
    schema: Schema
    side_tables: dict[str, pa.Table]
    """The checked rows of each side source but `events`, by its role."""


def _side_tables(role: str, rows: FrameOrPath, pipeline: Pipeline, folder: Path) -> list[Table]:
    if not isinstance(rows, str | Path):
        table = open_frame(rows, f"the frame of {role}")
        return [table] if table.columns else []
    if not Path(rows).is_file():
        raise UsageError(f"There is no file of {role} at {rows!s:.200}. Give a DataFrame, or the path of a file.")
    return open_side_source(pipeline, role, [RawFile(Path(rows), Path(rows).name)], folder)


def read_frames(
    frame: Frame,
    side_sources: Mapping[str, FrameOrPath | None],
    pipeline: Pipeline,
    known: Schema | None = None,
    require_future: bool = True,
    stored_events: EventList | None = None,
) -> FrameData:
    """The frame holds every column, also those of joined sources, and all of it counts as known.

    It is read by the `known` schema, and refused if it contradicts it. Fitting and backtests need no future
    covariates beyond the origin: they turn `require_future` off. A fitted model passes its `stored_events`.
    """
    if known:  # A fitted model scores nothing, so its history need not hold the weights.
        pipeline = pipeline.model_copy(update={"weight": None})
    table = open_frame(frame, "the frame")
    with tempfile.TemporaryDirectory() as name:
        folder, sources = Path(name), [OpenTables([table])]
        given = {
            role: _side_tables(role, rows, pipeline, folder) for role, rows in side_sources.items() if rows is not None
        }
        found = split_tables(
            pipeline, sources, _END_OF_TIME, folder, math.inf, 0, require_future, known, given, stored_events
        )
        if known and (changes := [text for texts in found.schema.changes_since(known).values() for text in texts]):
            raise DataRefused(
                f"The history is not written as the data that the model was fitted on: {'; '.join(changes)}. "
                "Convert it, or fit a new model."
            )
        cleaned = clean(pipeline, found.grid, found.shards[0])
    if bad := count_set_aside(found.repairs) + count_set_aside(cleaned.repairs):
        reason, _, row = pd.concat([found.set_aside, cleaned.set_aside]).iloc[0]
        logger.warning("Set aside %d of %d rows, such as this one (%s): %s", bad, found.rows, reason, row)
    return FrameData(cleaned.panel, found.schema, found.side_tables)


def read_frame(
    frame: Frame,
    pipeline: Pipeline,
    known: Schema | None = None,
    require_future: bool = True,
    events: Events | None = None,
    stored_events: EventList | None = None,
) -> tuple[Panel, Schema]:
    """As `read_frames`, where events are the only side source."""
    return read_frames(frame, {"events": events}, pipeline, known, require_future, stored_events)[:2]
