"""Series whose whole history is on another scale than in the baseline, as when one shop changes to cents."""

import numpy as np
import pandas as pd

from forecasting.forecaster.named_series import MOST_NAMES
from forecasting.panel.panel import TARGET
from forecasting.validation.dataset_profile import Baseline
from forecasting.validation.rule import Figure, Suite, few, figures_suite
from forecasting.validation.summary import Summary, named

RESCALED, RESCALED_IF_SETTLED = 5, 2
"""The factor by which a series' level may change. It is smaller where new values cannot have moved the level."""
_SETTLED = 0.1
"""That is so where no more than this share of the values has come or gone."""
RESCALED_SHARE = 0.1
"""The share of the series, and of the recent total, that may be rescaled. Such series become suspect."""


def sound_levels(summary: Summary) -> pd.Series:
    """Each series' level, or NaN while suspect values distort it."""
    distorted = summary.stretches.loc[summary.stretches["column"] == TARGET, "series"]
    return summary.series["level"].mask(summary.series["series"].isin(distorted))


def compare_levels(summary: Summary, baseline: Baseline, new_periods: int) -> pd.DataFrame:
    """The baseline's active series with their `level` and `volume`, and the `scale_factor` since.

    A series is `off_scale` if that passes the limit. It is surely `rescaled` only if few of its values are new: a
    young series may have grown as much.
    """
    then = baseline.series[baseline.series["active"]].reset_index(drop=True)
    now = then[["series"]].merge(summary.series.assign(level=sound_levels(summary)), how="left", on="series")
    changed_values = np.maximum((now["reports"] - then["reports"]).abs(), new_periods)
    settled = changed_values <= _SETTLED * then["reports"]
    limit = np.where(settled, RESCALED_IF_SETTLED, RESCALED)
    factor = now["level"] / then["level"]
    off_scale = (factor > limit) | (factor < 1 / limit)
    return then.assign(scale_factor=factor, off_scale=off_scale, rescaled=off_scale & settled)


def rescaled_suite(levels: pd.DataFrame) -> Suite:
    """The rules on the result of `compare_levels`."""
    off_scale, rescaled = levels[levels["off_scale"]], levels[levels["rescaled"]]
    moved = (rescaled["volume"] * (rescaled["scale_factor"] - 1).abs()).sum() / (levels["volume"].sum() or 1)
    figures = [
        Figure(
            "changed scale",
            len(off_scale),
            min(few(int(levels["scale_factor"].count()), RESCALED_SHARE), MOST_NAMES),
            "too many series are on another scale than in the last accepted data",
            named(off_scale[["series", "scale_factor"]]),
        ),
        Figure(
            "rescaled volume",
            moved,
            RESCALED_SHARE,
            f"series that are on another scale than in the last accepted data move the recent total by {moved:.0%}",
            named(rescaled[["series", "scale_factor"]]),
        ),
    ]
    return figures_suite("Scale of the last accepted data", figures)
