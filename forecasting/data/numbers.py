"""A column of numbers, read the one way that fits all of it."""

import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.data.columns import as_text, encode, is_text
from forecasting.errors import DataRefused

_EMPTY = pa.array([
    "", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>", "\\n", "missing", "#n/a", "#na", "#nv",
    "-", "--", "\u2013", "\u2014", ".", "..", "...", "\u2026", ":", "?",
])  # fmt: skip
_TRUE = pa.array(["true", "yes", "t", "y", "wahr", "ja", "vrai", "oui"])
_FALSE = pa.array(["false", "no", "f", "n", "falsch", "nein", "faux", "non"])
_TIDYING = (
    (r"^=?[\"']|[\"']$", ""),
    (r"\pZ*(?:(?:us|r)?\p{Sc}|%|usd|eur|gbp|chf)\pZ*", ""),
    ("[\u2212\u2013]", "-"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^\+", ""),
)


def _under(text: pa.Array, decimal: str) -> np.ndarray:
    """The numbers in tidy text, if `decimal` is its decimal mark; NaN where it then holds none."""
    group = "[" + ("," if decimal == "." else ".") + "\\pZ'\u2019]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}{group}(?:\d{{2,3}}{group})*\d{{3}})"
    number = rf"^-?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)$"
    plain = pc.replace_substring(pc.replace_substring_regex(text, group, ""), ",", ".")
    return _floats(pc.if_else(pc.match_substring_regex(text, number), plain, None))


def _floats(column: pa.Array) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _among(text: pa.Array, words: pa.Array) -> np.ndarray:
    return pc.is_in(text, words).to_numpy(zero_copy_only=False)


def code_of(text: str) -> float:
    """The number that stands for a text in every panel. It is exact in float32 too."""
    return float(zlib.crc32(text.encode()) >> 8)


class Numbers:
    """Reads a column batch by batch on a working assumption, and gathers the evidence that settles it.

    The reading is the decimal mark, or `text` for a covariate that does not hold numbers.
    """

    def __init__(
        self, name: str, decimal: str | None = None, sentinels: Sequence[str] = (), may_be_text: bool = False
    ) -> None:
        self.name = name
        self.reading: str | None = None
        self._declared, self._may_be_text = decimal, may_be_text
        self._sentinels = pa.array([text.strip().lower() for text in sentinels], pa.string())
        self._sentinel_numbers = _under(self._sentinels, ".")
        self._settled = self._semicolons = False
        self._seen: Counter[str] = Counter()
        self._doubtful = ""
        self._marked: list[np.ndarray] = []
        self._unmarked: list[np.ndarray] = []

    def read(self, column: pa.Array, semicolons: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, which of them were unreadable, and which were declared missing. Both kinds are NaN."""
        self._semicolons |= semicolons
        values = self._plain(column)
        if values is None:
            codes, distinct = encode(column)
            rows = np.bincount(codes, minlength=len(distinct))
            values, unreadable, declared = (part[codes] for part in self._spelt(as_text(distinct), rows))
        else:
            unreadable = declared = np.zeros(len(values), bool)
        if len(self._sentinels) and self.reading != "text":
            declared = declared | np.isin(values, self._sentinel_numbers)
            values = np.where(declared, np.nan, values)
        return values, unreadable, declared

    def settle(self) -> bool:
        """Fix the reading from all that was seen, and say whether it is the one that was assumed."""
        assumed, self.reading, self._settled = self.reading, self._best(), True
        if self.reading is None:
            raise DataRefused(
                f"In the column '{self.name}', '{self._doubtful}' may hold a decimal mark or a thousands separator, "
                'and no other value settles it. Under \'source\', set decimal: "." or decimal: ",".'
            )
        return assumed == self.reading or (assumed is None and self.reading != "text")

    def _plain(self, column: pa.Array) -> np.ndarray | None:
        """The fast way, for typed columns and for text that can mean one thing only."""
        if self.reading == "text" or pa.types.is_dictionary(column.type) or pa.types.is_temporal(column.type):
            return None
        if pa.types.is_decimal(column.type):
            return _floats(column.cast(pa.string()))  # Arrow's direct cast can be off in the last bit.
        with suppress(pa.ArrowInvalid):
            values = _floats(column)
            if is_text(column) and pc.any(pc.match_substring(column, ".")).as_py():
                if self.reading != "." or not (self._seen["."] or self._settled or self._declared):
                    return None
                self._seen["."] += len(column)
            self._seen["numbers"] += len(column) - column.null_count
            return values
        return None

    def _spelt(self, given: pa.Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        text = lower = pc.utf8_lower(given)
        declared = _among(lower, self._sentinels)
        for pattern, replacement in _TIDYING:
            text = pc.replace_substring_regex(text, pattern, replacement)
        empty = _among(text, _EMPTY) | declared
        truth = np.select([_among(text, _TRUE), _among(text, _FALSE)], [1.0, 0.0], np.nan)
        dot, comma = (np.where(empty, np.nan, np.fmax(_under(text, mark), truth)) for mark in ".,")
        by_dot, by_comma = ~np.isnan(dot) & (rows > 0), ~np.isnan(comma) & (rows > 0)
        doubtful = by_dot & by_comma & (dot != comma)
        self._seen["."] += rows[by_dot & ~by_comma].sum()
        self._seen[","] += rows[by_comma & ~by_dot].sum()
        self._seen["numbers"] += rows[by_dot | by_comma].sum()
        self._seen["words"] += rows[~(by_dot | by_comma | empty)].sum()
        if not (self._seen["."] or self._seen[","]):
            self._unmarked.append(np.abs(dot[by_dot & ~doubtful]))
            self._marked.append(np.minimum(np.abs(dot), np.abs(comma))[doubtful])
            if doubtful.any():
                self._doubtful = given[int(doubtful.argmax())].as_py()
        if self.reading is None and (doubtful.any() or any(self._seen[kind] for kind in (".", ",", "words"))):
            self.reading = self._best() or "."
        if self.reading == "text":
            codes = np.array([code_of(word) for word in given.to_pylist()])
            return np.where(declared, np.nan, codes), np.zeros(len(codes), bool), declared
        values = comma if self.reading == "," else dot
        return values, np.isnan(values) & ~empty, declared

    def _best(self) -> str | None:
        if self._may_be_text and self._seen["words"] > 0.1 * self._seen["numbers"]:
            return "text"
        if self._declared:
            return self._declared
        if self._seen["."] or self._seen[","] or not self._doubtful:
            return "," if self._seen[","] > self._seen["."] else "."
        # Every mark has three digits after it. If 987 stands beside 1,234, the mark divides thousands.
        marked, unmarked = (np.unique(np.concatenate(parts)) for parts in (self._marked, self._unmarked))
        thousands = len(unmarked) and 100 <= unmarked[-1] < 1000 and np.median(unmarked) > np.median(marked)
        if "," in self._doubtful:
            return "." if thousands else None
        if self._semicolons:
            return "," if thousands else None
        return None if thousands else "."


def numbers_or_text(name: str, column: pa.Array, decimal: str | None, sentinels: Sequence[str]) -> np.ndarray | None:
    """A whole column as finite numbers and NaN, or None if it holds text."""
    numbers = Numbers(name, decimal, sentinels, may_be_text=True)
    numbers.read(column)
    numbers.settle()
    values, unreadable, _ = numbers.read(column)
    if numbers.reading == "text" or unreadable.any():
        return None
    return np.where(np.isinf(values), np.nan, values)
