"""Families that correct the ridge's forecast with a point model. A small forest then gives the quantiles."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import Problem, State
from forecasting.models.features.inputs import predict_windows
from forecasting.models.features.sampler import Sampler
from forecasting.models.parameters import TableParameters
from forecasting.models.tabular.trees import STEPS, Leaves, TrainingRows, fit_leaves, with_residuals
from forecasting.panel.panel import Panel

Correction = Callable[[Tensor], Tensor]
"""From the trees' features (rows, n) to a forecast of the ridge's residual (rows,)."""

_ROWS = 20_000
"""At an effort of 1."""
_TREES, _DEPTH = 8, 7
_LEAF_ROWS, _LEAF_OBSERVATIONS = 60, 15
"""A leaf needs this many rows, and about this many distinct observations, to give 13 quantiles."""


def fit_spread(sampler: Sampler, ridge: Tensor, correct: Correction, seed: int) -> State:
    """The rest of the state, given the point model. Newly drawn rows show its errors better than its training rows."""
    problem = sampler.history.problem
    count = sampler.affordable(_ROWS * problem.effort**0.5)
    features, residual, weight = TrainingRows.of(sampler.draw_rows(count, STEPS), ridge)
    correction = correct(features)
    rows = TrainingRows(torch.cat([features, correction[:, None]], 1), residual - correction, weight)
    leaf = max(_LEAF_ROWS, _LEAF_OBSERVATIONS * len(weight) / sampler.observations)
    leaves = fit_leaves(rows, _TREES, _DEPTH, leaf, seed, centred=True)
    return sampler.to_state() | leaves | {"ridge": ridge.cpu().numpy()}


def predict_corrected(
    state: State,
    panel: Panel,
    problem: Problem,
    parameters: TableParameters,
    device: str,
    correct: Correction,
) -> np.ndarray:
    ridge, leaves = torch.tensor(state["ridge"], device=device), Leaves(state, device)

    def residuals_of(features: Tensor) -> Tensor:
        correction = correct(features)[:, None]
        return correction + leaves(torch.cat([features, correction], 1))

    quantiles_of = partial(with_residuals, ridge=ridge, residuals_of=residuals_of)
    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
