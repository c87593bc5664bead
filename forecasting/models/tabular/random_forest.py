"""A quantile random forest, grown in XGBoost's forest mode so that it also runs on CUDA."""

from functools import partial

import numpy as np
import torch

from forecasting.models.contract import Problem, State
from forecasting.models.features.inputs import predict_windows
from forecasting.models.features.sampler import Sampler
from forecasting.models.parameters import ForestParameters
from forecasting.models.tabular.ridge import fit_ridge
from forecasting.models.tabular.trees import STEPS, Leaves, TrainingRows, fit_leaves, with_residuals
from forecasting.panel.panel import Panel

_ROWS = 40_000
"""At an effort of 1."""
_LEAF_OBSERVATIONS = 20
"""The least rows in a leaf. Where the draw repeats observations, a leaf needs more rows to hold as many."""


def fit(panel: Panel, problem: Problem, parameters: ForestParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    budget = parameters.rows or sampler.affordable(_ROWS * problem.effort**0.7)
    examples = sampler.draw_rows(budget, STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    rows = TrainingRows.of(examples, ridge)
    leaf = _LEAF_OBSERVATIONS * max(1, len(rows.weight) / sampler.observations) ** 0.75
    leaves = fit_leaves(rows, parameters.trees, parameters.depth, leaf, parameters.seed, centred=False)
    return sampler.to_state() | leaves | {"ridge": ridge.cpu().numpy()}


def predict(state: State, panel: Panel, problem: Problem, parameters: ForestParameters, device: str) -> np.ndarray:
    ridge = torch.tensor(state["ridge"], device=device)
    quantiles_of = partial(with_residuals, ridge=ridge, residuals_of=Leaves(state, device))
    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
