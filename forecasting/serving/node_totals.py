"""Stage 4, for a hierarchy: the upper levels' rows of the table `totals`."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.rows import STATUSES
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.hierarchy.nodes import Nodes
from forecasting.planning.hierarchy.reconciliation import BeforeOverrides, summed_forecast
from forecasting.planning.overrides import Overridden
from forecasting.planning.totals.elapsed import Elapsed
from forecasting.planning.totals.total_rows import RETIRED, Summands, total_rows
from forecasting.planning.totals.total_windows import step_windows, total_windows
from forecasting.serving.arrays import (
    Arrays,
    forecast_as_arrays,
    forecast_of_arrays,
    joined,
    labels_as_arrays,
    labels_of_arrays,
)
from forecasting.serving.reconciling import limits_of

_PUBLISHED = "published"


def summands_as_arrays(series: Summands, pipeline: Pipeline) -> Arrays:
    assert series.statuses is not None and series.counted is not None
    unchanged = np.zeros((len(series.position), pipeline.horizon), bool)
    return {
        **labels_as_arrays(series.labels, pipeline.total_labels),
        **series.elapsed._asdict(),
        **forecast_as_arrays(_PUBLISHED, series.forecast),
        "active": series.position != RETIRED,
        "status": series.statuses.astype(str),
        "overridden": unchanged if series.overridden is None else series.overridden,
        "counted": series.counted,
    }


def before_overrides_as_arrays(by_model: Forecast, overridden: Overridden, closed: np.ndarray) -> Arrays:
    """Of the series that get a forecast. `closed` is (series, horizon)."""
    assert by_model.spread is not None
    mean, spread = (np.where(closed, 0, values) for values in (by_model.mean, by_model.spread))
    return BeforeOverrides(mean, spread, overridden.widening(by_model.mean))._asdict()


def _statuses(nodes: Nodes, statuses: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """(nodes,): the status of the series that make up most of each node's forecast."""
    size = np.abs(mean).sum(axis=1) + np.finfo(float).tiny
    shares = nodes.sum((statuses[:, None] == np.array(STATUSES)) * size[:, None])
    return np.array(STATUSES)[shares.argmax(axis=1)]


def _summands(
    model: Forecaster, pipeline: Pipeline, reconciliation: Arrays, shards: Iterable[Arrays]
) -> Iterator[Summands]:
    """One for each level. A retired series has no forecast, but what it sold counts in a period that has begun."""
    parts = list(shards)
    forecasts = [forecast_of_arrays(_PUBLISHED, part) for part in parts]
    series = joined({name: part[name] for name in part if not name.startswith(_PUBLISHED)} for part in parts)
    labels, active = labels_of_arrays(series, pipeline.total_labels), series["active"]
    nodes, forecast_nodes = Nodes.of(labels, pipeline.hierarchy), Nodes.of(labels[active], pipeline.hierarchy)

    base, limits = forecast_of_arrays("nodes", reconciliation), limits_of(model, reconciliation)
    before = BeforeOverrides(*(series[name] for name in BeforeOverrides._fields)) if "widening" in series else None
    forecast = summed_forecast(forecast_nodes, reconciliation["has_history"], base, limits, forecasts, before)
    is_active = nodes.sum(active) > 0
    position = np.where(is_active, is_active.cumsum() - 1, RETIRED)
    mean = np.concatenate([each.mean for each in forecasts])
    statuses = np.where(is_active, _statuses(forecast_nodes, series["status"][active], mean)[position], "retired")
    elapsed = Elapsed(*(nodes.sum(series[name]) for name in Elapsed._fields))
    overridden, counted = nodes.sum(series["overridden"]) > 0, nodes.sum(~series["counted"]) == 0
    for level, (name, grouping) in enumerate(zip(nodes.level_names, pipeline.hierarchy, strict=True)):
        node_labels = nodes.table[list(grouping)]
        summands = Summands(name, node_labels, elapsed, forecast, position, statuses, overridden, counted)
        yield summands.select(np.flatnonzero(nodes.level == level))


def node_rows(
    model: Forecaster, pipeline: Pipeline, reconciliation: Arrays, shards: Iterable[Arrays], calendar: Panel
) -> pa.Table:
    """By level, node, span and time. `shards` are from `summands_as_arrays`; `calendar` is any shard's panel."""
    windows = [*step_windows(calendar, pipeline), *total_windows(calendar, pipeline)]
    levels = _summands(model, pipeline, reconciliation, shards)
    return pa.concat_tables(
        total_rows(level, windows, model.blend.totals, calendar.times, pipeline) for level in levels
    )
