"""ARIMA by Hannan and Rissanen's two regressions. The KPSS test chooses d, and AICc chooses p and q."""

from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from forecasting.models.contract import Problem, State
from forecasting.models.parameters import ArimaParameters
from forecasting.models.statistical import covariate_adjustment
from forecasting.panel.panel import Panel

_LAGS = 8
"""Of the long autoregression that estimates the shocks, and so the most that p or q can be."""
_LARGEST_P, _LARGEST_Q = 3, 2
"""Of the orders that are searched."""
_BARTLETT_WEIGHTS = (0.75, 0.5, 0.25)
"""Of the first autocovariances, in the KPSS test's long-run variance."""
_STABLE_WITHIN = 64
"""An autoregression counts as stable if a shock has shrunk after this many periods."""
_KPSS_AT_5_PERCENT = 0.463


def _lagged(values: Tensor) -> Tensor:
    """(series, periods + 1, lags), newest first. The last row is what the first step sees."""
    return pad(values, (_LAGS, 0)).unfold(1, _LAGS, 1).flip(2)


def _wanders(values: Tensor) -> Tensor:
    """(series, 1): whether the KPSS test rejects a constant level."""
    count = (~values.isnan()).sum(1)
    centred = (values - values.nanmean(1, keepdim=True)).nan_to_num()
    covariances = (_lagged(centred)[:, :-1, : len(_BARTLETT_WEIGHTS)] * centred[..., None]).sum(1)
    long_run = centred.square().sum(1) + 2 * covariances @ values.new_tensor(_BARTLETT_WEIGHTS)
    return (centred.cumsum(1).square().sum(1) > _KPSS_AT_5_PERCENT * count * long_run)[:, None]


def _solve(gram: Tensor, moments: Tensor, used: Tensor) -> Tensor:
    """Least squares on the `used` inputs; the others get 0. A slight ridge keeps it solvable."""
    system = gram * used * used[:, None] + torch.diag_embed(1e-3 * gram.diagonal(dim1=1, dim2=2) + 1e-9)
    return torch.linalg.solve(system, moments * used)


def _extrapolate(parameters: ArimaParameters, values: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    present = ~values.isnan()
    differenced = _wanders(values) if parameters.d is None else torch.full_like(present[:, :1], parameters.d)
    series = torch.where(differenced, pad(values.diff(), (1, 0), value=torch.nan), values)
    observed = (~series.isnan()).double()
    count, constant = observed.sum(1), series.nanmean(1, keepdim=True).nan_to_num()
    series = (series - constant).nan_to_num()

    def normal_equations(inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen = inputs[:, :-1] * observed[..., None]
        return seen.mT @ seen, (seen * series[..., None]).sum(1)

    # The first regression, on many lags, estimates the shocks. The second is on lags and those shocks.
    lags, position = _lagged(series), torch.arange(_LAGS, device=values.device)
    long = _solve(*normal_equations(lags), torch.ones_like(position)) * (count > 3 * _LAGS)[:, None]
    shocks = (series - (lags[:, :-1] * long[:, None]).sum(2)) * observed
    inputs = torch.cat([lags, _lagged(shocks)], 2)
    gram, moments = normal_equations(inputs)
    total = series.square().sum(1)
    best, chosen = torch.full_like(total, torch.inf), torch.zeros_like(moments)
    limits = ((parameters.p, _LARGEST_P), (parameters.q, _LARGEST_Q))
    orders = (range(largest + 1) if given is None else [given] for given, largest in limits)
    for p, q in product(*orders):
        coefficients = _solve(gram, moments, torch.cat([position < p, position < q]))
        squares = (total - (coefficients * moments).sum(1)).clamp(min=1e-12)
        criterion = count * squares.log() + 2 * (p + q + 1) * count / (count - p - q - 2).clamp(min=0.1)
        companion = torch.cat(
            [coefficients[:, None, :_LAGS], torch.eye(_LAGS).to(gram)[:-1].expand(len(gram), -1, -1)], 1
        )
        stable = torch.linalg.matrix_power(companion, _STABLE_WITHIN).abs().amax((1, 2)) < 1
        better = stable & (criterion < best)
        best, chosen = (
            torch.where(better, criterion, best),
            torch.where(better[:, None], coefficients, chosen),
        )

    def unroll(state: Tensor) -> Tensor:
        """The path from a state of lagged values and lagged shocks, with no further shocks."""
        path = []
        for _ in range(reach):
            path.append((state * chosen).sum(1, keepdim=True))
            state = torch.cat([path[-1], state[:, : _LAGS - 1], 0 * path[-1], state[:, _LAGS:-1]], 1)
        return torch.cat(path, 1)

    impulse = torch.cat([position == 0] * 2).to(chosen).expand_as(chosen)
    path, impulse_response = constant + unroll(inputs[:, -1]), pad(unroll(impulse), (1, 0), value=1.0)[:, :-1]
    missing_at_end = present.flip(1).int().argmax(1, keepdim=True)
    last = values.flip(1).gather(1, missing_at_end) + constant * missing_at_end
    variance = ((total - (chosen * moments).sum(1)).clamp(min=0) / (count - 1).clamp(min=1))[:, None]
    mean = torch.where(differenced, last + path.cumsum(1), path)
    return mean, variance * torch.where(differenced, impulse_response.cumsum(1), impulse_response).square().cumsum(1)


fit = covariate_adjustment.fit


def predict(state: State, panel: Panel, problem: Problem, parameters: ArimaParameters, device: str) -> np.ndarray:
    return covariate_adjustment.predict(state, panel, problem, device, partial(_extrapolate, parameters))
