"""The histories of the nodes, summed shard by shard, in the form in which the models read a series.

Each node is shown as the mean of its series, which lies in the range that the models were fitted on. What is known of
single series, their dates, events and closures, is taken out before they are summed, and put back into the forecast.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from forecasting.models.contract import LEVELS, MEDIAN
from forecasting.models.effects.adjustment import Adjustment
from forecasting.models.member import Member
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.fills import completed
from forecasting.panel.panel import Panel
from forecasting.planning.hierarchy.gaps_in_sums import Usual, block_length, blocks_of_periods, whole_sum
from forecasting.planning.hierarchy.nodes import ModelledNodes, sum_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_MISSING = 0.5
"""A node has no value for a period in which more than this share of it is missing or closed."""


@dataclass(frozen=True)
class Children:
    """Series as their nodes take them in."""

    known: Panel
    """Their ordinary history: without effects, and missing where they were closed."""
    factor: np.ndarray
    """(series, reach): a forecast is the ordinary one times this, plus `shift` (series, reach, LEVELS)."""
    shift: np.ndarray
    closed: np.ndarray
    """(series, reach)."""

    @classmethod
    def of(cls, panel: Panel, known: Panel, adjustment: Adjustment, flags: ClosureFlags) -> Self:
        """`known` is what the models are shown of `panel` at some cutoff, with the `adjustment` taken out."""
        masked = None if panel.masked is None else panel.masked[:, : known.length]
        closed = closed_steps(replace(known, masked=masked))
        known, flagged = flags.apply(known)
        closed |= flagged
        shift = adjustment.put_back(np.zeros((*closed.shape, len(LEVELS))), known.length)
        factor = (adjustment.put_back(np.ones_like(shift), known.length) - shift)[..., MEDIAN]
        factor[closed], shift[closed] = 0, 0
        return cls(known, factor, shift, closed)


def _shared_static(static: pd.DataFrame, members: "csr_array") -> pd.DataFrame:
    """The value that all of a node's series have. Where they differ, the mean of numbers, and no label."""
    columns, starts = {}, members.indptr[:-1]
    for name, column in static.items():
        codes = pd.factorize(column)[0][members.indices]
        shared = np.minimum.reduceat(codes, starts) == np.maximum.reduceat(codes, starts)
        other: np.ndarray | str = ""
        if pd.api.types.is_numeric_dtype(column):
            counts = sum_rows(members, column.notna().to_numpy())
            other = sum_rows(members, column.fillna(0).to_numpy()) / np.where(counts > 0, counts, np.nan)
        columns[name] = column.iloc[members.indices[starts]].reset_index(drop=True).where(shared, other)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(starts)))


class NodeSums:
    """Give it all series in their order, in parts of any size. The result is the same to the last bit."""

    def __init__(self, modelled: ModelledNodes, season: int) -> None:
        self._members, self._counts, self._block = modelled.members, modelled.counts, block_length(season)
        self._static: list[pd.DataFrame] = []
        self._sums: dict[tuple[str, str], np.ndarray] = {}
        self._largest = np.zeros(len(self._counts))
        self._added = 0

    def _accumulate(self, name: str, members: "csr_array", values: np.ndarray, column: str = "") -> None:
        """Each sum goes on from where it stands, series by series, so that the parts do not change its rounding."""
        from scipy.sparse import eye_array, hstack

        sums = self._sums.setdefault((name, column), np.zeros((members.shape[0], *values.shape[1:]), values.dtype))
        if len(touched := np.flatnonzero(np.diff(members.indptr))):
            going_on = hstack([eye_array(len(touched), dtype=np.float32), members[touched]], format="csr")
            terms = np.concatenate([sums[touched], values])
            sums[touched] = (going_on @ terms.reshape(len(terms), -1)).reshape(-1, *values.shape[1:])

    def add(self, children: Children) -> None:
        known = children.known
        members = self._members[:, self._added : self._added + known.series]
        self._added += known.series
        self._static.append(known.static)
        self._like = known.select(np.arange(0))

        missing, usual = np.isnan(known.target), Usual.by_block(known.target, self._block)
        gappy, blocks = np.flatnonzero(missing.any(axis=1)), blocks_of_periods(known.length, self._block)
        self._accumulate("reported", members, np.where(missing, 0, known.target))
        for name, values in usual._asdict().items():
            self._accumulate(name, members, values)
            self._accumulate(f"missing {name}", members[:, gappy], values[gappy][:, blocks] * missing[gappy])

        size = usual.size[:, -1:]
        self._accumulate("factor", members, size * children.factor)
        self._accumulate("shift", members, children.shift)
        for column, values in (known.future | known.past).items():
            if column not in known.categorical:
                values = completed(values)
                weight = size * ~np.isnan(values[:, :1])
                self._accumulate("covariate", members, (weight * np.nan_to_num(values)).astype(np.float32), column)
                self._accumulate("weight", members, weight, column)
        if known.categorical:
            self._take_codes_of_largest(members, known, size[:, 0])

    def _take_codes_of_largest(self, members: "csr_array", known: Panel, size: np.ndarray) -> None:
        """Text has no mean, so a node takes that of its largest series."""
        nodes, series = members.nonzero()
        order = np.lexsort((series, -size[series], nodes))
        nodes, first = np.unique(nodes[order], return_index=True)
        series = series[order[first]]
        larger = size[series] > self._largest[nodes]
        nodes, series = nodes[larger], series[larger]
        self._largest[nodes] = size[series]
        for column, values in (known.future | known.past).items():
            if column in known.categorical:
                codes = self._sums.setdefault(("codes", column), np.zeros((len(self._counts), values.shape[1])))
                codes[nodes] = values[series]

    def history(self, rows: np.ndarray) -> Panel:
        """The ordinary history of the modelled nodes at the positions `rows`, each as the mean of its series."""
        like, blocks = self._like, blocks_of_periods(self._like.length, self._block)

        def sums(name: str, column: str = "") -> np.ndarray:
            return np.asarray(self._sums[name, column][rows])

        def covariate(column: str) -> np.ndarray:
            """The mean of the series' values, weighted by their sizes."""
            if column in like.categorical:
                return sums("codes", column)
            weight = sums("weight", column)
            return np.asarray(sums("covariate", column) / np.where(weight > 0, weight, np.nan))

        everyone = Usual(sums("level")[:, blocks], sums("size")[:, blocks])
        total = whole_sum(sums("reported"), everyone, Usual(sums("missing level"), sums("missing size")), MOST_MISSING)
        return Panel(
            # No series has such an id, so no model takes a node for a series that it has met.
            ids=pd.DataFrame({column: [f"\x1fnode {row}" for row in rows] for column in like.ids}),
            times=like.times,
            frequency=like.frequency,
            target=total / self._counts[rows, None],
            static=_shared_static(pd.concat(self._static, ignore_index=True), self._members[rows]),
            future={column: covariate(column) for column in like.future},
            past={column: covariate(column) for column in like.past},
            categorical=like.categorical,
            calendar=like.calendar,
        )

    @property
    def length(self) -> int:
        return self._like.length

    def predict(self, member: Member, history: Panel, rows: np.ndarray, device: str) -> tuple[np.ndarray, np.ndarray]:
        """Quantiles (nodes, reach, LEVELS) for the `history` of the nodes `rows`, with their series' effects put back.

        Also the steps (nodes, reach) at which they are sound. On a day on which most of a node is usually closed it has
        no history, and the member can only guess.
        """
        # The closures that the member knows have been applied to each series.
        flags = ClosureFlags.from_state(member.state).to_state()
        member = replace(member, state={name: array for name, array in member.state.items() if name not in flags})
        quantiles, failed = member.predict(history, device)
        factor = self._sums["factor", ""][rows] / self._sums["size", ""][rows, -1:]
        quantiles = quantiles * factor[..., None] + self._sums["shift", ""][rows] / self._counts[rows, None, None]
        failed |= np.isnan(history.target).all(axis=1)
        return quantiles, ~failed[:, None] & (factor >= 1 - MOST_MISSING)
