"""From quantiles at some levels to those at others, and to the mean. The last axis holds the levels."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from forecasting.models.contract import LEVELS


def normal_scores(levels: Sequence[float]) -> np.ndarray:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


def interpolate(quantiles: np.ndarray, given: Sequence[float], wanted: Sequence[float]) -> np.ndarray:
    """Straight lines between the normal scores of the levels, continued beyond the outermost."""
    if set(wanted) <= set(given):
        return quantiles[..., [given.index(level) for level in wanted]]
    if len(given) == 1:
        return quantiles.repeat(len(wanted), axis=-1)
    known, scores = normal_scores(given), normal_scores(wanted)
    left = (np.searchsorted(known, scores, side="right") - 1).clip(0, len(known) - 2)
    share = (scores - known[left]) / (known[left + 1] - known[left])
    between = quantiles[..., left] + share * (quantiles[..., left + 1] - quantiles[..., left])
    return np.maximum.accumulate(between, axis=-1)


def _shares() -> np.ndarray:
    """The probability that each of LEVELS stands for."""
    levels = np.array(LEVELS)
    return np.diff([0, *(levels[1:] + levels[:-1]) / 2, 1])


def expectation(quantiles: np.ndarray) -> np.ndarray:
    """The mean of a distribution given at LEVELS: the area under its quantile function."""
    lowest = quantiles[..., 0]
    return lowest + np.einsum("...l,l", quantiles - lowest[..., None], _shares())


def mean_deviation(quantiles: np.ndarray) -> np.ndarray:
    """The expected distance from the median, of a distribution given at LEVELS."""
    return np.einsum("...l,l", quantiles, _shares() * np.sign(np.array(LEVELS) - 0.5)).clip(min=0)


def central_width(quantiles: np.ndarray) -> np.ndarray:
    """The width of the 80% interval of a distribution given at LEVELS."""
    return quantiles[..., LEVELS.index(0.9)] - quantiles[..., LEVELS.index(0.1)]


def pinball(truth: np.ndarray, quantiles: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Twice the pinball loss, averaged over the levels on the last axis."""
    errors = truth[..., None] - quantiles
    tilt = (2 * np.array(levels) - 1).astype(errors.dtype)
    return (np.einsum("...l->...", np.abs(errors)) + np.einsum("...l,l", errors, tilt)) / len(levels)
