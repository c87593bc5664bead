"""How the errors of a series' steps go together: a Gaussian copula, whose correlation is a mix of a few patterns.

An error is taken as a normal score: the truth's place in its step's distribution, as a standard normal value.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from forecasting.records import Record

PATHS = 1000
"""Totals are read from this many sample paths."""

_FADING = {"independent": 0.02, "fades_in_1": 1, "fades_in_4": 4, "fades_in_16": 16, "fades_in_64": 64}
"""Patterns in which the correlation falls by a factor of e within so many steps."""
_WANDERING = {"reverting_walk": 2, "random_walk": 0.5, "constant": 0}
"""Patterns in which the steps i and j > i have the correlation i / j, to this power."""
_PATTERNS = (*_FADING, *_WANDERING, "cancelling")
"""In the last, each step takes back an error of the step before, as when an order comes a day early."""
_PRIOR = {"independent": 0.35, "fades_in_1": 0.1, "fades_in_4": 0.2, "random_walk": 0.25, "constant": 0.1}
"""The shares before any evidence: about the mean of those learned on a dozen public sets."""
_PRIOR_SUMS = 2
"""The prior counts as much as this many observed sums."""
_FIRM, _FAINT = 30, 0.15
"""Weights in the least squares: of what must hold, and of the prior, which only settles what the data leaves open."""


class Aim(NamedTuple):
    """The variance that sums of scores should have."""

    by_pattern: np.ndarray
    """What each pattern alone would give."""
    variance: float
    weight: float = 1


def _clocks(steps: np.ndarray) -> np.ndarray:
    """(patterns but the last, *steps.shape). Two steps have the correlation exp(-d), where d is their distance here."""
    fading = [steps / length for length in _FADING.values()]
    return np.stack([*fading, *(power * np.log1p(steps) for power in _WANDERING.values())])


def pattern_variances(steps: np.ndarray) -> np.ndarray:
    """(patterns, ...): the variance of the sum of the scores of the successive `steps` on the last axis."""
    clocks = _clocks(steps)
    with_earlier_steps = np.exp(np.logaddexp.accumulate(clocks, axis=-1)[..., :-1] - clocks[..., 1:])
    variances = steps.shape[-1] + 2 * with_earlier_steps.sum(axis=-1)
    return np.concatenate([variances, np.ones_like(variances[:1])])


def evenly_normal(values: np.ndarray) -> np.ndarray:
    """Standard normal values at evenly spaced levels, in the order of `values` along the last axis."""
    from scipy.special import ndtri

    count = values.shape[-1]
    even = np.empty(values.shape)
    np.put_along_axis(even, values.argsort(axis=-1), ndtri((np.arange(count) + 0.5) / count), axis=-1)
    return even


def _observed_aim(scores: np.ndarray, steps: np.ndarray, passed: np.ndarray) -> Aim | None:
    """From the sums of the scores over each row of `steps`, drawn toward the prior as far as there are few of them."""
    blocks = scores[:, :, steps][:, passed[:, steps[:, -1]]]
    counts, sums, squares = (~np.isnan(blocks)).sum(-1), np.nansum(blocks, -1), np.nansum(blocks**2, -1)
    pairs, length = (counts * (counts - 1)).sum(), steps.shape[1]
    if not pairs or not squares.any():
        return None
    correlation = (sums**2 - squares).sum() / pairs / (squares.sum() / counts.sum())
    observed = np.clip(length + length * (length - 1) * correlation, 1, length**2)
    by_pattern, evidence = pattern_variances(steps).mean(axis=1), np.count_nonzero(counts > 1)
    trust = evidence / (evidence + _PRIOR_SUMS)
    return Aim(by_pattern, observed**trust * (by_pattern @ StepDependence().weights) ** (1 - trust))


def observed_aims(scores: np.ndarray, passed: np.ndarray) -> list[Aim]:
    """How much the sums of 2, 4, 8 and more steps varied: the first such steps, and the later ones.

    `scores` is (series, cutoffs, horizon), NaN where unknown. `passed` is (cutoffs, horizon): whether a step is over.
    """
    horizon, aims = scores.shape[-1], []
    for length in sorted({min(2**power, horizon) for power in range(1, horizon.bit_length() + 1)}):
        steps = np.arange(horizon // length * length).reshape(-1, length)
        aims += [_observed_aim(scores, part, passed) for part in (steps[:1], steps[1:]) if len(part)]
    return [aim for aim in aims if aim is not None]


class StepDependence(Record):
    """The share of the scores' variance that follows each pattern."""

    shares: dict[str, float] = _PRIOR

    @classmethod
    def nearest(cls, aims: Sequence[Aim]) -> Self:
        """The mix that misses the `aims` by the least relative error."""
        from scipy.optimize import nnls

        count = len(_PATTERNS)
        sum_to_one = Aim(np.ones(count), 1, _FIRM)
        rows = [aim.weight * aim.by_pattern / aim.variance for aim in (*aims, sum_to_one)]
        wanted = [*(aim.weight for aim in (*aims, sum_to_one)), *(_FAINT * cls().weights)]
        shares = nnls(np.vstack([*rows, _FAINT * np.eye(count)]), np.array(wanted), maxiter=100 * count)[0]
        return cls(shares={name: share for name, share in zip(_PATTERNS, shares / shares.sum(), strict=True) if share})

    @property
    def weights(self) -> np.ndarray:
        """The shares of all patterns, in their order."""
        return np.array([self.shares.get(name, 0.0) for name in _PATTERNS])

    def variance(self, steps: range) -> float:
        """Of the sum of the scores of `steps`."""
        return float(pattern_variances(np.array(steps)) @ self.weights)

    def draw(self, horizon: int, paths: int = PATHS, seed: int = 0) -> np.ndarray:
        """(horizon, paths) of scores. Each step's are spread evenly, so that few paths give its distribution well."""
        random, sizes = np.random.default_rng(seed), np.sqrt(self.weights)
        kept = np.exp(-np.diff(_clocks(np.arange(horizon)), axis=1, prepend=-np.inf))[..., None]
        scores, lasting, owed = np.empty((horizon, paths)), np.zeros((len(kept), paths)), random.standard_normal(paths)
        for step in range(horizon):
            news = random.standard_normal((len(_PATTERNS), paths))
            lasting = kept[:, step] * lasting + np.sqrt(1 - kept[:, step] ** 2) * news[:-1]
            cancelling, owed = (news[-1] - owed) / np.sqrt(2), news[-1]
            scores[step] = (sizes[:-1, None] * lasting).sum(axis=0) + sizes[-1] * cancelling
        return evenly_normal(scores)
