"""Any regressor in scikit-learn's style, on the trees' features. It runs on the CPU."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from forecasting.errors import ForecastingError
from forecasting.models.contract import Problem, State, pack
from forecasting.models.features.sampler import Sampler
from forecasting.models.parameters import SklearnParameters
from forecasting.models.tabular.regressors import dump_regressor, fit_regressor, load_regressor, new_regressor
from forecasting.models.tabular.residual_quantiles import fit_spread, predict_corrected
from forecasting.models.tabular.ridge import fit_ridge
from forecasting.models.tabular.trees import STEPS, TrainingRows, on_grid
from forecasting.panel.panel import Panel

_MAX_ROWS = 10_000
"""The default is small, since some regressors take time in the square of their rows."""
_CLIPPED_AT = (0.01, 0.99)
"""Most regressors minimise squared errors, which a few spikes would dominate. Residuals are held to these quantiles."""


def _correct(regressor: Any, features: Tensor, rounded: bool = True) -> Tensor:
    predicted = regressor.predict((on_grid(features) if rounded else features).double().cpu().numpy())
    return torch.tensor(predicted, device=features.device).float().flatten()


def fit(panel: Panel, problem: Problem, parameters: SklearnParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    budget = parameters.rows or min(_MAX_ROWS, 2 * sampler.observations)
    examples = sampler.draw_rows(budget, STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    rows = TrainingRows.of(examples, ridge)
    rows = rows._replace(features=on_grid(rows.features))  # A regressor may split on rounding errors.
    features, residual, weight = (part.double().cpu().numpy() for part in rows)
    regressor = new_regressor(parameters)
    fit_regressor(regressor, features, np.clip(residual, *np.quantile(residual, _CLIPPED_AT)), weight)
    spread = fit_spread(sampler, ridge, partial(_correct, regressor), parameters.seed)
    return spread | {"regressor": pack(dump_regressor(regressor)), "rounded": np.array([True])}


def predict(state: State, panel: Panel, problem: Problem, parameters: SklearnParameters, device: str) -> np.ndarray:
    try:
        regressor = load_regressor(state["regressor"].tobytes(), parameters.estimator)
    except ValueError as error:
        raise ForecastingError(f"The model's {parameters.estimator} cannot be loaded: {error}") from None
    correct = partial(_correct, regressor, rounded="rounded" in state)  # Models of 0.1.0 learned from exact features.
    return predict_corrected(state, panel, problem, parameters, device, correct)
