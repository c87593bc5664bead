"""The ways in which a cell spells a number, a truth value or the lack of a value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.values.text import as_text, rewritten, to_codes

EMPTY = (
    "", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>", "\\n", "missing", "#n/a", "#na", "#nv", "(na)",
    "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", ":", "?", "***", "****",
)  # fmt: skip
PLACEHOLDERS = (
    "tbd", "tba", "tbc", "unknown", "pending", "error", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#wert!",
)  # fmt: skip
"""Words that stand where a value should be. They are unreadable, and no sign that a column holds labels."""
TRUE_WORDS, FALSE_WORDS = ("true", "yes", "wahr", "ja", "vrai", "oui"), ("false", "no", "falsch", "nein", "faux", "non")
TRUE_LETTERS, FALSE_LETTERS = ("t", "y"), ("f", "n")

_TIDYING = (
    (r"^=?[\"']|[\"']$", ""),
    (r"\pZ*(?:(?:us|r)?\p{Sc}|%|usd|eur|gbp|chf)\pZ*", ""),
    ("[\u2212\u2013]", "-"),
    (r"^\((.*\d.*)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^\+", ""),
)
_FLAGGED = r"^(.*[\d:])(?: [bcdefprsuz]{1,3}| ?[EPRepr]| ?[*#\x{2020}]+| ?[(\[][A-Za-z]{1,2}[)\]])$"
"""A value with the flag of a statistical office: estimated, provisional, revised. `k`, `m` and `B` may be factors."""


def among(text: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return pc.is_in(text, pa.array(words, pa.string())).to_numpy(zero_copy_only=False)


def without_flags(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """`1950 e` as `1950`; and which cells had a flag."""
    flagged = pc.match_substring_regex(text, _FLAGGED)
    plain = pc.replace_substring_regex(text.filter(flagged), _FLAGGED, r"\1")
    return pc.replace_with_mask(text, flagged, plain), flagged.to_numpy(zero_copy_only=False)


def tidied(text: pa.Array) -> pa.Array:
    """In lower case, without currency signs and their like, and with a plain minus sign in front."""
    return rewritten(text, r"[^\d.,]", _TIDYING)


def numbers_under(text: pa.Array, decimal: str) -> np.ndarray:
    """The numbers in tidy text, if `decimal` is its decimal mark; NaN where it then holds none."""
    groups = ("," if decimal == "." else ".") + " '\u2019"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}[{groups}](?:\d{{2,3}}[{groups}])*\d{{3}})"
    number = rf"^-?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf|infinity)$"
    plain = pc.if_else(pc.match_substring_regex(text, number), text, None)
    for group in groups:
        plain = pc.replace_substring(plain, group, "")
    return pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


class SpeltCells(NamedTuple):
    """What each distinct cell of a column may mean. All but `codes` have one entry for each."""

    codes: np.ndarray
    """The cell of each row."""
    given: pa.Array
    rows: np.ndarray
    blank: np.ndarray
    declared: np.ndarray
    """It is one of the pipeline's `missing_values`."""
    empty: np.ndarray
    """It is blank, declared, or another word for no value."""
    placeholders: np.ndarray
    flagged: np.ndarray
    dot: np.ndarray
    """Its number if the point is the decimal mark, or NaN."""
    comma: np.ndarray
    truth: np.ndarray
    """1 or 0 if it can stand for true or false, or NaN."""
    letters: np.ndarray
    """It does so by a single letter."""

    @classmethod
    def of(cls, column: pa.Array, sentinels: tuple[str, ...]) -> "SpeltCells":
        codes, distinct = to_codes(column)
        given, rows = as_text(distinct), np.bincount(codes, minlength=len(distinct))
        unflagged, flagged = without_flags(given)
        text, declared = tidied(unflagged), among(pc.utf8_lower(given), sentinels)
        empty = among(text, EMPTY) | declared
        dot, comma = (np.where(empty | (rows == 0), np.nan, numbers_under(text, mark)) for mark in ".,")
        true, false = among(text, TRUE_WORDS + TRUE_LETTERS), among(text, FALSE_WORDS + FALSE_LETTERS)
        truth = np.where((true | false) & (rows > 0) & ~declared, true, np.nan)
        placeholders, letters = among(text, PLACEHOLDERS) & ~empty, among(text, TRUE_LETTERS + FALSE_LETTERS)
        blank = among(given, ("",))
        return cls(codes, given, rows, blank, declared, empty, placeholders, flagged, dot, comma, truth, letters)
