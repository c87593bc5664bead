"""A pulled file, and the refusal of one that is damaged."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from forecasting.errors import DataRefused


@dataclass(frozen=True)
class RawFile:
    path: Path
    name: str
    """The original name, for messages."""


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turns a library's complaint about a file into a refusal."""
    try:
        yield
    except (ValueError, EOFError, RecursionError, NotImplementedError, pa.ArrowException, csv.Error,
            gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, OSError) as error:  # fmt: skip
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:200]
        text = isinstance(error, UnicodeError) or "UTF8" in cause
        cure = "Under 'source', set 'encoding'." if text else "Check that it is whole, or set 'format' under 'source'."
        raise DataRefused(f"Cannot read {name}: {cause}. {cure}") from None


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)
