"""Files, folders and tables that steps leave for each other. They are sealed, and made again if they are damaged."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.checksums import sealed, unsealed
from forecasting.errors import Unavailable
from forecasting.services.store import Store

log = logging.getLogger(__name__)


def write_sealed(store: Store, key: str, content: bytes) -> None:
    store.write(key, sealed(content))


def read_sealed(store: Store, key: str) -> bytes | None:
    """What `write_sealed` stored; None if it is absent or damaged."""
    if (stored := store.read(key)) is None:
        return None
    if (content := unsealed(stored)) is None:
        log.warning("%s is damaged; making it again", store.address(key))
    return content


def require_sealed(store: Store, key: str) -> bytes:
    """What `write_sealed` stored, for a step that cannot make it again itself."""
    if (content := read_sealed(store, key)) is None:
        raise _discard(store, key)
    return content


def intact(store: Store, key: str) -> bool:
    """Whether `key` is there and whole, so that its work need not be done again."""
    return read_sealed(store, key) is not None


def _discard(store: Store, key: str) -> Unavailable:
    store.delete(key)
    return Unavailable(f"{store.address(key)} was corrupt or missing, and is discarded. Run again to rebuild it.")


@contextmanager
def writing_folder(store: Store, key: str) -> Iterator[Path]:
    """An empty folder, whose files are stored at `key` when the block ends well."""
    with TemporaryDirectory() as scratch:
        yield Path(scratch)
        with ZipFile(archive := io.BytesIO(), "w") as zipped:
            for path in sorted(Path(scratch).rglob("*")):
                zipped.write(path, path.relative_to(scratch))
    write_sealed(store, key, archive.getvalue())


@contextmanager
def reading_folder(store: Store, key: str) -> Iterator[Path]:
    """The folder stored at `key`, for as long as the block lasts."""
    with TemporaryDirectory() as scratch:
        try:
            with ZipFile(io.BytesIO(read_sealed(store, key) or b"")) as zipped:
                zipped.extractall(scratch)
        except BadZipFile:
            raise _discard(store, key) from None
        yield Path(scratch)


def write_table(store: Store, key: str, table: pa.Table) -> None:
    pq.write_table(table, content := io.BytesIO(), compression="lz4", use_dictionary=False)
    write_sealed(store, key, content.getvalue())


def read_table(store: Store, key: str) -> pa.Table:
    """The table that `write_table` stored."""
    try:
        return pq.ParquetFile(pa.BufferReader(read_sealed(store, key) or b"")).read()
    except (pa.ArrowException, OSError):
        raise _discard(store, key) from None


def write_arrays(store: Store, key: str, arrays: dict[str, np.ndarray]) -> None:
    """Store arrays of numbers or of fixed-width text. Nothing is pickled."""
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    write_sealed(store, key, content.getvalue())


def read_arrays(store: Store, key: str) -> dict[str, np.ndarray] | None:
    """What `write_arrays` stored; None if it is absent or damaged."""
    content = read_sealed(store, key)
    return None if content is None else dict(np.load(io.BytesIO(content)))
