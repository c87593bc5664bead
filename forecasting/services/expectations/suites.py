"""Great Expectations: tables and their rules go in, and outcomes come out that a person can act on."""

import gc
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

from forecasting import settings
from forecasting.errors import UsageError, suggest
from forecasting.services.expectations import helper_process
from forecasting.validation.rule import SAMPLE_ROWS, RowCounts, Rule, RuleResult, Suite

_LONGEST_TEXT = 120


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


def _wrong_arguments(rule: Rule, error: Exception) -> str:
    """The library reports through the first version of pydantic, once for each type that an argument may have."""
    from pydantic.v1 import ValidationError

    if not isinstance(error, ValidationError):
        return " ".join(str(error).split())
    fields, causes = expectation_class(rule.expectation).__fields__, dict[str, str]()
    for fault in error.errors():
        name = str(fault["loc"][0])
        if fault["type"] == "value_error.missing":
            cause = f"add '{name}'."
        elif fault["type"] == "value_error.extra":
            cause = f"there is no '{name}'. {suggest(name, fields)}"
        elif name in fields:
            cause = f"'{name}' cannot be {_text(rule.arguments.get(name))}. {fields[name].field_info.description or ''}"
        else:
            cause = fault["msg"]  # The library's own sentence, on several arguments together.
        causes.setdefault(name, cause.strip())
    return " ".join(causes.values())


def _configuration(rule: Rule, position: int) -> Any:
    try:
        expectation = expectation_class(rule.expectation)(**rule.arguments)
    except (ValueError, TypeError) as error:
        cause = _wrong_arguments(rule, error)
        raise UsageError(f"expectations: the arguments of {rule.expectation} are wrong: {cause}") from None
    expectation.meta = {"position": position}
    return expectation.configuration


def _text(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def _outcome(suite: Suite, rule: Rule, result: Any) -> RuleResult:
    # An error is reported either directly or under the name of each metric that it struck.
    for info in (result.exception_info, *result.exception_info.values()):
        if isinstance(info, dict) and (cause := info.get("exception_message")):
            return RuleResult(suite.title, rule, False, f"cannot be judged: {_text(cause)}")
    facts, counts = result.result, None
    if {"unexpected_count", "element_count"} <= facts.keys():
        found = f"{facts['unexpected_count']:,} of {facts['element_count']:,} {suite.unit}"
        total = facts["element_count"]
        counts = RowCounts(total, total - (facts.get("missing_count") or 0), facts["unexpected_count"])
    elif facts.get("observed_value") is not None:
        found = f"found {_text(facts['observed_value'])}"
    elif facts.get("partial_unexpected_list") or facts.get("partial_missing_list"):
        found = f"differs in {_text(facts.get('partial_unexpected_list') or facts['partial_missing_list'])}"
    else:
        found = "as expected" if result.success else "not as expected"
    if result.success:
        return RuleResult(suite.title, rule, True, found, counts=counts)
    rows = rule.samples
    if rows is None:
        rows = suite.table.loc[facts.get("partial_unexpected_index_list") or []]
    samples = [{str(k): _text(v) for k, v in row.items()} for row in rows.head(SAMPLE_ROWS).to_dict("records")]
    return RuleResult(suite.title, rule, False, found, samples, counts)


def check_suites(suites: Sequence[Suite]) -> list[RuleResult]:
    """The outcome of every rule, in order. Each suite is one pass over its table."""
    return helper_process.call(_check_suites, suites)


def _check_suites(suites: Sequence[Suite]) -> list[RuleResult]:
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
