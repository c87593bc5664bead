"""The first rows of the data as text, for `init` to look at."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import plain_batches
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.text import as_text, from_cells
from forecasting.ingest.values.times import Times
from forecasting.panel.calendar import NEVER

_CELLS = 5_000_000
"""About how much of the data is looked at."""


def first_rows(tables: Iterable[Table], names: Sequence[str]) -> pd.DataFrame:
    parts, cells, repairs = [], 0, RepairLog()
    for table in tables:
        with refusing_damage(table.name):
            for batch in plain_batches(table, names, repairs):
                parts.append(pa.table({name: _plain_text(column) for name, column in batch.items()}))
                if (cells := cells + len(parts[-1]) * len(table.columns)) > _CELLS:
                    return pa.concat_tables(parts).to_pandas()
    if len(repairs.examples) > sum(map(len, parts)):
        _, file, row = repairs.examples.iloc[0]
        raise DataRefused(
            f"Most rows of {file} have more cells than its header, such as: {row}. Quote the values that hold the "
            "separator, or name every column."
        )
    if not parts:
        raise DataRefused("The data has a header and no rows. Check the source.")
    return pa.concat_tables(parts).to_pandas()


def _plain_text(column: pa.Array) -> pa.Array:
    """Lists and records can have no role, so they are left empty."""
    return as_text(pa.nulls(len(column)) if pa.types.is_nested(column.type) else column)


def times_of(text: pd.DataFrame, zone: str | None = None) -> np.ndarray:
    """Each row's time on the local clock. It is NEVER where there is none, and in an hour that `zone` shows twice."""
    columns = [from_cells(text[name]) for name in text]

    def read(zone: str | None) -> tuple[np.ndarray, np.ndarray]:
        reader = Times(list(text), zone)
        reader.read(columns)
        reader.settle()
        codes, times, later = reader.read(columns)
        return times[codes], (times != later)[codes]

    return np.where(read(zone)[1], NEVER, read(None)[0]) if zone else read(None)[0]
