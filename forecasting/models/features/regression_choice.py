"""Whether each series gets a regression on its covariates, and of what form. Cross-validation decides."""

from math import ceil

import numpy as np
import torch
from torch import Tensor

from forecasting.models.contract import Problem
from forecasting.models.features.encoding import Encoding, Regression, Term
from forecasting.models.features.history import History
from forecasting.models.features.regression import RegressionRows, model_scale
from forecasting.panel.panel import Panel

_SAMPLED_CELLS, _FEWEST_SERIES, _SAMPLED_CYCLES = 20_000, 3, 730
_FEWEST_CYCLES, _FEWEST_PERIODS = 2, 16
_MOST_FITS = 48
"""In training, a series' coefficients are estimated at up to this many times."""
_FEWEST_DAYS, _SHORTEST_STRIDE_DAYS = 28, 7
"""Each time of day gets its own regression from this much history on."""
_PERIODS_FOR_CURVES, _VALUES_FOR_CURVE, _MOST_CURVES = 150, 10, 3
_KNOTS, _MEAN_KNOTS = (0.1, 0.35, 0.65, 0.9), (0.25, 0.6, 0.9)
"""The quantiles of a covariate, and of its moving means, at which the response may bend."""
_MEAN_DAYS, _MEAN_PERIODS = (1 / 6, 1, 3), (3,)
"""The lengths of those means: in days where the season is a day, and else in periods."""
_OFFSET_SHARE = 0.01
"""Of the mean, as the offset of the logarithm."""
_REQUIRED_GAIN = 0.9
"""The covariates must bring the error below this share."""
_MANY_SERIES, _REQUIRED_GAIN_OF_MANY = 50, 0.65
"""Many series teach a model their effects together, so regressions of their own must gain more to be worth the time."""
_RICHER_GAIN = 0.98
"""Curves, and the logarithm, must each bring the error below this share of that without them."""


def _error(history: History, regression: Regression) -> Tensor:
    """(series,): the mean error when the even strides predict the odd ones, and the odd ones the even."""
    length = history.values.shape[1]
    strides = ceil(length / regression.stride)
    rows = RegressionRows(history, regression, slice(None), length - strides * regression.stride)
    departures, weights = rows.departures()
    parity = torch.arange(strides) % 2
    coefficients = rows.solve(departures, weights, torch.stack([parity, 1 - parity]).double())
    explained = rows.by_stride(departures[..., :-1]) @ coefficients[:, parity, :, :, None]
    predicted = rows.target - departures[..., -1] + explained.transpose(2, 3).flatten(1)
    errors = model_scale(predicted, history, regression) - model_scale(rows.target, history, regression)
    errors, season = torch.where(weights > 0, errors, torch.nan), history.problem.season
    # An error that lasts is mended by the recent level. Judging its changes keeps out a trend that is merely shared.
    return (errors[:, season:] - errors[:, :-season]).abs().nanmean(1)


def _curves(history: History, straight: Regression) -> tuple[Term, ...]:
    """Bends and moving means for the continuous covariates that move most with the target."""
    season, strengths = history.problem.season, {}
    values = history.future[..., history.span : history.span + history.values.shape[1]].double()
    changes = history.values[:, season:] - history.values[:, :-season]
    changes = changes / changes.abs().nanmean(1, keepdim=True)
    for term in straight.terms:
        own = values[:, term.channel]
        if len(own[~own.isnan()].unique()) >= _VALUES_FOR_CURVE:
            moves = torch.stack([part[:, season:] - part[:, :-season] for part in (own, own.square())]).flatten(1)
            strength = (moves * changes.flatten()).nansum(1).abs() / moves.square().nansum(1).sqrt()
            strengths[term.channel] = float(strength.nan_to_num().max())
    lengths = {max(2, round(days * season)) for days in _MEAN_DAYS} if straight.by_phase else set(_MEAN_PERIODS)
    terms = []
    for channel in sorted(strengths, key=strengths.__getitem__, reverse=True)[:_MOST_CURVES]:
        for periods in (1, *sorted(lengths)):
            terms += [Term(channel=channel, periods=periods)] * (periods > 1)
            if periods <= max(season, *_MEAN_PERIODS):
                means = values[:, channel].unfold(1, periods, periods).mean(2)
                knots = means.nanquantile(means.new_tensor(_KNOTS if periods == 1 else _MEAN_KNOTS)).nan_to_num()
                terms += [Term(channel=channel, periods=periods, knot=knot) for knot in knots.unique().tolist()]
    return tuple(terms)


def _sample(panel: Panel, periods: int) -> Panel:
    """The last `periods` periods of a few series."""
    wanted = max(_FEWEST_SERIES, _SAMPLED_CELLS // periods)
    observed = np.flatnonzero(~np.isnan(panel.target[:, -periods:]).all(axis=1))
    return panel.recent(observed[:: max(1, ceil(len(observed) / wanted))], periods)


def choose_regression(encoding: Encoding, panel: Panel, problem: Problem) -> Regression | None:
    """None where a series' own history does not show what its covariates do."""
    season, reach = problem.season, problem.reach
    known = [position for position, channel in enumerate(encoding.future) if channel.known_steps(reach) == reach]
    if not known or panel.length < max(_FEWEST_CYCLES * season, _FEWEST_PERIODS):
        return None
    sample = _sample(panel, min(panel.length, _SAMPLED_CYCLES * season))
    if not sample.series:
        return None
    history = History(sample, problem, encoding, "cpu")
    daily_season = (panel.times[season] - panel.times[0]).round("D").days == 1 and "day" in problem.calendar
    by_phase = daily_season and season > 1 and panel.length >= _FEWEST_DAYS * season
    cycles = max(ceil(panel.length / season / _MOST_FITS), _SHORTEST_STRIDE_DAYS if by_phase else 1)
    best = Regression(terms=tuple(Term(channel=each) for each in known), by_phase=by_phase, stride=cycles * season)
    without = _error(history, best.model_copy(update={"terms": (), "by_phase": False}))

    def share_left(regression: Regression) -> float:
        return float((_error(history, regression) / torch.where(without > 0, without, torch.nan)).nanmean())

    changes: list[dict[str, object]] = []
    if sample.length >= _PERIODS_FOR_CURVES and (curves := _curves(history, best)):
        changes.append({"terms": best.terms + curves})
    if problem.nonnegative and (mean := float(history.raw.nanmean())) > 0:
        changes.append({"log_offset": _OFFSET_SHARE * mean})
    lowest = share_left(best)
    for change in changes:
        if (share := share_left(richer := best.model_copy(update=change))) < _RICHER_GAIN * lowest:
            best, lowest = richer, share
    return best if lowest < (_REQUIRED_GAIN_OF_MANY if panel.series > _MANY_SERIES else _REQUIRED_GAIN) else None
