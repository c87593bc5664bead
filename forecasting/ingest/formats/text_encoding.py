"""Which encoding a file of text has."""

import re
from collections.abc import Collection
from pathlib import Path

import chardet

from forecasting.errors import DataRefused

WESTERN = "cp1252"

_BLOCK, _ENOUGH_BLOCKS = 1 << 20, 16
_ONLY_WORDS = bytes(byte if byte >= ord("@") else ord(" ") for byte in range(256))
"""Blanks out digits and punctuation, which make up most of a table and only mislead the detector."""
_LEAST_CONFIDENCE, _CLEAR_LEAD = 0.015, 3
"""A guess stands if it has this confidence, and is this many times likelier than any other reading."""
_CHANCE_LEAD, _CHANCE_LEAD_OF_BALTIC = 2, 8
"""The detector often puts another encoding this far ahead for a few Western names."""
_NOT_WESTERN = re.compile(r"\w[^\w\s\u2019@-~]\w|[£¥³¹ºðþýÝÞ\ufffd]|ñ(?![aeiouáéíóú])|[À-ÿ]{3}")
"""What other alphabets look like in Windows-1252: `£ódŸ`, `Gdañsk`, `Ìîñêâà`."""


def is_wide(start: bytes) -> bool:
    """Whether a file that starts so is UTF-16 or UTF-32, if it is text at all."""
    return b"\0" in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))


def legacy_words(path: Path) -> set[bytes]:
    """The distinct words with bytes beyond ASCII; none if the file is UTF-8, even with a damaged word or two."""
    words: set[bytes] = set()
    rest, blocks = b"", 0
    with path.open("rb") as file:
        while blocks < _ENOUGH_BLOCKS and (block := file.read(_BLOCK)):
            whole_words, _, rest = (rest[-_BLOCK:] + block).translate(_ONLY_WORDS).rpartition(b" ")
            if not whole_words.isascii():
                words.update(whole_words.split())
                blocks += 1
    words = {word for word in (*words, b"" if block else rest) if not word.isascii()}
    legacy = {word for word in words if word.decode(errors="ignore").encode() != word}
    return legacy if len(legacy) > len(words) / 2 else set()


def wide_encoding(start: bytes, name: str) -> str:
    encoding = chardet.detect(start, compat_names=False)["encoding"]
    if not encoding or not encoding.startswith("utf"):
        raise DataRefused(f"{name} is not text in an encoding that can be told. Under 'source', set 'encoding'.")
    return encoding


def legacy_encoding(words: Collection[bytes], name: str, known: str | None = None) -> str:
    """The encoding of words that are not Unicode: the `known` one, or Windows-1252, or one that is clearly likelier.

    Windows-1252 reads almost any bytes, so even when it is known it gives way to a clear lead.
    """
    # A sign beside a letter or two, as in m³ or °C, belongs to no language.
    sample = b" ".join(sorted(word for word in words if len(word) > 3 or sum(byte > 127 for byte in word) > 1))
    if not sample or known not in (None, WESTERN):
        return known or WESTERN
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    best, confidence = guesses[0]["encoding"] or WESTERN, guesses[0]["confidence"]
    readings = [(sample.decode(guess["encoding"] or WESTERN, "replace"), guess["confidence"]) for guess in guesses]
    text, western_text = readings[0][0], sample.decode(WESTERN, "replace")
    western = max((score for reading, score in readings if reading == western_text), default=0)
    rival = max((score for reading, score in readings if reading != text), default=0)
    differing = [pair for pair in zip(text.split(" "), western_text.split(" "), strict=False) if pair[0] != pair[1]]
    looks_western = not any(_NOT_WESTERN.search(word) for _, word in differing)
    lead = _CHANCE_LEAD_OF_BALTIC if best == "cp1257" else _CLEAR_LEAD if known else _CHANCE_LEAD
    if not differing or (looks_western and confidence <= lead * western):
        return WESTERN
    if not looks_western and confidence >= max(_LEAST_CONFIDENCE, _CLEAR_LEAD * rival):
        return best
    word, western_word = differing[0]
    raise DataRefused(
        f"{name} is not UTF-8, and its encoding cannot be told: {word[:40]!r} in {best} is {western_word[:40]!r} in "
        f"{WESTERN}. Under 'source', set 'encoding' to the right one."
    )
