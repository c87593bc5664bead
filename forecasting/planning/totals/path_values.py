"""Between normal scores and values. A distribution is given at FINE_LEVELS, and is straight between their scores."""

from collections.abc import Sequence

import numpy as np

from forecasting.models.contract import FINE_LEVELS, Forecast
from forecasting.models.levels import expectation, normal_scores
from forecasting.planning.totals.step_dependence import evenly_normal

_SCORES = normal_scores(FINE_LEVELS)
_BATCH = 128
"""Series are summed so many at a time, which keeps their paths in the processor's cache."""
_MEAN_SLACK = 1.1
"""A step's paths may average this many times its mean before they are scaled down."""


def path_distribution(forecast: Forecast) -> np.ndarray:
    """(series, horizon, FINE_LEVELS): what the paths of `forecast` follow.

    Most of the mean of intermittent demand lies in the upper tail. A tail that is too long does little harm to a
    step's quantiles, but would move a whole total away from its mean. So it is held to the mean.
    """
    distribution = forecast.distribution
    assert distribution is not None, "A pipeline with totals keeps it."
    average, allowed = expectation(distribution[..., 1:-1]), _MEAN_SLACK * forecast.mean
    too_high = (distribution[..., 0] >= 0) & (average > allowed) & (allowed >= 0)
    return distribution * np.divide(allowed, average, out=np.ones_like(average), where=too_high)[..., None]


def place_among_levels(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each score, the position of the level below it, and its share of the way to the next."""
    position = np.interp(scores, _SCORES, np.arange(len(_SCORES)))
    below = position.astype(np.intp).clip(max=len(_SCORES) - 2)
    return below, position - below


def _score_of(distribution: np.ndarray, values: np.ndarray, levels_below: np.ndarray) -> np.ndarray:
    below = (levels_below - 1).clip(0, len(_SCORES) - 2)
    low, high = (np.take_along_axis(distribution, level[..., None], -1)[..., 0] for level in (below, below + 1))
    share = np.divide(values - low, high - low, out=(levels_below > 0).astype(float), where=high > low)
    return np.asarray(_SCORES[below] + share.clip(0, 1) * np.diff(_SCORES)[below])


def truth_scores(distribution: np.ndarray, truth: np.ndarray, whole: bool, within: np.ndarray | float) -> np.ndarray:
    """The normal score of each truth. NaN where it is unknown, or where the forecast was a single value.

    A count, or a value on the floor, stands for a range of levels. `within`, from 0 to 1, chooses among them.
    """
    from scipy.special import ndtr, ndtri

    lowest, highest = (truth - 0.5, truth + 0.5) if whole else (truth, truth)
    first = ndtr(_score_of(distribution, lowest, (distribution < lowest[..., None]).sum(axis=-1)))
    last = ndtr(_score_of(distribution, highest, (distribution <= highest[..., None]).sum(axis=-1)))
    telling = ~np.isnan(truth) & (distribution[..., -1] > distribution[..., 0])
    return np.where(telling, ndtri(first + within * (last - first)), np.nan)


def sum_quantiles(distribution: np.ndarray, scores: np.ndarray, variance: float, levels: Sequence[float]) -> np.ndarray:
    """(series, levels) of the sum over the steps of `distribution`, along the paths `scores` (steps, paths).

    `variance` is what the sums of those scores have in theory. All series follow the same paths, so a sum is linear in
    a series' quantiles, and one sparse product gives it. Unlike a dense one, that rounds alike in batches of any size.
    """
    from scipy.sparse import csr_array

    (steps, paths), sums = scores.shape, scores.sum(axis=0)
    # The luck of the draw would err alike for all series. Spreading the sums evenly takes most of it out.
    below, share = place_among_levels((scores + (np.sqrt(variance) * evenly_normal(sums) - sums) / steps).T)
    below += np.arange(steps) * len(_SCORES)
    entries, columns = np.stack([1 - share, share], -1).ravel(), np.stack([below, below + 1], -1).ravel()
    weights = csr_array((entries, columns, np.arange(paths + 1) * 2 * steps), shape=(paths, steps * len(_SCORES)))

    ranks = (np.array(levels) * paths - 0.5).clip(0, paths - 1)
    lower = ranks.astype(np.intp).clip(max=paths - 2)
    quantiles = np.empty((len(distribution), len(levels)))
    for first in range(0, len(distribution), _BATCH):
        batch = distribution[first : first + _BATCH]
        # Heights above the lowest are summed, so that steps without any doubt give exactly their sum.
        heights = (batch - batch[..., :1]).reshape(len(batch), -1)
        totals = np.ascontiguousarray((weights @ heights.T).T)
        totals.sort(axis=1)
        between = totals[:, lower] + (ranks - lower) * (totals[:, lower + 1] - totals[:, lower])
        quantiles[first : first + _BATCH] = between + np.ascontiguousarray(batch[..., 0]).sum(axis=1)[:, None]
    return quantiles


def as_counts(quantiles: np.ndarray, distribution: np.ndarray) -> np.ndarray:
    """The `quantiles` of the sum of `distribution`, rounded. A sum without any doubt must stay its mean."""
    uncertain = (distribution[..., -1] > distribution[..., 0]).any(axis=1, keepdims=True)
    return np.where(uncertain, quantiles.round(), quantiles)
