"""Names as people type them into a search: without accents or capitals."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
"""Those of Latin, Greek and Cyrillic letters. In other scripts, such marks are vowels or make another letter."""
_WHOLE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\N{LATIN SMALL LETTER DOTLESS I}": "i"}
    | {"æ": "ae", "œ": "oe", "þ": "th", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
)
"""Unicode does not split these into a plain letter and an accent."""


def plain(text: str) -> str:
    """`zurich` for `Zürich`, and `strasse` for `Straße`."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_WHOLE_LETTERS)
