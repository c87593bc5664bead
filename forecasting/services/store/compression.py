"""Files compressed with Zstandard, whole or as a patch on another file.

A header comes first, in a frame that Zstandard's own tools skip. Each further frame holds one block of the file.
In a patch, a block may refer to the same stretch of the base, so rows that the base has cost almost nothing, whether
the new ones stand at the end, at the top or in between.
"""

import struct
from pathlib import Path
from typing import NamedTuple

from backports import zstd

_BLOCK_BYTES = 32 << 20
"""Memory follows the block, not the file."""
_MARGIN_BYTES = 8 << 20
"""How far new rows may have moved the old ones from where the base has them."""
_PATCHING: dict[int, int] = {
    zstd.CompressionParameter.window_log: 26,  # 64 MiB: a block and both margins.
    zstd.CompressionParameter.enable_long_distance_matching: True,
}
_READ_BYTES = 1 << 20

_START = struct.pack("<II6s", 0x184D2A50, 40, b"fcast1")
"""The mark of a skippable frame, the length of what follows, and the name of this format."""
_FIELDS = struct.Struct("<H32s")
HEADER_BYTES = len(_START) + _FIELDS.size


class PatchHeader(NamedTuple):
    number: int = 0
    """How many versions of the file have come since the last whole one; 0 for a whole one."""
    base: str | None = None
    """The SHA-256 of the file that a patch applies to."""


def read_header(start: bytes) -> PatchHeader | None:
    """The header of a stored file that begins with `start`. None if it is not compressed, as in format 1."""
    if len(start) < HEADER_BYTES or not start.startswith(_START):
        return None
    number, base = _FIELDS.unpack_from(start, len(_START))
    return PatchHeader(number, base.hex() if number else None)


def _stretch_of(base: Path | None, block: int) -> tuple[zstd.ZstdDict, int] | None:
    """What a block may refer to."""
    if base is None:
        return None
    with base.open("rb") as file:
        file.seek(max(block * _BLOCK_BYTES - _MARGIN_BYTES, 0))
        stretch = file.read(_BLOCK_BYTES + 2 * _MARGIN_BYTES)
    return zstd.ZstdDict(stretch, is_raw=True).as_prefix if len(stretch) >= 8 else None  # Zstandard's least.


def compress(source: Path, target: Path, base: Path | None = None, number: int = 0) -> None:
    """With a `base`, which is named by its SHA-256, `target` is the patch of that `number`."""
    with source.open("rb") as plain, target.open("wb") as packed:
        packed.write(_START + _FIELDS.pack(number, bytes.fromhex(base.name) if base else b""))
        for block, content in enumerate(iter(lambda: plain.read(_BLOCK_BYTES), b"")):
            options = _PATCHING if base else None
            packed.write(zstd.compress(content, options=options, zstd_dict=_stretch_of(base, block)))


def decompress(source: Path, target: Path, base: Path | None = None) -> None:
    """Damage leaves `target` short or wrong, which its checksum shows."""
    with source.open("rb") as packed, target.open("wb") as plain:
        packed.seek(HEADER_BYTES)
        block, frame, unread = 0, None, b""
        while content := unread or packed.read(_READ_BYTES):
            frame = frame or zstd.ZstdDecompressor(_stretch_of(base, block))
            try:
                plain.write(frame.decompress(content))
            except zstd.ZstdError:
                return
            unread = frame.unused_data
            if frame.eof:
                block, frame = block + 1, None
