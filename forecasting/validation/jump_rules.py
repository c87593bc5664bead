"""The gate's rules about values many times outside all earlier ones. A peak that has passed is no fault."""

import numpy as np
import pandas as pd

from forecasting.validation.rule import Suite, between, change_rule, few
from forecasting.validation.summary import CERTAIN_JUMP, Summary, ends_excused, find_jumps, named

JUMPED_SHARE = 0.1
"""The share of the series that may jump in one period. These become suspect, and the others go on."""
OVERALL_RISE, OVERALL_FALL = 4, 10
"""The factors by which the mean over series may not leave its range. It is steadier than any one series."""
CROWD, CROWD_SHARE = 10, 0.05
"""The series that must report in a period for their mean to count: so many, and this share of the most ever."""


def scale_by_period(summary: Summary) -> pd.DataFrame:
    """By period: the series that jumped, as a multiple of how many may, and the jump of their mean.

    The `lasting` columns count only jumps that stay beyond doubt up to the end.
    """
    periods, series = summary.periods, len(summary.series)
    crowded = periods["reporting"] >= max(CROWD, CROWD_SHARE * periods["reporting"].max())
    overall = find_jumps((periods["deviation"] / periods["reporting"]).where(crowded).to_numpy()[None])
    excused = ends_excused(summary.sample).mean() >= 1 / 2
    # Smaller jumps than the limits are shown too, for `near_jumps`.
    standing = overall.standing(OVERALL_RISE / 2, OVERALL_FALL / 2, excused)
    lasting = overall.lasting.clip(min=0) if excused else overall.lasting
    # The half makes a count at the limit pass, and one more fail.
    allowed = np.maximum(np.floor(JUMPED_SHARE * periods["compared"]), max(few(series, 0.01), series > 1)) + 0.5
    columns = {
        "series_jumped": periods["jumped"] / allowed,
        "overall_factor": np.exp(np.where(standing, overall.step, 0)[0]),
        "lasting_series_jumped": periods["lasting"] / allowed,
        "lasting_overall_factor": np.exp(lasting[0]),
    }
    return pd.DataFrame(columns).rename_axis("period").reset_index()


def near_jumps(scale: pd.DataFrame) -> tuple[str, ...]:
    """The periods at half of a limit or more: once accepted, a little more data must not tip them over it."""
    near = (scale["series_jumped"] > 0.5) | ~scale["overall_factor"].between(2 / OVERALL_FALL, OVERALL_RISE / 2)
    return tuple(map(str, scale["period"][near]))


def jump_suite(summary: Summary, scale: pd.DataFrame, known: tuple[str, ...], since: int | None) -> Suite:
    """Jumps that are not `known`, in the newest half of the history or the `since` periods after the baseline.

    Without a baseline, only a jump counts that is beyond doubt, in the newest quarter, and lasts.
    """
    if since is None:
        prefix, low, high, periods = "lasting_", 1 / CERTAIN_JUMP, CERTAIN_JUMP, len(scale) // 4
    else:
        prefix, low, high, periods = "", 1 / OVERALL_FALL, OVERALL_RISE, max(len(scale) // 2, since)
    newest = scale.tail(max(periods, 1))
    newest = newest[~pd.to_datetime(newest["period"], utc=True).isin(pd.to_datetime(known, utc=True))]
    many, overall = f"{prefix}series_jumped", f"{prefix}overall_factor"

    jumpers = summary.series[summary.series["jumped_at"].isin(newest.index[newest[many] > 1])]
    samples = named(jumpers).assign(period=scale["period"].array.take(jumpers["jumped_at"]), factor=jumpers["jump"])
    rules = [
        change_rule(
            "jump in scale",
            arguments=between(many, 0, 1),
            fault="in a good share of the series, new values lie many times outside all earlier ones",
            samples=samples[["series", "period", "factor"]],
        ),
        change_rule(
            "overall jump in scale",
            arguments=between(overall, low, high),
            fault="new values, over all series, lie many times outside all earlier ones",
        ),
    ]
    return Suite("Scale of the newest periods", newest[["period", many, overall]], rules, "periods")
