"""The newest forecast as a file to save."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa

from forecasting.services.spreadsheet import csv_chunks
from forecasting.services.store import Store
from forecasting.state.earlier_forecasts import file_of
from forecasting.state.latest import checksum_mismatch, stored_checksum
from forecasting.state.published import Manifest

_CHUNK_BYTES = 1 << 20


def checked_copy(store: Store, latest: Manifest) -> tuple[BinaryIO, int]:
    """The forecast in a temporary file, which is gone once it is closed, and its size.

    An answer that has begun cannot take back its status, so all of the file is checked before any of it is sent.
    """
    entry = file_of(store, latest)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "forecast.parquet")
        if stored_checksum(store, entry.key, path) != latest.files[0].sha256:
            raise checksum_mismatch(store, entry.key)
        return path.open("rb"), path.stat().st_size


def as_parquet(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def as_csv(file: BinaryIO) -> Iterator[bytes]:
    """Excel takes a file for UTF-8 only if it starts with the byte order mark."""
    with file:
        yield codecs.BOM_UTF8
        yield from csv_chunks(pa.PythonFile(file, mode="r"))
