"""A forecast as the rows that consumers read, and the facts on which it is judged before they do."""

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.data.panel import Panel, series_names
from forecasting.models.contract import Forecast
from forecasting.pipeline import Pipeline

_FAR_SPREADS = 3
_RECENT_PERIODS = 400
_ENOUGH_TO_JUDGE = 8


def active(panel: Panel) -> Panel:
    """The series that get a forecast."""
    return panel.select(np.flatnonzero(panel.status() != "retired"))


def statuses(panel: Panel, forecast: Forecast) -> np.ndarray:
    return np.where(forecast.failed, "failed", panel.status())


def forecast_rows(panel: Panel, forecast: Forecast, pipeline: Pipeline, model: str) -> pa.Table:
    """One row per series and step, with every published column but `revision`."""
    series = np.repeat(np.arange(panel.series), pipeline.horizon)
    steps = np.tile(np.arange(pipeline.horizon), panel.series)
    times = pa.array(panel.times.as_unit("ms"), pa.timestamp("ms", "UTC" if panel.times.tz else None))
    status = statuses(panel, forecast)
    return pa.table(
        {
            **{name: pa.array(panel.ids[name].to_numpy(), pa.string()).take(series) for name in pipeline.id},
            pipeline.time_column: times.take(panel.length + pipeline.gap + steps),
            "step": steps + 1,
            "mean": forecast.mean.ravel(),
            **{name: forecast.quantiles[..., n].ravel() for n, name in enumerate(pipeline.quantile_columns)},
            "model": pa.repeat(model, len(series)),
            "status": pa.array(status.tolist(), pa.string()).take(series),
            "origin": pa.repeat(times[panel.length - 1], len(series)),
        }
    )


def _far_from_history(panel: Panel, mean: np.ndarray, reach: int) -> np.ndarray:
    """Whether a series' forecast leaves its recent range by several times that range's width."""
    recent = panel.target[:, -max(_RECENT_PERIODS, 3 * reach) :]
    seen = np.isfinite(recent).sum(axis=1)
    low, high = np.fmin.reduce(recent, axis=1), np.fmax.reduce(recent, axis=1)
    spread = np.maximum(high - low, 0.25 * np.maximum(np.abs(low), np.abs(high)))
    # A trend may go on for as long as the forecast does.
    room = _FAR_SPREADS * spread * np.maximum(1, reach / np.maximum(seen, 1))
    outside = (mean.min(axis=1) < low - room) | (mean.max(axis=1) > high + room)
    return outside & (seen >= _ENOUGH_TO_JUDGE) & (spread > 0)


def summarise(panel: Panel, forecast: Forecast, pipeline: Pipeline) -> pd.DataFrame:
    """One row per series, with the count of each kind of fault in its forecast."""
    values = np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)
    low = -np.inf if pipeline.bounds.min is None else pipeline.bounds.min
    high = np.inf if pipeline.bounds.max is None else pipeline.bounds.max
    return pd.DataFrame(
        {
            "series": series_names(panel.ids),
            "status": statuses(panel, forecast),
            "missing_steps": pipeline.horizon - forecast.mean.shape[1],
            "not_finite": (~np.isfinite(values)).sum(axis=(1, 2)),
            "crossed": (np.diff(forecast.quantiles, axis=-1) < 0).sum(axis=(1, 2)),
            "out_of_bounds": ((values < low) | (values > high)).sum(axis=(1, 2)),
            "far": _far_from_history(panel, forecast.mean, pipeline.reach),
            "failed": forecast.failed,
        }
    )
