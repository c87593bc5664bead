"""Exponential smoothing of many series under many settings at once."""

from typing import NamedTuple

import torch
from torch import Tensor

_FADING = 0.975
"""Older errors count for less, in choosing the settings and in the variance."""
_OPENING = 10
"""The first observations, which give the initial level and trend."""
_SOFTENING = 3
"""Akaike weights divide the criterion by 2. A larger divisor spreads the weight over more settings."""


class Smoothed(NamedTuple):
    """Each (series, settings), at the origin."""

    level: Tensor
    trend: Tensor
    variance: Tensor
    """Of the one-step errors."""
    akaike_weights: Tensor
    """Softened Akaike weights, which sum to 1 over the settings."""


def line(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The value at period 0 and the slope of a weighted straight line through each series, as (series, 1)."""
    periods = torch.arange(values.shape[1], device=values.device)
    weights = weights * ~values.isnan()
    weights = weights / weights.sum(1, keepdim=True)
    middle, mean = (weights * periods).sum(1, keepdim=True), (weights * values).nansum(1, keepdim=True)
    offsets = periods - middle
    slope = (weights * offsets * values).nansum(1, keepdim=True) / ((weights * offsets**2).sum(1, keepdim=True) + 1e-9)
    return mean - slope * middle, slope


def smooth(values: Tensor, alpha: Tensor, beta: Tensor, damping: Tensor) -> Smoothed:
    """Holt's damped recursion; a damping of 0 means no trend. Missing periods advance it with no correction."""
    present = ~values.isnan()
    seen = present.cumsum(1)
    first = present.int().argmax(1, keepdim=True)
    opening = (seen <= _OPENING).double()
    intercept, slope = line(values, opening)
    trended = (damping > 0).double()
    flat = (values * opening).nansum(1, keepdim=True) / (opening * present).sum(1, keepdim=True)
    start = values.gather(1, first) * alpha + flat * (1 - alpha)
    level = torch.where(damping > 0, intercept + slope * (first - 1), start)
    trend, squares = slope * trended, torch.zeros_like(level)
    columns = (part.T[..., None].contiguous() for part in (values.nan_to_num(), present.double(), (seen > 0).double()))
    for value, observed, begun in zip(*columns, strict=True):
        move = trend * damping
        level.addcmul_(move, begun)
        error = (value - level).mul_(observed)
        level.addcmul_(error, alpha)
        trend.lerp_(move, begun).addcmul_(error, beta)
        squares.mul_(_FADING).addcmul_(error, error)
    ages = torch.arange(values.shape[1] - 1, -1, -1, device=values.device).double()
    count, unknowns = (present * _FADING**ages).sum(1, keepdim=True), 2 + 2 * trended
    # AICc, whose correction is bounded where there are hardly more observations than unknowns.
    criterion = count * (squares / count + 1e-12).log() + 2 * unknowns * count / (count - unknowns - 1).clamp(min=0.5)
    return Smoothed(level, trend, squares / (count - unknowns / 2).clamp(min=1), (-criterion / _SOFTENING).softmax(1))
