"""Exponential smoothing with no, a damped or a full trend, averaged over a grid by Akaike weights."""

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import Problem, State
from forecasting.models.statistical import covariate_adjustment
from forecasting.models.statistical.smoothing import smooth
from forecasting.panel.panel import Panel

_ALPHAS = (0.02, 0.08, 0.16, 0.28, 0.45, 0.65, 0.85, 1.0)
_TRENDS = ((0.0, 0.0), (0.02, 1.0), (0.05, 0.98), (0.1, 0.9))
"""Beta as a share of alpha, and the damping."""


def _extrapolate(values: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    grid = [(alpha, alpha * share, damping) for alpha in _ALPHAS for share, damping in _TRENDS]
    alpha, beta, damping = values.new_tensor(grid).T.contiguous()
    fitted = smooth(values, alpha, beta, damping)
    growth = (damping[:, None] ** torch.arange(1, reach + 1, device=values.device)).cumsum(1)
    impulse_response = (alpha[:, None] + beta[:, None] * growth).square()
    mean = (fitted.akaike_weights * fitted.level).sum(1, keepdim=True) + (fitted.akaike_weights * fitted.trend) @ growth
    return mean, (fitted.akaike_weights * fitted.variance) @ (1 + impulse_response.cumsum(1) - impulse_response)


fit = covariate_adjustment.fit


def predict(state: State, panel: Panel, problem: Problem, parameters: object, device: str) -> np.ndarray:
    return covariate_adjustment.predict(state, panel, problem, device, _extrapolate)
