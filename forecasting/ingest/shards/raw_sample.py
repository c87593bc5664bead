"""The raw rows as the checks see them: typed, and under the user's column names."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE, RAW
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.shards.ids import SeriesList
from forecasting.ingest.values.numbers import numbers_or_text
from forecasting.panel.calendar import to_index, to_micros
from forecasting.panel.grid import Grid
from forecasting.pipeline import Pipeline

CHUNK_ROWS = 1_000_000
"""Few enough to bound the memory, and enough to make the fixed cost of judging a table small."""


@dataclass(frozen=True)
class RawRows:
    """The rows of `source` up to the origin that have a time and a series.

    With several targets, each has become that many typed rows in turn. Here they are one again.
    """

    pipeline: Pipeline
    feed_rows: FeedRows
    series: SeriesList
    grid: Grid

    def sample(self, size: int) -> pd.DataFrame:
        """All of them, or about `size` at even distances. A `size` of 0 is for those who check nothing."""
        if not size:
            return pd.DataFrame()
        # Positions go round a circle of 2**32 in steps of this length, and a row is taken on each round.
        step = min(-(-(size << 32) // self._count), 1 << 32)

        def is_taken(positions: np.ndarray) -> np.ndarray:
            return (positions // len(self.pipeline.targets)).astype(np.uint32) * np.uint32(step % 2**32) < step

        return self._frame(self.feed_rows.picked(self._columns, is_taken))

    @property
    def _count(self) -> int:
        return int(self.feed_rows.rows.sum()) // len(self.pipeline.targets)

    @property
    def _columns(self) -> list[str]:
        feed = self.feed_rows.feed
        named = (*(COVARIATE + name for name in feed.covariates), *(RAW + name for name in feed.others))
        return ["series", "time", "target", *named]

    def write_chunks(self, sample: pd.DataFrame, size: int, folder: Path) -> list[Path]:
        """All rows as Parquet files, if there are expectations and the `sample` of `size` rows is not all."""
        if not self.pipeline.expectations or not 0 < size < self._count:
            return []
        # A column of text stays text in a chunk that happens to hold only digits.
        text = [name for name in sample if not pd.api.types.is_numeric_dtype(sample[name])]
        paths: list[Path] = []
        size = min(size, CHUNK_ROWS) * len(self.pipeline.targets)
        for batch in self.feed_rows.as_delivered(self._columns):
            for start in range(0, len(batch), size):
                if len(frame := self._frame(batch[start : start + size], text)):
                    paths.append(folder / f"raw-{len(paths)}.parquet")
                    frame.to_parquet(paths[-1], index=False)
        return paths

    def _frame(self, rows: pa.RecordBatch, text: Collection[str] = ()) -> pd.DataFrame:
        pipeline, series, feed = self.pipeline, self.series, self.feed_rows.feed
        rows = rows.filter(rows["time"].to_numpy() < to_micros(self.grid.observed_until))
        targets = rows["target"].to_numpy().reshape(-1, len(pipeline.targets))
        if pipeline.several_targets:
            rows = rows[:: len(pipeline.targets)]
        owners = series.positions[rows["series"].to_numpy()]
        columns = {name: series.keys[name].array.take(owners) for name in pipeline.in_data(feed.labels)}
        columns |= {name: series.static[name].array.take(owners) for name in pipeline.in_data(pipeline.static)}
        columns[pipeline.time_column] = to_index(rows["time"].to_numpy(), pipeline.timezone)
        columns |= dict(zip(pipeline.targets, targets.T, strict=True))
        columns |= {name: rows[COVARIATE + name].to_numpy() for name in feed.covariates}
        for name in (name for name in feed.others if name not in columns or name in self.grid.categorical):
            cells = rows[RAW + name]
            numbers = None if name in text else self._numbers(name, cells)
            columns[name] = cells.to_pandas().replace("", None) if numbers is None else numbers
        return pd.DataFrame(columns)

    def _numbers(self, name: str, cells: pa.Array) -> np.ndarray | None:
        try:
            return numbers_or_text(name, cells, self.pipeline.source.decimal, self.pipeline.missing_values)
        except DataRefused:  # No forecast depends on this column, so a doubt about it stops nothing.
            return None
