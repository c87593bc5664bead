"""Series that a model reads together. Its state fixes the groups by id, so that no shard or batch changes them."""

from collections.abc import Sequence

import numpy as np
from pandas.util import hash_array

from forecasting.models.contract import State
from forecasting.panel.panel import Panel, series_names

ALONE = -1
"""The group of a series that the model has not met, and of every series if it has no groups."""


def _id_hashes(panel: Panel) -> np.ndarray:
    return hash_array(series_names(panel.ids, separator="\x1f"), categorize=False).view(np.int64)


def groups_state(panel: Panel, groups: Sequence[np.ndarray]) -> State:
    """What a model stores of `groups`, each of which lists rows of `panel`. It holds hashes, and no id."""
    hashes = _id_hashes(panel)[np.concatenate(groups)]
    numbers = np.repeat(np.arange(len(groups)), [len(rows) for rows in groups])
    order = hashes.argsort(kind="stable")
    return {"group_members": hashes[order], "group_numbers": numbers[order]}


def group_numbers(state: State, panel: Panel) -> np.ndarray:
    """(series,): the group of each series, or ALONE."""
    if "group_members" not in state:
        return np.full(panel.series, ALONE)
    members, hashes = state["group_members"], _id_hashes(panel)
    positions = np.searchsorted(members, hashes).clip(max=len(members) - 1)
    return np.where(members[positions] == hashes, state["group_numbers"][positions], ALONE)


def rows_by_group(state: State, panel: Panel) -> list[np.ndarray]:
    """The rows of `panel` in each group. A series that has no group makes one of its own."""
    numbers = group_numbers(state, panel)
    together = [np.flatnonzero(numbers == number) for number in np.unique(numbers[numbers != ALONE])]
    return [*together, *np.flatnonzero(numbers == ALONE)[:, None]]
