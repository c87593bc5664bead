"""The shape of the response to one column, which all series share."""

import numpy as np

from forecasting.config.what_if import Direction
from forecasting.panel.missing import median_of
from forecasting.planning.monotone.peer_groups import PeerGroups
from forecasting.records import Record

_SMALLEST_RATIO = 1e-3
"""To the usual value. It stands in for zero and less under the logarithm."""


class ResponseCurve(Record):
    """Straight pieces that all rise as the column moves the way that raises the forecast."""

    column: str
    direction: Direction
    by_ratio: bool = False
    """The column acts by its ratio to the usual value, as a price does, and not by the difference."""
    zero_is_missing: bool = False
    """The data writes 0 where there is no price, so zero and less stand for the usual one."""
    peers: PeerGroups = PeerGroups()
    usual: tuple[float, ...] = (1.0,)
    """For each group of `peers`: the usual value of a series that has none of its own yet."""
    spread: float = 1.0
    """The unit of the log ratio, or of the difference."""
    knots: tuple[float, ...] = ()
    """The distances at which the curve bends, in order."""
    slopes: tuple[float, ...] = (1.0,)
    """One for each piece. All are positive."""

    def usual_values(self, history: np.ndarray) -> np.ndarray:
        """(series, 1), from the column's `history` (series, periods). NaN where that has no value."""
        return median_of(np.where(self.readable(history), history, np.nan))[:, None]

    def readable(self, values: np.ndarray) -> np.ndarray:
        return values > 0 if self.by_ratio or self.zero_is_missing else ~np.isnan(values)

    def distances(self, values: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """From the usual value, in spreads, and positive on the side that raises the forecast. 0 where unknown."""
        if self.zero_is_missing:
            values = np.where(values > 0, values, np.nan)
        away = np.log(np.maximum(values / usual, _SMALLEST_RATIO)) if self.by_ratio else values - usual
        return np.nan_to_num(away / (self.spread if self.direction == "up" else -self.spread))

    def heights(self, values: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """0 at the usual value. It is a sum of rising terms, so that not even rounding can make it fall."""
        distances, edges = self.distances(values, usual), (-np.inf, *self.knots, np.inf)
        total = np.zeros_like(distances)
        for slope, low, high in zip(self.slopes, edges, edges[1:], strict=False):
            total += slope * (distances.clip(low, high) - np.clip(0, low, high))
        return total
