"""Gradient descent for the networks."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

_MOMENTUM_RATE, _VARIANCE_RATE = 0.1, 0.02
"""One less each of AdamW's betas."""
_WARM_UP_UPDATES, _FINAL_RATE_SHARE = 20, 0.1
"""The learning rate rises at first, and falls to this share over the second half."""
_AVERAGED_PART = 6
"""The running average of the weights spans about the last sixth of the updates so far."""


@torch.no_grad()
def assign_weights(network: nn.Module, vector: Tensor) -> None:
    """Copy, where torch would alias: cuDNN needs the recurrent weights to stay in its own block."""
    weights = list(network.parameters())
    for weight, part in zip(weights, vector.split([weight.numel() for weight in weights]), strict=True):
        weight.copy_(part.view_as(weight))


def shuffled_batches(count: int, size: int, updates: int, random: np.random.Generator, device: str) -> Tensor:
    """(updates, size): positions among `count` examples, none of which comes again before all have come."""
    order = np.concatenate([random.permutation(count) for _ in range(math.ceil(updates * size / count))])
    return torch.tensor(order[: updates * size], device=device).view(updates, size)


def descend(
    network: nn.Module, loss_of: Callable[[Tensor], Tensor], batches: Tensor, rate: float, decay: float
) -> Iterator[Tensor]:
    """After each batch, the running average of the weights. It is one vector, which the next update overwrites.

    AdamW is written out on that flat vector, since torch.optim imports torch's compiler, which outlasts a small fit.
    """
    weights, updates = list(network.parameters()), len(batches)
    vector = parameters_to_vector(weights).detach()
    average, momentum, variance = vector.clone(), torch.zeros_like(vector), torch.zeros_like(vector)
    for done, positions in enumerate(batches, 1):
        gradient = parameters_to_vector(torch.autograd.grad(loss_of(positions), weights))
        gradient /= gradient.norm().clamp(min=1)
        momentum.lerp_(gradient, _MOMENTUM_RATE)
        variance.lerp_(gradient.square(), _VARIANCE_RATE)
        rate_now = rate * min(done / _WARM_UP_UPDATES, 1, _FINAL_RATE_SHARE + 2 * (1 - done / updates))
        size = (variance / (1 - (1 - _VARIANCE_RATE) ** done)).sqrt_().add_(1e-8)
        vector.mul_(1 - decay * rate_now).addcdiv_(momentum, size, value=-rate_now / (1 - (1 - _MOMENTUM_RATE) ** done))
        average.lerp_(vector, min(1, _AVERAGED_PART / done))
        assign_weights(network, vector)
        yield average
