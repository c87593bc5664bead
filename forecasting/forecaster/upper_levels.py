"""What a backtest teaches a model about the nodes of its hierarchy."""

from dataclasses import replace

import numpy as np

from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.output import Output
from forecasting.models.contract import FINE_LEVELS, Forecast, Problem
from forecasting.panel.panel import Panel
from forecasting.planning.hierarchy.moves import ValueRange
from forecasting.planning.hierarchy.nodes import ModelledNodes, sum_rows
from forecasting.records import Record

FINE_MEDIAN = FINE_LEVELS.index(0.5)


class UpperLevels(Record):
    weights: dict[str, float]
    """Of the members, for nodes. A model that suits single series may not suit their sums."""
    calibration: Calibration
    trust: float = 1.0
    """The share of the way to the least-squares solution that the series move. At 0 the nodes are plain sums."""
    stretches: tuple[float, ...]
    """For each grouping, the log of the factor on the quantiles' distance from the median."""


def node_problem(problem: Problem) -> Problem:
    """The problem under which the members are weighed and calibrated for nodes, which they see as means of series."""
    return problem.model_copy(update={"whole": False, "sums": True})


def node_output(output: Output) -> Output:
    return output.model_copy(update={"keeps_distribution": True})


def series_floors(output: Output, history: Panel) -> np.ndarray:
    """(series,): as `Output.floors`, but a series that was never negative does not become so for its siblings' sake."""
    floors = output.floors(history)
    never_negative = np.fmin.reduce(history.target, axis=1) >= 0
    return floors if output.low is not None else np.where(never_negative, 0, floors)


def node_floors(floors: np.ndarray, modelled: ModelledNodes) -> np.ndarray:
    """(modelled nodes,), for the mean of their series. A closure can take that below any floor but zero."""
    return np.asarray(np.minimum(sum_rows(modelled.members, floors) / modelled.counts, 0))


def series_range(output: Output, floors: np.ndarray, closed: np.ndarray) -> ValueRange:
    """From the series' `floors` (series,), and their `closed` steps (series, horizon)."""
    high = np.inf if output.high is None else output.high
    scales = (floors == 0) | (output.nonnegative & np.isfinite(floors))
    return ValueRange(np.where(closed, 0.0, floors[:, None]), np.where(closed, 0.0, high), scales[:, None])


def as_sums(means: Forecast, counts: np.ndarray) -> Forecast:
    """From the forecast of the means of `counts` series each."""
    assert means.spread is not None
    sums = means.moved(means.mean * counts[:, None], lambda quantiles: quantiles * counts[:, None, None])
    return replace(sums, spread=means.spread * counts[:, None])


def stretched(forecast: Forecast, stretches: np.ndarray) -> Forecast:
    """With each row's quantiles further from its median, by the log factors `stretches` (rows,)."""
    assert forecast.distribution is not None
    median, factors = forecast.distribution[..., [FINE_MEDIAN]], np.exp(stretches)[:, None, None]
    return forecast.moved(forecast.mean, lambda quantiles: median + (quantiles - median) * factors)
