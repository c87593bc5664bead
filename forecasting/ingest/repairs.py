"""The count of every repair, and examples of the rows that were set aside."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import SupportsInt

import pandas as pd

UNPLACED = ("malformed_row", "missing_id", "impossible_time")
SET_ASIDE = (*UNPLACED, "stray_time", "unreadable_value", "not_finite", "out_of_bounds")
"""The repairs that take a bad row or value out. The other counts are of what is declared or expected."""
EXAMPLES = 200
"""How many rows are kept for inspection, for each reason."""


class RepairLog:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.rows: list[dict[str, str]] = []
        """The examples, each with its `reason`, `file` and `row`."""

    def count(self, repair: str, number: SupportsInt) -> None:
        self._counts[repair] += int(number)

    def set_aside(self, reason: str, number: SupportsInt, rows: Iterable[dict[str, str]]) -> None:
        """Count `number` bad rows. `rows` describes them, and is read only as far as there is room."""
        room = max(EXAMPLES - self._counts[reason], 0)
        self.rows += ({"reason": reason, "file": "", **row} for row in islice(rows, room))
        self.count(reason, number)

    def add(self, other: "RepairLog") -> None:
        self._counts += other._counts
        self.rows += other.rows

    @property
    def counts(self) -> dict[str, int]:
        return dict(sorted((+self._counts).items()))

    @property
    def examples(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=["reason", "file", "row"], dtype="str")


def count_set_aside(repairs: dict[str, int]) -> int:
    return sum(repairs.get(reason, 0) for reason in SET_ASIDE)
