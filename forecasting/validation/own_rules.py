"""The expectations that a pipeline file lists, and which rows each must see."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import SAMPLE_ROWS, Rule, RuleResult, Suite

EXPECTATION_ROWS = 5_000_000
"""The most raw rows that are judged as one table. Beyond that they are judged in chunks."""
TITLE = "The pipeline's expectations"

_ROW_BY_ROW = (
    "expect_column_values_",
    "expect_column_value_lengths_",
    "expect_column_pair_values_",
    "expect_multicolumn_sum_",
    "expect_select_column_values_",
    "expect_column_distinct_values_to_be_in_set",
)
"""How the names of the expectations start that chunks can answer exactly, but for `values_to_be_unique`."""
_SEAM = "Between two chunks"
_IN_ORDER = ("_increasing", "_decreasing")
_NEEDS_ONE_TABLE = ("column_sum", "unique", "_contain_set", "_equal_set", "_min_", "_max_", "z_scores")
"""Words in the names of the expectations that neither chunks nor a sample can answer."""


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


def _judges_row_by_row(rule: Rule) -> bool:
    return rule.expectation.startswith(_ROW_BY_ROW) and rule.expectation != "expect_column_values_to_be_unique"


def own_suites(pipeline: Pipeline, sample: pd.DataFrame, rows: int, chunked: bool) -> list[Suite]:
    """The expectations that `sample` answers: all, unless the `rows` are so many that they are `chunked`."""
    rules = _own_rules(pipeline, sample)
    if not chunked:
        return [Suite(TITLE, sample, rules)]
    rules = [rule for rule in rules if not _judges_row_by_row(rule)]
    for rule in rules:
        if any(word in rule.expectation for word in _NEEDS_ONE_TABLE):
            raise UsageError(
                f"expectations: {rule.expectation} needs all rows in one table, which holds {EXPECTATION_ROWS:,} "
                "at most. Remove it, or use an expectation on each value."
            )
    counts = [rule for rule in rules if rule.expectation.startswith("expect_table_row_count")]
    others = [rule for rule in rules if rule not in counts]
    return [
        Suite(TITLE, pd.DataFrame(index=range(rows)), counts),
        Suite(f"{TITLE}, on {len(sample):,} of {rows:,} rows", sample, others),
    ]


def row_rules(pipeline: Pipeline, sample: pd.DataFrame) -> list[Rule]:
    """The expectations that judge row by row, and so must see every chunk."""
    return list(filter(_judges_row_by_row, _own_rules(pipeline, sample)))


def chunk_suites(rules: Sequence[Rule], chunks: Iterable[pd.DataFrame]) -> Iterator[Suite]:
    """A suite for each chunk, with the rules in their order. `mostly` is left for `overall` to apply.

    Where a rule compares each row with the one before, the rows on both sides of a seam are a suite too.
    """
    strict = [replace(rule, arguments={k: v for k, v in rule.arguments.items() if k != "mostly"}) for rule in rules]
    last = None
    for chunk in chunks:
        yield Suite(TITLE, chunk, [replace(rule, arguments=_typed(rule.arguments, chunk)) for rule in strict])
        if last is not None and any(rule.expectation.endswith(_IN_ORDER) for rule in rules):
            yield Suite(_SEAM, pd.concat([last, chunk.head(1)], ignore_index=True), strict)
        last = chunk.tail(1)


def overall(rule: Rule, parts: Sequence[RuleResult]) -> RuleResult:
    """One rule's result on all rows, from its results in `chunk_suites`."""
    chunks = [part for part in parts if part.suite != _SEAM]
    counted = parts if rule.expectation.endswith(_IN_ORDER) else chunks
    failed = [part for part in counted if not part.passed]
    samples = [row for part in failed for row in part.samples][:SAMPLE_ROWS]
    if any(part.counts is None for part in chunks):
        return RuleResult(TITLE, rule, not failed, (failed or chunks)[0].found, samples)
    unexpected = sum(part.counts.unexpected for part in counted if part.counts)
    rows, judged = (sum(getattr(part.counts, name) for part in chunks) for name in ("rows", "judged"))
    passed = not judged or (judged - unexpected) / judged >= rule.arguments.get("mostly", 1)
    return RuleResult(TITLE, rule, passed, f"{unexpected:,} of {rows:,} rows", [] if passed else samples)
