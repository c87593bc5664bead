"""Which encoding a file of text has."""

import re
from pathlib import Path

import chardet

from forecasting.errors import DataRefused

_WESTERN = "cp1252"
_NEAR_TIE = 0.75
"""On a few names, a guess with this share of the best one's confidence is as good as it."""
_SAMPLE_BYTES = 1 << 20
_WORD = re.compile(rb"[@-\xff]+")
"""Anything but digits and punctuation."""
_CANDIDATES = (
    "utf-8", "utf-8-sig", "utf-16", "utf-32",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "gb18030", "big5",
)  # fmt: skip
"""What spreadsheets and databases export."""


def _sample(path: Path) -> bytes:
    """The distinct words beyond ASCII, from the first stretch of the file that has any. The rest says nothing."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
        block = next((block for block in blocks if not block.isascii()), b"")
    if b"\0" in block:  # UTF-16 and UTF-32 cannot be cut into words byte by byte.
        return block
    return b" ".join(word for word in dict.fromkeys(_WORD.findall(block)) if not word.isascii())


def find_encoding(path: Path, name: str, known: str | None) -> str:
    """Unicode, else the `known` encoding of earlier files, else Windows-1252 if that gives a likely text."""
    sample = _sample(path)
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False)
    likely = [
        guess["encoding"] or _WESTERN
        for guess in guesses
        if guess["confidence"] >= _NEAR_TIE * guesses[0]["confidence"]
    ]
    if likely[0].startswith("utf"):
        return likely[0].removesuffix("-sig")
    if known or sample.decode(_WESTERN, "replace") in (sample.decode(encoding, "replace") for encoding in likely):
        return known or _WESTERN
    raise DataRefused(
        f"{name} is not UTF-8. It looks like {likely[0]}, but that is a guess: under 'source', set 'encoding' "
        "to it, or to cp1252 for Western European text."
    )
