"""What the evidence on a column of numbers says: whether it is text, its decimal mark, and its words for 1 and 0."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from forecasting.ingest.values.column_evidence import ColumnEvidence
from forecasting.panel.schema import ColumnType

ENOUGH = 1000
"""Distinct values past which counting more of them tells nothing new."""
_MOST_NUMERIC_LABELS = 12
"""A column of text whose words are gone may go on with this many numbers as its labels. With more, it is a measure."""


def note_unmarked(evidence: ColumnEvidence, values: np.ndarray) -> None:
    """Note numbers that are written without any mark. One of four digits shows that thousands are not divided."""
    if (np.abs(values) >= 1000).any():
        evidence.note("undivided thousands")
    else:
        evidence.note_list("unmarked", set(np.abs(values).tolist()))


class NumberEvidence(NamedTuple):
    evidence: ColumnEvidence
    known: ColumnType | None
    declared_decimal: str | None

    @property
    def has_marks(self) -> bool:
        return any(map(self.evidence.total, (".", ",", "ambiguous")))

    @property
    def is_measure(self) -> bool:
        return bool((self.known and self.known.is_measure) or self.evidence.total("measures"))

    @property
    def filled_rows(self) -> int:
        return sum(map(self.evidence.total, ("words", "numbers", "placeholders", "truth words", "truth letters")))

    @property
    def truth_rows(self) -> int:
        return sum(map(self.evidence.total, ("truth words", "truth letters"))) - self._mere_words().total()

    def truths(self) -> str:
        """Which texts stand for 1 and 0. Among measurements none does: there, `T` is a trace of rain."""
        if self.is_measure:
            return "none"
        return "words" if self.evidence.total("some numbers") else "words and letters"

    def _mere_words(self) -> Counter[str]:
        """The rows of each text that looks like a truth value, and is none in this column."""
        kinds = {"none": ("truth words", "truth letters"), "words": ("truth letters",)}.get(self.truths(), ())
        return sum(map(self.evidence.counts, kinds), Counter())

    def kind(self) -> str:
        """Of a covariate: `text` or `number`."""
        evidence, mere_words = self.evidence, self._mere_words()
        words = min(len(evidence.union("distinct words", ENOUGH) | mere_words.keys()), ENOUGH)
        if not words and not (self.known and self.known.kind == "text"):
            return "number"
        many = evidence.total("many numbers")
        numbers = ENOUGH if many else min(len(evidence.union("distinct numbers", ENOUGH)), ENOUGH)
        if self.known is None:
            has_labels = words >= numbers
        elif self.known.kind == "text":
            has_labels = words > 0 or numbers <= _MOST_NUMERIC_LABELS
        else:
            has_labels = words >= numbers and evidence.total("words") + mere_words.total() > evidence.total("numbers")
        return "text" if has_labels else "number"

    def blank(self) -> str:
        """What an empty cell is among text: a `label`, or `missing`."""
        known = self.known.blank_is_label if self.known else None
        return "label" if (self.evidence.total("empty") > self.filled_rows if known is None else known) else "missing"

    def decimal(self) -> str | None:
        """None if nothing settles it."""
        evidence, example = self.evidence, self.evidence.last("ambiguous")
        if self.declared_decimal:
            return self.declared_decimal
        if evidence.total(".") or evidence.total(",") or not example:
            return "," if evidence.total(",") > evidence.total(".") else "."
        if self.known and self.known.decimal:
            return self.known.decimal
        # Every mark has three digits after it. If 987 stands beside 1,234, the mark divides thousands.
        marked, unmarked = (list(evidence.union(kind)) for kind in ("marked", "unmarked"))
        thousands = (
            not evidence.total("undivided thousands")
            and max(unmarked, default=0) >= 100
            and np.median(unmarked) > np.median(marked)
        )
        if "," in example:
            return "." if thousands else None
        if evidence.total("decimal commas"):
            return "," if thousands else None
        return None if thousands else "."
