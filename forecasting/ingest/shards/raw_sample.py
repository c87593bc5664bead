"""The raw rows as the checks see them: typed, and under the user's column names."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE, RAW, TypedRows
from forecasting.ingest.shards.ids import SeriesList
from forecasting.ingest.values.numbers import numbers_or_text
from forecasting.panel.calendar import to_index, to_micros
from forecasting.panel.grid import Grid
from forecasting.pipeline import Pipeline


def sample_rows_of(
    pipeline: Pipeline, typed_rows: TypedRows, series: SeriesList, grid: Grid, size: int
) -> pd.DataFrame:
    """The rows up to the origin that have a time and a series, or about `size` of them at even distances."""
    stride, offset, parts = max(typed_rows.rows.sum() / size, 1), 0, []
    for batch in typed_rows.batches():
        chosen = np.arange(np.ceil(offset / stride), np.ceil((offset + len(batch)) / stride)) * stride - offset
        part = batch.take(np.clip(chosen.astype(np.int64), 0, len(batch) - 1))
        parts.append(part.set_column(1, "time", part["time"].dictionary_decode()))
        offset += len(batch)
    rows = pa.Table.from_batches(parts)
    rows = rows.filter(rows["time"].to_numpy() < to_micros(grid.observed_until))
    owners = series.positions[rows["series"].to_numpy()]
    columns = {name: series.keys[name].array.take(owners) for name in typed_rows.feed.keys}
    columns |= {name: series.static[name].array.take(owners) for name in pipeline.static}
    columns[pipeline.time_column] = to_index(rows["time"].to_numpy(), pipeline.timezone)
    columns[pipeline.target] = rows["target"].to_numpy()
    columns |= {name: rows[COVARIATE + name].to_numpy() for name in typed_rows.feed.covariates}
    for name in (name for name in typed_rows.feed.others if name not in columns or name in grid.categorical):
        columns[name] = _typed(name, rows[RAW + name].combine_chunks(), pipeline)
    return pd.DataFrame(columns)


def _typed(name: str, text: pa.Array, pipeline: Pipeline) -> np.ndarray | pd.Series:
    try:
        numbers = numbers_or_text(name, text, pipeline.source.decimal, pipeline.missing_values)
    except DataRefused:  # No forecast depends on this column, so a doubt about it stops nothing.
        numbers = None
    return text.to_pandas().replace("", None) if numbers is None else numbers
