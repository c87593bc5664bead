"""A rule, a table with its rules, and what came of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

ACCEPT = "If the change is real, run again with --accept."
SAMPLE_ROWS = 5
"""The rows that are shown of a failure."""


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

    @property
    def only_warns(self) -> bool:
        return self.arguments.get("severity") in ("warning", "info")


@dataclass(frozen=True, eq=False)
class Suite:
    """A table and its rules."""

    title: str
    table: pd.DataFrame
    rules: Sequence[Rule]
    unit: str = "rows"

    def about(self, target: str) -> "Suite":
        """With the name of one of several targets in its title and its faults."""
        rules = [replace(rule, fault=f"for '{target}', {rule.fault}") for rule in self.rules]
        return replace(self, title=f"{self.title}: {target}", rules=rules)


change_rule = partial(Rule, expectation="expect_column_values_to_be_between", cure=ACCEPT, acceptable=True)
"""A range whose breach may be a real change."""


class Figure(NamedTuple):
    """A rule on one number, which may be `most` at most unless a person accepts more."""

    name: str
    value: float
    most: float
    fault: str
    samples: pd.DataFrame | None = None
    cure: str = ACCEPT


def figures_suite(title: str, figures: Sequence[Figure]) -> Suite:
    """A table of one row, with a column and a rule for each figure."""
    columns = {figure.name.replace(" ", "_"): figure for figure in figures}
    rules = [
        change_rule(
            figure.name,
            expectation="expect_column_max_to_be_between",
            arguments=between(column, None, figure.most),
            fault=figure.fault,
            cure=figure.cure,
            samples=figure.samples,
        )
        for column, figure in columns.items()
    ]
    return Suite(title, pd.DataFrame([{column: figure.value for column, figure in columns.items()}]), rules)


class RowCounts(NamedTuple):
    """What an expectation that judges row by row has counted."""

    rows: int
    judged: int
    """Most expectations pass over empty values."""
    unexpected: int


@dataclass(frozen=True, eq=False)
class RuleResult:
    """What Great Expectations found for one rule."""

    suite: str
    rule: Rule
    passed: bool
    found: str
    samples: list[dict[str, str]] = field(default_factory=list)
    counts: RowCounts | None = None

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
