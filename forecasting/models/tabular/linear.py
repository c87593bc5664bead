"""The linear baseline: a ridge autoregression with covariates, and the quantiles of its errors by step."""

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import LEVELS, Problem, State
from forecasting.models.features.features import Windows
from forecasting.models.features.sampler import Sampler, predict_windows
from forecasting.models.parameters import TableParameters
from forecasting.models.tabular.ridge import apply_ridge, fit_ridge
from forecasting.panel.panel import Panel

_STEPS = 4


def _width_inputs(windows: Windows) -> Tensor:
    traits = windows.traits[:, None, :5].expand(-1, windows.steps.shape[1], -1)
    return torch.cat([traits, windows.known[..., :2], torch.ones_like(traits[..., :1])], 2).double()


def fit(panel: Panel, problem: Problem, parameters: TableParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    examples = sampler.draw((parameters.rows or 30_000) // min(_STEPS, problem.reach), _STEPS)
    coefficients = fit_ridge(examples, sampler.observations, covariates=True)
    scored = examples.weight > 0
    errors = (examples.target - apply_ridge(coefficients, examples.windows, covariates=True))[scored].double()
    inputs, roots = _width_inputs(examples.windows)[scored], examples.weight[scored].sqrt()
    weighted = inputs * roots[:, None]
    sizes = (errors.abs() + 0.1 * errors.abs().mean() + 1e-6).log()
    gram = weighted.T @ weighted + torch.eye(inputs.shape[1], device=device)
    width = torch.linalg.solve(gram, weighted.T @ (sizes * roots))
    shape = np.quantile(
        (errors / (inputs @ width).exp()).cpu().numpy(),
        LEVELS,
        weights=roots.square().cpu().numpy(),
        method="inverted_cdf",
    )
    learned = {"coefficients": coefficients.cpu().numpy(), "width": width.cpu().numpy(), "shape": shape}
    return sampler.to_state() | learned


def predict(state: State, panel: Panel, problem: Problem, parameters: TableParameters, device: str) -> np.ndarray:
    coefficients, width, shape = (torch.tensor(state[key], device=device) for key in ("coefficients", "width", "shape"))

    def quantiles_of(windows: Windows) -> Tensor:
        centre = apply_ridge(coefficients, windows, covariates=True)
        return centre[..., None] + (_width_inputs(windows) @ width).exp()[..., None] * shape

    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
