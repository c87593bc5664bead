"""The features of past and future covariates: their values, how unusual those are, and their effect on the target."""

import torch
from torch import Tensor

from forecasting.models.features.encoding import Channel
from forecasting.models.features.fading_means import Memory, fading_means, named
from forecasting.models.features.scaling import ScaledContext
from forecasting.models.features.windows import FeatureGroups

_RELATIVE_PENALTY, _ABSOLUTE_PENALTY = 0.1, 0.05
"""Of the ridge regression within a window. The second one holds a covariate that hardly varies there."""


def _names(prefix: str, channels: tuple[Channel, ...]) -> list[str]:
    return [f"{prefix}:{channel.name}" for channel in channels]


def add_past_covariates(groups: FeatureGroups, context: ScaledContext) -> None:
    history = context.history
    if not (channels := history.encoding.past):
        return
    means = fading_means(history.context(history.past, context.rows, context.origins).double())
    groups.traits.add_block(_names("past_last", channels), means[..., Memory.LAST])
    groups.traits.add_block(_names("past_unusual", channels), means[..., Memory.LAST] - means[..., Memory.MEDIUM])


def add_future_covariates(groups: FeatureGroups, context: ScaledContext, steps: Tensor, adjusted: Tensor) -> None:
    """`adjusted` is the scaled context without its season."""
    history, rows, origins = context.history, context.rows, context.origins
    if not (channels := history.encoding.future):
        return
    seen = history.context(history.future, rows, origins).double()
    present = ~seen.isnan() & ~adjusted.isnan()[:, None]
    means = fading_means(seen * present, present.double())
    periods = (origins[:, None] + steps + history.span).clamp(max=history.future.shape[2] - 1)
    ahead, before = (history.future[rows[:, None], :, periods - lag] for lag in (0, 1))
    unusual = ahead - means[:, None, :, Memory.LONG]
    groups.known.add_block(_names("future", channels), ahead)
    groups.known.add_block(_names("future_unusual", channels), unusual)
    groups.known.add_block(_names("future_change", channels), ahead - before)
    groups.traits.add_block(_names("future_last_unusual", channels), means[..., Memory.LAST] - means[..., Memory.LONG])

    # The covariates' joint effect, by a ridge regression within the window, as against their mean under each memory.
    inputs = (seen - means[..., Memory.WHOLE, None]).nan_to_num() * present
    gram = inputs @ inputs.mT
    penalty = torch.diag_embed(_RELATIVE_PENALTY * gram.diagonal(dim1=1, dim2=2) + _ABSOLUTE_PENALTY)
    slopes = torch.linalg.solve(gram + penalty, inputs @ adjusted.nan_to_num()[..., None])
    memories = [Memory.WHOLE, Memory.LONG, Memory.SHORTEST]
    for name, memory in zip(named("joint_effect", memories), memories, strict=True):
        groups.guides.add(name, (ahead - means[:, None, :, memory]).nan_to_num() @ slopes)

    # Each one's own effect, by the whole history before the origin, which knows events too rare for the window.
    responses = history.responses[rows, :, origins - 1] / context.scale[:, None]
    groups.guides.add_block(_names("future_effect", channels), unusual * responses[:, None])
