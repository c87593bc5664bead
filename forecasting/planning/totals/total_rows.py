"""The rows of the table `totals`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.models.contract import Forecast
from forecasting.pipeline import Pipeline
from forecasting.planning.overrides import OVERRIDDEN
from forecasting.planning.totals.elapsed import Elapsed
from forecasting.planning.totals.total_windows import TotalWindow
from forecasting.planning.totals.totals_model import TotalsModel

RETIRED = -1
"""The position in a forecast of a series that has none."""
_BATCH_STEPS = 250_000
"""Rows are made in batches of series with about this many steps, which bounds the memory beside the result."""


class Summands(NamedTuple):
    """The series, or the nodes of one level, with all that their totals are made of."""

    level: str
    labels: pd.DataFrame
    """(rows, the columns that name them)."""
    elapsed: Elapsed
    forecast: Forecast
    """As it is published."""
    position: np.ndarray
    """(rows,): where each is in `forecast`, or RETIRED. Those still count in a period in which they had values."""
    statuses: np.ndarray | None = None
    """(rows,): those of series. Nodes have none of their own."""
    overridden: np.ndarray | None = None
    """(rows, horizon): whether a planner has changed the step."""
    counted: np.ndarray | None = None
    """(rows,): whether all of its history is in whole numbers."""

    def select(self, rows: np.ndarray) -> "Summands":
        active = self.position[rows] != RETIRED
        forecast, position = self.forecast.select(self.position[rows][active]), active.cumsum() - 1
        labels, elapsed = self.labels.iloc[rows], self.elapsed.select(rows)
        notes = (None if values is None else values[rows] for values in (self.statuses, self.overridden, self.counted))
        return Summands(self.level, labels, elapsed, forecast, np.where(active, position, RETIRED), *notes)


def _widened(
    quantiles: np.ndarray, mean: np.ndarray, lowest: np.ndarray, estimated: np.ndarray, window: TotalWindow
) -> np.ndarray:
    """The quantiles of a window's steps, with the doubt about what was `estimated` of its past.

    The estimate counts as so many more steps as its size makes, with errors of their own.
    """
    most = window.elapsed / len(window.steps)
    more_steps = np.divide(np.abs(estimated), np.abs(mean), out=np.zeros_like(mean), where=mean != 0).clip(max=most)
    wider = quantiles + (np.sqrt(1 + more_steps)[:, None] - 1) * (quantiles - mean[:, None])
    return np.maximum(wider, np.minimum(quantiles, (lowest - np.abs(estimated))[:, None]))


def _statuses(summands: Summands, windows: Sequence[TotalWindow], estimated: np.ndarray) -> np.ndarray:
    """(rows, windows): `overridden`, else that of the series, else whether some of the past is `estimated`."""
    own = np.where(summands.position == RETIRED, "retired", "ok") if summands.statuses is None else summands.statuses
    statuses = np.where(estimated & (own == "ok")[:, None], "estimated", own[:, None]).astype(object)
    if summands.overridden is not None:
        for column, window in enumerate(windows):
            statuses[window.of(summands.overridden).any(axis=1), column] = OVERRIDDEN
    return statuses


def _batch_rows(
    summands: Summands, windows: Sequence[TotalWindow], model: TotalsModel, times: pd.DatetimeIndex, pipeline: Pipeline
) -> pa.Table:
    """The forecast of `summands` must hold just the active ones, in their order, as `select` leaves it."""
    forecast, active = summands.forecast, summands.position != RETIRED
    shape = (len(active), len(windows))
    begun = [column for column, window in enumerate(windows) if window.elapsed]
    actual, estimated, missing, ahead = np.zeros((4, *shape))
    actual[:, begun], estimated[:, begun], missing[:, begun] = summands.elapsed

    quantiles = np.zeros((*shape, len(pipeline.quantiles)))
    counted = True if summands.counted is None else summands.counted[active]
    quantiles[active] = model.quantiles(summands.level, forecast, windows, pipeline.quantiles, counted)
    for column, window in enumerate(windows):
        ahead[active, column] = np.ascontiguousarray(window.of(forecast.mean)).sum(axis=1)
        if len(rows := np.flatnonzero(active & (estimated[:, column] != 0))):
            assert forecast.distribution is not None
            lowest = window.of(forecast.distribution[..., 0])[summands.position[rows]].sum(axis=1)
            quantiles[rows, column] = _widened(
                quantiles[rows, column], ahead[rows, column], lowest, estimated[rows, column], window
            )

    published = active[:, None] | (actual != 0) | (estimated != 0)
    rows, columns = np.nonzero(published)
    past = (actual + estimated)[published]
    labels = {name: pa.array(texts, pa.string(), from_pandas=True) for name, texts in summands.labels.items()}
    stamps = pa.array(times.as_unit("ms"), pa.timestamp("ms", "UTC" if times.tz else None))
    names = pipeline.total_labels
    return pa.table(
        {
            "level": pa.repeat(summands.level, len(rows)),
            **{name: labels[name].take(rows) if name in labels else pa.nulls(len(rows), pa.string()) for name in names},
            "span": pa.array([str(window.span) for window in windows], pa.string()).take(columns),
            pipeline.time_column: stamps.take(np.array([window.first for window in windows], int)[columns]),
            "end": stamps.take(np.array([window.last for window in windows], int)[columns]),
            "mean": past + ahead[published],
            **{name: past + quantiles[..., n][published] for n, name in enumerate(pipeline.quantile_columns)},
            "actual": actual[published],
            "estimated": estimated[published],
            "status": pa.array(_statuses(summands, windows, missing > 0)[published], pa.string()),
        }
    )


def total_rows(
    summands: Summands, windows: Sequence[TotalWindow], model: TotalsModel, times: pd.DatetimeIndex, pipeline: Pipeline
) -> pa.Table:
    """Sorted by series or node, and then as the `windows` are. `times` are the panel's."""
    count = len(summands.position)
    batches = np.array_split(np.arange(count), max(1, min(count, count * pipeline.horizon // _BATCH_STEPS)))
    return pa.concat_tables(_batch_rows(summands.select(rows), windows, model, times, pipeline) for rows in batches)
