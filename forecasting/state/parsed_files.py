"""What has been parsed of a pipeline's files, in the store. All of it can be made again from a snapshot."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from forecasting.ingest.formats.deliveries import Deliveries
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.records import digest
from forecasting.services.store import Store
from forecasting.state.run import Run
from forecasting.state.snapshots import Snapshot, restore_files
from forecasting.versions import code_versions, installed_versions

_READING_LIBRARIES = ("chardet", "python-calamine")
"""Beside those of `code_versions`, what a file's rows pass through."""


class StoreShelf(NamedTuple):
    store: Store
    folder: str

    def sizes(self) -> dict[str, int]:
        return {entry.key.removeprefix(f"{self.folder}/"): entry.size for entry in self.store.entries(self.folder)}

    def read(self, name: str, start: int, size: int) -> bytes | None:
        return self.store.read_range(f"{self.folder}/{name}", start, size) or None

    def write(self, name: str, path: Path) -> None:
        self.store.write(f"{self.folder}/{name}", path)

    def delete(self, name: str) -> None:
        self.store.delete(f"{self.folder}/{name}")


def shelf_of(run: Run) -> StoreShelf:
    return StoreShelf(run.store, run.keys.folder("parsed"))


def open_cache(run: Run, scratch: Path) -> ParseCache:
    """Other code may read a file differently, so after an upgrade every file is parsed once more."""
    return ParseCache(shelf_of(run), scratch, digest(code_versions(), installed_versions(_READING_LIBRARIES)))


def deliveries_of(run: Run, snapshot: Snapshot, pulled: Path) -> list[Deliveries]:
    """The files of each source. Those that already lie in the folder `pulled` are not fetched from the store."""

    def fetch(hashes: Collection[str], folder: Path) -> None:
        at_hand = {sha256 for sha256 in hashes if (pulled / sha256).exists()}
        for sha256 in at_hand:
            (folder / sha256).symlink_to(pulled / sha256)
        if lacking := set(hashes) - at_hand:
            restore_files(run, snapshot, lacking, folder)

    return [Deliveries(files, fetch) for files in snapshot.files_for(run.pipeline)]
