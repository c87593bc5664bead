"""Covariates for the models that read none: their effect is taken out of the history and put back afterwards."""

from dataclasses import replace
from math import ceil

import numpy as np

from forecasting.models.contract import Problem, State
from forecasting.models.features.covariate_choices import choose_encoding
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.history import History
from forecasting.models.features.regression import shared_effects
from forecasting.models.parameters import Parameters, WindowParameters
from forecasting.models.statistical.seasonal_adjustment import Extrapolate, predict_adjusted
from forecasting.panel.panel import Panel

_LARGEST_LOG_EFFECT = 4.0


def fit(panel: Panel, problem: Problem, parameters: Parameters, device: str, start: State | None) -> State:
    """The form of each series' regression, or nothing where the covariates show no clear effect."""
    if not panel.future and not panel.past:
        return {}
    encoding = choose_encoding(panel, problem, WindowParameters(static=False))
    return encoding.model_copy(update={"past": ()}).to_state() if encoding.regression else {}


def predict(state: State, panel: Panel, problem: Problem, device: str, extrapolate: Extrapolate) -> np.ndarray:
    if "encoding" not in state or not (regression := (encoding := Encoding.from_state(state)).regression):
        return predict_adjusted(panel, problem, device, extrapolate)
    span = problem.season * ceil(panel.length / problem.season)
    fits = shared_effects(History(panel, problem, encoding, device), regression, panel.length, span).values
    effects = fits[:, 0].mean(1)[:, span - panel.length : span + problem.reach].cpu().numpy()
    effects -= effects[:, : panel.length].mean(1, keepdims=True)
    factor, shift = np.ones_like(effects), effects
    if offset := regression.log_offset or problem.log_offset:
        factor = np.exp(effects.clip(-_LARGEST_LOG_EFFECT, _LARGEST_LOG_EFFECT))
        shift = offset * (factor - 1)
    plain = replace(panel, target=(panel.target - shift[:, : panel.length]) / factor[:, : panel.length])
    quantiles = predict_adjusted(plain, problem, device, extrapolate)
    return quantiles * factor[:, panel.length :, None] + shift[:, panel.length :, None]
