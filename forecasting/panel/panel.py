"""Series on one regular calendar: what every model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from forecasting.panel.calendar import Calendar
from forecasting.panel.event_list import EventList
from forecasting.panel.fills import completed, forward, interpolated, with_zeros
from forecasting.panel.spans import Bounds, covered, period_bounds

EARLIER = np.dtype([("series", "i4"), ("period", "i4"), ("since", "i4"), ("until", "i4"), ("value", "f8")])
"""What a cell held at the cutoffs from `since` up to, but without, `until`. NaN before its first release."""
TARGET, PRESENCE = "", "\x1fpresence"
"""The keys of `target` and `presence` in `Panel.earlier`: names that no covariate can have."""
WEIGHT = "\x1fweight"
"""The key of `weight` in `Panel.earlier`."""
CLOSED, EXCLUDED = "\x1fclosed", "\x1fexcluded"
"""The keys of closures and exclusions in `Panel.spans`: names that no event can have."""
_FILLS = {"forward": forward, "interpolate": interpolated}
_FEWEST_VALUES = 3
"""A series with fewer is short, whatever the horizon."""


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
    """Values since revised, as EARLIER records, by covariate, TARGET or PRESENCE. Where two overlap, the last holds."""
    presence: np.ndarray | None = None
    """(series, length), int8, where a period without a row means zero: REPORTED, NO_ROW or UNKNOWN.

    Whether such a period is zero depends on whether its series has retired, so each cutoff decides that anew.
    """
    calendar: Calendar | None = None
    places: np.ndarray | None = None
    """(series,), text: the countries whose holidays each series keeps, joined by commas."""
    spans: dict[str, np.ndarray] = field(default_factory=dict)
    """SPAN records by the name of an event, CLOSED or EXCLUDED. All are known ahead."""
    event_list: EventList = field(default_factory=EventList)
    """The events of all the pipeline's series, also of those in other shards."""
    weight: np.ndarray | None = None
    """The column that weighs the scores, unless that is the target: (series,) if constant, else (series, length)."""
    written: dict[str, np.ndarray] = field(default_factory=dict)
    """Each (series,), text: the static columns of numbers as they are written, so that the store 007 keeps its name."""

    @property
    def series(self) -> int:
        return self.target.shape[0]

    @property
    def length(self) -> int:
        return self.target.shape[1]

    @property
    def origin(self) -> pd.Timestamp:
        return self.times[self.length - 1]

    @property
    def labels(self) -> pd.DataFrame:
        """(series, id and static columns), as the text that users know the series by. A missing value is empty."""
        static = {
            name: self.written[name] if name in self.written else column.astype(str).where(column.notna(), "")
            for name, column in self.static.items()
            if name not in self.ids
        }
        return self.ids.join(pd.DataFrame(static, index=self.ids.index))

    @property
    def bounds(self) -> Bounds:
        return period_bounds(self.times, self.frequency, self.calendar)

    @property
    def events(self) -> list[str]:
        return sorted(self.spans.keys() - {CLOSED, EXCLUDED})

    def during(self, *names: str) -> np.ndarray:
        """(series, length + reach): whether a period is touched by one of the `spans` of these names."""
        if spans := [self.spans[name] for name in names if name in self.spans]:
            return covered(np.concatenate(spans), self.series, self.bounds)
        return np.zeros((self.series, len(self.times)), bool)

    def known_at(self, cutoff: int) -> Self:
        """What a model may see after `cutoff` periods: the values known then, with gaps filled as declared.

        A future covariate keeps its nearest earlier value, else its first; it stays NaN only in a series that has none.
        """
        end = cutoff + len(self.times) - self.length
        target = self._target_at(cutoff, self.retire_after)
        return replace(
            self,
            times=self.times[:end],
            target=target if self.fill is None else _FILLS[self.fill](target),
            future={name: completed(self._at(cutoff, name, values[:, :end])) for name, values in self.future.items()},
            past={name: self._at(cutoff, name, values[:, :cutoff]) for name, values in self.past.items()},
            masked=None,
            earlier={},
            presence=None,
            weight=None,
        )

    def truth_at(self, cutoff: int) -> np.ndarray:
        """(series, cutoff): what forecasts are scored against, as far as it was known after `cutoff` periods.

        Nothing is filled for the models' sake, and a summed series goes on being zero when it has retired.
        """
        return self._target_at(cutoff, retire_after=None)

    def weight_at(self, cutoff: int) -> np.ndarray:
        """(series, cutoff): a `weight` that is not constant, as far as it was known after `cutoff` periods."""
        assert self.weight is not None
        return self._at(cutoff, WEIGHT, self.weight[:, :cutoff])

    def _target_at(self, cutoff: int, retire_after: int | None) -> np.ndarray:
        target = self._at(cutoff, TARGET, self.target[:, :cutoff])
        if self.presence is not None and cutoff:
            target = with_zeros(target, self._at(cutoff, PRESENCE, self.presence[:, :cutoff]), retire_after)
        if self.spans.keys() & {CLOSED, EXCLUDED}:
            target = np.where(self.during(CLOSED, EXCLUDED)[:, :cutoff], np.nan, target)
        return target

    def _at(self, cutoff: int, name: str, values: np.ndarray) -> np.ndarray:
        """The first periods of the column `name`, without the revisions that came after `cutoff`."""
        if name not in self.earlier:
            return values
        cells = self.earlier[name]
        cells = cells[(cells["since"] <= cutoff) & (cutoff < cells["until"]) & (cells["period"] < values.shape[1])]
        values = values.copy()
        values[cells["series"], cells["period"]] = cells["value"]
        return values

    def reported(self, first: int = 0) -> np.ndarray:
        """(series, periods from `first` on): whether there is a value, even a masked one."""
        observed = ~np.isnan(self.target[:, first:])
        return observed if self.masked is None else observed | ~np.isnan(self.masked[:, first:])

    def counted(self) -> np.ndarray:
        """(series,): whether all its values are whole. Goods sold by weight may have joined since a fit on counts."""
        return ~(self.target % 1 > 0).any(axis=1)

    def status(self) -> np.ndarray:
        """(series,): the first that applies of new, retired, short, late, filled and ok."""
        reported = self.reported()
        silence = reported[:, ::-1].argmax(axis=1)
        count = (~np.isnan(self.target)).sum(axis=1)
        filled = np.zeros(self.series, bool)
        for values in self.future.values():
            filled |= np.isnan(values[:, self.length :]).any(axis=1)
        statuses = {
            "new": ~reported.any(axis=1),
            "retired": silence >= (self.retire_after or self.length),
            "short": count < max(len(self.times) - self.length, _FEWEST_VALUES),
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
            presence=None if self.presence is None else self.presence[rows],
            earlier={name: earlier_of(cells, np.arange(self.series)[rows]) for name, cells in self.earlier.items()},
            places=None if self.places is None else self.places[rows],
            weight=None if self.weight is None else self.weight[rows],
            spans={name: earlier_of(spans, np.arange(self.series)[rows]) for name, spans in self.spans.items()},
            written={name: texts[rows] for name, texts in self.written.items()},
        )

    def recent(self, rows: np.ndarray, periods: int) -> Self:
        """The last `periods` periods of the series `rows`, of a panel that `known_at` gave."""
        part, first = self.select(rows), self.length - periods
        return replace(
            part,
            times=part.times[first:],
            target=part.target[:, first:],
            future={name: values[:, first:] for name, values in part.future.items()},
            past={name: values[:, first:] for name, values in part.past.items()},
        )

    @staticmethod
    def concat(panels: Sequence["Panel"]) -> "Panel":
        """The series of panels that share one grid, in turn."""
        first = panels[0]
        if len(panels) == 1:
            return first
        starts = np.cumsum([0, *(panel.series for panel in panels[:-1])], dtype=np.int32)
        places = [panel.places for panel in panels if panel.places is not None]
        weight = [panel.weight for panel in panels if panel.weight is not None]
        masked = [panel.masked for panel in panels if panel.masked is not None]
        presence = [panel.presence for panel in panels if panel.presence is not None]
        return replace(
            first,
            ids=pd.concat([panel.ids for panel in panels], ignore_index=True),
            static=pd.concat([panel.static for panel in panels], ignore_index=True),
            target=np.concatenate([panel.target for panel in panels]),
            future={name: np.concatenate([panel.future[name] for panel in panels]) for name in first.future},
            past={name: np.concatenate([panel.past[name] for panel in panels]) for name in first.past},
            masked=np.concatenate(masked) if masked else None,
            earlier={name: _in_turn([panel.earlier[name] for panel in panels], starts) for name in first.earlier},
            presence=np.concatenate(presence) if presence else None,
            places=np.concatenate(places) if places else None,
            weight=np.concatenate(weight) if weight else None,
            spans={name: _in_turn([panel.spans[name] for panel in panels], starts) for name in first.spans},
            written={name: np.concatenate([panel.written[name] for panel in panels]) for name in first.written},
        )


def _in_turn(parts: list[np.ndarray], starts: np.ndarray) -> np.ndarray:
    """The records of several panels as those of one, in which the series of each begin at `starts`."""
    records = np.concatenate(parts)
    records["series"] += np.repeat(starts, [len(part) for part in parts])
    return records


def earlier_of(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The EARLIER or SPAN records, sorted by series, of the series `rows`, which are numbered anew."""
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


def series_names(ids: pd.DataFrame, separator: str = " / ") -> np.ndarray:
    """One text per row of id columns. The default separator is for people to read."""
    if ids.columns.empty:
        return np.full(len(ids), "the series", object)
    first, *others = (ids[column].astype(str) for column in ids)
    return (first.str.cat(others, sep=separator) if others else first).to_numpy()
