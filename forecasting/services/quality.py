"""Great Expectations: tables and their rules go in, and outcomes come out that a person can act on."""

import gc
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd

from forecasting import settings
from forecasting.errors import UsageError, suggest
from forecasting.services import aside

SAMPLE_ROWS = 5


@dataclass(frozen=True, eq=False)
class Rule:
    """One built-in expectation, with the words for its failure."""

    name: str
    expectation: str
    arguments: dict[str, Any]
    fault: str = ""
    cure: str = ""
    acceptable: bool = False
    """Whether a failure may be a real change, which a person can accept."""
    samples: pd.DataFrame | None = None
    """The rows to show on failure, where they are not those of the judged table."""


@dataclass(frozen=True, eq=False)
class Suite:
    """A table and its rules."""

    title: str
    table: pd.DataFrame
    rules: Sequence[Rule]
    unit: str = "rows"


@dataclass(frozen=True, eq=False)
class Outcome:
    """What Great Expectations found for one rule."""

    suite: str
    rule: Rule
    passed: bool
    found: str
    samples: list[dict[str, str]] = field(default_factory=list)

    @property
    def message(self) -> str:
        """Names the rule, the column and sample rows."""
        rule = self.rule
        columns = [value for name, value in rule.arguments.items() if name.startswith("column")]
        where = f" on {', '.join(map(repr, columns))}" if columns else ""
        rows = "; ".join(", ".join(f"{name}={value}" for name, value in row.items()) for row in self.samples[:3])
        sentences = [f"{rule.name}: {rule.fault} ({rule.expectation}{where}: {self.found})."]
        return " ".join(filter(None, [*sentences, rows and f"For example: {rows}.", rule.cure]))


def between(column: str, low: float | None, high: float | None, allowed: int = 0, among: int = 1) -> dict[str, Any]:
    """The arguments of a range that `allowed` values `among` so many may leave."""
    mostly = {"mostly": max(0.0, 1 - (allowed + 0.5) / among)} if allowed and among else {}
    return {"column": column, "min_value": low, "max_value": high} | mostly


def few(among: int, share: float) -> int:
    """How many series may be at fault: their share, and one in any case unless it is much of the whole."""
    return max(int(share * among), int(among >= 4))


@cache
def warm_up() -> Any:
    """Load Great Expectations, and return its context."""
    settings.silence_telemetry()
    # The import makes a million lasting objects, which the collector would walk again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import great_expectations as gx
        from great_expectations.data_context.types import base
    finally:
        if collecting:
            gc.enable()
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def expectation_class(name: str) -> Any:
    """The built-in expectation called `name`."""
    warm_up()
    from great_expectations.expectations import registry

    known = [name for name in registry.list_registered_expectation_implementations() if name.startswith("expect_")]
    if name not in known:
        raise UsageError(f"expectations: unknown expectation '{name}'. {suggest(name, known)}")
    return registry.get_expectation_impl(name)


def _configuration(rule: Rule, position: int) -> Any:
    try:
        expectation = expectation_class(rule.expectation)(**rule.arguments)
    except (ValueError, TypeError) as error:
        cause = " ".join(str(error).split("\n", 1)[-1].split())
        raise UsageError(f"expectations: the arguments of {rule.expectation} are wrong: {cause}") from None
    expectation.meta = {"position": position}
    return expectation.configuration


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= 120 else f"{text[:120]}…"


def _outcome(suite: Suite, rule: Rule, result: Any) -> Outcome:
    # An error is reported either directly or under the name of each metric that it struck.
    for info in (result.exception_info, *result.exception_info.values()):
        if isinstance(info, dict) and (cause := info.get("exception_message")):
            return Outcome(suite.title, rule, False, f"cannot be judged: {_text(cause)}")
    facts = result.result
    if {"unexpected_count", "element_count"} <= facts.keys():
        found = f"{facts['unexpected_count']:,} of {facts['element_count']:,} {suite.unit}"
    elif facts.get("observed_value") is not None:
        found = f"found {_text(facts['observed_value'])}"
    elif facts.get("partial_unexpected_list") or facts.get("partial_missing_list"):
        found = f"differs in {_text(facts.get('partial_unexpected_list') or facts['partial_missing_list'])}"
    else:
        found = "as expected" if result.success else "not as expected"
    if result.success:
        return Outcome(suite.title, rule, True, found)
    rows = rule.samples
    if rows is None:
        rows = suite.table.loc[facts.get("partial_unexpected_index_list") or []]
    samples = rows.head(SAMPLE_ROWS).to_dict("records")
    return Outcome(suite.title, rule, False, found, [{str(k): _text(v) for k, v in row.items()} for row in samples])


def judge(suites: Sequence[Suite]) -> list[Outcome]:
    """The outcome of every rule, in order. Each suite is one pass over its table."""
    return aside.call(_judge, suites)


def _judge(suites: Sequence[Suite]) -> list[Outcome]:
    context = warm_up()
    from great_expectations.core.batch import Batch
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.validator.validator import Validator

    outcomes = []
    for suite in suites:
        configurations = [_configuration(rule, position) for position, rule in enumerate(suite.rules)]
        # A validator of its own spares the data source, which would first hash the whole table.
        validator = Validator(PandasExecutionEngine(), data_context=context, batches=[Batch(data=suite.table)])
        detail = {"result_format": "SUMMARY", "partial_unexpected_count": SAMPLE_ROWS}
        with warnings.catch_warnings(action="ignore"):
            results: list[Any] = validator.graph_validate(configurations, {"result_format": detail})
        results.sort(key=lambda result: result.expectation_config.meta["position"])
        outcomes += [_outcome(suite, rule, result) for rule, result in zip(suite.rules, results, strict=True)]
    return outcomes


def forecast_faults(summary: pd.DataFrame) -> list[str]:
    """Why a forecast must not be published, from one row per series.

    The counts `missing_steps`, `not_finite`, `crossed` and `out_of_bounds` must be 0; a few series may
    be `far` from their recent history or have `failed`.
    """
    total = len(summary)
    limits = {
        "missing_steps": (0, "steps are missing"),
        "not_finite": (0, "values are not finite"),
        "crossed": (0, "quantiles cross"),
        "out_of_bounds": (0, "values lie outside the bounds"),
        "far": (few(total, 0.05), "too many forecasts lie far from their recent history"),
        "failed": (max(few(total, 0.2), int(total > 1)), "the model failed for too many series"),
    }
    table = summary[["series", *limits]].astype(dict.fromkeys(limits, "int64")).reset_index(drop=True)
    rules = [Rule("series", "expect_table_row_count_to_be_between", {"min_value": 1}, "there is nothing to publish")]
    for column, (allowed, fault) in limits.items():
        arguments = between(column, 0, 0, allowed, total)
        at_fault = table.loc[table[column] != 0, ["series", column]]
        rules.append(Rule(column, "expect_column_values_to_be_between", arguments, fault, samples=at_fault))
    return [outcome.message for outcome in judge([Suite("Forecast", table, rules, "series")]) if not outcome.passed]
