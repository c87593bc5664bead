"""Parts of large files in the store, without fetching the rest."""

import io

import pyarrow as pa

from forecasting.errors import Unavailable
from forecasting.services.store import Store, StoredObject


class _Ranges(io.RawIOBase):
    def __init__(self, store: Store, entry: StoredObject) -> None:
        self._store, self._entry, self._position = store, entry, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._entry.size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._entry.size - self._position
        size = left if size < 0 else min(size, left)
        content = self._store.read_range(self._entry.key, self._position, size) if size > 0 else b""
        if len(content) < size:
            raise Unavailable(f"{self._store.address(self._entry.key)} changed while it was being read. Try again.")
        self._position += len(content)
        return content


def open_file(store: Store, entry: StoredObject) -> pa.NativeFile:
    """A file for Arrow, of which each read is one request."""
    return pa.PythonFile(_Ranges(store, entry), mode="r")
