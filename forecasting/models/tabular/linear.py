"""The linear baseline: a ridge autoregression with covariates, and the quantiles of its errors by step."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import LEVELS, Problem, State, pack
from forecasting.models.features.format_1_names import FORMAT_1_WIDTH_TRAITS
from forecasting.models.features.inputs import predict_windows
from forecasting.models.features.sampler import Sampler
from forecasting.models.features.windows import STEP_FEATURES, Windows
from forecasting.models.parameters import TableParameters
from forecasting.models.tabular.ridge import apply_ridge, fit_ridge
from forecasting.panel.panel import Panel

_STEPS = 4
"""Steps drawn per window."""
_ROWS = 30_000
_WIDTH_TRAITS = ("volatility_short", "volatility_long", "volatility_whole", "seasonal_change", "overall_change")
"""With the step, these predict the logarithm of an error's size."""
_SIZE_FLOOR = 0.1
"""This share of the mean error is added to each, so that errors near 0 do not dominate the logarithms."""


def _width_inputs(windows: Windows, trait_names: Sequence[str]) -> Tensor:
    traits = windows.features("traits", trait_names)[:, None].expand(-1, windows.steps.shape[1], -1)
    constant = traits.new_ones((*windows.steps.shape, 1))
    return torch.cat([traits, windows.features("known", STEP_FEATURES), constant], 2).double()


def fit(panel: Panel, problem: Problem, parameters: TableParameters, device: str, start: State | None) -> State:
    """The ridge, a regression for the width of its errors, and the shape of the errors over that width."""
    sampler = Sampler(panel, problem, parameters, device, None)
    examples = sampler.draw_rows(parameters.rows or sampler.affordable(_ROWS), _STEPS)
    coefficients = fit_ridge(examples, sampler.observations, covariates=True)
    scored = examples.weight > 0
    errors = (examples.target - apply_ridge(coefficients, examples.windows, covariates=True))[scored].double()
    inputs, roots = _width_inputs(examples.windows, _WIDTH_TRAITS)[scored], examples.weight[scored].sqrt()
    weighted = inputs * roots[:, None]
    sizes = (errors.abs() + _SIZE_FLOOR * errors.abs().mean() + 1e-6).log()
    gram = weighted.T @ weighted + torch.eye(inputs.shape[1], device=device)
    width = torch.linalg.solve(gram, weighted.T @ (sizes * roots))
    shape = np.quantile(
        (errors / (inputs @ width).exp()).cpu().numpy(),
        LEVELS,
        weights=roots.square().cpu().numpy(),
        method="inverted_cdf",
    )
    learned = {"coefficients": coefficients.cpu().numpy(), "width": width.cpu().numpy(), "shape": shape}
    return sampler.to_state() | learned | {"width_traits": pack(json.dumps(_WIDTH_TRAITS).encode())}


def predict(state: State, panel: Panel, problem: Problem, parameters: TableParameters, device: str) -> np.ndarray:
    coefficients, width, shape = (torch.tensor(state[key], device=device) for key in ("coefficients", "width", "shape"))
    traits = json.loads(state["width_traits"].tobytes()) if "width_traits" in state else FORMAT_1_WIDTH_TRAITS

    def quantiles_of(windows: Windows) -> Tensor:
        centre = apply_ridge(coefficients, windows, covariates=True)
        return centre[..., None] + (_width_inputs(windows, traits) @ width).exp()[..., None] * shape

    return predict_windows(state, panel, problem, parameters, device, quantiles_of)
