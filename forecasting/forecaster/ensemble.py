"""The weights with which the members' quantiles are averaged."""

from collections.abc import Sequence

import numpy as np

from forecasting.forecaster.evidence import Evidence
from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.families import find_family

_SMALLEST = 0.07
"""A member with less weight is dropped, and so costs no time. Among many members, half an equal share is enough."""
_ROUNDS, _LARGEST_STEP = 40, 8.0
"""Of the descent on the weights' logarithms."""
_PULL = 0.12
"""The strength of the pull toward the prior, for evidence of a relative variance of 1."""
_POINT_METRICS = ("mase", "mae", "smape", "mape")
"""They judge only the median."""
_SCORED_LEVELS = [LEVELS.index(level) for level in (0.1, 0.3, 0.5, 0.7, 0.9)]
"""They stand in for all levels under the other metrics."""
_WILD_ERROR = 8
"""In mean errors of the best member."""


def prior_weights(families: Sequence[str], problem: Problem) -> np.ndarray:
    """The weights before any evidence, which sum to 1. The candidates of one family share its prior."""
    prior = np.array([find_family(family).prior(problem) / families.count(family) for family in families])
    return prior / prior.sum()


def choose_weights(evidence: Evidence, prior: np.ndarray, metric: str, horizon: int) -> np.ndarray:
    """Weights that sum to 1: the least pinball loss, pulled toward the prior as far as the evidence is thin."""
    weights = prior
    if len(prior) > 1 and len(evidence.truth):
        columns = [MEDIAN] if metric in _POINT_METRICS else _SCORED_LEVELS
        quantiles = np.maximum(evidence.quantiles[..., columns], evidence.floor[:, None, None])
        errors = (evidence.truth[:, None, None] - quantiles) * evidence.weight[:, None, None]
        errors = errors.swapaxes(0, 1).reshape(len(prior), -1)
        # Errors are taken in units of the best member's mean error, in which wild ones are clipped.
        sizes = np.abs(errors)
        usual = np.minimum(sizes, _WILD_ERROR * sizes.mean(1).min()).mean(1).min()
        errors = (errors / (usual + 1e-9 * sizes.mean() + 1e-300)).astype(np.float32)
        levels = np.tile(np.array(LEVELS, np.float32)[columns], len(evidence.truth))
        pull, logits = _PULL * evidence.relative_variance(horizon), np.zeros(len(prior))
        # Exponentiated gradient descent, which keeps the weights positive. Logits of 0 are the prior.
        for _ in range(_ROUNDS):
            blend = weights.astype(np.float32) @ errors
            gradient = 2 * errors @ (levels - (blend < 0)) / len(levels)
            gradient -= weights @ gradient
            step = min(_LARGEST_STEP, 1 / (np.abs(weights * gradient).sum() * 4 + 1e-9))
            logits = (logits - (step * gradient).clip(-1, 1)) / (1 + step * pull)
            weights = prior * np.exp(logits - logits.max())
            weights /= weights.sum()
    weights = np.where(weights < min(_SMALLEST, 0.5 / len(weights)), 0, weights)
    return weights / weights.sum()


def blend(members: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean. Members that agree give exactly their value."""
    first, *others = ((member, weight) for member, weight in zip(members, weights, strict=True) if weight)
    total = first[0].copy()
    for member, weight in others:
        total += weight * (member - first[0])
    return total
