"""Pulled bytes, kept under their hashes, and the snapshots that list them."""

import logging
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, ForecastingError
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.partitions import partition_of
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.pipeline import EVENT_COLUMNS
from forecasting.records import Record, Stored, digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.sources.item import Item
from forecasting.services.store import Store, read_if_valid, read_record, to_json
from forecasting.state.accepted_schema import read_schema
from forecasting.state.keys import Keys, Poll, id_in, stamp
from forecasting.state.run import Run

log = logging.getLogger(__name__)

T = TypeVar("T")
U = TypeVar("U")

_PARALLEL_TRANSFERS = 8


class PulledFile(Record):
    name: str
    sha256: str


class Snapshot(Stored):
    sources: tuple[tuple[PulledFile, ...], ...]
    """The files of `source`, then those of each `join`, then those of `events`."""

    @property
    def id(self) -> str:
        return digest(self.sources)

    @property
    def hashes(self) -> set[str]:
        return {file.sha256 for files in self.sources for file in files}


class Pulled(Stored):
    """What a source held at the last pull."""

    hashes: dict[str, str] = {}
    """The hash of each version of an item."""


class Answer(Stored):
    """The last answer of a polled source."""

    columns: tuple[str, ...]
    """The pipeline's columns that it held."""


def _each(function: Callable[[T], U], values: Sequence[T]) -> list[U]:
    """Transfers wait on the network, so several run at once."""
    if len(values) == 1:  # Ctrl-C cannot stop a thread.
        return [function(values[0])]
    with ThreadPoolExecutor(_PARALLEL_TRANSFERS) as pool:
        return list(pool.map(function, values))


def _accumulates(source: Source) -> bool:
    return source.accumulate or source.poll is not None


def _feed(source: Source) -> str:
    """Names a source by its address as written, so a rotated secret keeps its history."""
    return digest(source.uri, source.connection, source.query)


def _fetch(item: Item, folder: Path) -> Path:
    """Fetch an item into `folder`, where its name is its hash."""
    item.fetch(path := folder / uuid.uuid4().hex)
    return path.replace(folder / checksum(path))


def _pull_source(run: Run, source: Source, sizes: dict[str, int], folder: Path) -> list[PulledFile]:
    """Store what `source` holds now. `sizes` are those of the objects already stored, by hash."""
    index_key = run.keys.last_pull(_feed(source))
    index = read_if_valid(run.store, index_key, Pulled) or Pulled()

    def keep(item: Item) -> str | None:
        if item.version and (known := index.hashes.get(f"{item.name} {item.version}")) in sizes:
            return known
        path = _fetch(item, folder)
        if not (size := path.stat().st_size):
            return None
        if sizes.get(path.name) != size:
            run.store.write(run.keys.pulled_bytes(path.name), path)
        return path.name

    items = list_items(source, Path(run.pipeline.folder))
    kept = [(item, sha256) for item, sha256 in zip(items, _each(keep, items), strict=True) if sha256]
    if not kept:
        raise DataRefused(f"{source_label(source)} is empty. Check that the data has arrived.")
    pulled = Pulled(hashes={f"{item.name} {item.version}": sha256 for item, sha256 in kept if item.version})
    if pulled != index:
        run.store.write(index_key, to_json(pulled))
    return [PulledFile(name=item.name, sha256=sha256) for item, sha256 in kept]


def _has_rows(run: Run, source: Source, file: PulledFile, folder: Path) -> bool:
    """Refuses an answer that is unreadable or lacks a column that the last one had: kept, it would stop every run."""
    key = run.keys.last_answer(_feed(source))
    wanted = EVENT_COLUMNS if source is run.pipeline.events else run.pipeline.columns
    raw = unpacked([RawFile(folder / file.sha256, file.name)], folder)
    known = read_schema(run).source(run.pipeline.sources.index(source))
    tables = [table for member in raw if (table := open_table(member, source, wanted, known)).columns]
    last = read_if_valid(run.store, key, Answer)
    for table in tables:
        for column in set(last.columns if last else ()) & set(wanted):
            table.position(column)
        if not (answer := Answer(columns=tuple(filter(table.has, wanted)))).columns:
            raise DataRefused(f"{file.name} has none of the pipeline's columns. Check the address and 'records'.")
        if answer != last:
            run.store.write(key, to_json(answer))
    return bool(tables)


def _poll(run: Run, source: Source, folder: Path) -> list[str]:
    """Keep the present answer, and return its keys."""
    keys = []
    for file in _pull_source(run, source, {}, folder):
        if _has_rows(run, source, file, folder):
            keys.append(run.keys.poll(_feed(source), Poll(run.started, file.sha256)))
            run.store.write(keys[-1], to_json(Stored()))
    return keys


def _accumulated(run: Run, source: Source, folder: Path) -> list[PulledFile]:
    """The answers up to `as_of`, oldest first. A run for the present also has its own, made moments later."""
    own = [] if run.as_of_given or run.backfill else _poll(run, source, folder)
    keys = [entry.key for entry in run.store.entries(run.keys.polls(_feed(source)))]
    seen = [Poll.at(key) for key in keys if key in own or Poll.at(key).moment <= run.as_of]
    if not seen:
        raise DataRefused(
            f"{source_label(source)} had not been polled by {stamp(run.as_of)}. Choose a later as-of time."
        )
    # Later answers overrule earlier ones. So if the feed answers A, B and then A again, the order is B, A.
    moments: dict[str, datetime] = {}
    for sha256, (first, *_) in groupby(seen, key=lambda poll: poll.sha256):
        moments.pop(sha256, None)
        moments[sha256] = first.moment
    return [PulledFile(name=f"the poll of {stamp(moment)}", sha256=sha256) for sha256, moment in moments.items()]


def poll_sources(run: Run, folder: Path) -> None:
    """Poll each accumulated source once."""
    for source in filter(_accumulates, run.pipeline.sources):
        _poll(run, source, folder)
        log.info("Polled %s", source_label(source))


def take_snapshot(run: Run, folder: Path) -> Snapshot:
    """Pull every source into the store. Whatever had to be fetched also stays in `folder`, under its hash."""
    sizes = {id_in(entry.key): entry.size for entry in run.store.entries(run.keys.folder("objects"))}
    sources = []
    for source in run.pipeline.sources:
        distinct: dict[object, PulledFile] = {}
        files = _accumulated(run, source, folder) if _accumulates(source) else _pull_source(run, source, sizes, folder)
        for file in files:
            distinct.setdefault((file.sha256, partition_of(file.name)), file)
        sources.append(tuple(distinct.values()))
        log.info("Pulled %s%s", source_label(source), f": {len(distinct):,} files" if len(distinct) > 1 else "")
    snapshot = Snapshot(sources=tuple(sources))
    key = run.keys.snapshot(snapshot.id)
    if run.store.read(key) != to_json(snapshot):
        run.store.write(key, to_json(snapshot))
    return snapshot


def read_snapshot(store: Store, name: str, snapshot_id: str) -> Snapshot:
    """A stored snapshot of the pipeline `name`."""
    key = Keys(name).snapshot(snapshot_id)
    snapshot = read_record(store, key, Snapshot)
    if snapshot is None or snapshot.id != snapshot_id:
        raise ForecastingError(f"The snapshot {store.address(key)} is missing or corrupt. Restore it from a backup.")
    return snapshot


def restore_snapshot(run: Run, snapshot: Snapshot, folder: Path) -> None:
    """Put the snapshot's files in `folder`, under their hashes. Damaged ones are pulled again."""

    def intact(sha256: str) -> bool:
        return (
            run.store.download(run.keys.pulled_bytes(sha256), folder / sha256) and checksum(folder / sha256) == sha256
        )

    wanted = [sha256 for sha256 in snapshot.hashes if not (folder / sha256).exists()]
    lost = {sha256 for sha256, good in zip(wanted, _each(intact, wanted), strict=True) if not good}
    for source, files in zip(run.pipeline.sources, snapshot.sources, strict=True):
        if not (names := {file.name for file in files if file.sha256 in lost}):
            continue
        log.warning(
            "%d stored files of %s are damaged or missing; pulling them again", len(names), source_label(source)
        )
        with suppress(DataRefused):
            for item in list_items(source, Path(run.pipeline.folder)):
                if (item.name in names or _accumulates(source)) and (path := _fetch(item, folder)).name in lost:
                    run.store.write(run.keys.pulled_bytes(path.name), path)
                    lost.remove(path.name)
        for file in (file for file in files if file.sha256 in lost):
            address, polls = map(run.store.address, (run.keys.pulled_bytes(file.sha256), run.keys.folder("polls")))
            other_cure = f", or delete the keys with that hash under {polls}" if _accumulates(source) else ""
            raise ForecastingError(
                f"{address} ({file.name}) is corrupt or missing, and the source no longer has those bytes. "
                f"Restore it from a backup{other_cure}."
            )


def snapshot_keys(store: Store, name: str, snapshot: str) -> list[str]:
    """Every key that a snapshot needs."""
    keys, hashes = Keys(name), read_snapshot(store, name, snapshot).hashes
    return [keys.snapshot(snapshot), *map(keys.pulled_bytes, sorted(hashes))]


def pulled_keys(store: Store, name: str) -> list[str]:
    """The keys on which future pulls rely: accumulated polls, and objects that need not be fetched again."""
    polls = [entry.key for entry in store.entries(Keys(name).folder("polls"))]
    indexes = [entry.key for entry in store.entries(Keys(name).folder("pulled"))]
    hashes = {Poll.at(key).sha256 for key in polls}
    for key in indexes:
        hashes.update((read_if_valid(store, key, Pulled) or Pulled()).hashes.values())
    return [*polls, *indexes, *map(Keys(name).pulled_bytes, sorted(hashes))]
