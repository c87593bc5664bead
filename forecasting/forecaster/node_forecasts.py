"""Forecast the nodes of a hierarchy with a fitted model."""

from collections.abc import Iterable
from math import ceil

import numpy as np

from forecasting.forecaster.ensemble import Combined, combine
from forecasting.forecaster.far_forecasts import find_far
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.upper_levels import as_sums, node_floors, node_output
from forecasting.models.contract import LEVELS, Forecast
from forecasting.models.member import visible
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.models.recent_results import one_forecast
from forecasting.panel.panel import Panel
from forecasting.planning.hierarchy.node_sums import Children, NodeSums
from forecasting.planning.hierarchy.nodes import ModelledNodes

_BATCH_CELLS = 4_000_000
"""Nodes are forecast in batches of about this many values of history and quantiles, which bounds the memory."""


def _sum_histories(model: Forecaster, panels: Iterable[Panel], modelled: ModelledNodes) -> NodeSums:
    problem, flags = model.members[0].problem, ClosureFlags.from_state(model.members[0].state)
    sums = NodeSums(modelled, problem.season)
    for panel in panels:
        if panel.series:
            adjustment = model.blend.effects.adjustment(panel.known_at(panel.length))
            sums.add(Children.of(panel, visible(panel, panel.length, problem, adjustment), adjustment, flags))
    return sums


def forecast_modelled(
    model: Forecaster, panels: Iterable[Panel], modelled: ModelledNodes, floors: np.ndarray
) -> tuple[Forecast, np.ndarray]:
    """The `modelled` nodes' own forecast, and the steps (nodes, horizon) at which it is sound enough to be heard.

    `panels` hold all the series that get a forecast, in turn, and `floors` (series,) are theirs.
    """
    upper, problem, output = model.blend.upper, model.members[0].problem, node_output(model.blend.output)
    assert upper is not None
    sums, floors = _sum_histories(model, panels, modelled), node_floors(floors, modelled)
    families = [member.candidate.family for member in model.node_members]
    cells = len(floors) * max(sums.length, problem.reach * len(LEVELS))
    parts, heard = [], []
    for rows in np.array_split(np.arange(len(floors)), max(1, ceil(cells / _BATCH_CELLS))):
        history = sums.history(rows)
        predictions = (sums.predict(member, history, rows, model.device) for member in model.node_members)
        with one_forecast():
            quantiles, sound = zip(*predictions, strict=True)
        raw = combine(quantiles, list(upper.weights.values()), families, problem)
        raw = Combined(*(part[:, output.gap :] for part in raw))
        parts.append(upper.calibration.apply(raw, np.zeros(len(rows), bool), floors[rows], output)[0])
        far = find_far(history, parts[-1].mean, output.gap)
        heard.append(np.all(sound, axis=0)[:, output.gap :] & ~far[:, None])
    return as_sums(Forecast.concat(parts), modelled.counts), np.concatenate(heard)
