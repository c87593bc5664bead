"""Sums in which a missing series makes no drop: it is taken to have moved about its level as its siblings did."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from forecasting.panel.fills import completed

_SHORTEST_BLOCK = 24
"""A series' level is its mean over a block of whole seasons, of at least this many periods."""
_TINY = 1e-20
"""The size of a series of zeros. Such series then count alike among themselves, and for nothing beside others."""


def block_length(season: int) -> int:
    return season * ceil(_SHORTEST_BLOCK / season)


def blocks_of_periods(length: int, block: int) -> np.ndarray:
    """(length,): the block of each period. The last block is a whole one."""
    return (np.arange(length) + -length % block) // block


class Usual(NamedTuple):
    """What series are usually like, or the sums of that over a node's series."""

    level: np.ndarray
    size: np.ndarray
    """The mean absolute value. It differs from the level only where there are negative values."""

    @classmethod
    def by_block(cls, target: np.ndarray, block: int) -> Self:
        """Each (series, blocks). Where a block lacks values, the block before it makes up for them."""
        starts = np.flatnonzero(np.diff(blocks_of_periods(target.shape[1], block), prepend=-1))
        seen = ~np.isnan(target)
        values, counts = np.where(seen, target, 0), np.add.reduceat(seen, starts, axis=1, dtype=np.int32)

        def means(values: np.ndarray) -> np.ndarray:
            own = np.nan_to_num(completed(np.add.reduceat(values, starts, axis=1) / np.where(counts, counts, np.nan)))
            before = np.column_stack([own[:, 0], own[:, :-1]])
            return np.asarray(own + (1 - counts / block) * (before - own))

        return cls(means(values), means(np.abs(values)) + _TINY)


def whole_sum(reported: np.ndarray, everyone: Usual, missing: Usual, most_missing: float) -> np.ndarray:
    """The sum of all of a node's series, from the sum of those that have `reported`.

    It is NaN where the `missing` ones make up more than the share `most_missing` of the node's size.
    """
    enough = missing.size <= most_missing * everyone.size
    reported_size = np.where(enough & (everyone.size > 0), everyone.size - missing.size, np.nan)
    deviation = (reported - (everyone.level - missing.level)) / reported_size
    return np.asarray(reported + missing.level + missing.size * deviation)
