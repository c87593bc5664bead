"""Snapshots: the lists of pulled bytes that a run read."""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from forecasting.checksums import checksum
from forecasting.errors import DataRefused, ForecastingError
from forecasting.ingest.formats.redelivery import delivery_keys
from forecasting.pipeline import Pipeline
from forecasting.records import Stored, digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.store import Store, read_if_valid, read_record, to_json
from forecasting.state.keys import Keys, Poll, id_in
from forecasting.state.polls import accumulated_files
from forecasting.state.pulls import (
    Pulled,
    PulledFile,
    accumulates,
    fetch_into,
    in_parallel,
    pull_source,
)
from forecasting.state.run import Run

log = logging.getLogger(__name__)


class Snapshot(Stored):
    sources: tuple[tuple[PulledFile, ...], ...]
    """The files of `source`, then those of each `join`, then those of each side source."""
    side_roles: tuple[str, ...] = Field((), exclude_if=lambda roles: not roles)
    """Which side sources these are."""

    @property
    def id(self) -> str:
        return digest(self.sources, *self.side_roles)

    def files_for(self, pipeline: Pipeline) -> list[tuple[PulledFile, ...]]:
        """The files of each of its `sources`. A side source that it has gained since the snapshot has none."""
        first_side = len(self.sources) - len(self.side_roles)
        side = dict(zip(self.side_roles, self.sources[first_side:], strict=True))
        return [*self.sources[:first_side], *(side.get(role, ()) for role in pipeline.side_sources)]

    @property
    def hashes(self) -> set[str]:
        return {file.sha256 for files in self.sources for file in files}


def take_snapshot(run: Run, folder: Path) -> Snapshot:
    """Pull every source into the store. Whatever had to be fetched also stays in `folder`, under its hash."""
    sizes = {id_in(entry.key): entry.size for entry in run.store.entries(run.keys.folder("objects"))}
    sources = []
    for source in run.pipeline.sources:
        distinct: dict[object, PulledFile] = {}
        files = (
            accumulated_files(run, source, folder) if accumulates(source) else pull_source(run, source, sizes, folder)
        )
        deliveries = delivery_keys([file.name for file in files], [file.sha256 for file in files])
        for delivery, file in zip(deliveries, files, strict=True):
            distinct.setdefault(delivery, file)
        sources.append(tuple(distinct.values()))
        log.info("Pulled %s%s", source_label(source), f": {len(distinct):,} files" if len(distinct) > 1 else "")
    snapshot = Snapshot(sources=tuple(sources), side_roles=tuple(run.pipeline.side_sources))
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
    restore_files(run, snapshot, snapshot.hashes, folder)


def restore_files(run: Run, snapshot: Snapshot, hashes: Collection[str], folder: Path) -> None:
    """Put those of the snapshot's files that have `hashes` in `folder`, so named. Damaged ones are pulled again."""

    def intact(sha256: str) -> bool:
        return (
            run.store.download(run.keys.pulled_bytes(sha256), folder / sha256) and checksum(folder / sha256) == sha256
        )

    wanted = [sha256 for sha256 in set(hashes) if not (folder / sha256).exists()]
    lost = {sha256 for sha256, good in zip(wanted, in_parallel(intact, wanted), strict=True) if not good}
    for source, files in zip(run.pipeline.sources, snapshot.files_for(run.pipeline), strict=True):
        if not (names := {file.name for file in files if file.sha256 in lost}):
            continue
        log.warning(
            "%d stored files of %s are damaged or missing; pulling them again", len(names), source_label(source)
        )
        with suppress(DataRefused):
            for item in list_items(source, Path(run.pipeline.folder)):
                if (item.name in names or accumulates(source)) and (path := fetch_into(item, folder)).name in lost:
                    run.store.write(run.keys.pulled_bytes(path.name), path)
                    lost.remove(path.name)
        for file in (file for file in files if file.sha256 in lost):
            address, polls = map(run.store.address, (run.keys.pulled_bytes(file.sha256), run.keys.folder("polls")))
            other_cure = f", or delete the keys with that hash under {polls}" if accumulates(source) else ""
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
