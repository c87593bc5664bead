"""The gate's rules about change, in the newest periods and since the baseline. A person may accept any."""

from functools import partial

import numpy as np
import pandas as pd

from forecasting.panel.schema import Schema
from forecasting.validation.profile import Baseline, Profile
from forecasting.validation.rule import Rule, Suite, between, few
from forecasting.validation.summary import CERTAIN_JUMP, KEY_SEPARATOR, Summary, find_jumps

VANISHED_SHARE = 0.2
SILENT_SHARE = 1 / 3
ZEROED_SHARE = 0.75
"""Higher, since a shop that closes for a while truly sells nothing."""
JUMPED_SHARE = 0.1
RESCALED = 5
"""The factor by which a series' whole history may not change in level."""
OVERALL_RISE, OVERALL_FALL = 4, 10
"""The factors by which the mean over series may not leave its range. It is steadier than any one series."""
CROWD = 10
"""Series that must report in a period for their mean to count."""

ACCEPT = "If the change is real, run again with --accept, or tick 'accept' in Airflow's trigger form."
_change = partial(Rule, expectation="expect_column_values_to_be_between", cure=ACCEPT, acceptable=True)


def named(series: pd.DataFrame) -> pd.DataFrame:
    """Rows of a summary, for a person to read."""
    return series.assign(series=series["series"].str.replace(KEY_SEPARATOR, " / "))


def scale_by_period(summary: Summary) -> pd.DataFrame:
    """By period: the series that jumped, as a multiple of how many may, and the jump of their mean.

    The `lasting` columns count only jumps that hold to the end.
    """
    periods, series = summary.periods, len(summary.series)
    crowd = max(CROWD, periods["reporting"].max() / 20)
    overall = find_jumps(
        (periods["deviation"] / periods["reporting"]).where(periods["reporting"] >= crowd).to_numpy()[None]
    )
    allowed = np.maximum(np.floor(JUMPED_SHARE * periods["compared"]), few(series, 0.01)) + 0.5
    columns = {
        "series_jumped": periods["jumped"] / allowed,
        "overall_factor": np.exp(overall.step[0]),
        "lasting_series_jumped": periods["lasting"] / allowed,
        "lasting_overall_factor": np.exp(overall.lasting[0]),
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
        _change(
            "jump in scale",
            arguments=between(many, 0, 1),
            fault="in a good share of the series, new values lie many times outside all earlier ones",
            samples=samples[["series", "period", "factor"]],
        ),
        _change(
            "overall jump in scale",
            arguments=between(overall, low, high),
            fault="new values, over all series, lie many times outside all earlier ones",
        ),
    ]
    return Suite("Scale of the newest periods", newest[["period", many, overall]], rules, "periods")


def series_suite(summary: Summary, baseline: Baseline) -> Suite:
    """What became of the series that were active in the baseline."""
    then = baseline.series[baseline.series["active"]].reset_index(drop=True)
    now = then[["series"]].merge(summary.series, how="left", on="series")
    vanished = ~(now["observations"] > 0) & (then["level"].notna() | now["observations"].isna())
    factor = now["level"] / then["level"]
    faults = {
        "vanished": (vanished, VANISHED_SHARE, "are gone"),
        "silent": (now["silent"].eq(True) & ~then["silent"], SILENT_SHARE, "have stopped reporting"),
        "zeroed": (now["zeroed"].eq(True) & ~then["zeroed"], ZEROED_SHARE, "now report only zeros"),
    }
    table, total, rules = named(then[["series"]]).assign(scale_factor=factor), len(then), []
    for column, (at_fault, share, fault) in faults.items():
        table[column] = at_fault.astype(int)
        rules.append(
            _change(
                f"{column} series",
                arguments=between(column, 0, 0, max(int(share * total), int(total > 2)), total),
                fault=f"too many series of the last accepted data {fault}",
                samples=table.loc[at_fault, ["series"]],
            )
        )
    compared = int(factor.count())
    rules.append(
        _change(
            "changed scale",
            arguments=between("scale_factor", 1 / RESCALED, RESCALED, few(compared, JUMPED_SHARE), compared),
            fault="a good share of the series are on another scale than in the last accepted data",
            samples=table.loc[(factor > RESCALED) | (factor < 1 / RESCALED), ["series", "scale_factor"]],
        )
    )
    return Suite("Series of the last accepted data", table, rules, "series")


def schema_suite(now: Schema, then: Schema) -> Suite:
    """Whether the data could be read as the last accepted data was."""
    changes = now.changes_since(then)
    counts = {name: f"changed_{name.removeprefix('same ')}" for name in changes}
    rules = [
        _change(
            name,
            expectation="expect_column_max_to_be_between",
            arguments=between(counts[name], 0, 0),
            fault="; ".join(texts),
        )
        for name, texts in changes.items()
    ]
    table = pd.DataFrame([{counts[name]: len(texts) for name, texts in changes.items()}])
    return Suite("Schema of the last accepted data", table, rules)


def totals_suite(now: Profile, then: Profile) -> Suite:
    """The whole dataset against the baseline."""
    advance, rows_a_period = now.observed_until - then.observed_until, now.rows / now.periods
    # An export of a rolling window gets new rows without growing.
    new_rows = round(max(now.rows - then.rows, rows_a_period * (advance / now.period)))
    newly_set_aside = now.set_aside - then.set_aside
    figures = {
        "observations_ratio": now.observations / max(then.observations, 1),
        "periods_advanced": round(advance / now.period),
        "periods_held_back": (now.held_back - then.held_back) / rows_a_period,
        "missing_share_rise": now.missing_share - then.missing_share,
        # In a long history, one wholly bad delivery is a tiny share of all rows.
        "new_rows_set_aside": newly_set_aside / max(new_rows, newly_set_aside, 20) if new_rows > 0 else 0.0,
    }
    at_least = partial(_change, expectation="expect_column_min_to_be_between")
    at_most = partial(_change, expectation="expect_column_max_to_be_between")
    rules = [
        at_least(
            "row count",
            arguments=between("observations_ratio", 0.6, None),
            fault=f"there are {now.observations:,} observations, against {then.observations:,} before",
        ),
        at_least(
            "newest period",
            arguments=between("periods_advanced", 0, None),
            fault="the data ends earlier than the last accepted data did",
        ),
        at_most(
            "series behind",
            arguments=between("periods_held_back", None, 0.9),
            fault="many series have stopped reporting, while the others have gone on for several periods",
        ),
        at_most(
            "more missing values",
            arguments=between("missing_share_rise", None, 0.25),
            fault=f"{now.missing_share:.0%} is missing, against {then.missing_share:.0%} before",
        ),
        at_most(
            "new rows set aside",
            arguments=between("new_rows_set_aside", None, 0.4),
            fault=f"{newly_set_aside:,} more rows are bad than before, and {new_rows:,} are new",
        ),
    ]
    return Suite("Totals against the last accepted data", pd.DataFrame([figures]), rules)
