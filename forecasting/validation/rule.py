"""A rule, a table with its rules, and what came of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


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
class RuleResult:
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
