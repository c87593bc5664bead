"""The Theta method: simple exponential smoothing, with half of the series' slope as drift."""

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import Problem, State
from forecasting.models.statistical import covariate_adjustment
from forecasting.models.statistical.smoothing import line, smooth
from forecasting.panel.panel import Panel

_ALPHAS = (0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.65, 0.8, 1.0)


def _extrapolate(values: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    alpha, length = values.new_tensor(_ALPHAS), values.shape[1]
    periods = torch.arange(length + reach, device=values.device)
    drift = line(values, torch.ones_like(values))[1] / 2 * periods
    fitted = smooth(values - drift[:, :length], alpha, 0 * alpha, 0 * alpha)
    mean = (fitted.akaike_weights * fitted.level).sum(1, keepdim=True) + drift[:, length:]
    return mean, (fitted.akaike_weights * fitted.variance) @ (1 + alpha[:, None] ** 2 * periods[:reach])


fit = covariate_adjustment.fit


def predict(state: State, panel: Panel, problem: Problem, parameters: object, device: str) -> np.ndarray:
    return covariate_adjustment.predict(state, panel, problem, device, _extrapolate)
