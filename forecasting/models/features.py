"""What a model sees of a (series, origin) pair: one path for training and prediction.

Values are scaled per window: less the recent level, over the context's spread. Missing ones are 0,
which is the level.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from forecasting.models.history import History

_LIMIT = 30.0


class Windows(NamedTuple):
    level: Tensor
    """(windows,), float64, as is `scale`. The rest is float32."""
    scale: Tensor
    context: Tensor
    """(windows, span), NaN where missing."""
    recent: Tensor
    """(windows, n): recent values and means, each a guess at every step."""
    traits: Tensor
    """(windows, n): what kind of series this is, with its static and past covariates."""
    categories: Tensor
    """(windows, n): codes of static labels."""
    steps: Tensor
    """(windows, steps), from 0."""
    guides: Tensor
    """(windows, steps, n): guesses and effects for each step. The first is the seasonal profile."""
    known: Tensor
    """(windows, steps, n): the step, its calendar and its future covariates."""


def _fill(values: Tensor, fallback: Tensor) -> Tensor:
    return torch.where(values.isnan(), fallback, values)


@lru_cache(maxsize=8)
def _smoothers(span: int, device: str) -> Tensor:
    """(span, 7): weights that fade with age, from the last value alone to the whole context."""
    age = torch.arange(span - 1, -1, -1, dtype=torch.float64, device=device)
    memories = (0.1, 1.0, 2.5, max(5.0, span / 16), max(10.0, span / 6), max(20.0, span / 2), 1e6)
    return torch.stack([(-age / memory).exp().clamp(min=1e-200) for memory in memories], 1)


def _smooth(values: Tensor, present: Tensor) -> Tensor:
    weights = _smoothers(values.shape[-1], str(values.device))
    return (values.nan_to_num() @ weights) / (present @ weights)


class _Season(NamedTuple):
    adjusted: Tensor
    """The context without its seasonal profile."""
    slope: Tensor
    by_phase: list[Tensor]
    doubt: list[Tensor]
    traits: list[Tensor]


def _fold(context: Tensor, season: int) -> _Season:
    """Fold the context by the short season, to see each phase in earlier cycles."""
    cycles = context.unflatten(1, (-1, season))
    present = (cycles == cycles).double()
    means = cycles.nansum(2) / present.sum(2)
    growth = means.diff(dim=1)
    slope = growth.nanmean(1).nan_to_num() / season
    if season == 1:
        return _Season(context, slope, [torch.zeros_like(context[:, :1])], [], [])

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
    last = _fill(cycles[:, -1], lately)
    before = _fill(cycles[:, -min(2, cycles.shape[1])] - means[:, -min(2, cycles.shape[1]), None], lately)
    neighbours = (profile.roll(1, 1) + profile.roll(-1, 1)) / 2
    typical = cycles.nanmedian(1).values
    by_phase = [shrunk, profile, lately, last, before, neighbours, typical]
    doubt = [(misses.abs().sum(1) / counts + 0.01).log()]
    traits = [strength, (noise + 1e-4).log() / 2, (signal + 1e-4).log() / 2]
    return _Season((cycles - shrunk[:, None]).flatten(1), slope, by_phase, doubt, traits)


def _long_season(history: History, rows: Tensor, origins: Tensor, steps: Tensor, season: int) -> list[Tensor]:
    """Unscaled guesses from the same stretch of earlier long cycles: last week's hours, past years' days."""
    short = history.problem.season
    width = short if 1 < short < season and season % short == 0 else max(1, season // 24) | 1
    rows, origins = rows[:, None, None], origins[:, None, None]
    back = season * torch.arange(1, 5, device=steps.device)
    periods = origins + (steps % season)[..., None] - back
    now = history.levels.mean(rows, origins - width, origins)[..., 0]
    then = history.levels.mean(rows, origins - back - width, origins - back)
    start = periods - width // 2
    around = history.levels.mean(rows, start, torch.minimum(start + width, origins))
    point = history.at(rows, periods, origins)
    return [
        around.nanmean(2),
        now + (around - then).nanmean(2),
        now + (point - then).nanmean(2),
        now + (point - then)[..., 0],
        now + (point - around).nanmean(2),
    ]


def _covariates(
    history: History, rows: Tensor, origins: Tensor, steps: Tensor, adjusted: Tensor
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """Traits, guides and known values that come from covariates over time."""
    traits, guides, known = [], [], []
    if history.past.shape[1]:
        past = history.context(history.past, rows, origins)
        smooth = _smooth(past, (past == past).double())
        traits += [smooth[..., 0], smooth[..., 0] - smooth[..., 3], smooth[..., 2] - smooth[..., -1]]
    if history.future.shape[1]:
        seen = history.context(history.future, rows, origins)
        present = (seen == seen) & (adjusted == adjusted)[:, None]
        smooth = _smooth(seen * present, present.double())
        periods = (origins[:, None] + steps + history.span).clamp(max=history.future.shape[2] - 1)
        ahead, before = (history.future[rows[:, None], :, periods - lag] for lag in (0, 1))
        usual = smooth[:, None, :, 4]
        known += [ahead, ahead - usual, ahead - before]
        traits += [smooth[..., 0] - smooth[..., 4]]

        # Each window's own ridge regression of the target on the covariates.
        inputs = (seen - smooth[..., -1:]).nan_to_num() * present
        gram = inputs @ inputs.mT
        ridge = torch.diag_embed(0.1 * gram.diagonal(dim1=1, dim2=2) + 0.05)
        slopes = torch.linalg.solve(gram + ridge, inputs @ adjusted.nan_to_num()[..., None])
        changes = (ahead - smooth[:, None, :, memory] for memory in (-1, 4, 1))
        guides += [(change.nan_to_num() @ slopes).view(steps.shape) for change in changes]
    return traits, guides, known


def _finish(columns: list[Tensor], axis: int) -> Tensor:
    parts = [(column if column.dim() > axis else column[..., None]).float() for column in columns]
    return torch.cat(parts, axis).nan_to_num_().clamp_(-_LIMIT, _LIMIT)


def describe(history: History, rows: Tensor, origins: Tensor, steps: Tensor) -> Windows:
    """The windows of the series `rows` after `origins` periods, for `steps` (windows, steps)."""
    problem, start = history.problem, torch.zeros_like(origins)
    season = problem.season
    raw = history.context(history.padded, rows, origins)
    present = (raw == raw).double()
    count = present.sum(1)
    overall = history.levels.mean(rows, start, origins)
    centre = _fill(raw.nansum(1) / count, overall)
    level = _fill(history.levels.mean(rows, origins - season * -(-4 // season), origins), centre)
    change = history.changes.mean(rows, start, origins).nan_to_num()
    spread = _fill((raw - centre[:, None]).abs().nansum(1) / count, change)
    scale = spread + 0.1 * change + 1e-9 * level.abs() + 1e-100

    def scaled(values: Tensor) -> Tensor:
        return (values - level[:, None]) / scale[:, None]

    context = scaled(raw)
    folded = _fold(context, season)
    smooth = _smooth(folded.adjusted, present)
    tail = max(season, 7)
    recent = [
        smooth,
        _smooth(context, present)[:, :1],
        folded.adjusted[:, -tail:].nanmedian(1).values,
        context[:, -4 * tail :].nanmedian(1).values,
        scaled(overall[:, None]),
        scaled(history.levels.mean(rows, origins - 3 * history.span, origins)[:, None]),
    ]

    moves = folded.adjusted.diff(dim=1).abs()
    jitter = _smooth(moves, (moves == moves).double()) if history.span > 1 else smooth
    lag = min(max(season, 4), history.span - 1) or 1
    drifts = (context[:, lag:] - context[:, :-lag]).abs().nanmean(1)
    zeros = _smooth((raw == 0).double(), present)
    age = history.levels.counts[rows, origins].double()
    traits = [
        (jitter[:, [2, 4, 6]] + 0.01).log(),
        (drifts + 0.01).log(),
        (change / scale + 0.01).log(),
        (level / scale).asinh() / 2,
        zeros[:, [2, 6]],
        context.nan_to_num().amax(1).asinh(),
        context.nan_to_num().amin(1).asinh(),
        (folded.slope * history.span).asinh(),
        count / history.span,
        present[:, -tail:].mean(1),
        age.clamp(max=3 * history.span).log1p() / 2,
        *folded.traits,
        history.static[rows],
    ]
    if problem.whole:
        traits.append(level.abs().log1p() / 2)

    ahead = steps.double() + 1
    phase = steps % season
    guides = [values.gather(1, phase) for values in folded.by_phase]
    guides += [
        folded.slope[:, None] * (ahead + season / 2),
        (smooth[:, 2:3] - smooth[:, 4:5]) * (ahead / problem.reach).sqrt(),
    ]
    for long_season in problem.long_seasons:
        guides += map(scaled, _long_season(history, rows, origins, steps, long_season))
    known = [
        ahead / problem.reach,
        ahead.rsqrt(),
        *(values.gather(1, phase) for values in folded.doubt),
        history.calendar[(origins[:, None] + steps).clamp(max=len(history.calendar) - 1)],
    ]
    more_traits, more_guides, more_known = _covariates(history, rows, origins, steps, folded.adjusted)
    return Windows(
        level,
        scale,
        context.float().clamp(-_LIMIT, _LIMIT),
        _finish(recent, 1),
        _finish(traits + more_traits, 1),
        history.categories[rows],
        steps,
        _finish(guides + more_guides, 2),
        _finish(known + more_known, 2),
    )
