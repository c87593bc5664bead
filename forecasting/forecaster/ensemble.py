"""The weights with which the members' quantiles are averaged."""

from collections.abc import Sequence

import numpy as np

from forecasting.forecaster.evidence import Evidence
from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.families import find_family

_SMALLEST = 0.04
_ROUNDS = 40
_PULL = 0.05


def prior_weights(families: Sequence[str], problem: Problem) -> np.ndarray:
    """The weights before any evidence, which sum to 1. The candidates of one family share its prior."""
    prior = np.array([find_family(family).prior(problem) / families.count(family) for family in families])
    return prior / prior.sum()


def choose_weights(evidence: Evidence, prior: np.ndarray, metric: str, horizon: int) -> np.ndarray:
    """Weights that sum to 1: the least pinball loss, pulled toward the prior as far as the evidence is thin."""
    weights = prior
    if len(prior) > 1 and len(evidence.truth):
        columns = [MEDIAN] if metric in ("mase", "mae", "smape", "mape") else [2, 4, MEDIAN, 8, 10]
        quantiles = np.maximum(evidence.quantiles[..., columns], evidence.floor[:, None, None])
        errors = (evidence.truth[:, None, None] - quantiles) * evidence.weight[:, None, None]
        errors = errors.swapaxes(0, 1).reshape(len(prior), -1)
        # In units of the best member's usual error, which a few wild ones must not set.
        sizes = np.abs(errors)
        usual = np.minimum(sizes, 8 * sizes.mean(1).min()).mean(1).min()
        errors = (errors / (usual + 1e-9 * sizes.mean() + 1e-300)).astype(np.float32)
        levels = np.tile(np.array(LEVELS, np.float32)[columns], len(evidence.truth))
        pull, logits = _PULL * evidence.relative_variance(horizon), np.zeros(len(prior))
        for _ in range(_ROUNDS):
            blend = weights.astype(np.float32) @ errors
            gradient = 2 * errors @ (levels - (blend < 0)) / len(levels)
            gradient -= weights @ gradient
            pace = min(8.0, 1 / (np.abs(weights * gradient).sum() * 4 + 1e-9))
            logits = (logits - (pace * gradient).clip(-1, 1)) / (1 + pace * pull)
            weights = prior * np.exp(logits - logits.max())
            weights /= weights.sum()
    weights = np.where(weights < min(_SMALLEST, weights.max()), 0, weights)
    return weights / weights.sum()


def blend(members: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """The weighted mean. Members that agree give exactly their value."""
    first, *others = ((member, weight) for member, weight in zip(members, weights, strict=True) if weight)
    total = first[0].copy()
    for member, weight in others:
        total += weight * (member - first[0])
    return total
