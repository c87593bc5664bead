"""The gate's rules about the data by itself, derived from the pipeline file."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from forecasting.ingest.repairs import SET_ASIDE
from forecasting.pipeline import Pipeline
from forecasting.validation.dataset_profile import DatasetProfile
from forecasting.validation.rule import ACCEPT, Rule, Suite, between
from forecasting.validation.summary import Summary, named

BAD_SHARE, BAD_ROWS = 0.05, 2
"""The rows that may be set aside: this share, and this many in any case."""
BLANK_SHARE = 0.4
"""The rows that may come without a value."""
MISSING_SHARE = 0.95
"""The periods that may have no value. With more, the frequency is probably wrong."""
ACCEPTED_MARGIN = 0.05
"""How far a share may grow beyond one that was accepted."""

_READING = {
    "schema": (("malformed_row",), "do not fit the columns", "Quote values that hold the separator."),
    "keys": (("missing_id", "impossible_time", "stray_time"), "have no id or no possible time", "Mend the data."),
    "finite values": (("unreadable_value", "not_finite"), "have no finite number", "List such in 'missing_values'."),
    "bounds": (("out_of_bounds",), "lie outside the bounds", "Mend the data, or change 'bounds'."),
}
"""For each rule: the reasons for setting a row aside that it counts, what is wrong, and the cure."""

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


def raw_suite(pipeline: Pipeline, now: DatasetProfile, then: DatasetProfile | None, sample: pd.DataFrame) -> Suite:
    """Empty values among the raw rows. A share of them that was accepted once stays so."""
    limit = max(BLANK_SHARE, then.blank_share + ACCEPTED_MARGIN if then else 0)
    excused = sample[pipeline.target_name].isna().mean() - now.blank_share if len(sample) else 0
    rules = [
        Rule(
            "missing values",
            "expect_column_values_to_not_be_null",
            {"column": pipeline.target_name, "mostly": max(1 - limit - excused, 0)},
            f"'{pipeline.target_name}' is empty in too many rows",
            ACCEPT,
            acceptable=True,
        )
    ]
    for column in filter(sample.__contains__, (*pipeline.static, *pipeline.past, *pipeline.future)):
        arguments = between(column, 0, None) | {"strict_min": True, "severity": "warning"}
        expectation = "expect_column_proportion_of_non_null_values_to_be_between"
        rules.append(Rule("covariates", expectation, arguments, f"'{column}' is empty, so nothing is learned from it"))
    return Suite("Raw rows", sample, rules)


def panel_suite(pipeline: Pipeline, now: DatasetProfile, then: DatasetProfile | None, summary: Summary) -> Suite:
    """Exact totals of the cleaned panel."""
    rules = [
        Rule(
            "row count",
            "expect_column_min_to_be_between",
            between("observations", 1, None),
            f"'{pipeline.target_name}' has no value left",
            "Check 'bounds' and 'mask'.",
        )
    ]
    if pipeline.fill is None:
        limit = max(MISSING_SHARE, then.missing_share + ACCEPTED_MARGIN if then else 0)
        rules.append(
            _at_most(
                "missing periods",
                arguments=between("missing_share", None, limit),
                fault=f"{now.missing_share:.0%} of the periods have no value of '{pipeline.target_name}'",
                cure="Check 'frequency', or say in 'fill' what a period without a row means.",
                acceptable=True,
                samples=named(summary.series.nlargest(5, "missing"))[["series", "observations", "missing"]],
            )
        )
    return Suite("Cleaned panel", pd.DataFrame([now.model_dump(include={"observations", "missing_share"})]), rules)
