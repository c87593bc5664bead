"""A quantile random forest, grown in XGBoost's forest mode so that it also runs on CUDA."""

import numpy as np
import torch
from torch import Tensor

from forecasting.data.panel import Panel
from forecasting.models.contract import Problem, State
from forecasting.models.families import ForestParameters
from forecasting.models.features import Windows
from forecasting.models.ridge import fit_ridge
from forecasting.models.trees import STEPS, Leaves, Rows, fit_leaves, table
from forecasting.models.windows import Sampler, predict_windows


def fit(panel: Panel, problem: Problem, parameters: ForestParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    budget = parameters.rows or int(50_000 * problem.effort)
    examples = sampler.draw(budget // min(STEPS, problem.reach), STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    rows = Rows.of(examples, ridge)
    leaf = 20 * max(1, len(rows.weight) / sampler.observations) ** 0.75
    leaves = fit_leaves(rows, parameters.trees, parameters.depth, leaf, parameters.seed, centred=False)
    return sampler.encoding.to_state() | leaves | {"ridge": ridge.cpu().numpy()}


def predict(state: State, panel: Panel, problem: Problem, parameters: ForestParameters, device: str) -> np.ndarray:
    ridge, leaves = torch.tensor(state["ridge"], device=device), Leaves(state, device)

    def quantiles_of(windows: Windows) -> Tensor:
        features, base = table(windows, ridge)
        return (base[:, None] + leaves(features)).unflatten(0, windows.steps.shape)

    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
