"""A column of numbers, read the one way that fits all of it."""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.errors import DataRefused
from forecasting.ingest.values.number_spellings import (
    EMPTY,
    FALSE_LETTERS,
    FALSE_WORDS,
    PLACEHOLDERS,
    TRUE_LETTERS,
    TRUE_WORDS,
    among,
    numbers_under,
    tidied,
    without_flags,
)
from forecasting.ingest.values.text import as_text, cast_or_none, is_text, to_codes
from forecasting.panel.schema import ColumnType

_MOST_NUMERIC_LABELS = 12
"""A column of text whose words are gone may go on with this many numbers as its labels. With more, it is a measure."""
_ENOUGH = 1000
"""Distinct values past which counting more of them tells nothing new."""


def code_of(text: str) -> float:
    """The number that stands for a text in every panel. It is exact in float32 too."""
    return float(zlib.crc32(text.encode()) >> 8)


class Numbers:
    """Reads a column batch by batch on a working assumption, and gathers the evidence that settles it.

    The reading is the decimal mark. A covariate with as many distinct words as numbers is read as `text`, or as
    `sparse text` if it is so often empty that an empty cell is a category of its own. A type that is
    `known` from earlier data holds unless the column plainly contradicts it.
    """

    def __init__(
        self,
        name: str,
        decimal: str | None = None,
        sentinels: Sequence[str] = (),
        may_be_text: bool = False,
        known: ColumnType | None = None,
    ) -> None:
        self.name = name
        self._declared, self._may_be_text = decimal, may_be_text
        self._known = known if known and (may_be_text or known.kind == "number") else None
        self._sentinels = tuple(text.strip().lower() for text in sentinels)
        self._sentinel_numbers = numbers_under(tidied(pa.array(self._sentinels)), ".") if sentinels else np.empty(0)
        self._reading: str | None = None
        if self._known and self._known.kind == "text":
            self._reading = "sparse text" if self._known.blank_is_label else "text"
        self._decimal_commas = False
        self._rows: Counter[str] = Counter()
        self._distinct: dict[str, set[object]] = {kind: set() for kind in ("words", "numbers", "marked", "unmarked")}
        self._ambiguous = ""
        self._is_measure = bool(self._known and self._known.is_measure)
        self._read_as_truth: set[str] = set()
        self._prevailing: dict[str, str] = {}
        """An example for each decimal mark that most numbers of some batch can only have."""

    @property
    def holds_text(self) -> bool:
        return self._reading in ("text", "sparse text")

    @property
    def column_type(self) -> ColumnType | None:
        """What the column is known to hold, once it is settled. None while it has been empty."""
        if self.holds_text:
            return ColumnType(kind="text", blank_is_label=self._reading == "sparse text")
        known = self._known if self._known and self._known.kind == "number" else None
        decimal = known.decimal if known else None
        if self._rows["."] or self._rows[","] or self._ambiguous:
            decimal = "," if self._reading == "," else "."
        elif self._may_be_text and not (known or self._rows["numbers"] or self._rows["truths"]):
            return None
        return ColumnType(kind="number", decimal=decimal, is_measure=self._is_measure)

    def read(self, column: pa.Array, decimal_commas: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, which of them were unreadable, and which were declared missing. Both kinds are NaN."""
        self._decimal_commas |= decimal_commas
        values = self._plain(column)
        if values is None:
            values, unreadable, declared = self._spelt(column)
        else:
            unreadable = declared = np.zeros(len(values), bool)
        if len(self._sentinels) and not self.holds_text:
            declared = declared | np.isin(values, self._sentinel_numbers)
            values = np.where(declared, np.nan, values)
        return values, unreadable, declared

    def settle(self) -> bool:
        """Fix the reading from all that was seen, and say whether it is the one that was assumed."""
        misread = self._read_as_truth - self._truth_spellings().keys()
        self._distinct["words"].update(misread)
        assumed, self._reading = self._reading, self._best()
        if self._reading is None:
            raise DataRefused(
                f"In the column '{self.name}', '{self._ambiguous}' may hold a decimal mark or a thousands separator, "
                """and no other value settles it. Under 'source', set decimal: "." or decimal: ","."""
            )
        other = "." if self._reading == "," else ","
        if other in self._prevailing and not (self.holds_text or self._declared):
            raise DataRefused(
                f"The column '{self.name}' has '{self._reading}' as its decimal mark, but part of the data has "
                f"'{other}', as in '{self._prevailing[other]}'. Deliver all files with one mark, or set 'decimal' "
                "under 'source' to have such values set aside."
            )
        return not misread and (assumed == self._reading or (assumed is None and not self.holds_text))

    def _plain(self, column: pa.Array) -> np.ndarray | None:
        """The fast way, for typed columns and for text that can mean one thing only."""
        if self.holds_text or pa.types.is_dictionary(column.type) or pa.types.is_temporal(column.type):
            return None
        # Arrow's direct cast of a decimal can be off in the last bit.
        floats = cast_or_none(column.cast(pa.string()) if pa.types.is_decimal(column.type) else column, pa.float64())
        if floats is None:
            return None
        values = floats.to_numpy(zero_copy_only=False)
        if is_text(column) and self._reading != "," and not self._rows["."]:
            self._spelt(column[:_ENOUGH])  # As a rule, the first values settle it.
        if is_text(column) and pc.any(pc.match_substring(column, ".")).as_py():
            if self._reading != "." or not self._rows["."]:
                return None
            self._rows["."] += len(column) - column.null_count
        if self._may_be_text:
            self._rows.update(numbers=len(column) - column.null_count, empty=column.null_count)
        self._note_numbers(values)
        return values

    def _spelt(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        codes, distinct = to_codes(column)
        given, rows = as_text(distinct), np.bincount(codes, minlength=len(distinct))
        unflagged, flagged = without_flags(given)
        text, blank = tidied(unflagged), among(given, ("",))
        declared = among(pc.utf8_lower(given), self._sentinels)
        empty = among(text, EMPTY) | declared
        dot, comma = (np.where(empty | (rows == 0), np.nan, numbers_under(text, mark)) for mark in ".,")
        by_dot, by_comma = ~np.isnan(dot), ~np.isnan(comma)
        ambiguous = by_dot & by_comma & (dot != comma)
        # In a covariate, `1 b` may as well be a label.
        numbers = (by_dot | by_comma) & ~(flagged & self._may_be_text)
        self._note_numbers(np.fmin(dot, comma)[numbers])
        truth = self._truth(text, rows > 0)
        placeholders = among(text, PLACEHOLDERS) & ~empty
        words = ~(numbers | empty | placeholders) & np.isnan(truth) & (rows > 0)
        kinds = {".": by_dot & ~by_comma, ",": by_comma & ~by_dot, "numbers": numbers, "words": words, "empty": blank}
        kinds |= {"placeholders": placeholders, "truths": ~np.isnan(truth)}
        self._rows.update({kind: rows[chosen].sum() for kind, chosen in kinds.items()})
        self._note("words", np.array(given.filter(words)[:_ENOUGH]))
        self._note("marked", np.fmin(np.abs(dot), np.abs(comma))[ambiguous])
        self._note("unmarked", np.abs(dot[dot == comma]))
        for mark in ".,":
            if rows[kinds[mark]].sum() > rows[numbers].sum() / 2:
                self._prevailing[mark] = given[int(kinds[mark].argmax())].as_py()
        if ambiguous.any():
            self._ambiguous = given[int(ambiguous.argmax())].as_py()
        if self._reading is None and (ambiguous.any() or any(self._rows[kind] for kind in (".", ",", "words"))):
            self._reading = self._best() or "."
        if self.holds_text:
            values, unreadable = np.array([code_of(word) for word in given.to_pylist()]), np.zeros(len(rows), bool)
            values[declared | (blank & (self._reading == "text"))] = np.nan
        else:
            values = np.fmax(comma if self._reading == "," else dot, truth)
            values[declared] = np.nan
            unreadable = np.isnan(values) & ~empty
        return values[codes], unreadable[codes], declared[codes]

    def _truth_spellings(self) -> dict[str, float]:
        """The texts that stand for 1 and 0. Among measurements none does: there, `T` is a trace of rain."""
        if self._is_measure:
            return {}
        words = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)
        letters = dict.fromkeys(TRUE_LETTERS, 1.0) | dict.fromkeys(FALSE_LETTERS, 0.0)
        return words if self._distinct["numbers"] else words | letters

    def _truth(self, text: pa.Array, present: np.ndarray) -> np.ndarray:
        spellings, truth = self._truth_spellings(), np.full(len(text), np.nan)
        for row in np.flatnonzero(among(text, tuple(spellings)) & present):
            truth[row] = spellings[word := text[row].as_py()]
            self._read_as_truth.add(word)
        return truth

    def _note_numbers(self, values: np.ndarray) -> None:
        if len(self._distinct["numbers"]) < _ENOUGH and (self._may_be_text or not self._is_measure):
            distinct = pd.unique(values[~np.isnan(values)])
            distinct = distinct[~np.isin(distinct, self._sentinel_numbers)]
            self._note("numbers", distinct)
            self._is_measure |= not self._distinct["numbers"] <= {0, 1}

    def _note(self, kind: str, distinct: np.ndarray) -> None:
        if len(self._distinct[kind]) < _ENOUGH:
            self._distinct[kind].update(distinct[:_ENOUGH].tolist())

    def _has_labels(self) -> bool:
        words, numbers = (min(len(self._distinct[kind]), _ENOUGH) for kind in ("words", "numbers"))
        if self._known and self._known.kind == "text":
            return words > 0 or numbers <= _MOST_NUMERIC_LABELS
        if self._known:
            return words >= numbers and self._rows["words"] > self._rows["numbers"]
        return words >= numbers and words > 0

    def _best(self) -> str | None:
        known = self._known or ColumnType(kind="number")
        if self._may_be_text and self._has_labels():
            filled = sum(self._rows[kind] for kind in ("words", "numbers", "placeholders", "truths"))
            mostly_blank = self._rows["empty"] > filled
            return "sparse text" if (mostly_blank if known.blank_is_label is None else known.blank_is_label) else "text"
        if self._declared:
            return self._declared
        if self._rows["."] or self._rows[","] or not self._ambiguous:
            return "," if self._rows[","] > self._rows["."] else "."
        if known.decimal:
            return known.decimal
        # Every mark has three digits after it. If 987 stands beside 1,234, the mark divides thousands.
        marked, unmarked = (np.array(list(self._distinct[kind])) for kind in ("marked", "unmarked"))
        thousands = len(unmarked) and 100 <= unmarked.max() < 1000 and np.median(unmarked) > np.median(marked)
        if "," in self._ambiguous:
            return "." if thousands else None
        if self._decimal_commas:
            return "," if thousands else None
        return None if thousands else "."


def read_whole_column(numbers: Numbers, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Finite values and NaN, and which of them were unreadable."""
    values, unreadable, _ = numbers.read(column)
    if not numbers.settle():
        values, unreadable, _ = numbers.read(column)
    return np.where(np.isinf(values), np.nan, values), unreadable


def numbers_or_text(name: str, column: pa.Array, decimal: str | None, sentinels: Sequence[str]) -> np.ndarray | None:
    """A whole column as finite numbers and NaN, or None if any of it is text."""
    if not pc.any(pc.match_substring_regex(column, r"(?i)\d|^(true|false)$")).as_py():
        return None
    numbers = Numbers(name, decimal, sentinels, may_be_text=True)
    values, unreadable = read_whole_column(numbers, column)
    return None if numbers.holds_text or unreadable.any() else values
