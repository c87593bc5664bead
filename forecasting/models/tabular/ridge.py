"""A ridge autoregression on absolute error, whose coefficients change smoothly with the step."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from forecasting.models.features.features import Windows
from forecasting.models.features.sampler import Examples

_PENALTY = 80.0
_MAX_ROWS = 30_000
_MAX_LABELS = 12


def _inputs(windows: Windows, covariates: bool) -> tuple[Tensor, Tensor]:
    """Those of each step, and those that a window's steps share."""
    shared = torch.cat([windows.recent, torch.ones_like(windows.recent[:, :1])], 1)
    if not covariates:
        return windows.guides, shared
    labels = one_hot(windows.categories.clamp(max=_MAX_LABELS), _MAX_LABELS + 1)[..., 1:].flatten(1)
    return torch.cat([windows.guides, windows.known], 2), torch.cat([shared, windows.traits, labels.float()], 1)


def _bases(windows: Windows) -> Tensor:
    return torch.cat([torch.ones_like(windows.known[..., :1]), windows.known[..., :2]], 2)


def fit_ridge(examples: Examples, observations: int, covariates: bool = False) -> Tensor:
    """Coefficients (inputs, 3), shrunk toward level plus seasonal profile as far as observations are few."""
    stride = -(-examples.target.numel() // _MAX_ROWS)
    windows, target, weight = examples.take(torch.arange(0, len(examples.target), stride).to(examples.target.device))
    by_step, shared = _inputs(windows, covariates)
    inputs = torch.cat([by_step, shared[:, None].expand(-1, target.shape[1], -1)], 2)
    design = (inputs[..., None] * _bases(windows)[..., None, :]).flatten(2).flatten(0, 1)
    target, weight = (target - windows.guides[..., 0]).flatten(), weight.flatten() / target.numel()
    penalty = torch.eye(design.shape[1], device=design.device).double() * _PENALTY / min(observations, len(target))
    errors = target
    for _ in range(5):
        floor = 0.2 * (weight * errors.abs()).sum() + 1e-3
        weighted = design * (weight / (errors.abs() + floor))[:, None]
        gram = (weighted.T @ design).double()
        gram += penalty + torch.diag(1e-5 * gram.diagonal())
        coefficients = torch.linalg.solve(gram, (weighted.T @ target).double()).float()
        errors = target - design @ coefficients
    return coefficients.view(-1, 3)


def apply_ridge(coefficients: Tensor, windows: Windows, covariates: bool = False) -> Tensor:
    """(windows, steps). Summed in float64, so that the result does not depend on the batch or the device."""
    by_step, shared = (part.double() for part in _inputs(windows, covariates))
    on_step, on_shared = coefficients.double().split([by_step.shape[2], shared.shape[1]])
    parts = by_step @ on_step + (shared @ on_shared)[:, None]
    return windows.guides[..., 0] + (parts * _bases(windows)).sum(2).float()
