"""A DataFrame to a Panel, by the same path as files."""

import logging
import math
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.formats.table import in_memory
from forecasting.ingest.repairs import count_set_aside
from forecasting.ingest.shards.clean import clean
from forecasting.ingest.shards.split import split_tables
from forecasting.ingest.values.text import from_cells
from forecasting.panel.panel import Panel
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline

logger = logging.getLogger(__name__)

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


def read_frame(
    frame: pd.DataFrame, pipeline: Pipeline, known: Schema | None = None, require_future: bool = True
) -> tuple[Panel, Schema]:
    """The frame holds every column, also those of joined sources, and all of it counts as known.

    It is read by the `known` schema, and refused if it contradicts it. Fitting and backtests need no future
    covariates beyond the origin: they turn `require_future` off.
    """
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    rows = frame.reset_index(named) if named else frame
    table = in_memory("the frame", list(map(str, rows.columns)), lambda position: from_cells(rows.iloc[:, position]))
    with tempfile.TemporaryDirectory() as folder:
        found = split_tables(
            pipeline, [lambda: iter([table])], _END_OF_TIME, Path(folder), math.inf, 0, require_future, known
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
    return cleaned.panel, found.schema
