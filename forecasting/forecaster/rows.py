"""The series that get a forecast, their statuses, and the forecast as the rows that consumers read."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from forecasting.forecaster.suspects import Screened, screen
from forecasting.models.contract import Forecast
from forecasting.panel.closed_times import closed_ahead, closed_steps
from forecasting.panel.panel import CLOSED, Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.overrides import OVERRIDDEN, Overridden

STATUSES = ("ok", "new", "short", "late", "filled", "suspect", "failed")
"""All that a series can have. A row has that of its series, or else `closed` or `overridden`."""


class Applied(NamedTuple):
    """The overrides that a forecast has been given."""

    overridden: Overridden
    model_mean: np.ndarray
    """(series, horizon): the mean before them."""


def active(panel: Panel) -> Panel:
    """The series that get a forecast."""
    return panel.select(np.flatnonzero(panel.status() != "retired"))


def forecast_input(panel: Panel, trusted: Collection[str] = ()) -> Screened:
    """What a model is given to forecast from: the active series, without their suspect values."""
    return screen(active(panel), trusted)


def _status_when_open(panel: Panel) -> np.ndarray:
    """A series needs no plan for the steps at which it is closed, so it is not `filled` for lack of one."""
    status = panel.status()
    if len(rows := np.flatnonzero(status == "filled")):
        filled = panel.select(rows)
        unplanned = np.any([np.isnan(values[:, panel.length :]) for values in filled.future.values()], axis=0)
        status[rows[~(unplanned & ~closed_steps(filled)).any(axis=1)]] = "ok"
    return status


def statuses(screened: Screened, forecast: Forecast) -> np.ndarray:
    return np.select([forecast.failed, screened.suspect], ["failed", "suspect"], _status_when_open(screened.panel))


def published_steps(panel: Panel, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (series, horizon): whether a step gets a row, and whether that is zero whatever the model says.

    A step at a time of the week at which the series never has a row gets no row either, or zeros where no rows mean
    zero. Models know nothing of such times, and would invent a level.
    """
    closed = closed_ahead(panel)[:, gap:]
    return ~closed | panel.during(CLOSED)[:, panel.length + gap :] | (panel.presence is not None), closed


def _times(panel: Panel) -> pa.Array:
    return pa.array(panel.times.as_unit("ms"), pa.timestamp("ms", "UTC" if panel.times.tz else None))


def key_columns(panel: Panel, pipeline: Pipeline, published: np.ndarray) -> dict[str, pa.Array]:
    """The ids and the time of the steps that are `published` (series, horizon)."""
    series, steps = np.nonzero(published)
    ids = {name: pa.array(panel.ids[name].to_numpy(), pa.string()).take(series) for name in pipeline.id}
    return ids | {pipeline.time_column: _times(panel).take(panel.length + pipeline.gap + steps)}


def forecast_rows(
    screened: Screened, forecast: Forecast, pipeline: Pipeline, model: str, overrides: Applied | None = None
) -> pa.Table:
    """One row per series and published step, with every published column but `revision`."""
    panel = screened.panel
    published, closed = published_steps(panel, pipeline.gap)
    declared = panel.during(CLOSED)[:, panel.length + pipeline.gap :]
    series, steps = np.nonzero(published)
    mean = np.where(closed, 0, forecast.mean)[published]
    quantiles = np.where(closed[..., None], 0, forecast.quantiles)[published]
    status = pa.array([*statuses(screened, forecast).tolist(), "closed", OVERRIDDEN], pa.string())
    status_of_row, of_overrides = np.where(declared[published], panel.series, series), {}
    if overrides:
        status_of_row[overrides.overridden.changed[published]] = panel.series + 1
        model_mean = np.where(closed, 0, overrides.model_mean)[published]
        of_overrides = {"model_mean": model_mean, **overrides.overridden.notes(series, steps)}
    return pa.table(
        {
            **key_columns(panel, pipeline, published),
            "step": steps + 1,
            "mean": mean,
            **{name: quantiles[:, n] for n, name in enumerate(pipeline.quantile_columns)},
            "model": pa.repeat(model, len(series)),
            "status": status.take(status_of_row),
            "origin": pa.repeat(_times(panel)[panel.length - 1], len(series)),
            **of_overrides,
        }
    )
