"""What a source holds now, stored under the hash of its bytes."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.records import Record, Stored, digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.sources.item import Item
from forecasting.services.store import read_if_valid, to_json
from forecasting.state.run import Run

T = TypeVar("T")
U = TypeVar("U")

_PARALLEL_TRANSFERS = 8


class PulledFile(Record):
    name: str
    sha256: str


class Pulled(Stored):
    """What a source held at the last pull."""

    hashes: dict[str, str] = {}
    """The hash of each version of an item."""


def in_parallel(function: Callable[[T], U], values: Sequence[T]) -> list[U]:
    """Transfers wait on the network, so several run at once."""
    if len(values) == 1:  # Ctrl-C cannot stop a thread.
        return [function(values[0])]
    with ThreadPoolExecutor(_PARALLEL_TRANSFERS) as pool:
        return list(pool.map(function, values))


def accumulates(source: Source) -> bool:
    return source.accumulate or source.poll is not None


def feed_id(source: Source) -> str:
    """Names a source by its address as written, so a rotated secret keeps its history."""
    return digest(source.uri, source.connection, source.query)


def fetch_into(item: Item, folder: Path) -> Path:
    """Fetch an item into `folder`, where its name is its hash."""
    item.fetch(path := folder / uuid.uuid4().hex)
    return path.replace(folder / checksum(path))


def pull_source(run: Run, source: Source, sizes: dict[str, int], folder: Path) -> list[PulledFile]:
    """Store what `source` holds now. `sizes` are those of the objects already stored, by hash."""
    index_key = run.keys.last_pull(feed_id(source))
    index = read_if_valid(run.store, index_key, Pulled) or Pulled()

    def keep(item: Item) -> str | None:
        if item.version and (known := index.hashes.get(f"{item.name} {item.version}")) in sizes:
            return known
        path = fetch_into(item, folder)
        if not (size := path.stat().st_size):
            return None
        if sizes.get(path.name) != size:
            run.store.write(run.keys.pulled_bytes(path.name), path)
        return path.name

    items = list_items(source, Path(run.pipeline.folder))
    kept = [(item, sha256) for item, sha256 in zip(items, in_parallel(keep, items), strict=True) if sha256]
    if not kept:
        raise DataRefused(f"{source_label(source)} is empty. Check that the data has arrived.")
    pulled = Pulled(hashes={f"{item.name} {item.version}": sha256 for item, sha256 in kept if item.version})
    if pulled != index:
        run.store.write(index_key, to_json(pulled))
    return [PulledFile(name=item.name, sha256=sha256) for item, sha256 in kept]
