"""The gate's rules about the newest values, against the data's own history. They need no baseline."""

from collections.abc import Collection

import pandas as pd

from forecasting.panel.panel import TARGET
from forecasting.validation.common_move import find_common_move
from forecasting.validation.repeats import find_double_load, find_repeat
from forecasting.validation.rule import ACCEPT, Figure, Suite, few, figures_suite
from forecasting.validation.summary import Summary, named

COVARIATE_SHARE = 0.1
"""The share of the series in which covariates may be suspect. These series get that status, and the others go on."""


def _last(periods: int) -> str:
    return "the last period" if periods == 1 else f"the last {periods:,} periods"


def untrusted(summary: Summary, trusted: Collection[str]) -> pd.DataFrame:
    """The suspect stretches that nobody has accepted."""
    return summary.stretches[~summary.stretches["start"].isin(list(trusted))]


def newest_suite(summary: Summary, trusted: Collection[str]) -> Suite:
    """`trusted` are the periods in which a person has accepted a change."""
    sample = summary.sample
    move, repeat = find_common_move(sample, trusted), find_repeat(sample)
    copies = sample.times[sample.length - repeat.periods : sample.length]
    doubled, doubled_excess = find_double_load(summary.periods, trusted)
    stretches = untrusted(summary, trusted)
    covariates = stretches[stretches["column"] != TARGET]
    names = ", ".join(f"'{name}'" for name in sorted(set(covariates["column"])))
    figures = [
        Figure(
            "common move",
            move.excess,
            1,
            f"in {_last(move.periods)} the series have {move.factor:.2g} times their usual values, which no declared "
            "holiday, no future covariate and nothing in the last year explains",
            cure=f"Check that the data is complete, and was loaded once. {ACCEPT}",
        ),
        Figure(
            "stuck values",
            0 if any(str(time) in trusted for time in copies) else repeat.excess,
            1,
            f"the values of {_last(repeat.periods)} are exact copies of those {repeat.lag:,} before",
        ),
        Figure(
            "loaded twice",
            doubled_excess,
            1,
            "in some periods every row comes twice, so that their totals double",
            samples=pd.DataFrame({"period": doubled}),
            cure=f"Remove the second copy. {ACCEPT}",
        ),
        Figure(
            "covariate scale",
            covariates["series"].nunique(),
            few(int((~summary.series["retired"]).sum()), COVARIATE_SHARE),
            f"the newest or future values of {names} are many times off their own history",
            samples=named(covariates),
            cure=f"Check their unit, and leave unknown values empty, not zero. {ACCEPT}",
        ),
    ]
    return figures_suite("The newest values", figures)
