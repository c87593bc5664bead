"""The static column, such as the brand, whose labels best tell how series differ."""

from typing import Self

import numpy as np

from forecasting.models.features.encoding import Encoding
from forecasting.models.parameters import WindowParameters
from forecasting.panel.panel import Panel
from forecasting.records import Record

_REQUIRED_GAIN = 0.9
"""Knowing a series' peers must bring the squared error of a guess at its values below this share."""


def _left_out_error(values: np.ndarray, groups: np.ndarray) -> float:
    """Of guessing each row by the others of its group. The overall mean counts as one of them."""
    values = values - values.mean(0)
    sums = np.stack([np.bincount(groups, column) for column in values.T], axis=1)
    return float(((values - (sums[groups] - values) / np.bincount(groups)[groups, None]) ** 2).sum())


class PeerGroups(Record):
    categories: dict[str, tuple[str, ...]] = {}
    """One column with its labels, or none if no column tells anything."""

    @classmethod
    def learn(cls, panel: Panel, values: np.ndarray) -> Self:
        """By `values` (series, n), which have no gaps."""
        columns = Encoding.learn(panel, WindowParameters(future=False, past=False)).categories
        best, lowest = cls(), _REQUIRED_GAIN * _left_out_error(values, np.zeros(panel.series, int))
        for name, labels in columns.items():
            groups = cls(categories={name: labels})
            if (error := _left_out_error(values, groups.of(panel))) < lowest:
                best, lowest = groups, error
        return best

    @property
    def count(self) -> int:
        return 1 + sum(map(len, self.categories.values()))

    def of(self, panel: Panel) -> np.ndarray:
        """(series,): each one's group. Group 0 holds those whose label is unknown, and all if there is no column."""
        return Encoding(future=(), past=(), static=(), categories=self.categories).codes(panel).sum(axis=1)
