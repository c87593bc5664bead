"""The gate's rules about the data by itself, derived from the pipeline file."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from forecasting.errors import UsageError
from forecasting.ingest.repairs import SET_ASIDE
from forecasting.panel.calendar import to_datetime
from forecasting.panel.grid import Grid
from forecasting.pipeline import Pipeline
from forecasting.validation.change_rules import ACCEPT, named
from forecasting.validation.profile import Profile
from forecasting.validation.rule import Rule, Suite, between
from forecasting.validation.summary import Summary

BAD_SHARE, BAD_ROWS = 0.05, 2
"""The rows that may be set aside: this share, and this many in any case."""
BLANK_SHARE = 0.4
MISSING_SHARE = 0.95
ACCEPTED_MARGIN = 0.05

_READING = {
    "schema": (("malformed_row",), "do not fit the columns", "Quote values that hold the separator."),
    "keys": (("missing_id", "impossible_time", "stray_time"), "have no id or no possible time", "Mend the data."),
    "finite values": (("unreadable_value", "not_finite"), "have no finite number", "List such in 'missing_values'."),
    "bounds": (("out_of_bounds",), "lie outside the bounds", "Mend the data, or change 'bounds'."),
}
"""For each rule: the reasons for setting a row aside that it counts, what is wrong, and the cure."""
_NEEDS_ALL_ROWS = ("column_sum", "unique", "_contain_set", "_equal_set", "_min_", "_max_")

_at_most = partial(Rule, expectation="expect_column_max_to_be_between")


def reading_suite(rows: int, repairs: Mapping[str, int], set_aside: pd.DataFrame) -> Suite:
    """Exact counts of the rows that were set aside, by cause."""
    kinds = dict(_READING)
    if sum(any(map(repairs.get, reasons)) for reasons, _, _ in kinds.values()) > 1:
        kinds["bad rows"] = (SET_ASIDE, "are set aside in all", "Mend the data.")
    counts, rules = {}, []
    for name, (reasons, fault, cure) in kinds.items():
        counts[column := f"set_aside_for_{name.replace(' ', '_')}"] = sum(repairs.get(key, 0) for key in reasons)
        rules.append(
            _at_most(
                name,
                arguments=between(column, None, max(int(BAD_SHARE * rows), BAD_ROWS)),
                fault=f"{counts[column]:,} of {rows:,} rows {fault}, which is more than {BAD_SHARE:.0%}",
                cure=cure,
                samples=set_aside[set_aside["reason"].isin(reasons)],
            )
        )
    return Suite("Reading", pd.DataFrame([counts]), rules)


def raw_suite(pipeline: Pipeline, now: Profile, then: Profile | None, sample: pd.DataFrame) -> Suite:
    """Empty values among the raw rows. A share of them that was accepted once stays so."""
    limit = max(BLANK_SHARE, then.blank_share + ACCEPTED_MARGIN if then else 0)
    excused = sample[pipeline.target].isna().mean() - now.blank_share if len(sample) else 0
    rules = [
        Rule(
            "missing values",
            "expect_column_values_to_not_be_null",
            {"column": pipeline.target, "mostly": max(1 - limit - excused, 0)},
            f"'{pipeline.target}' is empty in too many rows",
            ACCEPT,
            acceptable=True,
        )
    ]
    for column in filter(sample.__contains__, (*pipeline.static, *pipeline.past, *pipeline.future)):
        arguments = between(column, 0, None) | {"strict_min": True, "severity": "warning"}
        expectation = "expect_column_proportion_of_non_null_values_to_be_between"
        rules.append(Rule("covariates", expectation, arguments, f"'{column}' is empty, so nothing is learned from it"))
    return Suite("Raw rows", sample, rules)


def _typed(arguments: dict[str, Any], sample: pd.DataFrame) -> dict[str, Any]:
    """YAML's dates and numbers as the column holds them: times in its zone, and ids as text."""
    column, typed = sample.get(str(arguments.get("column"))), dict(arguments)
    if pd.api.types.is_datetime64_any_dtype(column):
        for key in filter(arguments.get, ("min_value", "max_value")):
            try:
                moment = pd.Timestamp(str(arguments[key]))
            except ValueError:
                raise UsageError(f"expectations: '{arguments[key]}' is not a date such as 2026-09-01.") from None
            typed[key] = (moment.tz_convert if moment.tz else moment.tz_localize)(column.dt.tz).to_pydatetime()
    elif pd.api.types.is_string_dtype(column) and isinstance(arguments.get("value_set"), list):
        typed["value_set"] = list(map(str, arguments["value_set"]))
    return typed


def _own_rules(pipeline: Pipeline, sample: pd.DataFrame) -> list[Rule]:
    rules = []
    for name, arguments in (item for entry in pipeline.expectations for item in entry.items()):
        if not isinstance(arguments, dict):
            raise UsageError(f"expectations: give the arguments as a mapping: `{name}: {{column: NAME}}`.")
        cure = "Mend the data, or change 'expectations'."
        rules.append(Rule("expectations", name, _typed(arguments, sample), "one of the pipeline's own fails", cure))
    return rules


def own_suites(pipeline: Pipeline, sample: pd.DataFrame, rows: int) -> list[Suite]:
    """The pipeline's own expectations. Where `sample` is not all `rows`, it must be able to answer them."""
    rules, title = _own_rules(pipeline, sample), "The pipeline's expectations"
    if rows <= EXPECTATION_ROWS:
        return [Suite(title, sample, rules)]
    for rule in rules:
        if any(word in rule.expectation for word in _NEEDS_ALL_ROWS):
            raise UsageError(
                f"expectations: {rule.expectation} needs all rows, and past {EXPECTATION_ROWS:,} only a sample is "
                "judged. Remove it, or use an expectation on each value."
            )
    counts = [rule for rule in rules if rule.expectation.startswith("expect_table_row_count")]
    return [
        Suite(title, pd.DataFrame(index=range(rows)), counts),
        Suite(
            f"{title}, on {len(sample):,} of {rows:,} rows",
            sample,
            [rule for rule in rules if rule not in counts],
        ),
    ]


def panel_suite(pipeline: Pipeline, now: Profile, then: Profile | None, summary: Summary) -> Suite:
    """Exact totals of the cleaned panel."""
    rules = [
        Rule(
            "row count",
            "expect_column_min_to_be_between",
            between("observations", 1, None),
            f"'{pipeline.target}' has no value left",
            "Check 'bounds' and 'mask'.",
        )
    ]
    if pipeline.fill is None:
        limit = max(MISSING_SHARE, then.missing_share + ACCEPTED_MARGIN if then else 0)
        rules.append(
            _at_most(
                "missing periods",
                arguments=between("missing_share", None, limit),
                fault=f"{now.missing_share:.0%} of the periods have no value of '{pipeline.target}'",
                cure="Check 'frequency', or say in 'fill' what a period without a row means.",
                acceptable=True,
                samples=named(summary.series.nlargest(5, "missing"))[["series", "observations", "missing"]],
            )
        )
    return Suite("Cleaned panel", pd.DataFrame([now.model_dump(include={"observations", "missing_share"})]), rules)


def _max_delay(pipeline: Pipeline, grid: Grid) -> timedelta:
    """By default two periods beyond the declared gap, counted on the calendar: a weekend may be none."""
    if pipeline.max_delay is not None:
        return pipeline.max_delay
    _, (end,) = grid.bounds(np.array([grid.length + 1 + pipeline.gap]))
    return max(to_datetime(end) - grid.observed_until, timedelta(hours=1))


def _in_words(span: timedelta) -> str:
    unit = next((unit for unit in ("days", "hours") if span >= timedelta(**{unit: 2})), "minutes")
    return f"{span / timedelta(**{unit: 1}):,.1f}".removesuffix(".0") + f" {unit}"


def freshness_suite(pipeline: Pipeline, grid: Grid, as_of: datetime) -> Suite:
    """The delay behind `as_of`. Without a schedule, too long a delay is only a warning."""
    delay, limit, hour = as_of - grid.observed_until, _max_delay(pipeline, grid), timedelta(hours=1)
    scheduled = pipeline.schedule.forecast or pipeline.schedule.retrain
    rule = _at_most(
        "freshness",
        arguments=between("delay_hours", None, limit / hour) | ({} if scheduled else {"severity": "warning"}),
        fault=f"the data is stale: it ends {grid.observed_until:%Y-%m-%d %H:%M} UTC, {_in_words(delay)} before the "
        f"as-of time, and the limit is {_in_words(limit)}",
        cure="Check the feed, or raise 'max_delay'.",
    )
    return Suite("Freshness", pd.DataFrame({"delay_hours": [delay / hour]}), [rule])


EXPECTATION_ROWS = 5_000_000
"""The raw rows that a pipeline's own expectations see."""
