"""The features that models of format 1 were trained on, in order. Those models do not record them. Never edit."""

from forecasting.models.contract import Problem
from forecasting.models.features.encoding import Channel, Encoding
from forecasting.models.features.windows import FeatureNames

# fmt: off
_RECENT = (
    "adjusted_mean_last", "adjusted_mean_shortest", "adjusted_mean_short", "adjusted_mean_medium", "adjusted_mean_long",
    "adjusted_mean_longest", "adjusted_mean_whole", "last_value", "nonzero_mean", "adjusted_median", "adjusted_low",
    "adjusted_middle", "adjusted_high", "median", "overall_mean", "long_run_mean", "line_at_origin_medium",
    "line_at_origin_long", "line_at_origin_longest",
)
FORMAT_1_WIDTH_TRAITS = ("volatility_short", "volatility_long", "volatility_whole", "seasonal_change", "overall_change")
"""Those from which the linear family took the width of its intervals."""
_TRAITS = (
    *FORMAT_1_WIDTH_TRAITS, "change_growth_2", "change_growth_6", "median_deviation", "level_over_scale",
    "zero_share_last", "zero_share_short", "zero_share_long", "zero_share_whole", "periods_since_nonzero", "lowest",
    "highest", "observed_share", "tail_observed_share", "age",
)
_SEASON_TRAITS = ("season_strength", "season_noise", "season_size")
_SEASON_GUIDES = (
    "mean_profile", "recent_profile", "last_cycle", "second_last_cycle", "neighbouring_phases", "median_cycle",
)
_TREND_GUIDES = ("cycle_trend", "momentum", "overall_trend", "damped_trend", "straight_trend")
_LONG_SEASON_GUIDES = (
    "wide_stretch", "stretch", "move_to_stretch", "move_to_point", "last_move_to_point", "point_in_stretch",
)
_JOINT_EFFECTS = ("joint_effect_whole", "joint_effect_long", "joint_effect_shortest")
# fmt: on


def _of(channels: tuple[Channel, ...], *prefixes: str) -> list[str]:
    return [f"{prefix}:{channel.name}" for prefix in prefixes for channel in channels]


def format_1_names(problem: Problem, encoding: Encoding) -> FeatureNames:
    seasonal = problem.season > 1
    return FeatureNames(
        recent=_RECENT,
        traits=(
            *_TRAITS,
            *(["count_size"] if problem.whole else ()),
            *(_SEASON_TRAITS if seasonal else ()),
            *_of(encoding.static, "static"),
            "context_rise",
            "rising_share",
            *_of(encoding.past, "past_last", "past_unusual"),
            *_of(encoding.future, "future_last_unusual"),
        ),
        guides=(
            "profile",
            *(_SEASON_GUIDES if seasonal else ()),
            *_TREND_GUIDES,
            *(f"season_{season}:{name}" for season in problem.long_seasons for name in _LONG_SEASON_GUIDES),
            *(_JOINT_EFFECTS if encoding.future else ()),
            *_of(encoding.future, "future_effect"),
        ),
        known=(
            "step_share",
            "step_inverse_root",
            *(["phase_volatility"] if seasonal else ()),
            *(f"{cycle}_{form}" for form in ("phase", "sine", "cosine") for cycle in problem.calendar),
            *(f"season_{season}:volatility" for season in problem.long_seasons),
            *_of(encoding.future, "future", "future_unusual", "future_change"),
        ),
    )
