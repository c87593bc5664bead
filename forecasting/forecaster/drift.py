"""The pace at which intermittent demand as a whole falls or rises.

No single series of scattered sales shows a trend, so models learn next to none. The total of many shows it clearly.
"""

import numpy as np

from forecasting.models.contract import Problem

_BLOCKS = 6
"""The trend is fitted to the totals of this many blocks of time, each at most as long as the forecast."""
_CLEAR = 2.0
"""A trend within this many standard errors counts as none."""
_LARGEST_CHANGE = 0.3
"""Of the logarithm, by the end of the forecast."""


def _clear_trend(totals: np.ndarray) -> float:
    """The change of the logarithm from one block to the next, shrunk by its noise."""
    if totals.min() <= 0:
        return 0.0
    (slope, _), covariance = np.polyfit(np.arange(len(totals)), np.log(totals), 1, cov=True)
    noise = _CLEAR**2 * covariance[0, 0]
    return float(slope - noise / slope) if slope**2 > noise else 0.0


def pooled_drift(target: np.ndarray, problem: Problem) -> float:
    """The change per period of the logarithm of the history's level. Zero but for one intermittent target."""
    block = min(target.shape[1] // _BLOCKS, problem.reach)
    if not (problem.dormant_scale and problem.nonnegative and block) or problem.targets:
        return 0.0
    if block > problem.season:
        block -= block % problem.season
    blocks = target[:, -_BLOCKS * block :].reshape(len(target), _BLOCKS, block)
    # Series that come or go would pass for a trend, so only those count that are known in every block.
    blocks = blocks[~np.isnan(blocks).all(axis=2).any(axis=1)]
    levels = np.nanmean(blocks, axis=2)
    # A total that grows only because further series begin to sell says nothing of those that already do.
    trends = [_clear_trend(levels.sum(axis=0)), _clear_trend(levels[levels[:, 0] > 0, 1:].sum(axis=0))]
    agreed = min(trends, key=abs) if trends[0] * trends[1] > 0 else 0.0
    largest = _LARGEST_CHANGE / problem.reach
    return float(np.clip(agreed / block, -largest, largest))
