"""The ways in which a cell spells a number, a truth value or the lack of a value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.values.text import rewritten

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
