"""Permutation importance. Inputs are shuffled in the panel itself, so it works for any model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from forecasting.evaluation.metrics import scales
from forecasting.evaluation.series_weights import series_weights
from forecasting.evaluation.target_errors import score_window
from forecasting.models.contract import Problem
from forecasting.models.families import find_family
from forecasting.panel.by_target import targets_of
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.records import Record
from forecasting.report.performance import Estimate, excess, spread_rows

if TYPE_CHECKING:
    from forecasting.evaluation.selection import Selection
    from forecasting.forecaster.forecaster import Forecaster

Kind = Literal["history", "calendar", "future", "past", "static"]

_SECONDS = 0.35
"""The time to spend, by the families' rough costs and not by the clock, so the same data gives the same report."""
_CELLS, _CELLS_PER_STEP = 1_000_000, 40
"""Bounds the memory of all the shuffled copies."""
_LONGEST = 10_000
"""Of a longer history, only this many periods are used."""
_RECENT_PERIODS = 4
"""The latest values are the fewest whole seasons that hold this many periods."""
_OTHER_VARIANTS = 5
"""Beside the covariates: nothing shuffled, the calendar, and three parts of the history."""
_FEW_SERIES = 16
"""With fewer, several windows are used, and each series is shuffled several times."""
_WINDOWS = 4
_COVARIATES = 12
"""Of each kind, this many are shuffled one by one, and the rest together."""
_OUT_OF_PHASE = pd.Timedelta(days=171, hours=11)
"""About half a day, week, month and year at once."""


class Driver(Record):
    name: str
    kind: Kind
    rise: Estimate
    """Of the error, when this input is shuffled."""


class Importance(Record):
    drivers: tuple[Driver, ...]
    """Strongest first."""
    series: int
    windows: int
    left_out: tuple[str, ...] = ()
    """The pretrained members, which are too dear to run on shuffled inputs."""


def _shuffled(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's values in another order, with the gaps where they were."""
    present, result = ~np.isnan(values), values.copy()
    order = np.where(present, rng.random(values.shape), 2).argsort(axis=1)
    result[present] = np.take_along_axis(values, order, 1)[np.sort(~present, axis=1) == 0]
    return result


def _cycles(target: np.ndarray, width: int) -> np.ndarray:
    """(series, cycles, width), of which the last ends at the origin."""
    padded = np.pad(target, ((0, 0), (-target.shape[1] % width, 0)), constant_values=np.nan)
    return padded.reshape(len(target), -1, width)


def _history_variants(known: Panel, season: int, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Targets that each lack one thing. Values that move between cycles keep their phase."""
    width = season * ceil(_RECENT_PERIODS / season)
    cycles = _cycles(known.target, width)
    by_phase = cycles.swapaxes(1, 2).reshape(-1, cycles.shape[1])

    def moved(phases: np.ndarray) -> np.ndarray:
        return phases.reshape(known.series, width, -1).swapaxes(1, 2)

    if cycles.shape[1] > 2:
        latest = np.hstack([by_phase[:, :-1], _shuffled(by_phase, rng)[:, -1:]])
        yield f"latest {width} values", moved(latest)
        yield (
            "earlier history",
            moved(np.hstack([_shuffled(by_phase[:, :-1], rng), by_phase[:, -1:]])),
        )
    if season > 1:
        yield (
            f"season of {season} periods",
            _shuffled(_cycles(known.target, season).reshape(-1, season), rng),
        )


def _variants(
    known: Panel, static: pd.DataFrame, problem: Problem, rng: np.random.Generator
) -> Iterator[tuple[str, Kind, Panel]]:
    """`known` with one input shuffled at a time: static ones among the rows of `static`, others in time."""
    for name, target in _history_variants(known, problem.season, rng):
        yield name, "history", replace(known, target=target.reshape(known.series, -1)[:, -known.length :])

    def without(names: Sequence[str]) -> Panel:
        donors = static.iloc[rng.integers(len(static), size=known.series)].reset_index(drop=True)
        changed = known.static.copy()
        for name in set(names) & set(static):
            changed[name] = donors[name]
        future, past = (
            {name: _shuffled(values, rng) if name in names else values for name, values in columns.items()}
            for columns in (known.future, known.past)
        )
        return replace(known, future=future, past=past, static=changed)

    kinds: dict[Kind, list[str]] = {"future": [*known.future], "past": [*known.past], "static": [*static]}
    for kind, names in kinds.items():
        for name in names[:_COVARIATES]:
            yield name, kind, without([name])
        if others := names[_COVARIATES:]:
            yield f"{len(others)} more, together", kind, without(others)


def _recent(panel: Panel) -> Panel:
    cut = max(0, panel.length - _LONGEST)
    future, past = ({name: values[:, cut:] for name, values in part.items()} for part in (panel.future, panel.past))
    return replace(panel, times=panel.times[cut:], target=panel.target[:, cut:], future=future, past=past)


def _losses(
    forecaster: "Forecaster", few: Panel, static: pd.DataFrame, cutoff: int, season: int, pipeline: Pipeline
) -> dict[tuple[str, Kind] | None, np.ndarray]:
    """Each series' loss after `cutoff`, by the input that was shuffled; None is for none."""
    whole, problem = few.known_at(cutoff), forecaster.members[0].problem
    known, scale = _recent(whole), scales(whole, season)
    truth = few.target[:, cutoff + pipeline.gap : cutoff + pipeline.reach].copy()
    truth[np.isnan(known.target).all(axis=1)] = np.nan
    variants = _variants(known, static, problem, np.random.default_rng(cutoff))
    panels: dict[tuple[str, Kind] | None, Panel] = {None: known}
    panels |= {(name, kind): panel for name, kind, panel in variants}
    keys, forecasts = [*panels], [forecaster.forecast(Panel.concat([*panels.values()]))]
    if problem.calendar:
        keys.append(("calendar", "calendar"))
        forecasts.append(forecaster.forecast(replace(known, times=known.times + _OUT_OF_PHASE)))
    means, quantiles = (
        np.split(np.concatenate([getattr(forecast, part)[:, : truth.shape[1]] for forecast in forecasts]), len(keys))
        for part in ("mean", "quantiles")
    )
    weight, targets = series_weights(few, pipeline, [cutoff]), targets_of(few.ids, pipeline)
    return {
        key: score_window(truth, mean, fan, pipeline.quantiles, scale, weight, targets).losses(pipeline.metric)[:, 0]
        for key, mean, fan in zip(keys, means, quantiles, strict=True)
    }


def importance(selection: "Selection", forecaster: "Forecaster", panel: Panel, pipeline: Pipeline) -> Importance:
    """Measured on backtest windows, with the winner's members as they were before they saw them."""
    members = selection.members
    left_out = tuple(
        name for name in selection.winner.weights if find_family(members[name].candidate.family).pretrained
    )
    weights = {name: weight for name, weight in selection.winner.weights.items() if name not in left_out}
    if not weights:
        return Importance(drivers=(), series=0, windows=0, left_out=left_out)
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    blend = forecaster.blend.model_copy(update={"weights": shares})
    tested = replace(forecaster, blend=blend, members=tuple(members[name] for name in weights))
    static = panel.static.loc[:, (panel.static.nunique() > 1).to_numpy()]
    static = static[list(pipeline.in_data(tuple(static)))]
    plan, timed = selection.plan, len(panel.future) + len(panel.past)
    cutoffs = [cutoff for cutoff in plan.cutoffs if 0 < cutoff < panel.length - pipeline.gap]
    count = 1 if pipeline.backtest.refit or panel.series >= _FEW_SERIES else _WINDOWS
    cutoffs = cutoffs[::-1][:: max(1, len(cutoffs) // count)][:count]

    copies = len(cutoffs) * (_OTHER_VARIANTS + min(timed + static.shape[1], 3 * _COVARIATES))
    seconds = sum(find_family(member.candidate.family).predict_seconds(pipeline.reach) for member in tested.members)
    cost = max(
        seconds / _SECONDS,
        (min(panel.length, _LONGEST) * (1 + timed) + _CELLS_PER_STEP * pipeline.reach) / _CELLS,
    )
    affordable = max(1, int(1 / (cost * max(copies, 1))))
    scored = np.flatnonzero(np.isfinite(selection.winner.losses[:, -1]))
    rows = scored[spread_rows(panel.select(scored), affordable)] if len(scored) else scored
    if not len(rows) or not cutoffs:
        return Importance(drivers=(), series=0, windows=0)

    repeats = max(1, min(affordable, _FEW_SERIES) // len(rows))
    few = panel.select(np.repeat(rows, repeats))
    windows = [_losses(tested, few, static, cutoff, plan.season, pipeline) for cutoff in cutoffs]
    losses = {
        key: np.stack([mean_of(window[key].reshape(len(rows), repeats), 1) for window in windows], axis=1)
        for key in windows[0]
        if all(key in window for window in windows)
    }
    drivers = [
        Driver(name=key[0], kind=key[1], rise=rise)
        for key, values in losses.items()
        if key and (rise := excess(values, losses[None], cutoffs, pipeline.horizon))
    ]
    drivers.sort(key=lambda driver: -driver.rise.value)
    return Importance(drivers=tuple(drivers), series=len(rows), windows=len(cutoffs), left_out=left_out)
