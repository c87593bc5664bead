"""The gate's rules about how the series, the schema and the totals have changed since the baseline."""

from functools import partial

import pandas as pd

from forecasting.panel.durations import probation
from forecasting.panel.schema import Schema
from forecasting.validation.dataset_profile import Baseline, DatasetProfile
from forecasting.validation.rule import Rule, Suite, between, change_rule
from forecasting.validation.summary import Summary, named

VANISHED_SHARE = 0.2
SILENT_SHARE = 1 / 3
ZEROED_SHARE = 0.75
"""Higher, since a shop that closes for a while truly sells nothing."""
LOST_VOLUME = 0.1
"""The share of the recent total that may vanish. A shop that closes keeps its history, and loses no volume."""
CUT_SHARE = 0.01
"""The share of the series that may vanish or lose their end, where both happen at once as in a file cut short."""
RETRACTED_PERIODS = 2
"""The last values of a series that may be taken back, as provisional ones are."""
KEPT_OBSERVATIONS = 0.6
"""The share of the observations that must remain."""
MORE_MISSING = 0.25
"""By how much the share of missing periods may rise."""
HELD_BACK = 0.9
"""How many more periods' worth of rows may wait beyond the origin: less than one whole period."""
NEWLY_BAD, FEWEST_NEW_ROWS = 0.4, 20
"""The share of the new rows that may be bad. Fewer new rows than this count as this many."""


def _lost_series(
    then: pd.DataFrame,
    now: pd.DataFrame,
    vanished: pd.Series,
    summary: Summary,
    profile: DatasetProfile,
    last: list[str],
) -> tuple[pd.DataFrame, list[Rule]]:
    """Columns and rules for what a file loses when it is cut short. `then` and `now` have the same series."""
    first = pd.DatetimeIndex(summary.periods.index).as_unit("us").asi8[0]
    periods_lost = (then["last_report"] - now["last_report"].fillna(first)) / (
        profile.period / pd.Timedelta(microseconds=1)
    )
    # The last report of a rare seller may simply have left a rolling export.
    shortened = ~vanished & (then["last_report"] >= first) & (periods_lost > RETRACTED_PERIODS)
    cut = shortened | (vanished & shortened.any())
    cut_allowed = max(int((CUT_SHARE if vanished.any() else VANISHED_SHARE) * len(then)), int(len(then) > 2))
    # A file that is sorted by series may also break off within the last one.
    is_last = then["series"].isin([*last, *then["series"].tail(1)])
    if (is_last & shortened & (periods_lost > probation(summary.sample))).any():
        cut_allowed = 0
    volume = then["volume"].fillna(then["level"]).fillna(0)
    lost = (volume * vanished / volume.sum()).fillna(0)
    names = named(then[["series"]])
    rules = [
        change_rule(
            "cut short",
            arguments=between("cut_short", 0, 0, cut_allowed, len(then)),
            fault="series have lost the end of their history, or all of it, as in a file that was cut short",
            samples=names[cut],
        ),
        change_rule(
            "lost volume",
            expectation="expect_column_sum_to_be_between",
            arguments=between("lost_volume", None, LOST_VOLUME),
            fault=f"the series that are gone had {lost.sum():.0%} of the recent total",
            samples=names[vanished],
        ),
    ]
    return pd.DataFrame({"cut_short": cut.astype(int), "lost_volume": lost}), rules


def series_suite(summary: Summary, baseline: Baseline, last: list[str]) -> Suite:
    """What became of the series that were active in the baseline. `last` holds the one with which the file ends."""
    then = baseline.series[baseline.series["active"]].reset_index(drop=True)
    now = then[["series"]].merge(summary.series, how="left", on="series")
    vanished = ~(now["observations"] > 0) & (then["level"].notna() | now["observations"].isna())
    faults = {
        "vanished": (vanished, VANISHED_SHARE, "are gone"),
        "silent": (now["silent"].eq(True) & ~then["silent"], SILENT_SHARE, "have stopped reporting"),
        "zeroed": (now["zeroed"].eq(True) & ~then["zeroed"], ZEROED_SHARE, "now report only zeros"),
    }
    table, total, rules = named(then[["series"]]), len(then), []
    for column, (at_fault, share, fault) in faults.items():
        table[column] = at_fault.astype(int)
        rules.append(
            change_rule(
                f"{column} series",
                arguments=between(column, 0, 0, max(int(share * total), int(total > 2)), total),
                fault=f"too many series of the last accepted data {fault}",
                samples=table.loc[at_fault, ["series"]],
            )
        )
    lost, lost_rules = _lost_series(then, now, vanished, summary, baseline.profile, last)
    return Suite("Series of the last accepted data", table.join(lost), [*rules, *lost_rules], "series")


def schema_suite(now: Schema, then: Schema) -> Suite:
    """Whether the data could be read as the last accepted data was."""
    changes = now.changes_since(then)
    counts = {name: f"changed_{name.removeprefix('same ')}" for name in changes}
    rules = [
        change_rule(
            name,
            expectation="expect_column_max_to_be_between",
            arguments=between(counts[name], 0, 0),
            fault="; ".join(texts),
        )
        for name, texts in changes.items()
    ]
    table = pd.DataFrame([{counts[name]: len(texts) for name, texts in changes.items()}])
    return Suite("Schema of the last accepted data", table, rules)


def totals_suite(now: DatasetProfile, then: DatasetProfile) -> Suite:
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
        "new_rows_set_aside": newly_set_aside / max(new_rows, newly_set_aside, FEWEST_NEW_ROWS)
        if new_rows > 0
        else 0.0,
    }
    at_least = partial(change_rule, expectation="expect_column_min_to_be_between")
    at_most = partial(change_rule, expectation="expect_column_max_to_be_between")
    rules = [
        at_least(
            "row count",
            arguments=between("observations_ratio", KEPT_OBSERVATIONS, None),
            fault=f"there are {now.observations:,} observations, against {then.observations:,} before",
        ),
        at_least(
            "newest period",
            arguments=between("periods_advanced", 0, None),
            fault="the data ends earlier than the last accepted data did",
        ),
        at_most(
            "series behind",
            arguments=between("periods_held_back", None, HELD_BACK),
            fault="many series have stopped reporting, while the others have gone on for several periods",
        ),
        at_most(
            "more missing values",
            arguments=between("missing_share_rise", None, MORE_MISSING),
            fault=f"{now.missing_share:.0%} is missing, against {then.missing_share:.0%} before",
        ),
        at_most(
            "new rows set aside",
            arguments=between("new_rows_set_aside", None, NEWLY_BAD),
            fault=f"{newly_set_aside:,} more rows are bad than before, and {new_rows:,} are new",
        ),
    ]
    return Suite("Totals against the last accepted data", pd.DataFrame([figures]), rules)
