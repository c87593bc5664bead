"""Tells the level of a forecast from what its seasons add."""

from collections.abc import Iterable

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.preparation.profile import phases_of
from forecasting.models.preparation.rescaling import Rescaling

_FEWEST_CYCLES = 4 / 3
"""A shorter history shows no profile."""


def _seasons(problem: Problem) -> list[float]:
    """Shortest first. Of 52 and 52.18 weeks, the latter."""
    given = (
        problem.season,
        *problem.long_seasons,
        problem.smooth_season,
        problem.dominant_season,
        problem.removed_season,
    )
    return sorted({round(season): season for season in given if season and season > 1}.values())


def _cycle_means(mean: np.ndarray, cycle: int) -> np.ndarray:
    """The mean of the cycle around each step. Near the ends, that of the nearest whole cycle, moved by the trend."""
    sums, counts = (np.pad(part.cumsum(axis=1), ((0, 0), (1, 0))) for part in (np.nan_to_num(mean), ~np.isnan(mean)))
    means = (sums[:, cycle:] - sums[:, :-cycle]) / np.maximum(counts[:, cycle:] - counts[:, :-cycle], 1)
    steps, last = np.arange(mean.shape[1]), means.shape[1] - 1
    starts = (steps - cycle // 2).clip(0, last)
    trend = (means[:, -1:] - means[:, :1]) / max(last, 1)
    return np.asarray(means[:, starts] + trend * (steps - starts - (cycle - 1) / 2))


def level_of(mean: np.ndarray, history: np.ndarray, problem: Problem, gap: int) -> np.ndarray:
    """The forecast `mean` (series, horizon), which is NaN on closed steps, without its seasons.

    A season that fits into the horizon is averaged out of the forecast itself. A longer one is known only from the
    `history` (series, periods).
    """
    horizon, history, shorter, cycle = mean.shape[1], history.copy(), 1, 1
    rows = np.flatnonzero(~np.isnan(history).all(axis=1))
    level = mean.copy()
    for season in _seasons(problem):
        if round(season) <= horizon:
            cycle = shorter = round(season)
        elif len(rows) and history.shape[1] >= _FEWEST_CYCLES * season:
            profile = Rescaling.without_season(history, rows, season, shorter)
            profile.apply(history)
            phases = phases_of(gap + np.arange(horizon), season)
            level[rows] = (level[rows] - profile.shift[:, phases]) / profile.factor[:, phases]
            shorter = round(season)
    return _cycle_means(level, cycle) if cycle > 1 else level


def without_covariates(history: np.ndarray, effects: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The `history` less the covariates' effects, so that the weather or a yearly fair is not taken for a season too.

    Each of `effects` pairs a covariate's departures in all periods with its effect in the last ones, which are the
    forecast's. It is taken to have acted in the same proportion before.
    """
    for departures, effect in effects:
        ahead = departures[:, -effect.shape[1] :]
        squares = (ahead**2).sum(axis=1, keepdims=True)
        slopes = (effect * ahead).sum(axis=1, keepdims=True) / np.where(squares > 0, squares, np.inf)
        # Beyond the departures that the forecast has, the proportion is only a guess.
        largest = np.abs(ahead).max(axis=1, keepdims=True)
        history = history - slopes * departures[:, : history.shape[1]].clip(-largest, largest)
    return history
