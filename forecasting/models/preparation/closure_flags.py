"""Values of future covariates that have always meant a target of zero, such as `shut` = 1 or `open` = 0.

Such periods are hidden from every family, and forecast as zero.
"""

from dataclasses import replace
from math import log
from typing import NamedTuple, Self

import numpy as np

from forecasting.models.contract import State, pack
from forecasting.panel.panel import Panel
from forecasting.records import Record

_CHANCE = 1e-5
"""The zeros under a flag must be less likely than this, by how often the series is zero without it."""
_EXCEPTIONS = 0.02
"""Under the flag, the target may be other than zero at this share of its usual rate."""
_MOST_LABELS = 32
"""Of a column of text, the labels that are commonest among the zeros are tried."""


class _Flag(Record):
    column: str
    value: float
    shared: bool
    """It held across the series, and so also holds for one whose own history does not show it."""


class _Evidence(NamedTuple):
    """Each (series,)."""

    exceptions: np.ndarray
    """The flagged values other than zero, beyond those allowed."""
    log_chance: np.ndarray

    @classmethod
    def of(cls, target: np.ndarray, flagged: np.ndarray) -> Self:
        seen, zero = ~np.isnan(target), target == 0
        marked, ordinary = seen & flagged, seen & ~flagged
        usual_rate = (ordinary & ~zero).sum(1) / np.maximum(ordinary.sum(1), 1)
        exceptions = (marked & ~zero).sum(1) - _EXCEPTIONS * usual_rate * marked.sum(1)
        # Zeros come in runs, as when a product is out of stock. So each has the chance that its predecessor gives it.
        log_chance, after_zero = np.zeros(len(target)), np.pad(zero[:, :-1], ((0, 0), (1, 0)))
        for kind in (after_zero, ~after_zero):
            chance = ((ordinary & kind & zero).sum(1) + 0.5) / ((ordinary & kind).sum(1) + 1)
            log_chance += (marked & kind & zero).sum(1) * np.log(chance)
        return cls(exceptions, log_chance * (usual_rate > 0))

    def convinces(self) -> np.ndarray:
        return (self.exceptions <= 0) & (self.log_chance < log(_CHANCE))


class ClosureFlags(Record):
    flags: tuple[_Flag, ...] = ()

    @classmethod
    def learn(cls, panel: Panel) -> Self:
        flags, zero = [], panel.target == 0
        for column, values in panel.future.items() if zero.any() else ():
            history, candidates = values[:, : panel.length], [0.0, 1.0]
            if column in panel.categorical:
                codes, counts = np.unique(history[zero], return_counts=True)
                candidates = codes[np.argsort(-counts, kind="stable")[:_MOST_LABELS]].tolist()
            for value in candidates:
                if ((flagged := history == value) & zero).any():
                    each = _Evidence.of(panel.target, flagged)
                    shared = bool(_Evidence(each.exceptions.sum(), each.log_chance.sum()).convinces())
                    if shared or each.convinces().any():
                        flags.append(_Flag(column=column, value=value, shared=shared))
        return cls(flags=tuple(flags))

    def apply(self, panel: Panel) -> tuple[Panel, np.ndarray]:
        """The panel without its closed periods, and the closed steps (series, reach). Each series has the last word."""
        if not self.flags:
            return panel, np.zeros((panel.series, len(panel.times) - panel.length), bool)
        closed = np.zeros((panel.series, len(panel.times)), bool)
        for flag in self.flags:
            flagged = panel.future[flag.column] == flag.value
            own = _Evidence.of(panel.target, flagged[:, : panel.length])
            closed |= flagged & (own.exceptions <= 0 if flag.shared else own.convinces())[:, None]
        target = np.where(closed[:, : panel.length], np.nan, panel.target)
        return replace(panel, target=target), closed[:, panel.length :]

    def to_state(self) -> State:
        return {"closure_flags": pack(self.model_dump_json().encode())} if self.flags else {}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.model_validate_json(state["closure_flags"].tobytes()) if "closure_flags" in state else cls()
