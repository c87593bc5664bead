"""The events that a pipeline declares, and the series to which each applies."""

from typing import Self

import numpy as np
import pandas as pd

from forecasting.panel.series_choice import chosen_series
from forecasting.panel.spans import spans_of
from forecasting.records import Record


class EventRow(Record):
    name: str
    start: int
    stop: int
    """In microseconds since 1970. The event is over at `stop`."""
    where: dict[str, str] = {}
    """It applies to the series that have this text in these id and static columns."""


class EventList(Record):
    rows: tuple[EventRow, ...] = ()

    def matches(self, labels: pd.DataFrame) -> np.ndarray:
        """(2, pairs): each row's position with each of its series. `labels` are the series' columns, as text."""
        choices = pd.DataFrame([row.where for row in self.rows], index=range(len(self.rows)))
        return chosen_series(choices.fillna(""), labels)

    def spans(self, labels: pd.DataFrame) -> dict[str, np.ndarray]:
        """By name. Every name has an entry, so that all shards have the same."""
        rows, series = self.matches(labels)
        names, codes = np.unique([row.name for row in self.rows], return_inverse=True)
        times = np.array([(row.start, row.stop) for row in self.rows], np.int64).reshape(-1, 2)
        order = np.argsort(codes[rows], kind="stable")
        parts = np.split(order, np.searchsorted(codes[rows][order], np.arange(1, len(names))))
        return {str(name): spans_of(series[own], *times[rows[own]].T) for name, own in zip(names, parts, strict=False)}

    def continued_by(self, newer: Self, now: int) -> Self:
        """The `newer` list, after those of these events that were over before it begins, and by `now`."""
        until = min([now, *(row.start for row in newer.rows)])
        return type(self)(rows=(*(row for row in self.rows if row.stop <= until), *newer.rows))
