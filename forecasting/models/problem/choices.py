"""Choices made from the data. For a backtest, they see only what was known at its first cutoff."""

from math import ceil

import numpy as np

from forecasting.models.contract import Problem
from forecasting.models.families import PRESETS
from forecasting.models.features.encoding import phases
from forecasting.models.preparation.accidents import BLOCKS
from forecasting.models.problem.seasons import calendar_periods, find_seasons
from forecasting.models.problem.starts import find_starts
from forecasting.panel.by_target import split_by_target
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import UNSCALED_METRICS, Pipeline

_SAMPLED_SERIES, _SAMPLED_PERIODS = 500, 1000
"""Bound the cost of the tests below."""
_ORDINARY_OBSERVATIONS, _LARGEST_EFFORT = 100_000, 2.5
"""Past this many observations the effort grows with their square root, up to this factor."""

_CONTEXT_CYCLES, _LONG_CONTEXT_CYCLES, _LONG_CONTEXT = 8, 4, 400
"""The context is eight seasons. Where those would pass 400 periods, it is 400 periods or four seasons."""
_SHORTEST_CONTEXT, _LONGEST_CONTEXT_FOR_REACH = 48, 1024

_STRAY_NEGATIVES = 0.002
"""Data with no larger share of negative values, such as returns among sales, counts as not negative."""
_FEWEST_POSITIVES = 30
_OFFSET_QUANTILE = 0.01
_CLEAR_LOG_GAIN = 0.3
"""The mean gain in log likelihood per observation that makes the logarithm worth taking."""
_INTERMITTENT_ZEROS = 0.25
"""Data with a larger share of zeros is intermittent."""

_FEWEST_CYCLES = 3
"""Models are shown a cycle of the calendar only if the history holds this many."""
_MOST_PHASES = 53
"""The month and the year are tested only if they have no more periods than a year has weeks."""
_CHANGE_LIMIT = 4
"""In a series' mean absolute changes. It keeps spikes out of the test."""
_CLEAR_EFFECT = 2.5
"""The F ratio above which the phase of the month or the year has an effect."""

_PER_SERIES_MEMORY = 160
"""About the periods that a per-series model reads. Its prior falls with the share of the history that it ignores."""
_CLASSICAL_WEIGHT, _SLIGHT_WEIGHT = 0.7, 0.08
"""The prior of a per-series model on smooth series, and on spiky or intermittent ones. XGBoost's is 1."""
_SCARCE_OBSERVATIONS, _LARGEST_SCARCITY = 1000, 5.0
"""Scarcity is this over the number of observations, and is added to that prior."""
_SPIKY_SCARCITY_SHARE = 0.1


def usual_length(panel: Panel) -> int:
    """Periods since their first observation, for the longer series."""
    seen = ~np.isnan(panel.target)
    lengths = (panel.length - seen.argmax(axis=1))[seen.any(axis=1)]
    return int(np.quantile(lengths, 0.75)) if lengths.size else 1


def choose_effort(panel: Panel, pipeline: Pipeline) -> float:
    """More data supports a longer training, up to a bound."""
    observations = (~np.isnan(panel.target)).sum()
    factor = np.clip((observations / _ORDINARY_OBSERVATIONS) ** 0.5, 1, _LARGEST_EFFORT)
    return round(PRESETS[pipeline.preset].effort * float(factor), 2)


def _log_offset(target: np.ndarray, season: int) -> float | None:
    """An offset if the changes are likelier on a log scale, as they are for spiky or multiplying series."""
    target = target[:: ceil(len(target) / _SAMPLED_SERIES), -_SAMPLED_PERIODS:].clip(min=0)
    positive = target[target > 0]
    if positive.size < max(_FEWEST_POSITIVES, 0.5 * (~np.isnan(target)).sum()):
        return None
    offset = float(np.quantile(positive, _OFFSET_QUANTILE))
    logs = np.log(target + offset)
    plain, logged = (mean_of(np.abs(values[:, season:] - values[:, :-season]), 1) for values in (target, logs))
    varied = plain > 0
    # The log likelihood ratio of Laplace errors on the two scales. The last term is the logarithm's Jacobian.
    gains = np.log(plain[varied] / logged[varied]) - mean_of(logs[varied, season:], 1)
    return offset if gains.size and gains.mean() > _CLEAR_LOG_GAIN else None


def _calendar(history: Panel, length: int) -> tuple[str, ...]:
    """The cycles of the calendar to show. Month and year must have a clear effect, or models memorise dates."""
    changes = np.diff(history.target[:: ceil(history.series / _SAMPLED_SERIES)])
    sizes = mean_of(np.abs(changes), 1)[:, None]
    shared = mean_of((changes / np.where(sizes > 0, sizes, np.nan)).clip(-_CHANGE_LIMIT, _CHANGE_LIMIT), 0)
    seen = ~np.isnan(shared)

    def shown(cycle: str, periods: float) -> bool:
        if length < _FEWEST_CYCLES * periods or cycle in ("day", "week"):
            return length >= _FEWEST_CYCLES * periods
        if periods > _MOST_PHASES:
            return False
        # A one-way analysis of variance of the series' mean change, by phase.
        times = history.times[1 : history.length][seen]
        groups = np.unique((phases(times, cycle) * periods).round(), return_inverse=True)[1]
        if not 1 < (count := groups.max(initial=0) + 1) < len(groups) / 2:
            return False
        means = (np.bincount(groups, shared[seen]) / np.bincount(groups))[groups]
        return bool(means.var() / (count - 1) > _CLEAR_EFFECT * (shared[seen] - means).var() / (len(groups) - count))

    return tuple(cycle for cycle, periods in calendar_periods(history).items() if shown(cycle, periods))


def _nonnegative(target: np.ndarray, pipeline: Pipeline) -> bool:
    return bool((target < 0).sum() <= _STRAY_NEGATIVES * (~np.isnan(target)).sum()) and (pipeline.bounds.min or 0) >= 0


def _intermittent(seen: np.ndarray) -> bool:
    return bool(_INTERMITTENT_ZEROS * seen.size < (seen == 0).sum() < seen.size)


def _dormant_scale(seen: np.ndarray, log_offset: float | None) -> float:
    """Half a usual sale, on the scale that the models see."""
    if not _intermittent(seen):
        return 0.0
    half = float(np.median(np.abs(seen[seen != 0]))) / 2
    return half if log_offset is None else float(np.log1p(half / log_offset))


def _classical(seen: np.ndarray, length: int, spiky: bool) -> float:
    """The prior of the per-series models. They do well on short, smooth series, and best where data is scarce."""
    scarcity = min(_LARGEST_SCARCITY, _SCARCE_OBSERVATIONS / max(seen.size, 1))
    if spiky or _intermittent(seen):
        return _SLIGHT_WEIGHT + _SPIKY_SCARCITY_SHARE * scarcity
    return _CLASSICAL_WEIGHT * min(1, _PER_SERIES_MEMORY / length) + scarcity


def _context(pipeline: Pipeline, season: int, length: int) -> int:
    for_season = min(_CONTEXT_CYCLES * season, max(_LONG_CONTEXT_CYCLES * season, _LONG_CONTEXT))
    context = max(for_season, min(2 * pipeline.reach, _LONGEST_CONTEXT_FOR_REACH), _SHORTEST_CONTEXT)
    return max(2, pipeline.context or min(context, max(length, 2 * season)))


def choose_problem(history: Panel, pipeline: Pipeline, effort: float) -> Problem:
    length = usual_length(history)
    seasons = find_seasons(history, pipeline.season or (), length, backtest_length=length)
    seen = history.target[~np.isnan(history.target)]
    # What is taken for all of several targets must hold for each. Sizes are those of the smallest, which harm no other.
    by_target = {name: own.target for name, own in split_by_target(history, pipeline)}
    signs = {name: _nonnegative(own, pipeline) for name, own in by_target.items()}
    nonnegative, several = all(signs.values()), pipeline.several_targets
    offsets = [_log_offset(own, seasons.season) if nonnegative else None for own in by_target.values()]
    log_offset = min(filter(None, offsets)) if all(offsets) else None
    return Problem(
        reach=pipeline.reach,
        **seasons._asdict(),
        accident_block=ceil(length / BLOCKS),
        calendar=_calendar(history, length),
        context=_context(pipeline, seasons.season, length),
        log_offset=log_offset,
        keeps_signs=True,
        nonnegative=nonnegative,
        whole=bool((seen % 1 == 0).all()),
        dormant_scale=min(_dormant_scale(own[~np.isnan(own)], log_offset) for own in by_target.values()),
        classical=_classical(seen, length, spiky=log_offset is not None),
        starts=find_starts(history.target, pipeline.reach)
        if nonnegative and _intermittent(seen) and not several
        else None,
        limited=True,
        outliers=pipeline.outliers,
        scaled=pipeline.metric not in UNSCALED_METRICS or several,
        effort=effort,
        targets=signs if several else {},
    )


def final_problem(tested: Problem, history: Panel, pipeline: Pipeline, first_cutoff: int) -> Problem:
    """The backtest's problem, with its seasons chosen again from all of `history`."""
    length = usual_length(history)
    seasons = find_seasons(history, pipeline.season or (), length, usual_length(history.known_at(first_cutoff)))
    update = seasons._asdict() | {"accident_block": ceil(length / BLOCKS)}
    if tested.dormant_scale and tested.nonnegative and not tested.targets:
        update["starts"] = find_starts(history.target, pipeline.reach)
    # A season that the history has only just come to cover is either taken out, or too doubtful to show the models.
    if (
        seasons.season == tested.season
        or length < _FEWEST_CYCLES * seasons.season
        or seasons.removed_season == seasons.season
    ):
        del update["season"], update["long_seasons"]
    else:
        update["context"] = _context(pipeline, seasons.season, length)
    return tested.model_copy(update=update)
