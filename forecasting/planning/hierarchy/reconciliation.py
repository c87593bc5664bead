"""What the series must move at one origin, and the forecast of the nodes that follows from theirs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from forecasting.models.contract import Forecast
from forecasting.planning.hierarchy.gaps_in_sums import block_length
from forecasting.planning.hierarchy.least_squares import least_moves
from forecasting.planning.hierarchy.moves import LARGEST_FACTOR, MeanMove, ValueRange
from forecasting.planning.hierarchy.nodes import NO_NODE, ModelledNodes, Nodes, sum_rows

_LARGEST_MOVE = 2.0
"""In a series' own spreads, so that one bad forecast of a node cannot spoil all its series."""


def youth(target: np.ndarray, season: int) -> np.ndarray:
    """(series, 1), from 1 up: how many times its spread a series counts as having, for lack of history.

    A young series has not shown its season. So it takes that from its nodes, where else its siblings would give way.
    """
    values = np.count_nonzero(~np.isnan(target), axis=1)[:, None]
    return np.asarray(np.maximum(1, min(block_length(season), target.shape[1]) / np.maximum(values, 1)))


class BaseForecasts(NamedTuple):
    """Before reconciliation."""

    mean: np.ndarray
    """(series, horizon), as is `spread`."""
    spread: np.ndarray
    limits: ValueRange
    """A closed step has the range from 0 to 0."""
    of_nodes: Forecast
    """For the modelled nodes, as sums."""
    heard: np.ndarray
    """(modelled nodes, horizon): whether the node's forecast is sound enough to move its series."""

    @property
    def own_mean(self) -> np.ndarray:
        return np.asarray(self.mean.clip(self.limits.low, self.limits.high))

    def changes(self, modelled: ModelledNodes) -> np.ndarray:
        """(series, horizon): what least squares adds to each mean. Zero stays zero, and an amount stays positive."""
        mean, limits = self.own_mean, self.limits
        spread = np.where(limits.scales, np.minimum(self.spread, _LARGEST_MOVE * np.abs(mean)), self.spread)
        spread *= limits.high > limits.low
        assert self.of_nodes.spread is not None
        shortfall = self.of_nodes.mean - sum_rows(modelled.members, mean)
        moves = least_moves(modelled.members, spread, shortfall, np.where(self.heard, self.of_nodes.spread, np.inf))
        new = mean + moves.clip(-_LARGEST_MOVE * spread, _LARGEST_MOVE * spread)
        new = np.where(limits.scales, np.maximum(new, np.minimum(mean, mean / LARGEST_FACTOR)), new)
        return np.asarray(new.clip(limits.low, limits.high) - mean)


def _signed_square(values: np.ndarray) -> np.ndarray:
    return np.asarray(values * np.abs(values))


def _sets_of_quantiles(forecast: Forecast) -> dict[str, np.ndarray]:
    sets = {"quantiles": forecast.quantiles, "distribution": forecast.distribution}
    return {name: values for name, values in sets.items() if values is not None}


def moved_series(forecast: Forecast, move: MeanMove, limits: ValueRange) -> Forecast:
    """Quantiles that are all whole numbers stay so."""

    def move_quantiles(quantiles: np.ndarray) -> np.ndarray:
        moved, whole = move(quantiles, limits), (quantiles == quantiles.round()).all(axis=(1, 2))
        whole &= (quantiles[..., 0] < quantiles[..., -1]).any(axis=1)
        moved[whole] = moved[whole].round().clip(limits.low[whole, :, None], limits.high[whole, :, None])
        return moved

    return forecast.moved(move(forecast.mean[..., None], limits)[..., 0], move_quantiles)


class BeforeOverrides(NamedTuple):
    """What the model had forecast for the series. Each is (series, horizon)."""

    model_mean: np.ndarray
    model_spread: np.ndarray
    widening: np.ndarray
    """The factor by which an override has widened the quantiles."""

    def node_widening(self, modelled: ModelledNodes) -> np.ndarray:
        """(modelled nodes, horizon): a node widens as its series do together."""
        before, after = (sum_rows(modelled.members, self.model_spread * factor) for factor in (1, self.widening))
        return np.asarray(np.divide(after, before, out=np.ones_like(after), where=before > 0))


def summed_forecast(
    nodes: Nodes,
    has_history: np.ndarray,
    base: Forecast,
    limits: ValueRange,
    parts: Iterable[Forecast],
    before: BeforeOverrides | None = None,
) -> Forecast:
    """The forecast of all nodes, from the final forecasts of all series, in order and in `parts` of any size.

    Each mean is the sum of its series' means. The quantiles are those of the node's own `base` forecast, moved with the
    mean. Series that this does not cover, such as new ones, add their own uncertainty as if they were independent; so a
    node of one series has the quantiles of that series.
    """
    modelled = nodes.modelled(has_history)
    covered = modelled.stand_in != NO_NODE
    uncovered = ~(covered[nodes.of_series] & has_history)
    means, squares, first = [], dict[str, np.ndarray](), 0
    for part in parts:
        means.append(part.mean)
        for name, values in _sets_of_quantiles(part).items():
            deviations = _signed_square(values - part.mean[..., None])
            squares[name] = squares.get(name, 0) + nodes.sum_where(uncovered, deviations, first)
        first += len(part.mean)
    mean = np.concatenate(means)
    total, by_model = nodes.sum(mean), sum_rows(modelled.members, before.model_mean if before else mean)
    move = MeanMove.between(base.mean, by_model, sum_rows(modelled.members, ~limits.scales) == 0)
    widening = move.factor * before.node_widening(modelled) if before else move.factor
    # A planner's mean may lie beyond the bounds, and the quantiles must still surround it.
    low, high = np.minimum(nodes.sum(limits.low), total), np.maximum(nodes.sum(limits.high), total)
    sets = {}
    for name, values in _sets_of_quantiles(base).items():
        if name in squares:
            own = _signed_square((values - base.mean[..., None]) * widening[..., None])
            squares[name][covered] += own[modelled.stand_in[covered]]
            deviations = np.sign(squares[name]) * np.sqrt(np.abs(squares[name]))
            sets[name] = (total[..., None] + deviations).clip(low[..., None], high[..., None])
    return Forecast(mean=total, failed=np.zeros(len(nodes), bool), **sets)
