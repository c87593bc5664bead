"""Statistics of tensors that pass over missing values. On a CPU they take a fraction of the time of torch's own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_FEW_CYCLES = 8
"""Up to this many are quicker to order by swaps than by a sort for each phase."""


def row_quantiles(values: Tensor, levels: Sequence[float]) -> Tensor:
    """(..., levels), along the last axis. Between two values it is the lower one, and NaN where none is present."""
    # NumPy sorts with vector instructions, and torch does not. Both put NaN last.
    ordered = values.sort(-1).values if values.is_cuda else torch.from_numpy(np.sort(values.contiguous().numpy()))
    last = (presence(ordered).sum(-1, keepdim=True) - 1).clamp(min=0)
    return ordered.gather(-1, (last * values.new_tensor(levels)).long())


def row_medians(values: Tensor) -> Tensor:
    """As `nanmedian` along the last axis."""
    return row_quantiles(values, [0.5])[..., 0]


def phase_medians(cycles: Tensor) -> Tensor:
    """(windows, phases), as `nanmedian` over the cycles of (windows, cycles, phases)."""
    count = cycles.shape[1]
    if count > _FEW_CYCLES:
        return row_medians(cycles.transpose(1, 2))
    # An odd-even sort: neighbouring cycles swap values at all phases at once, until missing ones have come last.
    ordered = list(cycles.transpose(0, 1).contiguous().nan_to_num(torch.inf))
    for sweep in range(count):
        for first in range(sweep % 2, count - 1, 2):
            one, other = ordered[first : first + 2]
            ordered[first : first + 2] = torch.minimum(one, other), torch.maximum(one, other)
    present = presence(cycles).sum(1)
    middle = ((present - 1) / 2).long()
    return torch.where(present > 0, torch.stack(ordered).gather(0, middle[None])[0], torch.nan)


def presence(values: Tensor) -> Tensor:
    """1 for a number and 0 for NaN, in the type of `values`, since sums and products of booleans are slow."""
    return torch.eq(values, values, out=torch.empty_like(values))
