"""Learns the form of the responses, and what the series have in common, from a training sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from forecasting.config.what_if import Direction
from forecasting.errors import UsageError
from forecasting.models.features.encoding import Encoding
from forecasting.models.parameters import WindowParameters
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.models.problem.seasons import calendar_periods
from forecasting.panel.panel import Panel
from forecasting.planning.monotone.peer_groups import PeerGroups
from forecasting.planning.monotone.pooled_regression import MANY_ZEROS, Coefficients, PooledRegression, unit_of
from forecasting.planning.monotone.response_curve import ResponseCurve
from forecasting.planning.monotone.responses import Responses

_SAMPLED_CELLS, _FEWEST_SERIES = 300_000, 50
_FEWEST_CYCLES, _LONGEST_YEAR = 3, 12
"""A cycle is allowed for if the history holds this many. A year of weeks or days is left to the local level."""
_MOST_CONTROLS = 8
_STRAY_NEGATIVES = 0.005
"""Effects can multiply a target with no larger share of negative values, such as returns among sales."""
_MISSING_PRICES = 0.05
"""A column that lowers the forecast is still taken for a price with this share of zeros."""
_LEAST_RATIO_SPREAD = 1 / 3
"""Makes an elasticity of 3 a large one before any evidence. Else noise beside tiny moves would pass for one of 100."""
_REQUIRED_GAIN = 0.98
"""Another form than constant elasticity must bring the residuals below this share."""
_KNOTS, _VALUES_FOR_BENDS = (0.15, 0.5, 0.85), 5
"""The quantiles at which a curve may bend, if the column has so many distinct values."""
_BEND_DOUBT = 4.0
"""A bend is shrunk by this many times its variance over its square."""
_LEAST_SLOPE = 0.1
"""As a share of the steepest piece, so that the response goes on beyond the range that was seen."""


def learn_responses(panel: Panel, cutoff: int, directions: Mapping[str, Direction]) -> Responses:
    """From what was known after `cutoff` periods. Raises UsageError for a column of text."""
    if not directions:
        return Responses()
    for name in directions.keys() & panel.categorical:
        raise UsageError(
            f"monotone: '{name}' holds text, which has no order. Remove it from 'monotone', or write it as numbers."
        )
    curves = tuple(ResponseCurve(column=name, direction=directions[name]) for name in sorted(directions))
    responses = Responses(curves=curves, closures=_closures(panel.known_at(cutoff), directions))
    known = responses.open_history(panel, cutoff)[0]
    nonnegative = bool((known.target < 0).sum() <= _STRAY_NEGATIVES * (~np.isnan(known.target)).sum())
    responses = _with(responses, cycle=_cycle(known), nonnegative=nonnegative, multiplies=nonnegative)
    known = _sample(known, responses.memory)
    if not known.series:
        return responses
    responses = _with(responses, curves=tuple(_first_guess(curve, known) for curve in curves))
    responses = _with_bends(_with_best_form(_with_controls(responses, known), known), known)
    return _for_new_series(_with_pool(responses, known), known)


def _with(responses: Responses, **fields: object) -> Responses:
    return responses.model_copy(update=fields)


def _learn(
    responses: Responses, known: Panel, target: np.ndarray, inputs: np.ndarray
) -> tuple[PooledRegression, Coefficients]:
    regression = PooledRegression(target, inputs, responses.cycle, responses.multiplies)
    return regression, regression.learn(responses.peers.of(known), responses.peers.count)


def _closures(known: Panel, directions: Mapping[str, Direction]) -> ClosureFlags:
    """The values that have always meant a target of zero: the worse one of a flag, or a price that is 0 for none."""

    def fits(column: str, value: float) -> bool:
        values = known.future[column][:, : known.length]
        if np.isin(values[~np.isnan(values)], (0, 1)).all():
            return value == (directions[column] == "down")
        return value == 0 and not (directions[column] == "up" and (values < 0).any())

    found = ClosureFlags.learn(replace(known, future={name: known.future[name] for name in directions}))
    return ClosureFlags(flags=tuple(flag for flag in found.flags if fits(flag.column, flag.value)))


def _cycle(known: Panel) -> int:
    periods = calendar_periods(known)
    year = [periods["year"]] if periods.get("year", np.inf) < _LONGEST_YEAR + 1 else []
    cycles = map(round, [periods.get("week", 1), periods.get("day", 1), *year])
    return max((cycle for cycle in cycles if _FEWEST_CYCLES * cycle <= known.length), default=1)


def _sample(known: Panel, memory: int) -> Panel:
    periods = min(known.length, memory)
    observed = np.flatnonzero(~np.isnan(known.target[:, -periods:]).all(axis=1))
    wanted = max(_FEWEST_SERIES, _SAMPLED_CELLS // periods)
    return known.recent(observed[np.linspace(0, len(observed), min(wanted, len(observed)), False, dtype=int)], periods)


def _observed(curve: ResponseCurve, known: Panel) -> np.ndarray:
    """The column where the target has a value."""
    return np.where(np.isnan(known.target), np.nan, known.past[curve.column])


def _first_guess(curve: ResponseCurve, known: Panel) -> ResponseCurve:
    """A straight curve, by ratio if the column is positive as a price is."""
    values = _observed(curve, known)
    positive, others = values[values > 0], (values <= 0).sum()
    could_be_price = curve.direction == "down" and len(np.unique(positive)) >= _VALUES_FOR_BENDS
    by_ratio = bool(len(positive) and others <= _MISSING_PRICES * len(positive) * could_be_price)
    zero_is_missing = by_ratio and could_be_price and bool((known.past[curve.column] <= 0).any())
    return _scaled(curve.model_copy(update={"by_ratio": by_ratio, "zero_is_missing": zero_is_missing}), known)


def _distances(curve: ResponseCurve, known: Panel) -> np.ndarray:
    """Of all the observed values, in one row."""
    history = known.past[curve.column]
    return curve.distances(history, curve.usual_values(history))[curve.readable(_observed(curve, known))]


def _scaled(curve: ResponseCurve, known: Panel) -> ResponseCurve:
    """With distances that have a standard deviation of 1, or less for a price that has hardly moved."""
    distances = _distances(curve.model_copy(update={"spread": 1.0}), known)
    spread = float(distances.std()) if len(distances) else 0.0
    return curve.model_copy(update={"spread": max(spread, _LEAST_RATIO_SPREAD) if curve.by_ratio else spread or 1.0})


def _with_controls(responses: Responses, known: Panel) -> Responses:
    """Of many other columns and events, those that move most with the target."""
    channels = Encoding.learn(known, WindowParameters(static=False, past=False)).future
    changes = np.nan_to_num(np.diff(known.target) / (unit_of(known.target) + 1e-12))

    def strength(values: np.ndarray) -> float:
        moves = np.nan_to_num(np.diff(values[:, : known.length].astype(float)))
        return float(abs(np.vdot(moves, changes)) / np.linalg.norm(moves)) if moves.any() else 0.0

    strengths = [strength(channel.read(known.future[channel.column])) for channel in channels]
    strengths += [strength(known.during(name)) for name in known.events]
    kept = {n for n in np.argsort(-np.array(strengths), kind="stable")[:_MOST_CONTROLS] if strengths[n] > 0}
    return _with(
        responses,
        controls=tuple(channel for n, channel in enumerate(channels) if n in kept),
        events=tuple(name for n, name in enumerate(known.events, len(channels)) if n in kept),
    )


def _with_best_form(responses: Responses, known: Panel) -> Responses:
    """Effects multiply and prices act by ratios, unless effects that add, or differences, fit clearly better."""

    def misfit(form: Responses) -> float:
        regression, found = _learn(form, known, *form.regression_rows(known))
        return regression.misfit(found.values)

    def better(current: Responses, other: Responses) -> Responses:
        return other if misfit(other) < _REQUIRED_GAIN * misfit(current) else current

    seen = known.target[~np.isnan(known.target)]
    # A shift would lift the zeros of small counts, which come under every plan.
    small_counts = (seen % 1 == 0).all() and (seen == 0).mean() > MANY_ZEROS
    if responses.multiplies and not small_counts:
        responses = better(responses, _with(responses, multiplies=False))
    for position, curve in enumerate(responses.curves):
        if curve.by_ratio:
            curves = list(responses.curves)
            curves[position] = _scaled(curve.model_copy(update={"by_ratio": False}), known)
            responses = better(responses, _with(responses, curves=tuple(curves)))
    return responses


def _with_bends(responses: Responses, known: Panel) -> Responses:
    """Each curve with the bends that the series show together."""
    target, inputs = responses.regression_rows(known)
    curves = list(responses.curves)
    for position, curve in enumerate(responses.curves):
        distances = _distances(curve, known)
        if len(np.unique(distances.round(6))) < _VALUES_FOR_BENDS:
            continue
        knots = np.unique(np.quantile(distances, _KNOTS))
        knots = knots[(distances.min() < knots) & (knots < distances.max())]
        if not len(knots):
            continue
        bent = np.maximum(inputs[:, [position]] - knots[:, None], 0)
        pool = _learn(responses, known, target, np.hstack([inputs, bent]))[1].pool
        bends, errors = np.array(pool.means[0][-len(knots) :]), np.array(pool.errors[-len(knots) :])
        slopes = pool.means[0][position] + np.cumsum([0, *bends])
        trust = max(1 - _BEND_DOUBT / ((bends / errors) ** 2).mean(), 0) if bends.any() else 0
        shares = np.bincount(np.searchsorted(knots, distances), minlength=len(slopes)) / len(distances)
        if trust and (mean := slopes @ shares) > 0:
            slopes = 1 + trust * (slopes / mean - 1)
            slopes = slopes.clip(min=_LEAST_SLOPE * slopes.max())
            curves[position] = curve.model_copy(
                update={"knots": tuple(knots.tolist()), "slopes": tuple(slopes.tolist())}
            )
    return _with(responses, curves=tuple(curves))


def _with_pool(responses: Responses, known: Panel) -> Responses:
    """By groups of peers, if a static column tells how sensitive a series is."""
    rows = responses.regression_rows(known)
    sensitivities = _learn(responses, known, *rows)[1].values[:, : len(responses.curves)]
    responses = _with(responses, peers=PeerGroups.learn(known, sensitivities))
    return _with(responses, pool=_learn(responses, known, *rows)[1].pool)


def _with_usual_values(curve: ResponseCurve, known: Panel) -> ResponseCurve:
    usual = curve.usual_values(known.past[curve.column])
    if not len(rows := np.flatnonzero(~np.isnan(usual))):
        return curve
    known, usual = known.select(rows), usual[rows]
    peers = PeerGroups.learn(known, np.log(usual) if curve.by_ratio else usual)
    groups = peers.of(known)
    medians = [np.median(usual[groups == group] if group else usual) for group in range(peers.count)]
    return curve.model_copy(update={"peers": peers, "usual": tuple(map(float, medians))})


def _for_new_series(responses: Responses, known: Panel) -> Responses:
    ahead = np.full((known.series, len(known.times) - known.length), np.nan)
    effects = responses.effects(known, dict.fromkeys(responses.columns, ahead))
    return _with(
        responses,
        curves=tuple(_with_usual_values(curve, known) for curve in responses.curves),
        usual_effect=float(np.median(responses.mean_effects(known, effects))),
        unit=float(np.median(unit_of(known.target))),
    )
