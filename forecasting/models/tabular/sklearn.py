"""Any scikit-learn regressor on the trees' features. It runs on the CPU, and is stored with skops."""

from functools import partial
from typing import Any

import numpy as np
import skops.io
import torch
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from forecasting.models.contract import Problem, State, pack
from forecasting.models.families import SklearnParameters
from forecasting.models.features.sampler import Sampler
from forecasting.models.tabular.residual_quantiles import fit_spread, predict_corrected
from forecasting.models.tabular.ridge import fit_ridge
from forecasting.models.tabular.trees import STEPS, TrainingRows
from forecasting.panel.panel import Panel


def _correct(regressor: Any, features: Tensor) -> Tensor:
    predicted = regressor.predict(features.double().cpu().numpy())
    return torch.tensor(predicted, device=features.device).float().flatten()


def fit(panel: Panel, problem: Problem, parameters: SklearnParameters, device: str, start: State | None) -> State:
    sampler = Sampler(panel, problem, parameters, device, None)
    budget = parameters.rows or min(10_000, 2 * sampler.observations)
    examples = sampler.draw(-(-budget // min(STEPS, problem.reach)), STEPS)
    ridge = fit_ridge(examples, sampler.observations)
    features, residual, weight = (part.double().cpu().numpy() for part in TrainingRows.of(examples, ridge))
    regressor = parameters.regressor()
    weights = {"sample_weight": weight} if has_fit_parameter(regressor, "sample_weight") else {}
    # Most regressors minimise squares, which a few spikes would rule.
    regressor.fit(features, np.clip(residual, *np.quantile(residual, [0.01, 0.99])), **weights)
    spread = fit_spread(sampler, ridge, partial(_correct, regressor), parameters.seed)
    return spread | {"regressor": pack(skops.io.dumps(regressor))}


def predict(state: State, panel: Panel, problem: Problem, parameters: SklearnParameters, device: str) -> np.ndarray:
    stored = state["regressor"].tobytes()
    # Beyond what skops trusts, only scikit-learn's own types are let in.
    trusted = [name for name in skops.io.get_untrusted_types(data=stored) if name.startswith("sklearn.")]
    correct = partial(_correct, skops.io.loads(stored, trusted=trusted))
    return predict_corrected(state, panel, problem, parameters, device, correct)
