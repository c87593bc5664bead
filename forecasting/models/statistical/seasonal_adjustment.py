"""What ETS, Theta and ARIMA share: they model each series on its own, with its season taken out.

All series of a batch are fitted at once, as tensors, on either device.
"""

from collections.abc import Callable
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from forecasting.models.contract import LEVELS, Problem
from forecasting.models.device import batch_size
from forecasting.models.features.history import RunningMeans
from forecasting.models.levels import normal_scores
from forecasting.models.preparation.rescaling import Rescaling
from forecasting.panel.panel import Panel

Extrapolate = Callable[[Tensor, int], tuple[Tensor, Tensor]]
"""From standardised series (series, periods) with NaN and a reach, to the means and variances of the steps."""

_MODELLED_PERIODS, _MODELLED_CYCLES = 160, 3
"""The adjusted series is modelled over whichever of these is longer."""
_PROFILE_CYCLES = 12
_CYCLE_FADING = 0.72
"""In the seasonal profile, each cycle counts this much less than the one after it."""
_SMALLEST_FACTOR = 0.01


def _profile(values: Tensor, season: int, ratio: Tensor) -> Tensor:
    """(series, season): the swing about a centred moving average, shrunk by the share of it that noise explains.

    Where `ratio` (series, 1) is true the season multiplies, and the swing is a share of the average.
    """
    running = RunningMeans(values)
    rows = torch.arange(len(values), device=values.device)[:, None]
    periods = torch.arange(values.shape[1], device=values.device)
    first = (~values.isnan()).int().argmax(1, keepdim=True)
    starts = (periods - season // 2, periods - (season - 1) // 2)
    inside = (starts[0] >= first) & (starts[1] + season <= values.shape[1])
    trend = sum(running.mean(rows, start, start + season) for start in starts) / 2
    swings = torch.where(inside, torch.where(ratio, values / trend - 1, values - trend), torch.nan)
    cycles = swings.unflatten(1, (-1, season))
    fading = _CYCLE_FADING ** torch.arange(cycles.shape[1] - 1, -1, -1, device=values.device).double()[:, None]
    weights = fading * ~cycles.isnan()
    total = weights.sum(1)
    profile = ((cycles * weights).nansum(1) / total).nan_to_num()
    # One over the effective number of cycles. It is 1 for a single cycle, which cannot tell a season from noise.
    share = (weights.square().sum(1) / total.square()).nanmean(1, keepdim=True)
    noise = ((cycles - profile[:, None]).square() * weights).nansum((1, 2))[:, None] / total.sum(1, keepdim=True)
    profile = profile - profile.mean(1, keepdim=True)
    noise_share = noise * share / (1 - share) / profile.square().mean(1, keepdim=True)
    return profile * torch.where(share < 0.99, 1 - noise_share, 0).clamp(0, 1).nan_to_num()


def _quantiles(values: Tensor, problem: Problem, extrapolate: Extrapolate) -> Tensor:
    season, length = problem.season, values.shape[1]
    factor, shift = torch.ones_like(values[:, :1]), torch.zeros_like(values[:, :1])
    if season > 1:
        ratio = ~(values <= 0).any(1, keepdim=True)
        profile = _profile(values, season, ratio)
        factor, shift = torch.where(ratio, 1 + profile, 1).clamp(min=_SMALLEST_FACTOR), torch.where(ratio, 0, profile)
    past, ahead = (torch.arange(count, device=values.device) % season for count in (length, problem.reach))
    adjusted = ((values - shift[:, past]) / factor[:, past])[:, -max(_MODELLED_PERIODS, _MODELLED_CYCLES * season) :]
    centre = adjusted.nanmean(1, keepdim=True)
    unit = (adjusted - centre).abs().nanmean(1, keepdim=True) + 1e-12 * centre.abs() + 1e-100
    mean, variance = extrapolate((adjusted - centre) / unit, problem.reach)
    scores = torch.tensor(normal_scores(LEVELS), device=values.device)
    standard = (mean[..., None] + variance.sqrt()[..., None] * scores).float()
    return (centre[..., None] + unit[..., None] * standard) * factor[:, ahead, None] + shift[:, ahead, None]


def predict_adjusted(panel: Panel, problem: Problem, device: str, extrapolate: Extrapolate) -> np.ndarray:
    """Normal quantiles about the path that `extrapolate` gives, with the seasons put back."""
    season = problem.season
    length = season * ceil(min(panel.length, max(_MODELLED_PERIODS, _PROFILE_CYCLES * season)) / season)
    quantiles = np.empty((panel.series, problem.reach, len(LEVELS)))
    size = batch_size(8 * (length + problem.reach), device)
    for first in range(0, panel.series, size):
        target, batch = panel.target[first : first + size], quantiles[first : first + size]
        recent, long_season = target[:, -length:].copy(), None
        if problem.smooth_season:
            long_season = Rescaling.without_season(target, np.arange(len(target)), problem.smooth_season, finest=season)
            long_season.apply(recent)
        values = pad(torch.tensor(recent, device=device), (length - recent.shape[1], 0), value=torch.nan)
        batch[:] = _quantiles(values, problem, extrapolate).cpu().numpy()
        if long_season:
            long_season.undo(batch)
    return quantiles
