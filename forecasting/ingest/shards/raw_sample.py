"""The raw rows as the checks see them: typed, and under the user's column names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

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

CHUNK_ROWS = 1_000_000
"""Few enough to bound the memory, and enough to make the fixed cost of judging a table small."""


@dataclass(frozen=True)
class RawRows:
    """The rows of `source` up to the origin that have a time and a series."""

    pipeline: Pipeline
    typed_rows: TypedRows
    series: SeriesList
    grid: Grid

    def sample(self, size: int) -> pd.DataFrame:
        """All of them, or about `size` at even distances. A `size` of 0 is for those who check nothing."""
        if not size:
            return pd.DataFrame()
        stride, offset, parts = max(self.typed_rows.rows.sum() / size, 1), 0, []
        for batch in self.typed_rows.batches():
            chosen = np.arange(np.ceil(offset / stride), np.ceil((offset + len(batch)) / stride)) * stride - offset
            parts.append(batch.take(np.clip(chosen.astype(np.int64), 0, len(batch) - 1)))
            offset += len(batch)
        return self._frame(parts)

    def write_chunks(self, sample: pd.DataFrame, size: int, folder: Path) -> list[Path]:
        """All rows as Parquet files, if there are expectations and the `sample` of `size` rows is not all."""
        if not self.pipeline.expectations or not 0 < size < self.typed_rows.rows.sum():
            return []
        # A column of text stays text in a chunk that happens to hold only digits.
        text = [name for name in sample if not pd.api.types.is_numeric_dtype(sample[name])]
        paths: list[Path] = []
        for parts in self._batches_by(min(size, CHUNK_ROWS)):
            if len(frame := self._frame(parts, text)):
                paths.append(folder / f"raw-{len(paths)}.parquet")
                frame.to_parquet(paths[-1], index=False)
        return paths

    def _batches_by(self, size: int) -> Iterator[list[pa.RecordBatch]]:
        """The batches in groups of `size` rows or more, and fewer than twice that."""
        parts: list[pa.RecordBatch] = []
        for batch in self.typed_rows.batches():
            for start in range(0, len(batch), size):
                parts.append(batch.slice(start, size))
                if sum(map(len, parts)) >= size:
                    yield parts
                    parts = []
        if parts:
            yield parts

    def _frame(self, parts: list[pa.RecordBatch], text: Collection[str] = ()) -> pd.DataFrame:
        pipeline, series, feed = self.pipeline, self.series, self.typed_rows.feed
        rows = pa.Table.from_batches(part.set_column(1, "time", part["time"].dictionary_decode()) for part in parts)
        rows = rows.filter(rows["time"].to_numpy() < to_micros(self.grid.observed_until))
        owners = series.positions[rows["series"].to_numpy()]
        columns = {name: series.keys[name].array.take(owners) for name in feed.keys}
        columns |= {name: series.static[name].array.take(owners) for name in pipeline.static}
        columns[pipeline.time_column] = to_index(rows["time"].to_numpy(), pipeline.timezone)
        columns[pipeline.target] = rows["target"].to_numpy()
        columns |= {name: rows[COVARIATE + name].to_numpy() for name in feed.covariates}
        for name in (name for name in feed.others if name not in columns or name in self.grid.categorical):
            cells = rows[RAW + name].combine_chunks()
            numbers = None if name in text else self._numbers(name, cells)
            columns[name] = cells.to_pandas().replace("", None) if numbers is None else numbers
        return pd.DataFrame(columns)

    def _numbers(self, name: str, cells: pa.Array) -> np.ndarray | None:
        try:
            return numbers_or_text(name, cells, self.pipeline.source.decimal, self.pipeline.missing_values)
        except DataRefused:  # No forecast depends on this column, so a doubt about it stops nothing.
            return None
