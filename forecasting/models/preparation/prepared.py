"""A panel as a family sees it, and the way back from its forecasts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.preparation.accidents import without_accidents
from forecasting.models.preparation.limits import give_width, limit_tails, match_starts
from forecasting.models.preparation.rescaling import Rescaling
from forecasting.models.preparation.series_seasons import removed_seasons
from forecasting.models.recent_results import RecentResults, fingerprint
from forecasting.panel.panel import Panel

_KEPT_BYTES = 64_000_000
"""Every member is shown the same history at each cutoff, so what was found in the latest histories is kept."""
_BYTES_OF_BOOKKEEPING = 250_000
"""Counted for each history, so that only a few hundred are kept where nothing is found."""


def shown_problem(problem: Problem) -> Problem:
    """Without the removed season. What is left of that sums to zero over the cycles, which would mislead a model."""
    if not problem.removed_season:
        return problem
    removed = round(problem.removed_season)
    long_seasons = tuple(season for season in problem.long_seasons if season != removed)
    season = 1 if problem.season == removed else problem.season
    return problem.model_copy(update={"season": season, "long_seasons": long_seasons})


def same_windows(one: Problem, other: Problem) -> bool:
    """Whether a model that was trained under one problem can go on training under the other."""
    fields = {"season", "long_seasons", "removed_season", "context"}
    return one.model_dump(include=fields) == other.model_dump(include=fields)


class _Changes(NamedTuple):
    """What turns a target into the prepared one. It is slow to find, quick to apply, and far smaller than the panel."""

    accidents: tuple[np.ndarray, ...]
    """Their rows and periods."""
    stand_ins: np.ndarray
    """The value that a model sees for each accident."""
    rescalings: tuple[Rescaling, ...]

    def bytes_held(self) -> int:
        arrays = [*self.accidents, self.stand_ins]
        for rescaling in self.rescalings:
            arrays += [rescaling.rows, rescaling.factor, rescaling.shift]
        return _BYTES_OF_BOOKKEEPING + sum(array.nbytes for array in arrays)


_recent_changes = RecentResults(_KEPT_BYTES, _Changes.bytes_held)


def _find_changes(panel: Panel, problem: Problem) -> _Changes:
    """Reads only the panel's target and future covariates, which is what `Prepared.of` keeps the result under."""
    target = without_accidents(panel, problem) if problem.accident_block else panel.target.copy()
    accidents = np.nonzero((target != panel.target) & ~np.isnan(panel.target))
    stand_ins, rescalings = target[accidents], []
    if problem.keeps_signs and problem.log_offset is not None:
        rescalings.append(Rescaling.made_positive(target))
        rescalings[-1].apply(target)
    seasons = removed_seasons(target, problem)
    for season in np.unique(seasons[seasons > 0]):
        shorter = problem.season if season in (problem.removed_season, problem.dominant_season) else 1
        rescalings.append(Rescaling.without_season(target, np.flatnonzero(seasons == season), season, shorter))
        rescalings[-1].apply(target)
    return _Changes(accidents, stand_ins, tuple(rescalings))


@dataclass(frozen=True)
class Prepared:
    panel: Panel
    problem: Problem
    rescalings: tuple[Rescaling, ...] = ()
    history: np.ndarray | None = None
    """The true target, whose range limits the forecasts. None leaves them as they are."""

    @classmethod
    def of(cls, panel: Panel, problem: Problem) -> Self:
        """Without accidents, without the seasons that models cannot learn, and positive where logarithms are taken."""
        key = fingerprint(problem.model_dump_json(), [panel.target, *panel.future.values()])
        changes = _recent_changes.get(key, lambda: _find_changes(panel, problem))
        target = panel.target.copy()
        target[changes.accidents] = changes.stand_ins
        for rescaling in changes.rescalings:
            rescaling.apply(target)
        return cls(replace(panel, target=target), shown_problem(problem), changes.rescalings, panel.target)

    def restore(self, quantiles: np.ndarray) -> np.ndarray:
        """Turn forecasts (series, reach, LEVELS) of the prepared series into those of the true ones, in place."""
        for rescaling in reversed(self.rescalings):
            rescaling.undo(quantiles)
        if self.history is not None and self.problem.limited:
            quantiles.sort(axis=-1)
            limit_tails(quantiles, self.history)
            give_width(quantiles, self.history, self.problem.nonnegative)
        if self.history is not None and self.problem.starts:
            match_starts(quantiles, self.history, self.problem.starts)
        return quantiles
