"""A pretrained member costs more than all others together. It is backtested on a sample, and weighed against them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forecasting.forecaster.ensemble import blend, choose_weights, prior_weights
from forecasting.forecaster.evidence import Evidence
from forecasting.models.contract import Problem
from forecasting.models.families import find_family
from forecasting.models.neural.chronos_budget import choose_budget
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

BacktestSample = tuple[tuple[int, ...], ...]
"""For each cutoff, the rows of the series that are forecast from it."""

_BACKTEST_TOKENS = 18_000
"""About half a minute of two cores in float32."""
_FEWEST_GROUP_FORECASTS = 3
_SHARE, _INTERMITTENT_SHARE = 0.5, 0.3
"""Of the ensemble, before any evidence. On intermittent data Chronos' upper quantiles, and so its mean, run high."""
_SHARE_FIRMNESS = 6
"""That share yields to a backtest less than other weights do: a window that goes against Chronos seldom repeats."""


def choose_backtest_sample(history: Panel, problem: Problem, cutoffs: int, pipeline: Pipeline) -> BacktestSample | None:
    """Whole groups of series, which take turns over the cutoffs, the last included. None stands for everything.

    A hierarchy is reconciled at each cutoff, which takes the forecasts of all its series.
    """
    if pipeline.backtest.windows or pipeline.hierarchy or pipeline.device == "cuda":
        return None
    budget = choose_budget(history, problem)
    groups = [budget.groups[position] for position in np.random.default_rng(0).permutation(len(budget.groups))]
    turns = max(_FEWEST_GROUP_FORECASTS, _BACKTEST_TOKENS * len(groups) // budget.tokens)
    if turns >= len(groups) * cutoffs:
        return None
    rows: list[list[int]] = [[] for _ in range(cutoffs)]
    for turn in range(turns):
        rows[-1 - turn * cutoffs // turns] += groups[turn % len(groups)].tolist()
    return tuple(tuple(sorted(at_cutoff)) for at_cutoff in rows)


def weigh_members(
    families: Sequence[str], everywhere: Evidence, in_sample: Evidence, problem: Problem, pipeline: Pipeline
) -> np.ndarray:
    """The members' weights. The others are blended on the whole backtest, and that blend meets the pretrained ones."""

    def weigh(evidence: Evidence, quantiles: np.ndarray, prior: np.ndarray, firmness: float = 1) -> np.ndarray:
        evidence = replace(evidence.weighted(), quantiles=quantiles)
        return choose_weights(evidence, prior / prior.sum(), pipeline.metric, pipeline.horizon, firmness)

    prior = prior_weights(families, problem)
    pretrained = np.array([find_family(family).pretrained for family in families])
    if pretrained.all() or not pretrained.any():
        evidence = in_sample if pretrained.any() else everywhere
        return weigh(evidence, evidence.quantiles, prior)

    others = weigh(everywhere, everywhere.quantiles[:, ~pretrained], prior[~pretrained])
    blended = blend(list(in_sample.quantiles[:, ~pretrained].swapaxes(0, 1)), others.tolist())
    # Beside a few weak members, such as the baseline alone, its family's prior gives it more.
    share = max(prior[pretrained].sum(), _INTERMITTENT_SHARE if problem.dormant_scale else _SHARE)
    shares = weigh(
        in_sample,
        np.concatenate([blended[:, None], in_sample.quantiles[:, pretrained]], axis=1),
        np.array([1 - share, *(share * prior[pretrained] / prior[pretrained].sum())]),
        _SHARE_FIRMNESS,
    )
    weights = np.empty(len(families))
    weights[~pretrained], weights[pretrained] = shares[0] * others, shares[1:]
    return weights
