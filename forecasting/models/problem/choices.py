"""Choices made from the data. They see only what was known at the first cutoff."""

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.families import PRESETS
from forecasting.models.features.encoding import phases
from forecasting.models.problem.seasons import calendar_periods, find_seasons
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline

_MAX_CONTEXT = 1024
_CLEAR_EFFECT = 2.5


def usual_length(panel: Panel) -> int:
    """Periods since their first observation, for the longer series."""
    seen = ~np.isnan(panel.target)
    lengths = (panel.length - seen.argmax(axis=1))[seen.any(axis=1)]
    return int(np.quantile(lengths, 0.75)) if lengths.size else 1


def choose_effort(panel: Panel, pipeline: Pipeline) -> float:
    """More data supports a longer training, up to a bound."""
    observations = (~np.isnan(panel.target)).sum()
    return round(PRESETS[pipeline.preset].effort * float(np.clip((observations / 100_000) ** 0.5, 1, 2.5)), 2)


def _log_offset(target: np.ndarray, season: int) -> float | None:
    """An offset if the changes are likelier on a log scale, as they are for spiky or multiplying series."""
    target = target[:: -(-len(target) // 500), -1000:].clip(min=0)
    positive = target[target > 0]
    if positive.size < max(30, 0.5 * (~np.isnan(target)).sum()):
        return None
    offset = float(np.quantile(positive, 0.01))
    logs = np.log(target + offset)
    plain, logged = (mean_of(np.abs(values[:, season:] - values[:, :-season]), 1) for values in (target, logs))
    varied = plain > 0
    gains = np.log(plain[varied] / logged[varied]) - mean_of(logs[varied, season:], 1)
    return offset if gains.size and gains.mean() > 0.3 else None


def _calendar(history: Panel, length: int) -> tuple[str, ...]:
    """The cycles of the calendar to show. Month and year must have a clear effect, or models learn dates by heart."""
    changes = np.diff(history.target[:: -(-history.series // 500)])
    sizes = mean_of(np.abs(changes), 1)[:, None]
    shared = mean_of((changes / np.where(sizes > 0, sizes, np.nan)).clip(-4, 4), 0)
    seen = ~np.isnan(shared)

    def shown(cycle: str, periods: float) -> bool:
        if length < 3 * periods or cycle in ("day", "week"):
            return length >= 3 * periods
        if periods > 53:
            return False
        times = history.times[1 : history.length][seen]
        groups = np.unique((phases(times, cycle) * periods).round(), return_inverse=True)[1]
        if not 1 < (count := groups.max(initial=0) + 1) < len(groups) / 2:
            return False
        means = (np.bincount(groups, shared[seen]) / np.bincount(groups))[groups]
        return bool(means.var() / (count - 1) > _CLEAR_EFFECT * (shared[seen] - means).var() / (len(groups) - count))

    return tuple(cycle for cycle, periods in calendar_periods(history).items() if shown(cycle, periods))


def _intermittent(seen: np.ndarray) -> bool:
    return bool(0.25 * seen.size < (seen == 0).sum() < seen.size)


def _dormant_scale(seen: np.ndarray, log_offset: float | None) -> float:
    """Half a usual sale, on the scale that the models see."""
    if not _intermittent(seen):
        return 0.0
    half = float(np.median(np.abs(seen[seen != 0]))) / 2
    return half if log_offset is None else float(np.log1p(half / log_offset))


def _classical(seen: np.ndarray, length: int, spiky: bool) -> float:
    """Per-series models hold their own on short, smooth series, and lead where there is little to learn from."""
    scarcity = min(5.0, 1000 / max(seen.size, 1))
    if spiky or _intermittent(seen):
        return 0.08 + 0.1 * scarcity
    return (0.7 if length <= 400 else 0.08) + scarcity


def choose_problem(history: Panel, pipeline: Pipeline, effort: float) -> Problem:
    length = usual_length(history)
    if pipeline.season:
        season, long_seasons = min(pipeline.season), tuple(sorted(set(pipeline.season))[1:])
    else:
        season, long_seasons = find_seasons(history, length)
    context = max(min(8 * season, max(4 * season, 400)), min(2 * pipeline.reach, _MAX_CONTEXT), 48)
    seen = history.target[~np.isnan(history.target)]
    nonnegative = bool((seen < 0).sum() <= 0.002 * seen.size) and (pipeline.bounds.min or 0) >= 0
    log_offset = _log_offset(history.target, season) if nonnegative else None
    return Problem(
        reach=pipeline.reach,
        season=season,
        long_seasons=long_seasons,
        calendar=_calendar(history, length),
        context=max(2, pipeline.context or min(context, max(length, 2 * season))),
        log_offset=log_offset,
        nonnegative=nonnegative,
        whole=bool((seen % 1 == 0).all()),
        dormant_scale=_dormant_scale(seen, log_offset),
        classical=_classical(seen, length, spiky=log_offset is not None),
        outliers=pipeline.outliers,
        scaled=pipeline.metric not in ("wql", "mae", "rmse"),
        effort=effort,
    )
