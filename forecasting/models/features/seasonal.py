"""What earlier cycles say about each step: the short season's profile, and the same stretch of long ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from forecasting.models.features.history import History, Running


def filled_with(values: Tensor, fallback: Tensor) -> Tensor:
    return torch.where(values.isnan(), fallback, values)


class SeasonalFold(NamedTuple):
    adjusted: Tensor
    """The context without its seasonal profile."""
    slope: Tensor
    by_phase: list[Tensor]
    """Each (windows, season): a guess at each phase. The first is the profile, shrunk as far as it may be noise."""
    phase_noise: list[Tensor]
    """Each (windows, season): how much each phase varies."""
    traits: list[Tensor]


def fold(context: Tensor, season: int) -> SeasonalFold:
    """Fold the context by the short season, to see each phase in earlier cycles."""
    cycles = context.unflatten(1, (-1, season))
    present = (cycles == cycles).double()
    means = cycles.nansum(2) / present.sum(2)
    growth = means.diff(dim=1)
    slope = growth.nanmean(1).nan_to_num() / season
    if season == 1:
        return SeasonalFold(context, slope, [torch.zeros_like(context[:, :1])], [], [])

    edge = torch.full_like(means[:, :1], torch.nan)
    local = torch.stack([torch.cat([edge, growth], 1), torch.cat([growth, edge], 1)]).nanmean(0).nan_to_num()
    ramp = (torch.arange(season, device=context.device) - (season - 1) / 2) / season
    swings = cycles - means[..., None] - local[..., None] * ramp
    filled, counts = swings.nan_to_num(), present.sum(1)
    profile = (filled.sum(1) / counts).nan_to_num()
    fading = 0.6 ** torch.arange(cycles.shape[1] - 1, -1, -1, device=context.device).double()[:, None]
    lately = ((filled * fading).sum(1) / (present * fading).sum(1)).nan_to_num()
    misses = (filled - profile[:, None]) * present
    noise = misses.square().sum((1, 2)) / (counts - 1).clamp(min=0).sum(1)
    signal = profile.square().mean(1)
    strength = (1 - noise / counts.mean(1) / (signal + 1e-12)).clamp(0, 1).nan_to_num()
    shrunk = strength[:, None] * (profile + lately) / 2
    last = filled_with(cycles[:, -1], lately)
    before = filled_with(cycles[:, -min(2, cycles.shape[1])] - means[:, -min(2, cycles.shape[1]), None], lately)
    neighbours = (profile.roll(1, 1) + profile.roll(-1, 1)) / 2
    typical = cycles.nanmedian(1).values
    by_phase = [shrunk, profile, lately, last, before, neighbours, typical]
    phase_noise = [(misses.abs().sum(1) / counts + 0.01).log()]
    traits = [strength, (noise + 1e-4).log() / 2, (signal + 1e-4).log() / 2]
    return SeasonalFold((cycles - shrunk[:, None]).flatten(1), slope, by_phase, phase_noise, traits)


def long_season(
    history: History, rows: Tensor, origins: Tensor, steps: Tensor, season: int
) -> tuple[list[Tensor], Tensor]:
    """Unscaled guesses from last week's hours or past years' days, and its volatility."""
    short = history.problem.season
    width = short if 1 < short < season and season % short == 0 else max(1, season // 24) | 1
    rows, origins = rows[:, None, None], origins[:, None, None]
    back = season * torch.arange(1, min(4, history.values.shape[1] // season + 1) + 1, device=steps.device)
    periods = origins + (steps % season)[..., None] - back

    def near(running: Running, before: int, after: int) -> Tensor:
        return running.mean(rows, periods - before, torch.minimum(periods + after, origins))

    now = history.levels.mean(rows, origins - width, origins)[..., 0]
    then = history.levels.mean(rows, origins - back - width, origins - back)
    around, point = near(history.levels, width // 2, width - width // 2), history.at(rows, periods, origins)
    guesses = [
        near(history.levels, width, width + 1).nanmean(2),
        around.nanmean(2),
        now + (around - then).nanmean(2),
        now + (point - then).nanmean(2),
        now + (point - then)[..., 0],
        now + (point - around).nanmean(2),
    ]
    return guesses, near(history.changes, 2 * width, 2 * width).nanmean(2)
