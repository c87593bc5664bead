"""Exponentially weighted means of a window's context, under several lengths of memory at once."""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

import torch
from torch import Tensor

from forecasting.models.features.quick_statistics import presence


class Memory(IntEnum):
    """How far back a mean looks, from the last value alone to the whole context. Indexes `fading_means`."""

    LAST = 0
    SHORTEST = 1
    SHORT = 2
    MEDIUM = 3
    LONG = 4
    LONGEST = 5
    WHOLE = 6


def named(prefix: str, memories: Iterable[Memory]) -> list[str]:
    """The names of a feature under each of `memories`, such as `mean_short`."""
    return [f"{prefix}_{memory.name.lower()}" for memory in memories]


@lru_cache(maxsize=8)
def _weights(span: int, device: str) -> Tensor:
    """(span, memories). No weight is 0, so that even the shortest memory finds the last value before a long gap."""
    periods_to_fade = {
        Memory.LAST: 0.1,
        Memory.SHORTEST: 1.0,
        Memory.SHORT: 2.5,
        Memory.MEDIUM: max(5.0, span / 16),
        Memory.LONG: max(10.0, span / 6),
        Memory.LONGEST: max(20.0, span / 2),
        Memory.WHOLE: 1e6,
    }
    age = torch.arange(span - 1, -1, -1, dtype=torch.float64, device=device)
    return torch.stack([(-age / periods_to_fade[memory]).exp().clamp(min=1e-200) for memory in Memory], 1)


def fading_sums(values: Tensor) -> Tensor:
    """(..., memories), from `values` (..., periods) without NaN."""
    return values @ _weights(values.shape[-1], str(values.device))


def fading_means(values: Tensor, present: Tensor | None = None) -> Tensor:
    """(..., memories), from `values` (..., periods). `present` is 1 for a value that counts; by default, any number."""
    return fading_sums(values.nan_to_num()) / fading_sums(presence(values) if present is None else present)
