"""What a model sees of a window: one path for training and prediction.

To add a feature, add it to its group under a new name. It may read the target and the past covariates only before
the window's origin. Divisions by 2 and the like only bring a feature to about unit size.
"""

import torch
from torch import Tensor
from torch.nn.functional import hardshrink

from forecasting.models.features.covariate_features import add_future_covariates, add_past_covariates
from forecasting.models.features.encoding import calendar_names
from forecasting.models.features.fading_means import Memory, fading_means, named
from forecasting.models.features.history import History
from forecasting.models.features.quick_statistics import row_medians, row_quantiles
from forecasting.models.features.regression_features import add_regression
from forecasting.models.features.scaling import ScaledContext, log_size
from forecasting.models.features.seasonal import SeasonalFold, add_long_season, fold
from forecasting.models.features.windows import FEATURE_LIMIT, STEP_FEATURES, FeatureGroups, Windows

_SHORTEST_TAIL = 7
"""The tail of the context is its last season, or this many periods if that is more."""
_ROBUST_LEVELS = {"adjusted_low": 0.15, "adjusted_middle": 0.5, "adjusted_high": 0.85}
"""Quantiles of the last two tails, which spikes do not move."""
_LONG_RUN_SPANS = 3
"""The long run is this many contexts. An older series counts as no older."""
_TREND_DAMPING = 0.9
_ROUNDING = 1e-6
"""A smaller scaled change is a rounding error, whose sign differs between devices."""
_LARGEST_LOG = 8
"""Bounds the features that grow with the logarithm of the level."""


def _log_change(values: Tensor, lag: int) -> Tensor:
    """(windows,): the size of the usual change over `lag` periods."""
    return log_size((values[:, lag:] - values[:, :-lag]).abs().nanmean(1))


def _add_levels(groups: FeatureGroups, context: ScaledContext, adjusted: Tensor, means: Tensor, tail: int) -> None:
    history, origins, recent = context.history, context.origins, groups.recent
    nonzero = context.nonzero
    long_run = history.levels.mean(context.rows, origins - _LONG_RUN_SPANS * history.span, origins)
    recent.add_block(named("adjusted_mean", Memory), means)
    recent.add("last_value", context.fading_means(context.values)[:, Memory.LAST])
    recent.add("nonzero_mean", fading_means(context.values * nonzero, nonzero)[:, Memory.MEDIUM])
    recent.add("adjusted_median", row_medians(adjusted[:, -tail:]))
    recent.add_block([*_ROBUST_LEVELS], row_quantiles(adjusted[:, -2 * tail :], [*_ROBUST_LEVELS.values()]))
    recent.add("median", row_medians(context.values[:, -4 * tail :]))
    recent.add("overall_mean", context.scaled(context.overall_mean[:, None]))
    recent.add("long_run_mean", context.scaled(long_run[:, None]))


def _add_volatility(groups: FeatureGroups, context: ScaledContext, adjusted: Tensor, tail: int) -> Tensor:
    """Also returns the windows' `noise`."""
    traits, season = groups.traits, context.history.problem.season
    volatility = log_size(fading_means(adjusted.diff().abs())).nan_to_num() * ~context.dormant[:, None]
    memories = [Memory.SHORT, Memory.LONG, Memory.WHOLE]
    traits.add_block(named("volatility", memories), volatility[:, memories])
    traits.add("seasonal_change", _log_change(context.values, max(season, 4)))
    traits.add("overall_change", log_size(context.usual_change / context.scale))
    for lag in (2, 6):
        # Changes grow with the lag in a series that wanders, and not in noise about a level.
        traits.add(f"change_growth_{lag}", _log_change(adjusted, lag) - volatility[:, Memory.WHOLE])
    traits.add("median_deviation", log_size(row_medians(context.values[:, -4 * tail :].abs())))
    return volatility[:, [Memory.LONG, Memory.WHOLE]].mean(1).exp().float()


def _add_shape(groups: FeatureGroups, context: ScaledContext, tail: int) -> None:
    """How large, intermittent, spiky, complete and old the series is."""
    traits, span = groups.traits, context.history.span
    nonzero = context.nonzero
    last_nonzero = (nonzero * torch.arange(1, span + 1, device=nonzero.device).double()).amax(1)
    lowest, highest = context.values.nan_to_num().aminmax(dim=1)
    memories = [Memory.LAST, Memory.SHORT, Memory.LONG, Memory.WHOLE]
    traits.add("level_over_scale", (context.level / context.scale).asinh().clamp(-_LARGEST_LOG, _LARGEST_LOG) / 2)
    traits.add_block(named("zero_share", memories), 1 - context.fading_means(nonzero)[:, memories])
    traits.add("periods_since_nonzero", (span - last_nonzero).log1p() / 2)
    traits.add("lowest", lowest.asinh())
    traits.add("highest", highest.asinh())
    traits.add("observed_share", context.count / span)
    traits.add("tail_observed_share", context.present[:, -tail:].mean(1))
    traits.add("age", context.age.clamp(max=_LONG_RUN_SPANS * span).log1p() / 2)
    if context.history.problem.whole:
        traits.add("count_size", context.level.abs().log1p().clamp(max=_LARGEST_LOG) / 2)


def _add_season(groups: FeatureGroups, folded: SeasonalFold, phases: Tensor) -> None:
    for name, values in folded.traits.items():
        groups.traits.add(name, values)
    for name, values in folded.guides.items():
        groups.guides.add(name, values.gather(1, phases))
    for name, values in folded.known.items():
        groups.known.add(name, values.gather(1, phases))


def _add_trends(
    groups: FeatureGroups, context: ScaledContext, folded: SeasonalFold, means: Tensor, ahead: Tensor
) -> None:
    problem, present = context.history.problem, context.present
    momentum = means[:, Memory.SHORT, None] - means[:, Memory.LONG, None]
    # The overall mean stands for the middle of the series' life, and the level for the middle of the last season.
    drift = (context.level - context.overall_mean) / context.scale / (context.age / 2 + 1)
    groups.guides.add("cycle_trend", folded.slope[:, None] * (ahead + problem.season / 2))
    groups.guides.add("momentum", momentum * (ahead / problem.reach).sqrt())
    groups.guides.add("overall_trend", drift[:, None] * ahead)

    # Under each memory, the least-squares line through the adjusted context. The 0.5 flattens one through few points.
    periods = torch.arange(1 - present.shape[1], 1, device=present.device).double()
    middle, squares, products = (
        context.fading_means(periods * values) for values in (present, periods * present, folded.adjusted)
    )
    slopes = ((products - middle * means) / (squares - middle**2 + 0.5)).nan_to_num()
    memories = [Memory.MEDIUM, Memory.LONG, Memory.LONGEST]
    damped_periods = round(1 / (1 - _TREND_DAMPING))
    groups.recent.add_block(named("line_at_origin", memories), (means - slopes * middle)[:, memories])
    groups.guides.add("damped_trend", slopes[:, Memory.MEDIUM, None] * (1 - _TREND_DAMPING**ahead) * damped_periods)
    groups.guides.add("straight_trend", slopes[:, Memory.LONG, None] * ahead)
    groups.traits.add("context_rise", (folded.slope * len(periods)).asinh())
    groups.traits.add("rising_share", 2 * hardshrink(folded.adjusted.diff(), _ROUNDING).sign().nanmean(1))


def build_features(history: History, rows: Tensor, origins: Tensor, steps: Tensor) -> Windows:
    """Every feature of the series `rows` after `origins` periods, for `steps` (windows, steps)."""
    problem, groups = history.problem, FeatureGroups()
    context = ScaledContext(history, rows, origins)
    folded = fold(context.values, problem.season)
    means = context.fading_means(folded.adjusted)
    tail, ahead = max(problem.season, _SHORTEST_TAIL), steps.double() + 1
    periods = (origins[:, None] + steps).clamp(max=len(history.calendar) - 1)

    groups.known.add_block(STEP_FEATURES, torch.stack([ahead / problem.reach, ahead.rsqrt()], 2))
    _add_levels(groups, context, folded.adjusted, means, tail)
    noise = _add_volatility(groups, context, folded.adjusted, tail)
    _add_shape(groups, context, tail)
    _add_season(groups, folded, steps % problem.season)
    groups.known.add_block(calendar_names(problem.calendar), history.calendar[periods])
    groups.traits.add_block([f"static:{channel.name}" for channel in history.encoding.static], history.static[rows])
    _add_trends(groups, context, folded, means, ahead)
    for season in problem.long_seasons:
        add_long_season(groups, context, steps, season)
    add_past_covariates(groups, context)
    add_future_covariates(groups, context, steps, folded.adjusted)
    if regression := history.encoding.regression:
        add_regression(groups, context, steps, regression)
    return Windows(
        names=groups.names(),
        level=context.level,
        scale=context.scale,
        noise=noise,
        context=context.values.float().clamp(-FEATURE_LIMIT, FEATURE_LIMIT),
        categories=history.categories[rows],
        origins=origins,
        steps=steps,
        recent=groups.recent.joined(),
        traits=groups.traits.joined(),
        guides=groups.guides.joined(),
        known=groups.known.joined(),
    )
