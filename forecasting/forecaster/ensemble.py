"""How the members' quantiles are averaged, and with which weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forecasting.forecaster.evidence import Evidence
from forecasting.models.contract import LEVELS, MEDIAN, Problem
from forecasting.models.families import find_family
from forecasting.models.levels import central_width, normal_scores

_SMALLEST = 0.07
"""A member with less weight is dropped, and so costs no time. Among many members, half an equal share is enough."""
_ROUNDS, _LARGEST_STEP = 40, 8.0
"""Of the descent on the weights' logarithms."""
_PULL = 0.12
"""The strength of the pull toward the prior, for evidence of a relative variance of 1."""
_POINT_METRICS = ("mase", "mae", "smape", "mape", "wape")
"""They judge only the median."""
_SCORED_LEVELS = [LEVELS.index(level) for level in (0.1, 0.3, 0.5, 0.7, 0.9)]
"""They stand in for all levels under the other metrics."""
_WILD_ERROR = 8
"""In mean errors of the best member."""
_DISAGREEMENT = 3.0
"""The variance of the members' medians counts this many times: they share their data, and so most of their error."""
_SCORES = normal_scores(LEVELS)


class Combined(NamedTuple):
    """The members' forecasts as one. Both are (..., LEVELS)."""

    quantiles: np.ndarray
    for_mean: np.ndarray
    """The quantiles whose expectation is the mean."""


def prior_weights(families: Sequence[str], problem: Problem) -> np.ndarray:
    """The weights before any evidence, which sum to 1. The candidates of one family share its prior."""
    prior = np.array([find_family(family).prior(problem) / families.count(family) for family in families])
    if problem.sums:
        leads = np.array([find_family(family).lead_on_sums / families.count(family) for family in families])
        prior += prior.sum() * leads
    return prior / prior.sum()


def choose_weights(evidence: Evidence, prior: np.ndarray, metric: str, horizon: int, firmness: float = 1) -> np.ndarray:
    """Weights that sum to 1: the least pinball loss, pulled toward the prior as far as the evidence is thin.

    `firmness` multiplies that pull.
    """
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
        pull, logits = firmness * _PULL * evidence.relative_variance(horizon), np.zeros(len(prior))
        # Exponentiated gradient descent, which keeps the weights positive. Logits of 0 are the prior.
        for _ in range(_ROUNDS):
            blend = weights.astype(np.float32) @ errors
            gradient = 2 * (errors @ (levels - (blend < 0))) / len(levels)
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


def combine(
    members: Sequence[np.ndarray], weights: Sequence[float], families: Sequence[str], problem: Problem
) -> Combined:
    """The blend, widened as far as the members' medians disagree: an average of quantiles alone would hide that."""
    quantiles = for_mean = blend(members, weights)
    if np.count_nonzero(weights) == 1:
        return Combined(quantiles, for_mean)

    # The mean of intermittent demand lies in the far upper tail, which a pretrained model puts much too high.
    trusted = np.array(weights) * [not find_family(family).pretrained for family in families]
    if problem.dormant_scale and 0 < np.count_nonzero(trusted) < np.count_nonzero(weights):
        for_mean = blend(members, (trusted / trusted.sum()).tolist())

    variance = sum(
        weight * (member[..., MEDIAN] - quantiles[..., MEDIAN]) ** 2
        for member, weight in zip(members, weights, strict=True)
        if weight
    )
    deviation = central_width(quantiles) / central_width(_SCORES)
    added = np.sqrt(deviation**2 + _DISAGREEMENT * variance) - deviation
    return Combined(quantiles + added[..., None] * _SCORES, for_mean)
