"""The table `backtest`: every forecast that was scored, with all that its scores are made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.util import hash_array

from forecasting.config.table_names import BACKTEST_SAMPLE
from forecasting.evaluation.folds import Folds
from forecasting.evaluation.selection import Selection
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel, series_names
from forecasting.pipeline import Pipeline

MOST_STORED_ROWS = 2_000_000
"""A retrain stores at most about this many rows, at up to 100 bytes each."""


class _Forecasts(NamedTuple):
    """One model's. An incumbent has only the `median`, (series, cutoffs, horizon), which is its mean too."""

    median: np.ndarray
    by_cutoff: list[Forecast] | None = None


@dataclass(frozen=True)
class BacktestRows:
    """Makes the rows when they are asked for, one model at a time."""

    pipeline: Pipeline
    ids: pd.DataFrame
    times: pd.DatetimeIndex
    cutoffs: tuple[int, ...]
    folds: Folds
    models: dict[str, _Forecasts]
    """The winner, then its rivals as on the leaderboard, then the incumbents."""

    @classmethod
    def of(cls, selection: Selection, panel: Panel, pipeline: Pipeline) -> Self:
        winner = selection.winner
        models = {entry.name: _Forecasts(entry.median, entry.forecasts) for entry in (winner, *selection.entries)}
        models |= {name: _Forecasts(incumbent.forecast) for name, incumbent in selection.incumbents.items()}
        return cls(pipeline, panel.ids, panel.times, selection.plan.cutoffs, winner.folds, models)

    def as_table(self) -> pa.Table:
        return pa.concat_tables(self._tables(~np.isnan(self.folds.truth)))

    def write(self, target: Path | IO[bytes], most_rows: int | None = None) -> None:
        """As a Parquet file. Past `most_rows`, it holds a sample of the series."""
        points = ~np.isnan(self.folds.truth)
        left_out = self._series_beyond(most_rows, points) if most_rows else np.empty(0, int)
        points[left_out] = False
        tables = self._tables(points)
        first = next(tables)
        # Forecasts do not repeat, and a dictionary of them would take most of the time.
        repeated = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        with pq.ParquetWriter(target, first.schema, use_dictionary=repeated, write_statistics=repeated) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
            if len(left_out):
                share = f"{len(points) - len(left_out):,} of its {len(points):,} series"
                writer.add_key_value_metadata({BACKTEST_SAMPLE: share})

    def _series_beyond(self, most_rows: int, points: np.ndarray) -> np.ndarray:
        """The series that are left once `most_rows` are filled, in the order of a hash of their ids."""
        order = hash_array(series_names(self.ids), categorize=False).argsort(kind="stable")
        rows = points.sum(axis=(1, 2)) * len(self.models)
        return np.asarray(order[np.searchsorted(rows[order].cumsum(), most_rows) + 1 :])

    def _tables(self, points: np.ndarray) -> Iterator[pa.Table]:
        pipeline, folds = self.pipeline, self.folds
        series, fold, step = np.nonzero(points)
        times = pa.array(self.times.as_unit("ms"), pa.timestamp("ms", "UTC" if self.times.tz else None))
        ids = {name: pa.array(self.ids[name].to_numpy(), pa.string()).take(series) for name in pipeline.id}
        when = {
            self._own("cutoff"): times.take(np.array(self.cutoffs)[fold] - 1),
            pipeline.time_column: times.take(folds.periods[fold, step]),
            "step": pa.array(step + 1),
            self._own("actual"): pa.array(folds.truth[points]),
        }
        scoring = {self._own("scale"): pa.array(folds.scale[series, fold], from_pandas=True)}
        if folds.weight is not None:
            scoring[self._own("weight")] = pa.array(folds.weight[series, fold])
        for name, forecasts in self.models.items():
            model = {"model": pa.repeat(name, len(series)), **self._forecast_columns(forecasts, points)}
            table = pa.table(ids | when | model | scoring)
            yield table if forecasts.by_cutoff else table.filter(~np.isnan(forecasts.median[points]))

    def _forecast_columns(self, forecasts: _Forecasts, points: np.ndarray) -> dict[str, np.ndarray | pa.Array]:
        median, names = forecasts.median[points], self.pipeline.quantile_columns
        if forecasts.by_cutoff:
            quantiles = np.stack([each.quantiles for each in forecasts.by_cutoff], 1)[points]
            mean = np.stack([each.mean for each in forecasts.by_cutoff], 1)[points]
            columns = {"mean": mean} | dict(zip(names, quantiles.T, strict=True))
        else:
            empty = pa.nulls(len(median), pa.float64())
            columns = {"mean": median} | {name: median if name == "p50" else empty for name in names}
        return columns if "p50" in names else columns | {self._own("median"): median}

    def _own(self, column: str) -> str:
        """The name of one of the table's own columns, which gives way to an id or time column of that name."""
        taken = {name.strip().casefold() for name in (*self.pipeline.id, self.pipeline.time_column)}
        while column in taken:
            column += "_"
        return column
