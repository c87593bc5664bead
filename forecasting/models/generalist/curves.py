"""Seasonal curves: what earlier cycles say about a period. The network chooses among them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

CYCLES = 12
"""How many earlier cycles are looked at."""
_CYCLE_FADING = (0.95, 0.6)
"""Each cycle counts this much less than the one after it, under a long and a short memory."""
_LEAST_PRESENT = 0.8
"""A moving average needs this share of its periods."""
_STRENGTH_CYCLES, _STRENGTH_PERIODS = 8, 128
"""The strength of a season is measured over whichever of these is longer."""


def moving_average(values: Tensor, width: int) -> Tensor:
    """Centred on each period of `values` (series, periods). It reads `width // 2` periods ahead."""
    padded = pad(values, ((width + 1) // 2, width // 2), value=torch.nan)
    sums, counts = padded.nan_to_num().double().cumsum(1), (~padded.isnan()).cumsum(1)
    count = counts[:, width:] - counts[:, :-width]
    means = (sums[:, width:] - sums[:, :-width]) / count
    return torch.where(count >= _LEAST_PRESENT * width, means, torch.nan).to(values.dtype)


def weighted_means(values: Tensor, weights: Tensor) -> Tensor:
    """(..., n), from `values` (..., periods) and `weights` (periods, n). NaN where no value is present."""
    return (values.nan_to_num() @ weights) / ((~values.isnan()).to(values.dtype) @ weights)


def faded_means(cycles: Tensor) -> tuple[Tensor, ...]:
    """The means over the last axis of `cycles`, under the long and the short memory."""
    ages = torch.arange(CYCLES, device=cycles.device)[:, None]
    return weighted_means(cycles, cycles.new_tensor(_CYCLE_FADING) ** ages).unbind(2)


class Cycles(NamedTuple):
    """The same phase in earlier cycles, latest first, and NaN where unknown."""

    values: Tensor
    """(windows, periods, CYCLES), as are the next two."""
    smoothed: Tensor
    """The average of the neighbouring periods."""
    swings: Tensor
    """The distance from the average of a whole cycle."""
    strength: Tensor
    """(windows, 2): positive as far as the values, and the smoothed ones, repeat after a cycle."""


def _strength(values: Tensor, rows: Tensor, ends: Tensor, season: int, other_lag: int) -> Tensor:
    """(windows,): the log of the usual change over `other_lag` against that over a season, before `ends`."""
    first = (ends - max(_STRENGTH_CYCLES * season, _STRENGTH_PERIODS) - 1).clamp(min=0)
    last = (ends - 1).clamp(min=0)
    changes = [(values - pad(values, (lag, 0), value=torch.nan)[:, :-lag]).abs() for lag in (other_lag, season)]
    # Adding 0 times the other change leaves only the periods that have both.
    sums = [(one + 0 * other).nan_to_num().double().cumsum(1) for one, other in (changes, changes[::-1])]
    other, seasonal = (running[rows, last] - running[rows, first] for running in sums)
    return (other / seasonal).log().nan_to_num().clamp(-3, 3).to(values.dtype)


def earlier_cycles(values: Tensor, rows: Tensor, origins: Tensor, offsets: Tensor, season: int, shorter: int) -> Cycles:
    """For the periods that lie `offsets` (windows, periods) after each origin. `values` must begin with a NaN.

    `shorter` is the next shorter season, or 1. Nothing from the origin on is read.
    """
    latest = offsets - season * (1 + offsets.clamp(min=0) // season)
    periods = (origins[:, None] + latest)[..., None] - season * torch.arange(CYCLES, device=values.device)
    cells = periods.clamp_(min=0).add_(rows[:, None, None] * values.shape[1])

    def part_of_cycle(share: float) -> int:
        """In whole cycles of the shorter season, so that it plays no part."""
        return shorter * max(1, round(share * season / shorter))

    def known(source: Tensor, width: int) -> Tensor:
        found = source.take(cells)
        # An average reaches less than a cycle ahead, so only the latest cycle can pass the origin.
        found[..., 0].masked_fill_(latest + width // 2 >= 0, torch.nan)
        return found

    width, other_lag = max(3, part_of_cycle(0.1)), max(1, season - part_of_cycle(0.3))
    smoothed, swings = moving_average(values, width), values - moving_average(values, season)
    strength = [
        _strength(values, rows, origins, season, other_lag),
        _strength(smoothed, rows, origins - width // 2, season, other_lag),
    ]
    return Cycles(values.take(cells), known(smoothed, width), known(swings, season), torch.stack(strength, 1))
