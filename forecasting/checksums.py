"""The one way in which stored bytes are checked: by their SHA-256.

Pulled files are named by it, and manifests and model cards list it. A working file, which nothing lists, is *sealed*:
its checksum stands in a first line, so that the two are written at once.
"""

import hashlib
from pathlib import Path

_SEAL = b"sha256:"
_UNSEALED_STARTS = (b"PAR1", b"PK\x03\x04")
"""Format 1 stored its working tables and folders as plain Parquet and zip files."""


def checksum(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(content: bytes) -> bytes:
    return b"%s%s\n%s" % (_SEAL, checksum(content).encode(), content)


def unsealed(stored: bytes) -> bytes | None:
    """What was sealed, or None if it has been damaged."""
    if stored.startswith(_UNSEALED_STARTS):
        return stored
    seal, _, content = stored.partition(b"\n")
    return content if seal == _SEAL + checksum(content).encode() else None
