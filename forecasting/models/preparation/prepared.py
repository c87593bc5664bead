"""A panel as a family sees it, and the way back from its forecasts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.preparation.accidents import without_accidents
from forecasting.models.preparation.limits import give_width, limit_tails, match_starts
from forecasting.models.preparation.rescaling import Rescaling
from forecasting.models.preparation.series_seasons import removed_seasons
from forecasting.panel.panel import Panel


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
        target = without_accidents(panel, problem) if problem.accident_block else panel.target.copy()
        rescalings = []
        if problem.keeps_signs and problem.log_offset is not None:
            rescalings.append(Rescaling.made_positive(target))
            rescalings[-1].apply(target)
        seasons = removed_seasons(target, problem)
        for season in np.unique(seasons[seasons > 0]):
            shorter = problem.season if season in (problem.removed_season, problem.dominant_season) else 1
            rescalings.append(Rescaling.without_season(target, np.flatnonzero(seasons == season), season, shorter))
            rescalings[-1].apply(target)
        return cls(replace(panel, target=target), shown_problem(problem), tuple(rescalings), panel.target)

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
