"""Snapshots: the lists of pulled bytes that a run read."""

import logging
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field, ValidationError

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, ForecastingError, Unavailable
from forecasting.ingest.formats.redelivery import delivery_keys
from forecasting.pipeline import Pipeline
from forecasting.records import Stored, digest
from forecasting.services.sources import list_items, source_label
from forecasting.services.store import Store, read_if_valid, to_json
from forecasting.state.keys import InUse, Keys
from forecasting.state.objects import Objects
from forecasting.state.poll_log import PollLog
from forecasting.state.polls import accumulated_files
from forecasting.state.pulls import LastPull, PulledFile, SeenFile, fetch_into, in_parallel, pull_source
from forecasting.state.run import Run
from forecasting.state.trash import despite_pruning

log = logging.getLogger(__name__)

_MOST_LISTED = 200
"""A snapshot of more files stores their list as an object, so that it is a patch on the list of the last one."""
_LIST = "list"


class Snapshot(Stored):
    sources: tuple[tuple[PulledFile, ...], ...]
    """The files of `source`, then those of each `join`, then those of each side source."""
    side_roles: tuple[str, ...] = Field((), exclude_if=lambda roles: not roles)
    """Which side sources these are."""

    @cached_property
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


class _LongSnapshot(Stored):
    listed_in: str
    """The hash of the object that holds the snapshot."""


def _without_redeliveries(files: list[PulledFile], later_replaces: bool) -> list[PulledFile]:
    """Of equal files the first is kept, so that a copy changes no snapshot. But a later one may undo a correction."""
    distinct: dict[object, PulledFile] = {}
    deliveries = delivery_keys([file.name for file in files], [file.sha256 for file in files])
    for delivery, file in zip(deliveries, files, strict=True):
        if later_replaces:
            distinct.pop(delivery, None)
        distinct.setdefault(delivery, file)
    return list(distinct.values())


def _pull(run: Run, source: Source, folder: Path) -> tuple[PulledFile, ...]:
    if source.accumulates:
        files = accumulated_files(run, source, folder)
    elif source.window:
        from forecasting.state.query_windows import pull_new_rows

        files = pull_new_rows(run, source, source.window, folder)
    else:
        files = _without_redeliveries(pull_source(run, source, folder), source.overlap == "replace")
    log.info("Pulled %s%s", source_label(source), f": {len(files):,} files" if len(files) > 1 else "")
    return tuple(files)


def _store_list(run: Run, snapshot: Snapshot, folder: Path) -> str:
    """Store the snapshot as an object, and return its hash."""
    content = snapshot.model_dump_json().encode()
    (path := folder / checksum(content)).write_bytes(content)
    last = (read_if_valid(run.store, run.keys.last_lists, LastPull) or LastPull()).files.get(_LIST)
    Objects(run.store, run.keys).add(path, last.sha256 if last else None)
    if not last or last.sha256 != path.name:
        run.store.write(run.keys.last_lists, to_json(LastPull(files={_LIST: SeenFile(path.name)})))
    return path.name


def _announce_use(run: Run, snapshot: str) -> None:
    """From now on, pruning spares the snapshot and what this run makes of it."""
    run.store.write(run.keys.in_use(InUse(run.as_of, snapshot, run.started)), b"")


def _require_objects(objects: Objects, hashes: set[str], folder: Path) -> None:
    """A pruning may have removed an old object between the pull, which found it stored, and the notice."""
    for sha256 in sorted(hashes - objects.sizes().keys()):
        if (folder / sha256).exists():
            objects.replace(folder / sha256)
        elif not objects.restore(sha256, folder):
            raise Unavailable(f"{objects.address(sha256)} was removed during the run. Run again to pull it anew.")


def take_snapshot(run: Run, folder: Path) -> Snapshot:
    """Pull every source into the store. Whatever had to be fetched also stays in `folder`, under its hash."""
    sources = [(source, _pull(run, source, folder)) for source in run.pipeline.sources]
    snapshot = Snapshot(sources=tuple(files for _, files in sources), side_roles=tuple(run.pipeline.side_sources))
    _announce_use(run, snapshot.id)
    is_long = sum(map(len, snapshot.sources)) > _MOST_LISTED
    record = _LongSnapshot(listed_in=_store_list(run, snapshot, folder)) if is_long else snapshot
    key, objects = run.keys.snapshot(snapshot.id), Objects(run.store, run.keys)
    if run.store.read(key) != to_json(record):
        run.store.write(key, to_json(record))
    if isinstance(record, _LongSnapshot):  # First, since only through the list does a pruning know of the files.
        _require_objects(objects, {record.listed_in}, folder)
    stored = (file for source, files in sources if not source.accumulates for file in files)
    _require_objects(objects, {file.sha256 for file in stored}, folder)
    return snapshot


def _damaged(store: Store, key: str) -> ForecastingError:
    return ForecastingError(f"The snapshot {store.address(key)} is missing or corrupt. Restore it from a backup.")


def _stored(store: Store, keys: Keys, snapshot_id: str) -> Snapshot | _LongSnapshot | None:
    key = keys.snapshot(snapshot_id)
    if (content := despite_pruning(store, keys, key, partial(store.read, key))) is None:
        return None
    with suppress(ValidationError):
        return _LongSnapshot.model_validate_json(content)
    with suppress(ValidationError):
        if (snapshot := Snapshot.model_validate_json(content)).id == snapshot_id:
            return snapshot
    raise _damaged(store, key)


def _listed(objects: Objects, record: _LongSnapshot) -> Snapshot | None:
    """None if its object is missing or damaged."""
    with TemporaryDirectory() as scratch:
        if objects.restore(record.listed_in, Path(scratch)):
            return Snapshot.model_validate_json(Path(scratch, record.listed_in).read_bytes())
    return None


def read_snapshot(store: Store, name: str, snapshot_id: str) -> Snapshot:
    """A stored snapshot of the pipeline `name`."""
    keys = Keys(name)
    if (record := _stored(store, keys, snapshot_id)) is None:
        raise _damaged(store, keys.snapshot(snapshot_id))
    if isinstance(record, Snapshot):
        return record
    if (snapshot := _listed(Objects(store, keys), record)) is None:
        raise _damaged(store, keys.pulled_bytes(record.listed_in))
    return snapshot


def open_snapshot(run: Run, snapshot_id: str) -> Snapshot:
    """An earlier snapshot, for a run that goes on to read its files."""
    _announce_use(run, snapshot_id)
    return read_snapshot(run.store, run.pipeline.name, snapshot_id)


def hashes_needed_by(store: Store, keys: Keys, snapshot_id: str) -> set[str]:
    """Those of a snapshot's files and of its list; none if it has been pruned."""
    record = _stored(store, keys, snapshot_id)
    if not isinstance(record, _LongSnapshot):
        return record.hashes if record else set()
    snapshot = _listed(Objects(store, keys), record)
    # Another pruning may just have removed the list. A run that needs it stores it again, and then checks its files.
    if snapshot is None and store.tag(keys.pulled_bytes(record.listed_in)):
        snapshot = read_snapshot(store, keys.name, snapshot_id)
    return {record.listed_in, *(snapshot.hashes if snapshot else ())}


def restore_snapshot(run: Run, snapshot: Snapshot, folder: Path) -> None:
    restore_files(run, snapshot, snapshot.hashes, folder)


def _pull_again(run: Run, source: Source, names: set[str], lost: set[str], folder: Path) -> None:
    """Take out of `lost` what the source still has."""
    log.warning("%d stored files of %s are damaged or missing; pulling them again", len(names), source_label(source))
    with suppress(DataRefused):
        for item in list_items(source, Path(run.pipeline.folder)):
            if (item.name in names or source.accumulates) and (path := fetch_into(item, folder)).name in lost:
                Objects(run.store, run.keys).replace(path)
                lost.remove(path.name)


def restore_files(run: Run, snapshot: Snapshot, hashes: Collection[str], folder: Path) -> None:
    """Put those of the snapshot's files that have `hashes` in `folder`, so named. Damaged ones are pulled again."""
    objects, polls = Objects(run.store, run.keys), PollLog(run.store, run.keys.folder("polls"))
    sources = list(zip(run.pipeline.sources, snapshot.files_for(run.pipeline), strict=True))
    wanted = {sha256 for sha256 in hashes if not (folder / sha256).exists()}
    polled = wanted - {file.sha256 for source, files in sources if not source.accumulates for file in files}
    unpacked, damage = polls.restore(polled, folder)
    # Polls of format 1 are objects until they are packed, which another run may be doing right now.
    others = sorted(wanted - polled | unpacked)
    restored = in_parallel(partial(objects.restore, folder=folder), others)
    lost, _ = polls.restore([sha256 for sha256, good in zip(others, restored, strict=True) if not good], folder)
    for source, files in sources if lost else ():
        if (names := {file.name for file in files if file.sha256 in lost}) and not source.window:
            _pull_again(run, source, names, lost, folder)
        for file in (file for file in files if file.sha256 in lost):
            if source.accumulates and damage:
                raise damage[0]
            address = run.store.address(polls.folder)
            other_cure = f", or delete the keys of that month under {address}" if source.accumulates else ""
            other_cure = ", or run with --accept to fetch all rows again" if source.window else other_cure
            raise ForecastingError(
                f"{objects.address(file.sha256)} ({file.name}) is corrupt or missing, and the source no longer has "
                f"those bytes. Restore it from a backup{other_cure}."
            )
