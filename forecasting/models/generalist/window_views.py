"""What the generalist sees of a window, in pretraining and afterwards.

Stored weights depend on the order and meaning of every number here. A change needs a family of a new name.
"""

from math import log
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from forecasting.models.generalist.curves import Cycles, earlier_cycles, faded_means, weighted_means

CONTEXT = 128
"""The periods before the origin that are read one by one."""
_RECENT, _LATEST = 24, 6
"""Each curve is compared with this many recent periods, and the latest of those errors are shown singly."""
_BLOCK_EDGES = (0, 12, 24, 36, 48, 72, 96, 128, 192, 256, 512)
"""In periods before the origin. The mean of each block between two edges is shown."""
LONG_RUN = _BLOCK_EDGES[-1]
_LAGS = (1, 2, 4, 12, 36)
"""The usual change over each shows whether a series wanders or returns to a level."""
_MEMORIES = (0.1, 1.5, 4.0, 16.0)
"""The periods after which a value's weight in a level has fallen to 1/e."""
_SLOPE_SPANS = (4, 12, 24)
_DAMPING_SPANS = 3
"""A slope is extended over at most this many times the span that showed it."""
_SORTED, _RANKS = 64, (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
"""These quantiles of the last so many values are shown."""
_FAR_FROM_ZERO = 20
"""In units. Further away, the distance from zero says nothing more about a series."""
_ROUNDING, _LARGEST_CURVE = 100, 1000
"""A training window's unit exceeds this many rounding errors, and its curves stay within this many units."""
RELATIVE_CURVES = 5
"""The first curves are distances from a level. The others are values of the series."""


class View(NamedTuple):
    """Values of the series are given less `level`, over `unit`."""

    level: Tensor
    """(windows,), as is `unit`."""
    unit: Tensor
    summary: Tensor
    """(windows, n): the features of the history."""
    by_step: Tensor
    """(windows, steps, n): the features of each step."""
    curves: Tensor
    """(windows, steps, curves), NaN where the history does not give one."""
    anchors: Tensor
    """(windows, curves, n): estimates of how far the series now lies above each curve."""
    slopes: Tensor
    """(windows, curves, n): estimates of how fast it moves away from each curve."""
    distances: Tensor
    """(windows, steps, n): the periods over which each of the slopes is extended."""

    def take(self, positions: Tensor) -> Self:
        return type(self)(*(part.index_select(0, positions) for part in self))


def _squashed(values: Tensor) -> Tensor:
    """Nearly unchanged if small, and logarithmic if large. 0 where missing."""
    values = values.nan_to_num()
    return values.abs().log1p().copysign(values)


def _log_size(sizes: Tensor) -> Tensor:
    return ((sizes + 0.01).log() / 2).nan_to_num()


def _size(values: Tensor) -> Tensor:
    return values.abs().nanmean(-1)


def _spread(values: Tensor) -> Tensor:
    return _size(values - values.nanmean(-1, keepdim=True))


def _least_unit(level: Tensor) -> Tensor:
    """Above zero, and above the rounding errors of a constant series."""
    return 1e-12 * level.abs() + 1e-30


def _block_means(values: Tensor, rows: Tensor, origins: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of each block (windows, blocks), and the mean and the count of all their values (windows,)."""
    edges = (origins[:, None] - 1 - origins.new_tensor(_BLOCK_EDGES)).clamp(min=0)
    sums, counts = (part.cumsum(1)[rows[:, None], edges] for part in (values.nan_to_num().double(), ~values.isnan()))
    count = counts[:, 0] - counts[:, -1]
    means, mean = sums.diff() / counts.diff(), (sums[:, 0] - sums[:, -1]) / count
    return means.to(values.dtype), mean.to(values.dtype), count.to(values.dtype)


def _slopes(values: Tensor, spans: tuple[int, ...]) -> Tensor:
    """(..., spans): of the least-squares line through the last periods, for each span. 0 without two values."""
    periods = torch.arange(1 - values.shape[-1], 1, device=values.device).to(values.dtype)[:, None]
    inside = (periods > -values.new_tensor(spans)).to(values.dtype)
    powers = torch.cat([inside, inside * periods, inside * periods**2], 1)
    count, first, second = ((~values.isnan()).to(values.dtype) @ powers).chunk(3, -1)
    total, product, _ = (values.nan_to_num() @ powers).chunk(3, -1)
    return (count * product - first * total) / (count * second - first**2).clamp(min=1)


def _level_weights(like: Tensor) -> Tensor:
    """(recent, levels): one column for each memory, and one that leaves out the last value, in case it is a spike."""
    ages = torch.arange(_RECENT - 1, -1, -1, device=like.device).to(like.dtype)[:, None]
    fading = (-ages / like.new_tensor(_MEMORIES)).exp().clamp(min=1e-30)
    return torch.cat([fading, fading[:, 2:3] * (ages > 0)], 1)


def _season_features(cycles: Cycles) -> tuple[Tensor, Tensor]:
    """How much earlier cycles agree: for the window (windows, n), and at each step (windows, steps, n)."""
    values, swings = cycles.values[:, _RECENT:], cycles.swings
    disagreement, present = _spread(swings), ~values.isnan()
    sizes = [disagreement[:, :_RECENT].nanmean(1), _size(swings[:, :_RECENT].nanmean(2))]
    mean = values.nanmean(2, keepdim=True)
    filled = torch.where(present, values, mean)
    by_step = [
        _log_size(torch.stack([disagreement[:, _RECENT:], _spread(values)], 2)),
        _squashed(torch.stack([filled.amin(2), filled.amax(2), filled[..., 1], filled[..., 2]], 2)),
        present.sum(2, keepdim=True).to(values.dtype).log1p() / 2,
    ]
    return torch.cat([_log_size(torch.stack(sizes, 1)), _squashed(4 * cycles.strength)], 1), torch.cat(by_step, 2)


def view_windows(values: Tensor, rows: Tensor, origins: Tensor, steps: Tensor, seasons: tuple[int, ...]) -> View:
    """The series `rows` of `values` after `origins` periods, for `steps` (windows, steps), which count from 0.

    `seasons` holds up to two, the shorter first.
    """
    values, origins = pad(values, (CONTEXT, 0), value=torch.nan), origins + CONTEXT
    raw = values.unfold(1, CONTEXT, 1)[rows, origins - CONTEXT]
    blocks, long_run, count = _block_means(values, rows, origins)
    level = raw[:, -_RECENT:].nanmean(1)
    level = torch.where(level.isnan(), long_run, level)
    # The last terms give a unit to a series that has lately been flat, or always.
    unit = _size(raw.diff()).nan_to_num() + 0.02 * _size(blocks - level[:, None]) + _least_unit(level)

    def scaled(part: Tensor) -> Tensor:
        shape = (-1, *[1] * (part.dim() - 1))
        return (part - level.view(shape)) / unit.view(shape)

    context, blocks = scaled(raw), scaled(blocks)
    offsets = torch.cat([torch.arange(-_RECENT, 0, device=steps.device).expand(len(rows), -1), steps], 1)
    flat = context.new_zeros(offsets.shape)
    relative, absolute, of_window, of_step = [flat], [], [], []
    for season, shorter in zip(seasons, (1, *seasons), strict=False):
        found = earlier_cycles(values, rows, origins, offsets, season, shorter)
        cycles = Cycles(
            scaled(found.values), scaled(found.smoothed), found.swings / unit[:, None, None], found.strength
        )
        relative += [curve.nan_to_num() for curve in faded_means(cycles.swings)]
        absolute += [*faded_means(cycles.values), faded_means(cycles.smoothed)[0], cycles.values[..., 0]]
        for_window, for_step = _season_features(cycles)
        of_window.append(pad(for_window, (0, 1), value=log(season) / 3))
        of_step.append(torch.cat([for_step, (steps[..., None] / season).clamp(max=2).to(flat.dtype)], 2))
    if len(seasons) == 2:
        # The long season's smoothed curve has averaged the short season out, which is put back here.
        absolute[-2] = absolute[-2] + relative[1]
    for _ in range(2 - len(seasons)):
        relative += [flat] * 2
        absolute += [flat + torch.nan] * 4
        of_window.append(context.new_zeros(len(rows), 5))
        of_step.append(context.new_zeros(*steps.shape, 8))
    behind, curves = torch.stack([*relative, *absolute], 1).split([_RECENT, steps.shape[1]], 2)
    curves, errors = curves.transpose(1, 2), context[:, None, -_RECENT:] - behind

    ordered = context[:, -_SORTED:].sort(1).values
    last = ((~ordered.isnan()).sum(1, keepdim=True) - 1).clamp(min=0)
    quantiles = ordered.gather(1, (last * ordered.new_tensor(_RANKS)).round().long())
    is_relative = (torch.arange(errors.shape[1], device=errors.device) < RELATIVE_CURVES)[:, None]
    long_levels = torch.stack([quantiles[:, len(_RANKS) // 2], context.nanmean(1), scaled(long_run)], 1)
    levels = weighted_means(errors, _level_weights(errors)).nan_to_num()
    anchors = torch.cat([levels, long_levels.nan_to_num()[:, None] * is_relative], 2)
    long_spans = (CONTEXT // 2, CONTEXT)
    long_slopes = _slopes(context, long_spans)
    slopes = torch.cat([_slopes(errors, _SLOPE_SPANS), long_slopes[:, None].expand(-1, errors.shape[1], -1)], 2)
    ahead = steps[..., None].to(flat.dtype) + 1
    distances = ahead / (1 + ahead / (_DAMPING_SPANS * flat.new_tensor([*_SLOPE_SPANS, *long_spans])))

    changes, error_changes = context.diff(), errors.diff()
    sizes = [
        *(_size(context[:, lag:] - context[:, :-lag]) for lag in _LAGS),
        *(_size(changes[:, -span:]) for span in (3, 8, _RECENT, _SORTED)),
        changes.square().nanmean(1).sqrt(),
        _size(changes.diff()),
    ]
    shares = [raw == 0, raw < 0, changes == 0, changes > 0, raw[:, -_LATEST:] == 0, raw[:, -_RECENT:].isnan()]
    above_zero = (level / unit).clamp(-_FAR_FROM_ZERO, _FAR_FROM_ZERO)
    latest_changes = changes[:, -_LATEST * 2 :]
    shown_singly = error_changes[:, [0, 1, 3], -_LATEST * 2 :]
    summary = [
        _squashed(torch.cat([context[:, -_RECENT:], blocks, quantiles, long_levels, shown_singly.flatten(1)], 1)),
        _squashed(torch.cat([levels[..., [0, 2, 3]].flatten(1), 8 * slopes[:, :2].flatten(1), above_zero[:, None]], 1)),
        # On a scale of their own, so that a rise shows early after a quiet stretch.
        (latest_changes / (_size(latest_changes)[:, None] + 1e-3)).nan_to_num(),
        _log_size(torch.cat([torch.stack(sizes, 1), _size(error_changes), _spread(errors)], 1)),
        2 * torch.stack([share.to(flat.dtype).mean(1) for share in shares], 1),
        torch.stack([count.log1p() / 2 - 2, 4 / (count + 3)], 1),
        *of_window,
    ]
    by_step = [
        ahead.log() / 2 - 1,
        2 / ahead,
        _squashed(torch.cat([curves[..., 1:], (curves + levels[:, None, :, 1])[..., 1:]], 2)),
        *of_step,
    ]
    return View(level, unit, torch.cat(summary, 1), torch.cat(by_step, 2), curves, anchors, slopes, distances)


def view_examples(
    values: Tensor, rows: Tensor, origins: Tensor, steps: Tensor, seasons: tuple[int, ...]
) -> tuple[View, Tensor]:
    """For training: the views in float32, and their truths (windows, steps) in the view's unit.

    Windows that have long been flat are left out, since in their unit any change is vast.
    """
    view = view_windows(values, rows, origins, steps, seasons)
    truth = pad(values, (0, int(steps.max())), value=torch.nan)[rows[:, None], origins[:, None] + steps]
    truth = (truth - view.level[:, None]) / view.unit[:, None]
    varied = view.unit > _ROUNDING * torch.finfo(values.dtype).eps * view.level.abs() + 2 * _least_unit(view.level)
    kept = (varied & (view.curves.nan_to_num().abs().amax((1, 2)) < _LARGEST_CURVE)).nonzero()[:, 0]
    return View(*(part.float() for part in view.take(kept))), truth[kept].float()
