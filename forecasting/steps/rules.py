"""The gate's rules about the data by itself, derived from the pipeline file."""

import sys
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd

from forecasting.data.calendar import to_datetime
from forecasting.data.grid import Grid
from forecasting.data.summary import Summary
from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline
from forecasting.services.quality import Rule, Suite, between, expectation_class
from forecasting.steps.baseline import Profile
from forecasting.steps.changes import ACCEPT, named
from forecasting.steps.ingest import EXPECTATION_ROWS

BAD_SHARE, BAD_ROWS = 0.05, 2
"""The rows that may be set aside: this share, and this many in any case."""
BLANK_SHARE = 0.4
MISSING_SHARE = 0.95
ACCEPTED_MARGIN = 0.05

_at_most = partial(Rule, expectation="expect_column_max_to_be_between")


def _allowed(rows: int) -> int:
    return max(int(BAD_SHARE * rows), BAD_ROWS)


def raw_suite(pipeline: Pipeline, sample: pd.DataFrame) -> Suite:
    """Schema, keys and finite values, on the raw rows."""
    roles = (
        *pipeline.id,
        *pipeline.time,
        pipeline.target,
        *pipeline.static,
        *pipeline.future,
        *pipeline.past,
    )
    rows = len(sample)
    rules = [
        Rule(
            "schema",
            "expect_table_columns_to_match_set",
            {"column_set": list(dict.fromkeys(roles)), "exact_match": False},
            "a column that the pipeline file names is absent",
        )
    ]
    for column in pipeline.id:
        arguments = {"column": column, "mostly": max(0.0, 1 - (_allowed(rows) + 0.5) / rows)}
        rules.append(
            Rule("keys", "expect_column_values_to_not_be_null", arguments, "too many rows have no id")
        )
    if pipeline.target in sample and pd.api.types.is_float_dtype(sample[pipeline.target]):
        # Under one bound alone, infinity passes.
        finite = between(pipeline.target, -sys.float_info.max, sys.float_info.max, _allowed(rows), rows)
        rules.append(
            Rule("finite values", "expect_column_values_to_be_between", finite, "too many are infinite")
        )
    return Suite("Raw rows", sample, rules)


def _own_rules(pipeline: Pipeline) -> list[Rule]:
    rules = []
    for name, arguments in (item for entry in pipeline.expectations for item in entry.items()):
        expectation_class(name)
        if not isinstance(arguments, dict):
            raise UsageError(f"expectations: give the arguments as a mapping: `{name}: {{column: NAME}}`.")
        cure = "Mend the data, or change 'expectations'."
        rules.append(
            Rule("expectations", name, arguments, "one of the pipeline's own expectations fails", cure)
        )
    return rules


def own_suites(pipeline: Pipeline, sample: pd.DataFrame, rows: int) -> list[Suite]:
    """The pipeline's own expectations. Where `sample` is not all `rows`, it must be able to answer them."""
    rules, title = _own_rules(pipeline), "The pipeline's expectations"
    if len(sample) >= rows:
        return [Suite(title, sample, rules)]
    for rule in rules:
        if any(
            word in rule.expectation
            for word in ("column_sum", "unique", "_contain_set", "_equal_set", "_min_", "_max_")
        ):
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


def panel_suite(
    pipeline: Pipeline, now: Profile, then: Profile | None, summary: Summary, set_aside: pd.DataFrame
) -> Suite:
    """Exact totals of the cleaned panel. A share of missing values that was accepted once stays so."""
    target, series = f"'{pipeline.target}'", summary.series
    figures = {
        "observations": now.observations,
        "active_series": int(series["active"].sum()),
        "rows_set_aside": now.set_aside,
        "blank_share": now.blank_share,
        "missing_share": now.missing_share,
    }
    gappiest = named(series.nlargest(5, "missing"))[["series", "observations", "missing"]]
    rules = [
        Rule(
            "row count",
            "expect_column_min_to_be_between",
            between("observations", 1, None),
            f"{target} has no value at all",
            "Check the column, 'missing_values' and 'mask'.",
        ),
        _at_most(
            "bad rows",
            arguments=between("rows_set_aside", None, _allowed(now.rows)),
            fault=f"{now.set_aside:,} of {now.rows:,} rows are set aside, which is more than {BAD_SHARE:.0%}",
            cure="Mend the data, or declare such values in 'missing_values'.",
            samples=set_aside,
        ),
        _at_most(
            "missing values",
            arguments=between(
                "blank_share", None, max(BLANK_SHARE, then.blank_share + ACCEPTED_MARGIN if then else 0)
            ),
            fault=f"{target} is empty in {now.blank_share:.0%} of the rows",
            cure=ACCEPT,
            acceptable=True,
            samples=gappiest,
        ),
    ]
    if pipeline.fill is None:
        limit = max(MISSING_SHARE, then.missing_share + ACCEPTED_MARGIN if then else 0)
        rules.append(
            _at_most(
                "missing periods",
                arguments=between("missing_share", None, limit),
                fault=f"{now.missing_share:.0%} of the periods have no value of {target}",
                cure="Check 'frequency', or say in 'fill' what a period without a row means.",
                acceptable=True,
                samples=gappiest,
            )
        )
    return Suite("Cleaned panel", pd.DataFrame([figures]), rules)


def _max_delay(pipeline: Pipeline, grid: Grid) -> timedelta:
    """By default two periods beyond the declared gap, counted on the calendar: a weekend may be none."""
    if pipeline.max_delay is not None:
        return pipeline.max_delay
    _, (end,) = grid.bounds(np.array([grid.length + 1 + pipeline.gap]))
    return max(to_datetime(end) - grid.observed_until, timedelta(hours=1))


def freshness_suite(pipeline: Pipeline, grid: Grid, as_of: datetime) -> Suite:
    """The delay behind `as_of`. Without a schedule, too long a delay is only a warning."""
    delay, limit, hour = as_of - grid.observed_until, _max_delay(pipeline, grid), timedelta(hours=1)
    scheduled = pipeline.schedule.forecast or pipeline.schedule.retrain
    rule = _at_most(
        "freshness",
        arguments=between("delay_hours", None, limit / hour) | ({} if scheduled else {"severity": "warning"}),
        fault=f"the data is stale: it ends {grid.observed_until:%Y-%m-%d %H:%M} UTC, which is {delay} "
        f"before the run's as-of time, and the limit is {limit}",
        cure="Check the feed, or raise 'max_delay'.",
    )
    return Suite("Freshness", pd.DataFrame({"delay_hours": [delay / hour]}), [rule])
