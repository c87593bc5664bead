"""Keep a model's quantiles within what each series could do. All of these change (series, reach, LEVELS) in place."""

import numpy as np

from forecasting.models.contract import LEVELS, MEDIAN, Starts
from forecasting.models.levels import expectation, normal_scores
from forecasting.panel.missing import mean_of

_LOW, _HIGH = LEVELS.index(0.1), LEVELS.index(0.9)
_HEADROOM, _SHORT_HEADROOM = 0.25, 4.0
"""A tail may pass a series' record by this share of its range, plus this many ranges times the step over its age."""
_FEWEST_VALUES = 8
"""Fewer say nothing of a series' range."""
_LEAST_DEVIATION = 0.005
"""As a share of the series' mean change."""
_FORESEEN_START = 0.25
"""A median above this share of a first sale shows that the model knows of a start, as from a covariate."""


def limit_tails(quantiles: np.ndarray, target: np.ndarray) -> None:
    """No tail lies far beyond both the series' record and the median. The median itself may go where it likes."""
    lowest, highest = np.fmin.reduce(target, axis=1), np.fmax.reduce(target, axis=1)
    ages = target.shape[1] - np.count_nonzero(np.isnan(target), axis=1)
    # One or two sales say little about the next.
    known = (highest > lowest) & (ages - np.count_nonzero(target == 0, axis=1) >= _FEWEST_VALUES)
    shares = _HEADROOM + _SHORT_HEADROOM * np.arange(1, quantiles.shape[1] + 1) / ages[:, None]
    room = np.where(known, highest - lowest, np.inf)[:, None] * shares
    median = quantiles[..., MEDIAN]
    floor, ceiling = np.minimum(lowest[:, None], median) - room, np.maximum(highest[:, None], median) + room
    np.clip(quantiles, floor[..., None], ceiling[..., None], out=quantiles)


def give_width(quantiles: np.ndarray, target: np.ndarray, nonnegative: bool) -> None:
    """The interval of a series that has ever varied is not a single point, also where it rests on zero."""
    lowest, highest = np.fmin.reduce(target, axis=1), np.fmax.reduce(target, axis=1)
    floor = np.where(nonnegative & (lowest >= 0), 0, -np.inf)
    widths = quantiles[..., _HIGH] - np.maximum(quantiles[..., _LOW], floor[:, None])
    # No change exceeds the range, so only the series that are narrow by that measure need a closer look.
    close = (highest > lowest) & (widths.min(axis=1) < _LEAST_DEVIATION * (highest - lowest))
    deviation = np.zeros(len(target))
    deviation[close] = _LEAST_DEVIATION * mean_of(np.abs(np.diff(target[close])), 1)
    narrow = close[:, None] & (widths < deviation[:, None])
    rows = np.nonzero(narrow)[0]
    part, scores = np.maximum(quantiles[narrow], floor[rows, None]), normal_scores(LEVELS)
    least = part[:, MEDIAN, None] + deviation[rows, None] * scores
    quantiles[narrow] = np.where(scores > 0, np.maximum(part, least), np.minimum(part, least))


def match_starts(quantiles: np.ndarray, target: np.ndarray, starts: Starts) -> None:
    """Give the series that have been zero so far the mean that such series went on to have.

    All of that mean lies in the last few percent of the distribution, which thirteen quantiles cannot resolve.
    """
    rows = np.flatnonzero(~((target > 0) | (target < 0)).any(axis=1))
    still_waiting = (1 - starts.chance) ** np.arange(quantiles.shape[1])
    wanted = still_waiting * starts.chance * starts.first_sale + (1 - still_waiting) * starts.later_mean
    given = quantiles[rows].clip(min=0)
    matched = given * np.minimum(wanted / np.maximum(expectation(given), 1e-300), 1)[..., None]
    top_share = expectation(np.eye(len(LEVELS))[-1])
    matched[..., -1] += (wanted - expectation(matched)).clip(min=0) / top_share
    foreseen = given[..., MEDIAN, None] > _FORESEEN_START * starts.first_sale
    quantiles[rows] = np.where(foreseen, given, matched)
