"""Folders and tables as single objects in the store."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.errors import Unavailable
from forecasting.services.store import Store


def _discard(store: Store, key: str) -> Unavailable:
    store.delete(key)
    return Unavailable(f"{store.address(key)} was corrupt or missing, and is discarded. Run again to rebuild it.")


@contextmanager
def writing_folder(store: Store, key: str) -> Iterator[Path]:
    """An empty folder, whose files are stored at `key` when the block ends well."""
    with TemporaryDirectory() as scratch:
        folder, archive = Path(scratch, "folder"), Path(scratch, "folder.zip")
        folder.mkdir()
        yield folder
        with ZipFile(archive, "w") as zipped:
            for path in sorted(folder.rglob("*")):
                zipped.write(path, path.relative_to(folder))
        store.write(key, archive)


@contextmanager
def reading_folder(store: Store, key: str) -> Iterator[Path]:
    """The folder stored at `key`, for as long as the block lasts."""
    with TemporaryDirectory() as scratch:
        try:
            with ZipFile(io.BytesIO(store.read(key) or b"")) as zipped:
                zipped.extractall(scratch)
        except BadZipFile:
            raise _discard(store, key) from None
        yield Path(scratch)


def intact(store: Store, key: str) -> bool:
    """Whether the folder or the table at `key` is there and reads back, so that its work need not be done again."""
    if (content := store.read(key)) is None:
        return False
    with suppress(BadZipFile, pa.ArrowException, OSError):
        return ZipFile(io.BytesIO(content)).testzip() is None if key.endswith(".zip") else _parse(content) is not None
    return False


def _parse(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()


def write_table(store: Store, key: str, table: pa.Table) -> None:
    """Store a working table, with checksums."""
    content = io.BytesIO()
    pq.write_table(table, content, compression="lz4", use_dictionary=False, write_page_checksum=True)
    store.write(key, content.getvalue())


def read_table(store: Store, key: str) -> pa.Table:
    """The table that `write_table` stored."""
    try:
        return _parse(store.read(key) or b"")
    except (pa.ArrowException, OSError):
        raise _discard(store, key) from None
