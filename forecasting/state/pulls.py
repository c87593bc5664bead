"""What a source holds now, stored under the hash of its bytes. A file that has not changed is not fetched again."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import model_validator

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.records import Record, Stored, digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.sources.item import Item
from forecasting.services.store import read_if_valid
from forecasting.state.objects import Objects
from forecasting.state.run import Run

T = TypeVar("T")
U = TypeVar("U")

_PARALLEL_TRANSFERS = 8


class PulledFile(Record):
    name: str
    sha256: str


class SeenFile(NamedTuple):
    sha256: str
    version: str | None = None
    """That of the source's item."""
    stored_size: int | None = None
    """That of its object, when that was known to be sound."""


class LastPull(Stored):
    """What a source held at the last pull."""

    files: dict[str, SeenFile] = {}
    """By name."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """That held only files on S3, each hash under its name, ETag and size."""
        if not (isinstance(fields, dict) and "hashes" in fields):
            return fields
        files = ((*label.rsplit(" ", 2), sha256) for label, sha256 in fields["hashes"].items())
        return {"files": {name: (sha256, f"{tag} {size}", size) for name, tag, size, sha256 in files}}


def in_parallel(function: Callable[[T], U], values: Sequence[T]) -> list[U]:
    """Transfers wait on the network, so several run at once."""
    if len(values) == 1:  # Ctrl-C cannot stop a thread.
        return [function(values[0])]
    with ThreadPoolExecutor(_PARALLEL_TRANSFERS) as pool:
        return list(pool.map(function, values))


def feed_id(source: Source) -> str:
    """Names a source by its address as written, so a rotated secret keeps its history."""
    return digest(source.uri, source.connection, source.query)


def fetch_into(item: Item, folder: Path) -> Path:
    """Fetch an item into `folder`, where its name is its hash."""
    item.fetch(path := folder / uuid.uuid4().hex)
    return path.replace(folder / checksum(path))


def read_last_pull(run: Run, key: str) -> LastPull:
    return read_if_valid(run.store, key, LastPull) or LastPull()


def remember_pull(run: Run, key: str, pull: LastPull, last: LastPull) -> None:
    if pull != last:
        run.store.write(key, pull.model_dump_json().encode())


def fetch_changed(
    run: Run, source: Source, last: LastPull, is_kept: Callable[[SeenFile], bool], folder: Path
) -> dict[str, SeenFile]:
    """The source's files that are not empty, by name. Those that have changed, or are not kept, go into `folder`."""

    def fetch(item: Item) -> SeenFile | None:
        path = fetch_into(item, folder)
        return SeenFile(path.name, item.version) if path.stat().st_size else None

    items = list_items(source, Path(run.pipeline.folder))
    found: dict[str, SeenFile | None] = {
        item.name: seen
        for item in items
        if item.version and (seen := last.files.get(item.name)) and seen.version == item.version and is_kept(seen)
    }
    changed = [item for item in items if item.name not in found]
    found |= zip((item.name for item in changed), in_parallel(fetch, changed), strict=True)
    if not (files := {item.name: seen for item in items if (seen := found[item.name])}):
        raise DataRefused(f"{source_label(source)} is empty. Check that the data has arrived.")
    return files


def store_new(
    objects: Objects, files: dict[str, SeenFile], last: LastPull, sizes: dict[str, int], folder: Path
) -> dict[str, SeenFile]:
    """Store those of `files` from `folder` that the `last` pull did not. `sizes` are those of the stored objects."""
    sound: dict[str, int | None] = {
        seen.sha256: seen.stored_size for seen in last.files.values() if sizes.get(seen.sha256, -1) == seen.stored_size
    }
    new = {seen.sha256: name for name, seen in files.items() if seen.sha256 not in sound}
    # An export that has the date in its name goes on from the one that it has replaced.
    replaced = [seen for name, seen in last.files.items() if name not in files]
    predecessor = replaced[0] if len(replaced) == len(new) == 1 else None

    def store(sha256: str) -> int:
        if sha256 in sizes:
            return objects.mend(folder / sha256)
        earlier = last.files.get(new[sha256], predecessor)
        return objects.add(folder / sha256, earlier.sha256 if earlier else None)

    sound |= zip(new, in_parallel(store, list(new)), strict=True)
    return {name: seen._replace(stored_size=sound[seen.sha256]) for name, seen in files.items()}


def as_pulled(files: dict[str, SeenFile]) -> list[PulledFile]:
    return [PulledFile(name=name, sha256=seen.sha256) for name, seen in files.items()]


def pull_source(run: Run, source: Source, folder: Path) -> list[PulledFile]:
    """Store what `source` holds now."""
    objects, key = Objects(run.store, run.keys), run.keys.last_pull(feed_id(source))
    last, sizes = read_last_pull(run, key), objects.sizes()
    fetched = fetch_changed(run, source, last, lambda seen: sizes.get(seen.sha256, -1) == seen.stored_size, folder)
    files = store_new(objects, fetched, last, sizes, folder)
    remember_pull(run, key, LastPull(files=files), last)
    return as_pulled(files)
