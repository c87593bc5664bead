"""A column of numbers, read the one way that fits all of it."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.errors import DataRefused
from forecasting.ingest.values.column_evidence import ColumnReader
from forecasting.ingest.values.number_evidence import ENOUGH, NumberEvidence, note_unmarked
from forecasting.ingest.values.number_spellings import SpeltCells, numbers_under, tidied
from forecasting.ingest.values.text import cast_or_none, is_text, may_hold
from forecasting.panel.schema import ColumnType

_MAY_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"

ReadNumbers = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The values, which of them were unreadable, and which were declared missing. Both kinds are NaN."""


def code_of(text: str) -> float:
    """The number that stands for a text in every panel. It is exact in float32 too."""
    return float(zlib.crc32(text.encode()) >> 8)


def _in_seconds(durations: pa.Array) -> pa.Array:
    """Their own numbers are ticks, whose length differs between libraries and between their versions."""
    return pa.array(durations.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)


class Numbers(ColumnReader):
    """Its choices are the decimal mark, the words that stand for 1 and 0, and whether a covariate holds text.

    A covariate with as many distinct words as numbers is text. If it is mostly empty, an empty cell is a category of
    its own. A type that is `known` from earlier data holds unless the column plainly contradicts it.
    """

    def __init__(
        self,
        name: str,
        decimal: str | None = None,
        sentinels: Sequence[str] = (),
        may_be_text: bool = False,
        known: ColumnType | None = None,
    ) -> None:
        super().__init__()
        self.name = name
        self._declared, self._may_be_text = decimal, may_be_text
        self._known = known if known and (may_be_text or known.kind == "number") else None
        self._sentinels = tuple(text.strip().lower() for text in sentinels)
        self._sentinel_numbers = numbers_under(tidied(pa.array(self._sentinels)), ".") if sentinels else np.empty(0)
        if self._known:
            self.choices["kind"] = self._known.kind

    @property
    def holds_text(self) -> bool:
        return self.choices.get("kind") == "text"

    @property
    def column_type(self) -> ColumnType | None:
        """What the column is known to hold, once it is settled. None while it has been empty."""
        if self.holds_text:
            return ColumnType(kind="text", blank_is_label=self.choices["blank"] == "label")
        known = self._known if self._known and self._known.kind == "number" else None
        decimal, seen = known.decimal if known else None, self._seen
        if seen.has_marks:
            decimal = "," if self.choices["decimal"] == "," else "."
        elif self._may_be_text and not (known or self.evidence.total("numbers") or seen.truth_rows):
            return None
        return ColumnType(kind="number", decimal=decimal, is_measure=seen.is_measure)

    def read(self, column: pa.Array, decimal_commas: bool = False) -> ReadNumbers:
        self.evidence.note("decimal commas", count=decimal_commas)
        if pa.types.is_duration(column.type):
            column = _in_seconds(column)
        values, has_points = self._note_plain(column)
        cells = self._note_spelt(column) if values is None else None
        as_text = self._assume_text()
        if values is None or as_text or (has_points and self._assume_decimal() != "."):
            cells = cells or SpeltCells.of(column, self._sentinels)
            values, unreadable, declared = self._as_labels(cells) if as_text else self._as_numbers(cells)
        else:
            unreadable = declared = np.zeros(len(values), bool)
        if len(self._sentinels) and not as_text:
            declared = declared | np.isin(values, self._sentinel_numbers)
            values = np.where(declared, np.nan, values)
        return values, unreadable, declared

    @property
    def _seen(self) -> NumberEvidence:
        return NumberEvidence(self.evidence, self._known, self._declared)

    def _decide(self) -> dict[str, str]:
        seen = self._seen
        if self._may_be_text and seen.kind() == "text":
            return {"kind": "text", "blank": seen.blank()}
        if (decimal := seen.decimal()) is None:
            raise DataRefused(
                f"In the column '{self.name}', '{self.evidence.last('ambiguous')}' may hold a decimal mark or a "
                """thousands separator, and no other value settles it. Under 'source', set decimal: "." or """
                'decimal: ",".'
            )
        other = "." if decimal == "," else ","
        if (example := self.evidence.last(f"prevailing {other}")) and not self._declared:
            raise DataRefused(
                f"The column '{self.name}' has '{decimal}' as its decimal mark, but part of the data has "
                f"'{other}', as in '{example}'. Deliver all files with one mark, or set 'decimal' "
                "under 'source' to have such values set aside."
            )
        return {"kind": "number", "decimal": decimal, "truths": seen.truths()}

    def _assume_text(self) -> bool:
        return self._may_be_text and self._assume("kind", self._seen.kind, keep=self._seen.filled_rows > 0) == "text"

    def _assume_decimal(self) -> str:
        return self._assume("decimal", lambda: self._seen.decimal() or ".")

    def _note_plain(self, column: pa.Array) -> tuple[np.ndarray | None, bool]:
        """The fast way, for typed columns and plain digits: the values, else None; and whether any has a point."""
        if pa.types.is_dictionary(column.type) or pa.types.is_temporal(column.type):
            return None, False
        # Arrow's direct cast of a decimal can be off in the last bit.
        floats = cast_or_none(column.cast(pa.string()) if pa.types.is_decimal(column.type) else column, pa.float64())
        if floats is None:
            return None, False
        values, has_points = floats.to_numpy(zero_copy_only=False), False
        if is_text(column) and column.null_count < len(column):
            text = column.cast(pa.string())
            points = np.zeros(0, bool)
            if may_hold(text, "."):
                points = pc.match_substring(text, ".").fill_null(False).to_numpy(zero_copy_only=False)
            if not (has_points := bool(points.any())):
                note_unmarked(self.evidence, self._without_sentinels(values[:ENOUGH]))
            elif not self._note_points(text, points & ~np.isin(values, self._sentinel_numbers)):
                return None, False
        self.evidence.note("numbers", count=len(column) - column.null_count)
        self.evidence.note("empty", count=column.null_count)
        self._note_numbers(values)
        return values, has_points

    def _note_points(self, text: pa.Array, points: np.ndarray) -> bool:
        """As a rule, the first cells show that the `points` are decimal marks. False if they do not."""
        first = text[:ENOUGH]
        doubtful = pc.match_substring_regex(first, _MAY_BE_THOUSANDS).fill_null(False).to_numpy(zero_copy_only=False)
        if not (certain := points[:ENOUGH] & ~doubtful).any():
            return False
        self.evidence.note(".", count=int(points.sum()))
        if certain.sum() > (len(first) - first.null_count) / 2:
            self.evidence.note("prevailing .", first[int(certain.argmax())].as_py())
        return True

    def _note_spelt(self, column: pa.Array) -> SpeltCells:
        cells, note = SpeltCells.of(column, self._sentinels), self.evidence.note
        by_dot, by_comma, rows = ~np.isnan(cells.dot), ~np.isnan(cells.comma), cells.rows
        # In a covariate, `1 b` may as well be a label.
        numbers = (by_dot | by_comma) & ~(cells.flagged & self._may_be_text)
        words = ~(numbers | cells.empty | cells.placeholders) & np.isnan(cells.truth) & (rows > 0)
        kinds = {".": by_dot & ~by_comma, ",": by_comma & ~by_dot, "numbers": numbers, "words": words}
        for kind, chosen in (kinds | {"empty": cells.blank, "placeholders": cells.placeholders}).items():
            note(kind, count=rows[chosen].sum())
        for cell in np.flatnonzero(~np.isnan(cells.truth)).tolist():
            note("truth letters" if cells.letters[cell] else "truth words", cells.given[cell].as_py(), rows[cell])
        for mark in ".,":
            if rows[kinds[mark]].sum() > rows[numbers].sum() / 2:
                note(f"prevailing {mark}", cells.given[int(kinds[mark].argmax())].as_py())
        if self._may_be_text:
            self.evidence.note_list("distinct words", cells.given.filter(words)[:ENOUGH].to_pylist())
        if (ambiguous := by_dot & by_comma & (cells.dot != cells.comma)).any():
            note("ambiguous", cells.given[int(ambiguous.argmax())].as_py())
        if not (kinds["."].any() or kinds[","].any()):  # Either would settle the mark.
            smaller = np.fmin(np.abs(cells.dot), np.abs(cells.comma))
            self.evidence.note_list("marked", smaller[ambiguous][:ENOUGH].tolist())
            note_unmarked(self.evidence, cells.dot[cells.dot == cells.comma][:ENOUGH])
        self._note_numbers(np.fmin(cells.dot, cells.comma)[numbers])
        return cells

    def _without_sentinels(self, values: np.ndarray) -> np.ndarray:
        """The distinct values that are neither missing nor stand for it."""
        distinct = pd.unique(values[~np.isnan(values)])
        return distinct[~np.isin(distinct, self._sentinel_numbers)] if self._sentinels else distinct

    def _note_numbers(self, values: np.ndarray) -> None:
        """The first few values are often enough. Without labels to tell apart, three are: one is neither 0 nor 1."""
        enough = ENOUGH if self._may_be_text else 3
        distinct = self._without_sentinels(values[: 2 * ENOUGH])
        if len(distinct) < enough and len(values) > 2 * ENOUGH:
            distinct = self._without_sentinels(values)
        self.evidence.note("some numbers", count=len(distinct) > 0)
        self.evidence.note("measures", count=((distinct != 0) & (distinct != 1)).any())
        if self._may_be_text and len(distinct) >= ENOUGH:
            self.evidence.note("many numbers")
        elif self._may_be_text:
            self.evidence.note_list("distinct numbers", distinct.tolist())

    def _as_labels(self, cells: SpeltCells) -> ReadNumbers:
        values = np.array([code_of(word) for word in cells.given.to_pylist()])
        if cells.rows[cells.blank].any() and self._assume("blank", self._seen.blank) == "missing":
            values[cells.blank] = np.nan
        values[cells.declared] = np.nan
        return values[cells.codes], np.zeros(len(cells.codes), bool), cells.declared[cells.codes]

    def _as_numbers(self, cells: SpeltCells) -> ReadNumbers:
        mark_matters = not np.array_equal(cells.dot, cells.comma, equal_nan=True)
        values = cells.comma if mark_matters and self._assume_decimal() == "," else cells.dot
        if not np.isnan(cells.truth).all() and (truths := self._assume("truths", self._seen.truths)) != "none":
            values = np.fmax(values, np.where(cells.letters & (truths == "words"), np.nan, cells.truth))
        values = np.where(cells.declared, np.nan, values)
        return values[cells.codes], (np.isnan(values) & ~cells.empty)[cells.codes], cells.declared[cells.codes]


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
