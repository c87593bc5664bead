"""The weights with which the members' quantiles are averaged."""

from collections.abc import Sequence

import numpy as np

from forecasting.evaluation.evidence import Evidence
from forecasting.models.contract import LEVELS, MEDIAN

_PRIOR = {
    "seasonal_naive": 0.02,
    "prophet": 0.1,
    "linear": 0.3,
    "theta": 0.25,
    "ets": 0.25,
    "arima": 0.2,
    "lstm": 1.5,
    "gru": 1.5,
    "chronos": 2.5,
}
_SMALLEST = 0.04
_ROUNDS = 40
_PULL = 0.01


def choose_weights(evidence: Evidence, families: Sequence[str], metric: str, horizon: int) -> np.ndarray:
    """Weights that sum to 1: the least pinball loss, pulled toward a prior as far as the evidence is thin."""
    prior = np.array([_PRIOR.get(family, 1.0) for family in families])
    weights = prior = prior / prior.sum()
    if len(families) > 1 and len(evidence.truth):
        columns = [MEDIAN] if metric in ("mase", "mae", "smape", "mape") else [2, 4, MEDIAN, 8, 10]
        quantiles = np.maximum(evidence.quantiles[..., columns], evidence.floor[:, None, None])
        errors = (evidence.truth[:, None, None] - quantiles) * evidence.weight[:, None, None]
        errors = errors.swapaxes(0, 1).reshape(len(families), -1)
        errors = (errors / (np.abs(errors).mean(1).min() + 1e-9 * np.abs(errors).mean() + 1e-300)).astype(np.float32)
        levels = np.tile(np.array(LEVELS, np.float32)[columns], len(evidence.truth))
        trust = evidence.trust(horizon)
        pull, logits = _PULL * (1 - trust) / trust, np.zeros(len(prior))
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
