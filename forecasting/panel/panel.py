"""Series on one regular calendar: what every model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

EARLIER = np.dtype([("series", "i4"), ("period", "i4"), ("since", "i4"), ("until", "i4"), ("value", "f8")])
"""What a cell held at the cutoffs from `since` up to, but without, `until`. NaN before its first release."""
TARGET = ""
"""The target's key in `Panel.earlier`: a name that no covariate can have."""


@dataclass(frozen=True)
class Panel:
    """Series in the order of their ids, on shared periods. NaN is missing; there is no infinity.

    The history has `length` periods and ends at the origin. `times` and the future covariates go
    on for the pipeline's `reach` beyond it.
    """

    ids: pd.DataFrame
    """(series, id columns), as text. One row and no column for a single series."""
    times: pd.DatetimeIndex
    """(length + reach,), labelled as the user labels them, in the pipeline's zone if it has one."""
    frequency: str
    target: np.ndarray
    """(series, length), float64."""
    static: pd.DataFrame
    """(series, static columns), float64 or text."""
    future: dict[str, np.ndarray] = field(default_factory=dict)
    """Each (series, length + reach), float64. Public holidays are one of these."""
    past: dict[str, np.ndarray] = field(default_factory=dict)
    """Each (series, length), float64."""
    categorical: frozenset[str] = frozenset()
    """The future and past covariates whose numbers are codes for text. A text has the same code in every panel."""
    fill: str | None = None
    """How `known_at` closes gaps in the target: forward, interpolate, or not at all."""
    retire_after: int | None = None
    masked: np.ndarray | None = None
    """(series, length): the values that the mask took out of `target`, and NaN elsewhere."""
    earlier: dict[str, np.ndarray] = field(default_factory=dict)
    """Values since revised, as EARLIER records, by covariate or TARGET."""

    @property
    def series(self) -> int:
        return self.target.shape[0]

    @property
    def length(self) -> int:
        return self.target.shape[1]

    @property
    def origin(self) -> pd.Timestamp:
        return self.times[self.length - 1]

    def known_at(self, cutoff: int) -> Self:
        """What a model may see after `cutoff` periods: the values known then, with gaps filled as declared.

        A future covariate keeps its nearest earlier value, else its first; it stays NaN only in a series that has none.
        """
        end = cutoff + len(self.times) - self.length

        def known(name: str, values: np.ndarray) -> np.ndarray:
            if name not in self.earlier:
                return values
            cells = self.earlier[name]
            cells = cells[(cells["since"] <= cutoff) & (cutoff < cells["until"])]
            cells = cells[cells["period"] < values.shape[1]]
            values = values.copy()
            values[cells["series"], cells["period"]] = cells["value"]
            return values

        target = known(TARGET, self.target[:, :cutoff])
        return replace(
            self,
            times=self.times[:end],
            target=target if self.fill is None else _FILLS[self.fill](target),
            future={name: _completed(known(name, values[:, :end])) for name, values in self.future.items()},
            past={name: known(name, values[:, :cutoff]) for name, values in self.past.items()},
            masked=None,
            earlier={},
        )

    def status(self) -> np.ndarray:
        """(series,): the first that applies of new, retired, short, late, filled and ok."""
        observed = ~np.isnan(self.target)
        reported = observed if self.masked is None else observed | ~np.isnan(self.masked)
        silence = reported[:, ::-1].argmax(axis=1)
        count = observed.sum(axis=1)
        filled = np.zeros(self.series, bool)
        for values in self.future.values():
            filled |= np.isnan(values[:, self.length :]).any(axis=1)
        statuses = {
            "new": ~reported.any(axis=1),
            "retired": silence >= (self.retire_after or self.length),
            "short": count < max(len(self.times) - self.length, 3),
            "late": silence > 0,
            "filled": filled,
        }
        return np.select(list(statuses.values()), list(statuses), "ok")

    def select(self, rows: np.ndarray) -> Self:
        """The series at the positions `rows`."""
        return replace(
            self,
            ids=self.ids.iloc[rows].reset_index(drop=True),
            static=self.static.iloc[rows].reset_index(drop=True),
            target=self.target[rows],
            future={name: values[rows] for name, values in self.future.items()},
            past={name: values[rows] for name, values in self.past.items()},
            masked=None if self.masked is None else self.masked[rows],
            earlier={name: earlier_of(cells, np.arange(self.series)[rows]) for name, cells in self.earlier.items()},
        )

    @staticmethod
    def concat(panels: Sequence["Panel"]) -> "Panel":
        """The series of panels that share one grid, in turn."""
        first = panels[0]
        if len(panels) == 1:
            return first
        earlier = {name: np.concatenate([panel.earlier[name] for panel in panels]) for name in first.earlier}
        starts = np.cumsum([0, *(panel.series for panel in panels[:-1])], dtype=np.int32)
        for name, cells in earlier.items():
            cells["series"] += np.repeat(starts, [len(panel.earlier[name]) for panel in panels])
        masked = [panel.masked for panel in panels if panel.masked is not None]
        return replace(
            first,
            ids=pd.concat([panel.ids for panel in panels], ignore_index=True),
            static=pd.concat([panel.static for panel in panels], ignore_index=True),
            target=np.concatenate([panel.target for panel in panels]),
            future={name: np.concatenate([panel.future[name] for panel in panels]) for name in first.future},
            past={name: np.concatenate([panel.past[name] for panel in panels]) for name in first.past},
            masked=np.concatenate(masked) if masked else None,
            earlier=earlier,
        )


def earlier_of(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The EARLIER records, sorted by series, of the series `rows`, which are numbered anew."""
    starts, stops = (np.searchsorted(cells["series"], rows, side) for side in ("left", "right"))
    owners, positions = expand_ranges(starts, stops)
    chosen = cells[positions]
    chosen["series"] = owners
    return chosen


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every member of every range: the position of its range, and the member."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(sizes))[owners]


def _latest_known(values: np.ndarray) -> np.ndarray:
    """For each cell, the last period up to it that has a value; 0 if none has."""
    periods = np.arange(values.shape[1], dtype=np.int32)
    return np.maximum.accumulate(np.where(np.isnan(values), 0, periods), axis=1)


def _forward(values: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, _latest_known(values), axis=1) if np.isnan(values).any() else values


def _interpolated(values: np.ndarray) -> np.ndarray:
    """Straight lines across gaps. A gap at either end has nothing to lean on, and stays."""
    series, periods = np.nonzero(np.isnan(values))
    before = _latest_known(values)[series, periods]
    after = values.shape[1] - 1 - _latest_known(values[:, ::-1])[:, ::-1][series, periods]
    low, high = values[series, before], values[series, after]
    values = values.copy()
    values[series, periods] = low + (high - low) * (periods - before) / np.maximum(after - before, 1)
    return values


def _completed(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(_forward(_forward(values)[:, ::-1])[:, ::-1])


_FILLS = {"forward": _forward, "interpolate": _interpolated}


def series_names(ids: pd.DataFrame, separator: str = " / ") -> np.ndarray:
    """One text per row of id columns. The default separator is for people to read."""
    if ids.columns.empty:
        return np.full(len(ids), "the series")
    first, *others = (ids[column].astype(str) for column in ids)
    return (first.str.cat(others, sep=separator) if others else first).to_numpy()
