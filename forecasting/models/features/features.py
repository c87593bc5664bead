"""What a model sees of a (series, origin) pair: one path for training and prediction.

Values are scaled per window: less the recent level, over the context's spread. Missing ones are 0,
which is the level.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from forecasting.models.features.history import History
from forecasting.models.features.seasonal import SeasonalFold, filled_with, fold, long_season

_LIMIT = 30.0


class Windows(NamedTuple):
    level: Tensor
    """(windows,), float64, as is `scale`. The rest is float32."""
    scale: Tensor
    noise: Tensor
    """(windows,): the usual change from one period to the next, scaled and without the season."""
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


@lru_cache(maxsize=8)
def _smoothers(span: int, device: str) -> Tensor:
    """(span, 7): weights that fade with age, from the last value alone to the whole context."""
    age = torch.arange(span - 1, -1, -1, dtype=torch.float64, device=device)
    memories = (0.1, 1.0, 2.5, max(5.0, span / 16), max(10.0, span / 6), max(20.0, span / 2), 1e6)
    return torch.stack([(-age / memory).exp().clamp(min=1e-200) for memory in memories], 1)


def _smooth(values: Tensor, present: Tensor) -> Tensor:
    weights = _smoothers(values.shape[-1], str(values.device))
    return (values.nan_to_num() @ weights) / (present @ weights)


def _quantiles(values: Tensor) -> Tensor:
    """(windows, 3): a low, a middle and a high value, which spikes do not move."""
    last = ((values == values).sum(1, keepdim=True) - 1).clamp(min=0)
    return values.sort(1).values.gather(1, (last * values.new_tensor([0.15, 0.5, 0.85])).long())


class _Columns(NamedTuple):
    recent: list[Tensor]
    traits: list[Tensor]
    guides: list[Tensor]
    known: list[Tensor]


def _add_trends(columns: _Columns, folded: SeasonalFold, present: Tensor, smooth: Tensor, ahead: Tensor) -> None:
    """Straight lines through the adjusted context, under each memory."""
    periods = torch.arange(1 - present.shape[1], 1, device=present.device).double()
    middle, squares, products = (
        _smooth(periods * values, present) for values in (present, periods * present, folded.adjusted)
    )
    slopes = ((products - middle * smooth) / (squares - middle**2 + 0.5)).nan_to_num()
    columns.recent.append((smooth - slopes * middle)[:, 3:6])
    columns.guides.extend([slopes[:, 3:4] * (1 - 0.9**ahead) * 10, slopes[:, 4:5] * ahead])
    columns.traits.extend([(folded.slope * len(periods)).asinh(), 2 * folded.adjusted.diff().sign().nanmean(1)])


def _add_covariates(
    columns: _Columns, history: History, rows: Tensor, origins: Tensor, steps: Tensor, adjusted: Tensor, scale: Tensor
) -> None:
    if history.past.shape[1]:
        past = history.context(history.past, rows, origins).double()
        smooth = _smooth(past, (past == past).double())
        columns.traits.extend([smooth[..., 0], smooth[..., 0] - smooth[..., 3]])
    if not history.future.shape[1]:
        return
    seen = history.context(history.future, rows, origins).double()
    present = (seen == seen) & (adjusted == adjusted)[:, None]
    smooth = _smooth(seen * present, present.double())
    periods = (origins[:, None] + steps + history.span).clamp(max=history.future.shape[2] - 1)
    ahead, before = (history.future[rows[:, None], :, periods - lag] for lag in (0, 1))
    unusual = ahead - smooth[:, None, :, 4]
    columns.known.extend([ahead, unusual, ahead - before])
    columns.traits.append(smooth[..., 0] - smooth[..., 4])

    # Effects by the window's own ridge regression, and by the whole history's, which knows rare events.
    inputs = (seen - smooth[..., -1:]).nan_to_num() * present
    gram = inputs @ inputs.mT
    ridge = torch.diag_embed(0.1 * gram.diagonal(dim1=1, dim2=2) + 0.05)
    slopes = torch.linalg.solve(gram + ridge, inputs @ adjusted.nan_to_num()[..., None])
    columns.guides.extend((ahead - smooth[:, None, :, memory]).nan_to_num() @ slopes for memory in (-1, 4, 1))
    columns.guides.append(unusual * (history.responses[rows, :, origins - 1] / scale[:, None])[:, None])


def _joined(columns: list[Tensor], axis: int) -> Tensor:
    parts = [(column if column.dim() > axis else column[..., None]).float() for column in columns]
    return torch.cat(parts, axis).nan_to_num_().clamp_(-_LIMIT, _LIMIT)


def build_features(history: History, rows: Tensor, origins: Tensor, steps: Tensor) -> Windows:
    """The windows of the series `rows` after `origins` periods, for `steps` (windows, steps)."""
    problem, start = history.problem, torch.zeros_like(origins)
    season, span = problem.season, history.span
    raw = history.context(history.padded, rows, origins)
    present = (raw == raw).double()
    count, age = present.sum(1), history.levels.counts[rows, origins].double()
    overall = history.levels.mean(rows, start, origins)
    centre = filled_with(raw.nansum(1) / count, overall)
    level = filled_with(history.levels.mean(rows, origins - season * -(-4 // season), origins), centre)
    change = history.changes.mean(rows, start, origins).nan_to_num()
    spread = filled_with((raw - centre[:, None]).abs().nansum(1) / count, change)
    dormant = (overall == 0) & (change == 0)
    scale = spread + 0.1 * change + dormant * level.new_tensor(problem.dormant_scale) + 1e-12 * level.abs() + 1e-100

    def scaled(values: Tensor) -> Tensor:
        return (values - level[:, None]) / scale[:, None]

    context, tail = scaled(raw), max(season, 7)
    folded = fold(context, season)
    smooth = _smooth(folded.adjusted, present)
    moves = folded.adjusted.diff().abs()
    jitter = (_smooth(moves, (moves == moves).double())[:, [2, 4, 6]] + 0.01).log().nan_to_num() * ~dormant[:, None]
    nonzero = present * (raw != 0)
    ahead, phase = steps.double() + 1, steps % season

    def log_change(values: Tensor, lag: int) -> Tensor:
        return ((values[:, lag:] - values[:, :-lag]).abs().nanmean(1) + 0.01).log()

    columns = _Columns(
        recent=[
            smooth,
            _smooth(context, present)[:, :1],
            _smooth(context * nonzero, nonzero)[:, 3],
            folded.adjusted[:, -tail:].nanmedian(1).values,
            _quantiles(folded.adjusted[:, -2 * tail :]),
            context[:, -4 * tail :].nanmedian(1).values,
            scaled(overall[:, None]),
            scaled(history.levels.mean(rows, origins - 3 * span, origins)[:, None]),
        ],
        traits=[
            jitter,
            log_change(context, max(season, 4)),
            (change / scale + 0.01).log(),
            *(log_change(folded.adjusted, lag) - jitter[:, 2] for lag in (2, 6)),
            (context[:, -4 * tail :].abs().nanmedian(1).values + 0.01).log(),
            (level / scale).asinh().clamp(-8, 8) / 2,
            1 - _smooth(nonzero, present)[:, [0, 2, 4, 6]],
            (span - (nonzero * torch.arange(1, span + 1, device=raw.device)).amax(1)).log1p() / 2,
            *(extreme.asinh() for extreme in context.nan_to_num().aminmax(dim=1)),
            count / span,
            present[:, -tail:].mean(1),
            age.clamp(max=3 * span).log1p() / 2,
            *([level.abs().log1p().clamp(max=8) / 2] if problem.whole else []),
            *folded.traits,
            history.static[rows],
        ],
        guides=[
            *(values.gather(1, phase) for values in folded.by_phase),
            folded.slope[:, None] * (ahead + season / 2),
            (smooth[:, 2:3] - smooth[:, 4:5]) * (ahead / problem.reach).sqrt(),
            ((level - overall) / scale / (age / 2 + 1))[:, None] * ahead,
        ],
        known=[
            ahead / problem.reach,
            ahead.rsqrt(),
            *(values.gather(1, phase) for values in folded.phase_noise),
            history.calendar[(origins[:, None] + steps).clamp(max=len(history.calendar) - 1)],
        ],
    )
    _add_trends(columns, folded, present, smooth, ahead)
    for length in problem.long_seasons:
        guesses, volatility = long_season(history, rows, origins, steps, length)
        columns.guides.extend(map(scaled, guesses))
        columns.known.append((volatility / scale[:, None] + 0.01).log())
    _add_covariates(columns, history, rows, origins, steps, folded.adjusted, scale)
    return Windows(
        level=level,
        scale=scale,
        noise=jitter[:, 1:].mean(1).exp().float(),
        context=context.float().clamp(-_LIMIT, _LIMIT),
        recent=_joined(columns.recent, 1),
        traits=_joined(columns.traits, 1),
        categories=history.categories[rows],
        steps=steps,
        guides=_joined(columns.guides, 2),
        known=_joined(columns.known, 2),
    )
