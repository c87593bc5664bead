"""The last value seen at the same phase of the season, with the intervals of a seasonal random walk."""

import numpy as np

from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.levels import normal_scores
from forecasting.models.preparation.limits import give_width
from forecasting.models.preparation.series_seasons import clear_seasons
from forecasting.panel.panel import Panel


def _last_seen(values: np.ndarray) -> np.ndarray:
    """The last value that is not missing along axis 1."""
    back = np.isnan(values[:, ::-1]).argmin(axis=1, keepdims=True)
    return np.take_along_axis(values[:, ::-1], back, axis=1)[:, 0]


def _deviation(target: np.ndarray, lag: int) -> np.ndarray:
    """The root mean square of the changes over `lag` periods; 0 where there is none."""
    changes = target[:, lag:] - target[:, :-lag]
    return np.sqrt(np.nansum(changes**2, axis=1) / np.maximum((~np.isnan(changes)).sum(axis=1), 1))


def repeat_season(target: np.ndarray, season: int, reach: int) -> np.ndarray:
    """(series, reach): the point forecast. A phase never seen gets the last value; a series never seen, NaN."""
    padded = np.pad(target, ((0, 0), (-target.shape[1] % season, 0)), constant_values=np.nan)
    cycle = _last_seen(padded.reshape(len(target), padded.shape[1] // season, season))
    return np.where(np.isnan(cycle), _last_seen(target)[:, None], cycle)[:, np.arange(reach) % season]


def _random_walk(target: np.ndarray, season: int, reach: int) -> np.ndarray:
    deviation = _deviation(target, season)
    if (unknown := deviation == 0).any():
        short = unknown & ((~np.isnan(target)).sum(axis=1) <= season)
        deviation[short] = _deviation(target[short], 1)
    width = deviation[:, None] * np.sqrt(np.arange(reach) // season + 1)
    return repeat_season(target, season, reach)[..., None] + width[..., None] * normal_scores(LEVELS)


def predict(state: State, panel: Panel, problem: Problem, parameters: object, device: str) -> np.ndarray:
    seasons = clear_seasons(panel.target, problem)
    quantiles = np.empty((panel.series, problem.reach, len(LEVELS)))
    for season in np.unique(seasons):
        quantiles[seasons == season] = _random_walk(panel.target[seasons == season], season, problem.reach)
    if problem.limited:
        give_width(quantiles, panel.target, problem.nonnegative)
    return quantiles
