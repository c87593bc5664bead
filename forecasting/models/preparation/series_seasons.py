"""The season that is taken out of each series."""

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.problem.repetition import (
    CLEAR_REPETITION,
    DOMINANT_REPETITION,
    is_intermittent,
    own_seasons,
    repetition,
)

_SEARCHED_CYCLES, _FEWEST_SEARCHED_PERIODS = 8, 120
"""An own season is sought in this many of the longest one's last cycles, and in no fewer periods than this."""


def removed_seasons(target: np.ndarray, problem: Problem) -> np.ndarray:
    """(series,): a season of the series' own, else the problem's removed or dominant one, else 0."""
    seasons = np.full(len(target), problem.removed_season or 0.0)
    if removed := problem.removed_season:
        # Rescaling would blur the zeros of an intermittent series, which only a plain season is worth.
        rows = np.flatnonzero(is_intermittent(target))
        seasons[rows[~(repetition(target[rows], removed, problem.season) > CLEAR_REPETITION)]] = 0
    if dominant := problem.dominant_season:
        seasons[repetition(target, dominant, problem.season) > DOMINANT_REPETITION] = dominant
    if longest := problem.longest_own_season:
        recent = target[:, -max(_SEARCHED_CYCLES * longest, _FEWEST_SEARCHED_PERIODS) :]
        own = own_seasons(recent, longest, problem.season, problem.long_seasons)
        seasons = np.where(own > 0, own, seasons)
    return seasons


def clear_seasons(target: np.ndarray, problem: Problem) -> np.ndarray:
    """(series,): the season to repeat as it stands. It is the short one, unless a removed one is plain to see."""
    seasons, short = removed_seasons(target, problem), problem.season
    if removed := problem.removed_season:
        seasons[(seasons == removed) & ~(repetition(target, removed, short) > CLEAR_REPETITION)] = 0
    # The year of days is 52 weeks here, so that each day gets a value of its own weekday.
    shared = seasons == (problem.removed_season or problem.dominant_season)
    seasons[shared] = short * np.round(seasons[shared] / short)
    return np.where(seasons > 0, seasons, short).astype(int)
