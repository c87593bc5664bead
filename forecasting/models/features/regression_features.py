"""Forecasts from a series' own regression: the covariates' effect ahead, plus what it left unexplained of late."""

import torch
from torch import Tensor

from forecasting.models.features.encoding import Regression
from forecasting.models.features.fading_means import Memory, named
from forecasting.models.features.quick_statistics import phase_medians, row_medians
from forecasting.models.features.regression import model_scale, regression_scale, shared_effects
from forecasting.models.features.scaling import ScaledContext, filled_with, log_size
from forecasting.models.features.windows import REGRESSION, FeatureGroups

_CYCLE_FADING = 0.6
"""In the recent profile, each cycle counts this much less than the one after it."""
_SPIKE = 2.0
"""A residual is tempered from about this many median distances on."""
_VALUES_FOR_SIZE = 64
_LEVELS = (Memory.LAST, Memory.SHORT, Memory.MEDIUM, Memory.WHOLE)


def _tempered(cycles: Tensor, usual: Tensor) -> Tensor:
    """`cycles` with spikes drawn in toward the `usual` value of their phase, by the inverse hyperbolic sine."""
    distances = cycles - usual
    sample = distances.flatten(1)[:, :: (distances[0].numel() // _VALUES_FOR_SIZE) | 1]
    size = _SPIKE * row_medians(sample.abs())[:, None, None]
    return torch.where(size > 0, usual + size * (distances / size).float().asinh(), cycles)


def add_regression(groups: FeatureGroups, context: ScaledContext, steps: Tensor, regression: Regression) -> None:
    history, season = context.history, context.history.problem.season
    if history.effects is None or history.effects.first_origin > context.origins.min():
        # A forecast needs only the fit at the end of the history. Training needs all, and keeps them for later draws.
        at_end = bool(context.origins.min() == history.values.shape[1])
        history.effects = shared_effects(history, regression, history.values.shape[1] * at_end, history.span)
    effects = history.effects
    before, after = effects.around(context.rows, context.origins, steps)
    target = regression_scale(context.raw, history, regression)
    residuals = (target - before.mean(1)).unflatten(1, (-1, season))
    medians = phase_medians(residuals)[:, None]
    residuals = _tempered(residuals, medians)
    centre = residuals.flatten(1).nanmean(1, keepdim=True)
    cycles = residuals - centre[..., None]
    present, phases = context.present.view_as(cycles), steps % season
    fading = _CYCLE_FADING ** torch.arange(cycles.shape[1] - 1, -1, -1, device=steps.device).double()[:, None]
    profile = cycles.nanmean(1).nan_to_num()
    recent_profile = ((cycles * fading).nansum(1) / (present * fading).sum(1)).nan_to_num()
    adjusted = (cycles - profile[:, None]).flatten(1)
    levels = context.fading_means(adjusted)
    flat = centre + after.mean(1)
    seasonal = flat + profile.gather(1, phases)
    forecast = seasonal + levels[:, Memory.LONG, None]

    # How much more the short memory makes of each step than of the same phase in the context.
    disagreement = (before[:, 1] - before[:, 0]).unflatten(1, (-1, season)).mean(1).gather(1, phases)
    guides = {
        REGRESSION: forecast,
        "regression_short_memory": forecast + (after[:, 1] - after[:, 0] - disagreement) / 2,
        "regression_no_profile": flat + levels[:, Memory.LONG, None],
        "regression_recent_profile": flat + recent_profile.gather(1, phases),
        "regression_last_cycle": flat + filled_with(cycles[:, -1], recent_profile).gather(1, phases),
        "regression_median_cycle": flat + (medians[:, 0] - centre).nan_to_num().gather(1, phases),
    }
    for name, memory in zip(named("regression_level", _LEVELS), _LEVELS, strict=True):
        guides[name] = seasonal + levels[:, memory, None]
    for name, values in guides.items():
        groups.guides.add(name, context.scaled(model_scale(values, history, regression)))

    # The size of what is left, around each step's forecast and in the window's scale.
    error = context.fading_means(adjusted.abs())[:, Memory.LONGEST, None]
    size = model_scale(forecast + error, history, regression) - model_scale(forecast, history, regression)
    groups.known.add("regression_error", log_size(size / context.scale[:, None]))
