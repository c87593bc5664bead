"""A ridge autoregression on absolute error, whose coefficients change smoothly with the step."""

from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from forecasting.models.features.sampler import Examples
from forecasting.models.features.windows import STEP_FEATURES, Windows

_PENALTY = 80.0
"""The coefficients are pulled toward 0 as if by this many observations."""
_SHIFT_PENALTY = 16.0
"""The pull is this many times as strong on traits and known features. They drift with time, and so memorise it."""
_SHARED_SHOCKS = 0.25
"""Series move together, so n observations of one period count as n to the power of one less this."""
_MAX_ROWS = 30_000
_MAX_LABELS = 12
"""Each static column gets indicators for its commonest labels. The last one stands for all the rarer too."""
_REWEIGHTINGS = 4
_ERROR_FLOOR = 0.2
"""Errors below this share of the mean error are treated as squared ones, which keeps the weights finite."""


def _inputs(windows: Windows, covariates: bool) -> tuple[Tensor, Tensor]:
    """Those of each step, and those that a window's steps share, with a constant."""
    shared = torch.cat([windows.recent, torch.ones_like(windows.noise[:, None])], 1)
    if not covariates:
        return windows.guides, shared
    # Code 0, an unknown label, gets no indicator.
    labels = one_hot(windows.categories.clamp(max=_MAX_LABELS), _MAX_LABELS + 1)[..., 1:].flatten(1)
    return torch.cat([windows.guides, windows.known], 2), torch.cat([shared, windows.traits, labels.float()], 1)


def _step_curves(windows: Windows) -> Tensor:
    """(windows, steps, curves): a constant and the step's features. Each coefficient is a weighted sum of these."""
    curves = windows.features("known", STEP_FEATURES)
    return torch.cat([curves.new_ones((*windows.steps.shape, 1)), curves], 2)


def _penalties(windows: Windows, inputs: int, observations: int, covariates: bool) -> Tensor:
    """(inputs,), in the order of `_inputs`, for a loss that is a mean over the rows."""
    periods = len((windows.origins[:, None] + windows.steps).unique())
    independent = observations / max(1, observations / periods) ** _SHARED_SHOCKS
    penalties = windows.level.new_full((inputs,), _PENALTY / min(independent, windows.steps.numel()))
    if covariates:
        names = windows.names
        sizes = [len(names.guides), len(names.known), len(names.recent) + 1, len(names.traits)]
        _, known, _, traits = penalties[: sum(sizes)].split(sizes)
        known *= _SHIFT_PENALTY
        traits *= _SHIFT_PENALTY
    return penalties


def fit_ridge(examples: Examples, observations: int, covariates: bool = False) -> Tensor:
    """Coefficients (inputs, curves). With few observations, the forecast stays near level plus seasonal profile.

    Absolute error is minimised by iteratively reweighted least squares.
    """
    stride = ceil(examples.target.numel() / _MAX_ROWS)
    windows, target, weight = examples.take(torch.arange(0, len(examples.target), stride).to(examples.target.device))
    (by_step, shared), curves = _inputs(windows, covariates), _step_curves(windows)
    inputs = torch.cat([by_step, shared[:, None].expand(-1, target.shape[1], -1)], 2)
    design = (inputs[..., None] * curves[..., None, :]).flatten(2).flatten(0, 1)
    target, weight = (target - windows.first_guess()).flatten(), weight.flatten() / target.numel()
    penalty = _penalties(windows, inputs.shape[2], observations, covariates).repeat_interleave(curves.shape[2]).diag()
    errors = target
    for _ in range(_REWEIGHTINGS):
        floor = _ERROR_FLOOR * (weight * errors.abs()).sum() + 1e-3
        weighted = design * (weight / (errors.abs() + floor))[:, None]
        gram = (weighted.T @ design).double()
        # The second term outweighs float32's rounding, so that collinear inputs can be solved for.
        gram += penalty + torch.diag(1e-5 * gram.diagonal())
        coefficients = torch.linalg.solve(gram, (weighted.T @ target).double()).float()
        errors = target - design @ coefficients
    return coefficients.view(-1, curves.shape[2])


def apply_ridge(coefficients: Tensor, windows: Windows, covariates: bool = False) -> Tensor:
    """(windows, steps). Summed in float64, so that the result does not depend on the batch or the device."""
    by_step, shared = (part.double() for part in _inputs(windows, covariates))
    on_step, on_shared = coefficients.double().split([by_step.shape[2], shared.shape[1]])
    parts = by_step @ on_step + (shared @ on_shared)[:, None]
    return windows.first_guess() + (parts * _step_curves(windows)).sum(2).float()
