"""What the reconciled forecasts of a backtest teach: how far to trust the nodes, and each level's width."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forecasting.planning.hierarchy.nodes import Nodes

_NODES_PER_REGIME = 20
"""The nodes of one window share its shocks, so that however many there are, they tell no more than this many would."""
_TRUST_DOUBT = 0.4
"""The standard deviation of the trust about 1, before any evidence."""
_WILD_MISS = 6.0
"""In spreads. A larger miss counts as this."""
_TAIL = 0.1
"""Each level is calibrated on its 80% interval."""
_STRETCH_DOUBT, _STRETCH_NOISE = 0.25, 0.9
"""The standard deviation of a level's log stretch before any evidence, and that of its estimate from a single truth."""
_LARGEST_STRETCH = 3.0


@dataclass(frozen=True)
class NodeRecord:
    """Filled in cutoff by cutoff. Each array is (nodes, cutoffs, horizon), and NaN but for modelled nodes."""

    nodes: Nodes
    periods: np.ndarray
    """(cutoffs, horizon)."""
    bottom_up: np.ndarray
    """The sum of the series' own means."""
    change: np.ndarray
    """What least squares would add to it."""
    spread: np.ndarray
    median: np.ndarray
    """Of the reconciled forecast."""
    below: np.ndarray
    """From the median to the ends of the 80% interval before its level's stretch; NaN where an end rests on a bound."""
    above: np.ndarray

    @classmethod
    def empty(cls, nodes: Nodes, periods: np.ndarray) -> Self:
        return cls(nodes, periods, *np.full((6, len(nodes), *periods.shape), np.nan))

    def _witnesses(self, known: np.ndarray) -> float:
        """About how many independent truths the `known` cells (nodes, cutoffs, horizon) are worth."""
        nodes, horizon = known.any(axis=(1, 2)).sum(), self.periods.shape[1]
        windows = len(np.unique(self.periods[known.any(axis=0)])) / horizon
        return float(windows * np.sqrt(horizon) * nodes / (1 + (nodes - 1) / _NODES_PER_REGIME))

    def trust(self, truth: np.ndarray) -> float:
        """From 0 to 1: the share of the change that brought the nodes nearest to their `truth`, drawn toward 1.

        It falls where the series know what their sums cannot show, such as which of them are on promotion.
        """
        spread = np.where(self.spread > 0, self.spread + np.abs(self.change) / _WILD_MISS, np.nan)
        change, miss = self.change / spread, (truth - self.bottom_up - self.change) / spread
        if not (known := np.isfinite(miss)).any():
            return 1.0
        level = self.nodes.level[np.nonzero(known)[0]]
        change, miss, weight = change[known], miss[known].clip(-_WILD_MISS, _WILD_MISS), 1 / np.bincount(level)[level]
        noise = (1 + np.average(miss**2, weights=weight)) / 2 / self._witnesses(known)
        slope = np.average(change * miss, weights=weight)
        return float(np.clip(1 + slope / (np.average(change**2, weights=weight) + noise / _TRUST_DOUBT**2), 0, 1))

    def stretches(self, truth: np.ndarray) -> np.ndarray:
        """(levels,): the log of the factor that makes each level's interval hold, as far as its evidence goes."""
        needed = np.stack([(self.median - truth) / self.below, (truth - self.median) / self.above])
        stretches = np.zeros(len(self.nodes.groupings))
        for level in range(len(stretches)):
            own = needed[:, self.nodes.level == level]
            if (known := np.isfinite(own)).any():
                factor = np.quantile(own[known], 1 - _TAIL).clip(1 / _LARGEST_STRETCH, _LARGEST_STRETCH)
                noise = _STRETCH_NOISE**2 / self._witnesses(known.any(axis=0))
                stretches[level] = np.log(factor) * _STRETCH_DOUBT**2 / (_STRETCH_DOUBT**2 + noise)
        return stretches
