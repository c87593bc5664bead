"""Intermediate files in the store, each beside its checksum, so that damage is noticed."""

import hashlib
import logging
from pathlib import Path

from forecasting.services.store import Store

log = logging.getLogger(__name__)


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_checked(store: Store, key: str, path: Path) -> None:
    """Store a file. It counts as written once its checksum is."""
    store.write(key, path)
    store.write(f"{key}.sha256", checksum(path).encode())


def restore_checked(store: Store, key: str, path: Path) -> bool:
    """Download a file; False if it is absent, unfinished or damaged."""
    if (expected := store.read(f"{key}.sha256")) is None:
        return False
    if store.download(key, path) and checksum(path).encode() == expected:
        return True
    log.warning("%s is damaged or missing; making it again", store.address(key))
    return False
