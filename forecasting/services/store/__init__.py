"""The store: keys to bytes, written whole or not at all, in a folder or on S3."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from pydantic import ValidationError

from forecasting import settings
from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.records import Record

R = TypeVar("R", bound=Record)

PUBLIC_FOLDER = "forecasts"
"""The only folder that consumers read. A folder store closes the others to other users."""


class StoredObject(NamedTuple):
    key: str
    size: int
    modified: float
    """Seconds since the epoch."""


class Store(Protocol):
    """Keys are relative paths with forward slashes. A store that does not answer raises `Unavailable`."""

    def address(self, key: str) -> str:
        """Where `key` lies, for a person to read."""

    def read(self, key: str) -> bytes | None:
        """The content of `key`, or None if it is absent."""

    def read_range(self, key: str, start: int, size: int) -> bytes:
        """Part of the content of `key`: less where it ends sooner, and nothing if it is absent."""

    def download(self, key: str, path: Path) -> bool:
        """Stream `key` into a file; False if it is absent."""

    def tag(self, key: str) -> str | None:
        """A text that changes whenever the content does, or None if `key` is absent."""

    def write(self, key: str, content: bytes | Path) -> None:
        """Create or replace `key`."""

    def swap(self, key: str, content: bytes | Path, tag: str | None) -> bool:
        """Write only if `key` still has `tag`, or for None is still absent. False if it does not."""

    def copy(self, source: str, key: str, tag: str | None) -> bool:
        """Like `swap`, with the content of the key `source`, which must exist and must not change meanwhile."""

    def entries(self, prefix: str) -> list[StoredObject]:
        """Everything below the folder `prefix`, in the order of keys."""

    def delete(self, key: str) -> None:
        """Remove `key`, if it is there."""

    def discard_unfinished(self, prefix: str, before: datetime) -> None:
        """Free the room of writes below the folder `prefix` that began before `before` and were cut off."""


class MissingSource(ForecastingError):
    """The failure of a copy."""

    def __init__(self, store: Store, key: str) -> None:
        super().__init__(f"{store.address(key)} is missing, so it cannot be copied. Restore it from a backup.")


def open_store(address: str | None = None, timeout: float | None = None) -> Store:
    """The store at `address`, by default the one that the environment names.

    With a `timeout`, a request to S3 is given up once it has twice been silent for so many seconds.
    """
    address = address or settings.store_address()
    if re.match(r"\w+://[^/:]*:.*@", address):  # Every message about a store quotes its address.
        raise UsageError(
            "The store's address holds a login. Write it as s3://bucket/prefix, and set "
            "FORECASTING_STORE_ACCESS_KEY_ID and FORECASTING_STORE_SECRET_ACCESS_KEY."
        )
    if address.startswith("s3://"):
        from forecasting.services.store.bucket import S3Store

        return S3Store(address, timeout)
    from forecasting.services.store.folder import FolderStore

    return FolderStore(address)


def read_record(store: Store, key: str, kind: type[R]) -> R | None:
    """The record at `key`, or None if it is absent."""
    content = store.read(key)
    try:
        return None if content is None else kind.model_validate_json(content)
    except ValidationError:
        raise ForecastingError(
            f"{store.address(key)} is corrupt, or a later release wrote it. Restore or delete it, or upgrade."
        ) from None


def read_if_valid(store: Store, key: str, kind: type[R]) -> R | None:
    """A record of work that can be done again, so that a damaged one counts as absent."""
    with suppress(ValidationError):
        return kind.model_validate_json(store.read(key) or b"")
    return None


def create_record(store: Store, key: str, record: R) -> R:
    """Store `record` unless `key` is taken, and return what the store then holds."""
    store.swap(key, to_json(record), None)
    if (stored := read_record(store, key, type(record))) is None:
        raise Unavailable(f"{store.address(key)} was not written, though it is absent. Run again.")
    return stored


def clear(store: Store, folder: str) -> None:
    """Remove everything below `folder`."""
    for entry in store.entries(folder):
        store.delete(entry.key)


def to_json(record: Record) -> bytes:
    """The bytes under which a record is stored."""
    return record.model_dump_json(indent=1).encode()
