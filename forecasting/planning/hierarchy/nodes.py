"""The nodes of a hierarchy, and the series that each one sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from forecasting.config.groupings import Grouping, grouping_columns, level_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NO_NODE = -1


def _membership(node_of: np.ndarray, nodes: int) -> "csr_array":
    """(nodes, series) of ones, from the (levels, series) rows of each series' nodes."""
    from scipy.sparse import csr_array

    levels, series = np.nonzero(node_of != NO_NODE)
    ones = np.ones(len(series), np.float32)
    return csr_array((ones, (node_of[levels, series], series)), shape=(nodes, node_of.shape[1]))


def sum_rows(members: "csr_array", values: np.ndarray) -> np.ndarray:
    """(nodes, ...): the sums of `values` (series, ...) over the `members` (nodes, series)."""
    flat = values.reshape(len(values), int(np.prod(values.shape[1:]))).astype(float, copy=False)
    return np.asarray(members @ flat).reshape(members.shape[0], *values.shape[1:])


@dataclass(frozen=True)
class ModelledNodes:
    """The nodes that need a forecast of their own: one for each distinct set of two or more series with a history."""

    rows: np.ndarray
    """Their rows among all nodes."""
    members: "csr_array"
    """(modelled nodes, series)."""
    stand_in: np.ndarray
    """(all nodes,): the position of the modelled node that sums the same series, or NO_NODE."""

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.members.indptr)


@dataclass(frozen=True)
class Nodes:
    groupings: tuple[Grouping, ...]
    table: pd.DataFrame
    """A row for each node: `level`, and the columns of all groupings, which are null where the node sums over them."""
    level: np.ndarray
    """(nodes,): the position of each one's grouping. Nodes are sorted by it, and then by their labels."""
    of_series: np.ndarray
    """(levels, series): the row of each series' node."""

    @classmethod
    def of(cls, labels: pd.DataFrame, groupings: Sequence[Grouping]) -> Self:
        """From the `Panel.labels` of all series."""
        columns = list(grouping_columns(groupings))
        labels = labels[columns].reset_index(drop=True)
        tables, of_series, count = [], [], 0
        for grouping in groupings:
            numbers = labels.groupby(list(grouping)).ngroup().to_numpy() if grouping else np.zeros(len(labels), int)
            first = np.unique(numbers, return_index=True)[1]
            tables.append(labels.loc[first, list(grouping)].assign(level=level_name(grouping)))
            of_series.append(count + numbers)
            count += len(first)
        table = pd.concat(tables, ignore_index=True)[["level", *columns]]
        level = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
        return cls(tuple(groupings), table, level, np.array(of_series, int))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def level_names(self) -> list[str]:
        return [level_name(grouping) for grouping in self.groupings]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """(nodes, ...) from `values` (series, ...)."""
        return sum_rows(_membership(self.of_series, len(self)), values)

    def sum_where(self, chosen: np.ndarray, values: np.ndarray, first: int = 0) -> np.ndarray:
        """Like `sum`, for the series from the position `first` on, and only into the nodes that `chosen` marks.

        `chosen` is (levels, series), as `of_series` is.
        """
        part = slice(first, first + len(values))
        return sum_rows(_membership(np.where(chosen[:, part], self.of_series[:, part], NO_NODE), len(self)), values)

    def modelled(self, has_history: np.ndarray) -> ModelledNodes:
        """Given which of the series (series,) have a history."""
        node_of = np.where(has_history, self.of_series, NO_NODE)
        members = _membership(node_of, len(self))
        # Sums of random 64-bit numbers are equal only for equal sets of series.
        marks = np.random.default_rng(0).integers(2**64, size=len(has_history), dtype=np.uint64)
        sums = np.zeros(len(self), np.uint64)
        for rows in self.of_series:
            np.add.at(sums, rows[has_history], marks[has_history])
        _, first, same = np.unique(sums, return_index=True, return_inverse=True)
        several = np.diff(members.indptr) > 1
        rows = np.sort(first[several[first]])
        return ModelledNodes(rows, members[rows], np.where(several, np.searchsorted(rows, first[same]), NO_NODE))
