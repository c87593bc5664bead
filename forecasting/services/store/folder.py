"""A local folder as the store."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from forecasting.checksums import checksum
from forecasting.errors import Unavailable, UsageError
from forecasting.services.disk import make_private_folder
from forecasting.services.store import PUBLIC_FOLDER, MissingSource, StoredObject

_STAGING = ".staging"


class FolderStore:
    """Files are written aside and renamed into place, so a reader never sees part of one."""

    def __init__(self, address: str) -> None:
        if "://" in address:
            raise UsageError(f"FORECASTING_STORE must be a folder or s3://bucket/prefix, not {address}.")
        self.root = Path(address).expanduser().resolve()

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(
                f"Cannot use the store {self.root}: {error.strerror}. "
                "Check FORECASTING_STORE, the folder's permissions and the free space."
            ) from None

    def address(self, key: str) -> str:
        return str(self.root / key)

    def read(self, key: str) -> bytes | None:
        with self._reachable(), suppress(FileNotFoundError):
            return (self.root / key).read_bytes()
        return None

    def read_range(self, key: str, start: int, size: int) -> bytes:
        with self._reachable(), suppress(FileNotFoundError), (self.root / key).open("rb") as file:
            file.seek(start)
            return file.read(size)
        return b""

    def download(self, key: str, path: Path) -> bool:
        with self._reachable(), suppress(FileNotFoundError):
            shutil.copyfile(self.root / key, path)
            return True
        return False

    def tag(self, key: str) -> str | None:
        with self._reachable(), suppress(FileNotFoundError):
            return checksum(self.root / key)
        return None

    @contextmanager
    def _staged(self, key: str, content: bytes | Path) -> Iterator[Path]:
        staged = self.root / _STAGING / uuid.uuid4().hex
        with self._reachable():
            make_private_folder(staged.parent)
            try:
                if isinstance(content, Path):
                    shutil.copyfile(content, staged)
                else:
                    staged.write_bytes(content)
                with staged.open("rb") as file:
                    os.fsync(file.fileno())
                yield staged
            finally:
                staged.unlink(missing_ok=True)

    def _move_into_place(self, staged: Path, key: str) -> None:
        """Another process may remove the key's folder, which it has just emptied, between the two steps."""
        while staged.exists():
            with suppress(FileNotFoundError):
                if "/" in key and (top := key.partition("/")[0]) != PUBLIC_FOLDER:
                    make_private_folder(self.root / top)
                (self.root / key).parent.mkdir(parents=True, exist_ok=True)
                staged.replace(self.root / key)
                return
        raise FileNotFoundError(errno.ENOENT, "a file was removed while it was being written")

    def write(self, key: str, content: bytes | Path) -> None:
        with self._staged(key, content) as staged:
            self._move_into_place(staged, key)

    def swap(self, key: str, content: bytes | Path, tag: str | None) -> bool:
        with self._staged(key, content) as staged, FileLock(self.root / ".swap.lock"):
            if self.tag(key) != tag:
                return False
            self._move_into_place(staged, key)
            return True

    def copy(self, source: str, key: str, tag: str | None) -> bool:
        try:
            return self.swap(key, self.root / source, tag)
        except Unavailable:
            if (self.root / source).exists():
                raise
            raise MissingSource(self, source) from None

    def entries(self, prefix: str) -> list[StoredObject]:
        with self._reachable():
            return sorted(self._walk(prefix.rstrip("/")))

    def _walk(self, folder: str) -> Iterator[StoredObject]:
        """What another process removes meanwhile is passed over."""
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.root / folder) as children:
            for child in children:
                key = f"{folder}/{child.name}".lstrip("/")
                with suppress(FileNotFoundError):
                    if child.is_dir():
                        yield from self._walk(key)
                    else:
                        yield StoredObject(key, child.stat().st_size, child.stat().st_mtime)

    def delete(self, key: str) -> None:
        with self._reachable():
            (self.root / key).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs((self.root / key).parent)

    def discard_unfinished(self, prefix: str, before: datetime) -> None:
        """A staged file does not show where it was going, so those of all folders go."""
        with self._reachable():
            for entry in self._walk(_STAGING):
                if entry.modified < before.timestamp():
                    (self.root / entry.key).unlink(missing_ok=True)
