"""Stage 2, for a hierarchy: how far each series must move to agree with the nodes above it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.util import hash_array

from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.node_forecasts import forecast_modelled
from forecasting.forecaster.upper_levels import series_floors, series_range, stretched
from forecasting.models.contract import Forecast
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.panel import Panel, series_names
from forecasting.planning.hierarchy.moves import MeanMove, ValueRange
from forecasting.planning.hierarchy.nodes import Nodes
from forecasting.planning.hierarchy.reconciliation import BaseForecasts, moved_series, youth
from forecasting.serving.arrays import Arrays, forecast_as_arrays, joined, labels_as_arrays, labels_of_arrays


def _keys(panel: Panel) -> np.ndarray:
    """(series,): a number that stands for the ids."""
    return np.asarray(hash_array(series_names(panel.ids, "\x1f").astype(object), categorize=False))


def series_facts(model: Forecaster, panel: Panel, forecast: Forecast) -> Arrays:
    """All that is held of every series at once. Their histories are read shard by shard."""
    output, known = model.blend.output, panel.known_at(panel.length)
    assert forecast.spread is not None
    return labels_as_arrays(panel.labels, model.card.pipeline.total_labels) | {
        "key": _keys(panel),
        "has_history": ~np.isnan(known.target).all(axis=1),
        "floors": series_floors(output, known),
        "closed": closed_steps(panel)[:, output.gap :],
        "mean": forecast.mean,
        "spread": forecast.spread * youth(known.target, model.members[0].problem.season),
    }


def limits_of(model: Forecaster, series: Arrays, rows: np.ndarray | slice = slice(None)) -> ValueRange:
    return series_range(model.blend.output, series["floors"][rows], series["closed"][rows])


def solve(model: Forecaster, facts: Iterable[Arrays], panels: Iterable[Panel]) -> Arrays:
    """Each series' move, and the nodes' own forecast. Both `facts` and `panels` are those of all shards in turn."""
    series, upper, pipeline = joined(facts), model.blend.upper, model.card.pipeline
    assert upper is not None, "A model that was fitted with a hierarchy has it."
    nodes = Nodes.of(labels_of_arrays(series, pipeline.total_labels), pipeline.hierarchy)
    modelled, limits = nodes.modelled(series["has_history"]), limits_of(model, series)
    of_nodes, heard = forecast_modelled(model, panels, modelled, series["floors"])

    base = BaseForecasts(series["mean"], series["spread"], limits, of_nodes, heard)
    move = MeanMove.between(base.own_mean, base.own_mean + upper.trust * base.changes(modelled), limits.scales)
    calibrated = stretched(of_nodes, np.array(upper.stretches)[nodes.level[modelled.rows]])
    kept = {name: series[name] for name in ("key", "has_history", "floors", "closed")}
    return kept | move._asdict() | forecast_as_arrays("nodes", calibrated)


def apply_moves(model: Forecaster, reconciliation: Arrays, panel: Panel, forecast: Forecast) -> Forecast:
    """The `forecast` of the series of `panel`, moved. Any other forecast of them, as of a scenario, moves alike."""
    rows = pd.Series(np.arange(len(reconciliation["key"])), reconciliation["key"]).loc[_keys(panel)].to_numpy()
    move = MeanMove(*(reconciliation[name][rows] for name in MeanMove._fields))
    return moved_series(forecast, move, limits_of(model, reconciliation, rows))
