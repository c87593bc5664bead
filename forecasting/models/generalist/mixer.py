"""The generalist's network. It mixes simple forecasts, and says how far the truth may lie from their mix."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from forecasting.models.contract import LEVELS, MEDIAN
from forecasting.models.generalist.window_views import RELATIVE_CURVES, View

_HISTORY_WIDTH, _STEP_WIDTH = 256, 128
_GAIN = 0.25
"""Slows the learning of the slopes' weights and of a season's growth, to which the forecast is very sensitive."""
_LOG_GAP_RANGE = (-9.0, 6.0)
"""Bounds the logarithm of the gap between two quantiles, in the view's unit."""
_MASKED = -1e4
"""The logit of a curve that the history does not give."""


class Mixer(nn.Module):
    """The median is a seasonal curve, plus a level, plus a trend, each a weighted mean of the view's estimates."""

    from_median: Tensor

    def __init__(self, like: View) -> None:
        """`like` gives the number of features in each group."""
        super().__init__()
        self.read = nn.Linear(like.summary.shape[1], _HISTORY_WIDTH)
        self.history_layers = nn.ModuleList(nn.Linear(_HISTORY_WIDTH, _HISTORY_WIDTH) for _ in range(2))
        self.to_steps = nn.Linear(_HISTORY_WIDTH, 2 * _STEP_WIDTH)
        self.read_step = nn.Linear(like.by_step.shape[2], _STEP_WIDTH)
        self.step_layer = nn.Linear(_STEP_WIDTH, _STEP_WIDTH)
        self.sizes = (*like.anchors.shape[1:], like.slopes.shape[2], 1, 1, 1, len(LEVELS) - 1)
        self.head = nn.Linear(_STEP_WIDTH, sum(self.sizes))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("from_median", gaps_to_distances(), persistent=False)

    def outputs(self, view: View) -> Tensor:
        """(windows, steps, n): the layers alone, which pretraining runs in a lower precision."""
        history = relu(self.read(view.summary))
        for layer in self.history_layers:
            history = history + relu(layer(history))
        shift, gain = self.to_steps(history)[:, None].chunk(2, 2)
        hidden = relu(self.read_step(view.by_step) * (1 + gain) + shift)
        return self.head(hidden + relu(self.step_layer(hidden)))

    def quantiles(self, view: View, outputs: Tensor) -> Tensor:
        """(windows, steps, LEVELS), in the view's unit."""
        on_curves, on_anchors, on_slopes, growth, shift, width, gaps = outputs.split(self.sizes, 2)
        on_curves = on_curves.masked_fill(view.curves.isnan(), _MASKED).softmax(2)
        weighted_curves = on_curves * view.curves.nan_to_num()
        parts = [
            weighted_curves,
            weighted_curves[..., :RELATIVE_CURVES] * growth * _GAIN,
            (on_curves @ view.anchors) * on_anchors.softmax(2),
            (on_curves @ view.slopes) * view.distances * on_slopes * _GAIN,
            shift * width.detach().clamp(*_LOG_GAP_RANGE).exp(),
        ]
        median = torch.cat(parts, 2).sum(2, keepdim=True)
        return median + (width + gaps).clamp(*_LOG_GAP_RANGE).exp() @ self.from_median

    def forward(self, view: View) -> Tensor:
        return self.quantiles(view, self.outputs(view))


def gaps_to_distances() -> Tensor:
    """(LEVELS - 1, LEVELS): turns the gaps between neighbouring quantiles into distances from the median.

    Gaps of 1 give the quantiles of the standard normal distribution.
    """
    gap, level = torch.arange(len(LEVELS) - 1)[:, None], torch.arange(len(LEVELS))
    signs = ((gap >= MEDIAN) & (gap < level)).float() - ((gap < MEDIAN) & (gap >= level)).float()
    return signs * torch.special.ndtri(torch.tensor(LEVELS)).diff()[:, None]


def relative_loss(quantiles: Tensor, truth: Tensor) -> Tensor:
    """The mean pinball loss in widths of the forecast's own interval, so that calm and wild windows count alike."""
    errors = truth.nan_to_num()[..., None] - quantiles
    width = (quantiles[..., -3] - quantiles[..., 2]).detach() + 0.05
    slopes = (errors.new_tensor(LEVELS) - (errors < 0).to(errors.dtype)) * (~truth.isnan() / width)[..., None]
    return (errors * slopes).mean()
