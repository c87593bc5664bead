"""What earlier cycles say about each step: the short season's profile, and the same stretch of long ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from forecasting.models.features.history import RunningMeans
from forecasting.models.features.quick_statistics import phase_medians, presence
from forecasting.models.features.scaling import ScaledContext, filled_with, log_size
from forecasting.models.features.windows import PROFILE, FeatureGroups

_CYCLE_FADING = 0.6
"""In the recent profile, each cycle counts this much less than the one after it."""
_LONG_CYCLES = 4
"""How many earlier cycles of a long season are looked at."""
_STRETCHES_PER_CYCLE = 24
"""A long season that is no multiple of the short one is smoothed over this fraction of it: two weeks of a year."""


class SeasonalFold(NamedTuple):
    adjusted: Tensor
    """(windows, span): the context without its seasonal profile."""
    slope: Tensor
    """(windows,): the growth per period, from cycle to cycle."""
    guides: dict[str, Tensor]
    """Each (windows, season), as are those of `known`: a feature's value at each phase."""
    known: dict[str, Tensor]
    traits: dict[str, Tensor]
    """Each (windows,)."""


def fold(context: Tensor, season: int) -> SeasonalFold:
    """Cut the context into cycles of the short season, to see each phase in earlier cycles."""
    cycles = context.unflatten(1, (-1, season))
    present = presence(cycles)
    means = cycles.nansum(2) / present.sum(2)
    growth = means.diff(dim=1)
    slope = growth.nanmean(1).nan_to_num() / season
    if season == 1:
        return SeasonalFold(context, slope, {PROFILE: torch.zeros_like(context[:, :1])}, {}, {})

    # A swing is a value's distance from its cycle's own line, so that a trend does not pass for a season.
    edge = torch.full_like(means[:, :1], torch.nan)
    local_growth = torch.stack([torch.cat([edge, growth], 1), torch.cat([growth, edge], 1)]).nanmean(0).nan_to_num()
    ramp = (torch.arange(season, device=context.device) - (season - 1) / 2) / season
    swings = (cycles - means[..., None] - local_growth[..., None] * ramp).nan_to_num()
    counts = present.sum(1)
    profile = (swings.sum(1) / counts).nan_to_num()
    fading = _CYCLE_FADING ** torch.arange(cycles.shape[1] - 1, -1, -1, device=context.device).double()[:, None]
    recent_profile = ((swings * fading).sum(1) / (present * fading).sum(1)).nan_to_num()

    # The strength is the share of the profile's variance that noise does not explain.
    residuals = (swings - profile[:, None]) * present
    noise = residuals.square().sum((1, 2)) / (counts - 1).clamp(min=0).sum(1)
    signal = profile.square().mean(1)
    strength = (1 - noise / counts.mean(1) / (signal + 1e-12)).clamp(0, 1).nan_to_num()
    shrunk = strength[:, None] * (profile + recent_profile) / 2
    second_last = -min(2, cycles.shape[1])
    return SeasonalFold(
        adjusted=(cycles - shrunk[:, None]).flatten(1),
        slope=slope,
        guides={
            PROFILE: shrunk,
            "mean_profile": profile,
            "recent_profile": recent_profile,
            "last_cycle": filled_with(cycles[:, -1], recent_profile),
            "second_last_cycle": filled_with(cycles[:, second_last] - means[:, second_last, None], recent_profile),
            "neighbouring_phases": (profile.roll(1, 1) + profile.roll(-1, 1)) / 2,
            "median_cycle": phase_medians(cycles),
        },
        known={"phase_volatility": log_size(residuals.abs().sum(1) / counts)},
        traits={
            "season_strength": strength,
            "season_noise": (noise + 1e-4).log() / 2,
            "season_size": (signal + 1e-4).log() / 2,
        },
    )


def add_long_season(groups: FeatureGroups, context: ScaledContext, steps: Tensor, season: int) -> None:
    """Forecasts from the same stretch of earlier cycles, such as last week's hours or past years' days."""
    history, short = context.history, context.history.problem.season
    # A stretch is one short season, which averages that out. Else its width is odd, so that it has a middle.
    width = short if 1 < short < season and season % short == 0 else max(1, season // _STRETCHES_PER_CYCLE) | 1
    rows, origins = context.rows[:, None, None], context.origins[:, None, None]
    cycles = min(_LONG_CYCLES, history.values.shape[1] // season + 1)
    lags = season * torch.arange(1, cycles + 1, device=steps.device)
    periods = origins + (steps % season)[..., None] - lags

    def near(running: RunningMeans, before: int, after: int) -> Tensor:
        """(windows, steps, cycles): the mean around each step's period in earlier cycles, short of the origin."""
        return running.mean(rows, periods - before, torch.minimum(periods + after, origins))

    level_now = history.levels.mean(rows, origins - width, origins)[..., 0]
    level_then = history.levels.mean(rows, origins - lags - width, origins - lags)
    stretch, point = near(history.levels, width // 2, width - width // 2), history.at(rows, periods, origins)
    guides = {
        "wide_stretch": near(history.levels, width, width + 1).nanmean(2),
        "stretch": stretch.nanmean(2),
        "move_to_stretch": level_now + (stretch - level_then).nanmean(2),
        "move_to_point": level_now + (point - level_then).nanmean(2),
        "last_move_to_point": level_now + (point - level_then)[..., 0],
        "point_in_stretch": level_now + (point - stretch).nanmean(2),
    }
    for name, values in guides.items():
        groups.guides.add(f"season_{season}:{name}", context.scaled(values))
    volatility = near(history.changes, 2 * width, 2 * width).nanmean(2)
    groups.known.add(f"season_{season}:volatility", log_size(volatility / context.scale[:, None]))
