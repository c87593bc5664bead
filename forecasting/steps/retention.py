"""Which of a pipeline's files are kept: the young ones, those of the newest forecast and the champions, and inputs."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple, Self

from pydantic import ValidationError

from forecasting.records import Record
from forecasting.services.store import Store, StoredObject, read_if_valid, read_record
from forecasting.services.store.working_files import read_sealed
from forecasting.state.champions import read_history
from forecasting.state.keys import (
    INPUT_FOLDERS,
    DatasetKeys,
    Folder,
    InUse,
    Keys,
    Poll,
    PollPackName,
    WorkKeys,
    folder_of,
    id_in,
    stamp,
)
from forecasting.state.objects import Objects
from forecasting.state.published import read_latest
from forecasting.state.pulls import LastPull, in_parallel
from forecasting.state.snapshots import hashes_needed_by
from forecasting.state.trash import despite_pruning
from forecasting.state.verdict import Validation
from forecasting.steps.backtest import Contest
from forecasting.steps.publish import Request
from forecasting.steps.train import Training

USUAL_KEEP = timedelta(days=30)
_WORKING_FOLDERS: tuple[Folder, ...] = ("datasets", "work")
_KEPT_CHAMPIONS = 2
"""The champion and the target of a rollback keep their data. Every version keeps its model, in MLflow."""
_LONGEST_UNDECIDED = timedelta(days=4)
"""A retrain may take a day, and wait three for its approval."""


class Retention(NamedTuple):
    """The ages up to which files are kept, whether or not anything needs them."""

    inputs: timedelta | None
    """Snapshots, and all else that a replay needs. None keeps them for ever."""
    working_files: timedelta

    @classmethod
    def stated(cls, keep: timedelta | None) -> Self:
        """What a pipeline file asks for. A long `keep` is for replays, which make their working files again."""
        return cls(keep, min(keep or USUAL_KEEP, USUAL_KEEP))


class _DatasetSource(Record):
    snapshot: str
    as_of: datetime | None = None


class Stocktaking:
    """An *item* is a file or a folder that goes or stays as one, and is named by its key."""

    def __init__(self, store: Store, keys: Keys, retention: Retention) -> None:
        self._store, self._keys, self._now = store, keys, time.time()
        self._inputs_since = self._now - (retention.inputs.total_seconds() if retention.inputs else math.inf)
        self._working_since = self._now - retention.working_files.total_seconds()
        self._seen: set[str] = set()
        """Every item that has been listed, though it may be in the trash by now."""

    def _entries(self, folder: Folder) -> list[StoredObject]:
        return self._store.entries(self._keys.folder(folder))

    def _among(self, items: Iterable[str], folder: Folder) -> list[str]:
        return sorted(key for key in items if folder_of(key) == self._keys.folder(folder))

    def _items(self, folders: Iterable[Folder]) -> dict[str, list[StoredObject]]:
        items = defaultdict(list)
        for entry in (entry for folder in folders for entry in self._entries(folder)):
            items[self._keys.item_holding(entry.key)].append(entry)
        self._seen.update(items)
        return items

    def _dataset_source(self, folder: str) -> _DatasetSource | None:
        with suppress(ValidationError):
            return _DatasetSource.model_validate_json(read_sealed(self._store, DatasetKeys(folder).record) or b"")
        return None

    def _request(self, key: str) -> Request | None:
        return despite_pruning(self._store, self._keys, key, partial(read_record, self._store, key, Request))

    def _in_use(self) -> Iterator[str]:
        """What recent runs have read, or may have found done by an earlier run for the same moment."""
        moments, read = set(), set()
        for entry in self._entries("in-use"):
            notice = InUse.at(entry.key)
            if entry.modified >= self._inputs_since:
                yield self._keys.snapshot(notice.snapshot)
            if entry.modified >= self._working_since:
                moments.add(stamp(notice.as_of))
                read.add(_DatasetSource(snapshot=notice.snapshot, as_of=notice.as_of))
        named_by_moment = (*self._among(self._seen, "work"), *self._among(self._seen, "requests"))
        yield from (key for key in named_by_moment if id_in(key).startswith(tuple(moments)))
        yield from (key for key in self._among(self._seen, "datasets") if self._dataset_source(key) in read)

    def _newest_and_champions(self) -> Iterator[str]:
        """A rollback falls back on the data of the newest forecast or of the newest retrain."""
        store, keys = self._store, self._keys
        if latest := read_latest(store, keys.name):
            yield from (keys.request(latest.run), keys.snapshot(latest.snapshot))
            if request := self._request(keys.request(latest.run)):
                yield keys.dataset(request.serving.dataset.key).folder
                yield keys.training(request.serving.training).folder
        validation = read_record(store, keys.last_validation, Validation)
        if validation and validation.dataset:
            yield keys.dataset(validation.dataset).folder

        since = self._now - _LONGEST_UNDECIDED.total_seconds()
        recent = {id_in(folder_of(entry.key)) for entry in self._entries("trainings") if entry.modified >= since}
        history = read_history(store, keys.name)
        undecided = recent - {event.training for event in history.events}
        training_of = {event.version: event.training for event in history.events}
        kept = undecided | {
            training_of[number] for number in history.lineage[-_KEPT_CHAMPIONS:] if number in training_of
        }
        for name in sorted(kept | {history.newest_training} if history.newest_training else kept):
            if training := read_record(store, keys.training(name).record, Training):
                yield keys.training(name).folder
                yield from (keys.snapshot(training.snapshot), keys.dataset(training.dataset).folder)

    def _made_from(self, items: set[str]) -> Iterator[str]:
        """The snapshots of `items`, and the models that only a backfill has."""
        keys = self._keys
        for request in filter(None, in_parallel(self._request, self._among(items, "requests"))):
            yield keys.snapshot(request.serving.dataset.snapshot)
            if request.serving.version is None:
                yield keys.work(request.serving.training).folder
        for folder in self._among(items, "work"):
            if contest := read_if_valid(self._store, WorkKeys(folder).contest, Contest):
                yield keys.snapshot(contest.dataset.snapshot)
        for source in filter(None, map(self._dataset_source, self._among(items, "datasets"))):
            yield keys.snapshot(source.snapshot)

    def _objects_of(self, items: set[str]) -> set[str]:
        """Those of the snapshots among `items` and those that future pulls rely on, with the bases of all patches."""
        store, keys = self._store, self._keys
        hashes = {id_in(key) for key in self._among(items, "objects")}
        for snapshot in self._among(items, "snapshots"):
            hashes |= hashes_needed_by(store, keys, id_in(snapshot))
        for entry in self._entries("pulled"):
            last_pull = read_if_valid(store, entry.key, LastPull) or LastPull()
            hashes.update(seen.sha256 for seen in last_pull.files.values())
        hashes.update(Poll.at(entry.key).sha256 for entry in self._entries("polls") if not PollPackName.at(entry.key))
        stored = hashes.intersection(map(id_in, self._among(self._seen, "objects")))  # The others lie in packs.
        chains = in_parallel(lambda sha256: list(Objects(store, keys).chain(sha256)), sorted(stored))
        return {keys.pulled_bytes(sha256) for chain in chains for sha256, _ in chain}

    def _needed(self, kept: set[str]) -> set[str]:
        self._seen.update(self._keys.item_holding(self._keys.before_trash(e.key)) for e in self._entries("trash"))
        needed = {*kept, *self._in_use(), *self._newest_and_champions()}
        needed.update(list(self._made_from(needed)))
        # Reading every snapshot takes a while, and is of no use unless some object might go.
        return needed | self._objects_of(needed) if self._among(self._seen - needed, "objects") else needed

    def unneeded(self) -> list[StoredObject]:
        """What is old, and is needed by nothing that is kept."""
        inputs, working = self._items(INPUT_FOLDERS), self._items(_WORKING_FOLDERS)
        for entry in self._entries("trainings"):
            if entry.key == self._keys.training(id_in(folder_of(entry.key))).backtest_rows:
                working[folder_of(entry.key)] = [entry]
        young = {
            key
            for items, since in ((inputs, self._inputs_since), (working, self._working_since))
            for key, entries in items.items()
            if max(entry.modified for entry in entries) >= since
        }
        needed = self._needed(young)
        notices_since = self._inputs_since if math.isfinite(self._inputs_since) else self._working_since
        return sorted(
            [entry for key, entries in (inputs | working).items() if key not in needed for entry in entries]
            + [entry for entry in self._entries("in-use") if entry.modified < notices_since]
        )

    def needed_by_the_rest(self) -> set[str]:
        """The items that are needed now, if all that is not in the trash stays."""
        return self._needed(set(self._items((*INPUT_FOLDERS, *_WORKING_FOLDERS))))
