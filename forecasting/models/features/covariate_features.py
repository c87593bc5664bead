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


def _as_known(context: ScaledContext, periods: Tensor, usual: Tensor) -> Tensor:
    """(windows, steps, channels) at the padded `periods`. A lag that is not yet known fades from its last value."""
    history, rows = context.history, context.rows
    values, reach = history.future[rows[:, None], :, periods], history.problem.reach
    for position, channel in enumerate(history.encoding.future):
        if (known := channel.known_steps(reach)) < reach:
            last_period = context.origins + history.span + known - 1
            last, beyond = history.future[rows, position, last_period][:, None], periods - last_period[:, None]
            guess = usual[..., position] + (last - usual[..., position]) * channel.persistence ** beyond.clamp(min=1)
            values[..., position] = torch.where(beyond > 0, guess, values[..., position])
    return values


def add_future_covariates(groups: FeatureGroups, context: ScaledContext, steps: Tensor, adjusted: Tensor) -> None:
    """`adjusted` is the scaled context without its season."""
    history, rows, origins = context.history, context.rows, context.origins
    if not (channels := history.encoding.future):
        return
    seen = history.context(history.future, rows, origins).double()
    present = ~seen.isnan() & ~adjusted.isnan()[:, None]
    means = fading_means(seen * present, present.double())
    periods = (origins[:, None] + steps + history.span).clamp(max=history.future.shape[2] - 1)
    ahead, before = (_as_known(context, periods - back, means[:, None, :, Memory.WHOLE]) for back in (0, 1))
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
