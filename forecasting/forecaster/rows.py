"""A forecast as the rows that consumers read, and the facts on which it is judged before they do."""

import numpy as np
import pyarrow as pa

from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline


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
