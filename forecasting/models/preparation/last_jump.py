"""A last value that is unlike all before it: either a spike or the start of a new level."""

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.problem.repetition import is_intermittent
from forecasting.panel.missing import mean_of, median_of
from forecasting.panel.panel import Panel

_LEAD = 3
"""An unheard-of change is this many times a large ordinary one."""
_UNUSUAL_COVARIATE = 2
"""In standard deviations. Such a value of a future covariate may explain what happened, so it is no accident."""
_RECENT_PERIODS, _FEWEST_CHANGES = 120, 12
"""The last value is compared with the changes in this many periods, if there are enough."""
_WANDERING_LAG, _WANDERING_GROWTH = 6, 1.6
"""Changes over six periods are 2.4 times those over one in a random walk, and no larger in noise about a level."""


def is_explained(panel: Panel, row: int, period: int) -> bool:
    """Whether a future covariate of that series is unusual in that period."""
    for covariate in panel.future.values():
        values = covariate[row, : panel.length]
        distances = np.abs(values - mean_of(values))
        if distances[period] > _UNUSUAL_COVARIATE * np.sqrt(mean_of(distances**2)):
            return True
    return False


def limit_last_jumps(target: np.ndarray, panel: Panel, problem: Problem) -> None:
    """Cut an unheard-of last change down to a large ordinary one. The next value will tell if it was a new level."""
    recent = target[:, -_RECENT_PERIODS:]
    if recent.shape[1] < _FEWEST_CHANGES + 2:
        return
    jumps, changes = recent[:, -1] - recent[:, -2], np.abs(np.diff(recent[:, :-1]))
    # The two largest changes may be those into and out of an earlier spike.
    large = np.partition(np.nan_to_num(changes), -3, axis=1)[:, -3]
    for row in np.flatnonzero(
        (np.abs(jumps) > _LEAD * large) & ((~np.isnan(changes)).sum(1) >= _FEWEST_CHANGES)
    ).tolist():
        values, size = target[row], abs(jumps[row])
        if is_intermittent(recent[row]) or _wanders(recent[row, :-1], problem.season):
            continue
        if not _came_before(values, size / _LEAD, problem) and not is_explained(panel, row, panel.length - 1):
            values[-1] = values[-2] + np.sign(jumps[row]) * large[row]


def _wanders(values: np.ndarray, season: int) -> bool:
    """Whether changes last, as those of prices do."""
    one, several, cycle = (
        median_of(np.abs(values[lag:] - values[:-lag])) for lag in (1, _WANDERING_LAG, min(season, len(values) - 1))
    )
    if not one:
        # Mostly flat. Its changes last if it has had any, and they were steps.
        return bool(
            mean_of(np.abs(values[_WANDERING_LAG:] - values[:-_WANDERING_LAG]))
            > _WANDERING_GROWTH * mean_of(np.abs(np.diff(values)))
        )
    return bool((several if season == 1 else np.fmin(several, cycle)) > _WANDERING_GROWTH * one)


def _came_before(values: np.ndarray, size: float, problem: Problem) -> bool:
    """Whether the last value is a return to the recent level, or a change of this size came one season earlier."""
    if abs(values[-1] - median_of(values[-_FEWEST_CHANGES:-1])) < size:
        return True
    for season in {problem.season, *problem.long_seasons, round(problem.removed_season or 1)} - {1}:
        if (np.abs(np.diff(values[-season - 3 : min(-season + 1, -1)])) > size).any():
            return True
    return False
