"""Which of a pipeline's working files are no longer needed. Published forecasts are never among them."""

from collections import defaultdict
from datetime import datetime

from forecasting.services.store import Store, StoredObject, read_if_valid, read_record
from forecasting.state.champions import read_champions
from forecasting.state.keys import Folder, Keys, WorkKeys, folder_of, id_in
from forecasting.state.published import read_latest
from forecasting.state.snapshots import pulled_keys, snapshot_keys
from forecasting.state.verdict import Validation
from forecasting.steps.backtest import Contest
from forecasting.steps.publish import Request
from forecasting.steps.train import Training

_PRUNED: tuple[Folder, ...] = ("objects", "snapshots", "datasets", "work", "requests")
_KEPT_CHAMPIONS = 2
"""The champion and the target of a rollback keep their data. Every version keeps its model, in MLflow."""


def _items(store: Store, name: str) -> dict[str, list[StoredObject]]:
    """The files and folders that go or stay as one, by key."""
    keys, items = Keys(name), defaultdict(list)
    for folder in _PRUNED:
        for entry in store.entries(keys.folder(folder)):
            items[keys.item_holding(entry.key)].append(entry)
    return items


def _needed(store: Store, name: str, kept: set[str]) -> set[str]:
    """`kept`, with the newest forecast and the champions, and all that any of them was made from."""
    keys = Keys(name)
    needed, snapshots, datasets = {*kept, *pulled_keys(store, name)}, set(), set()
    if latest := read_latest(store, name):
        needed.add(keys.request(latest.run))
    validation = read_record(store, keys.last_validation, Validation)
    if validation and validation.dataset:
        datasets.add(validation.dataset)

    for key in sorted(needed):
        folder = folder_of(key)
        if folder == keys.folder("requests") and (request := read_record(store, key, Request)):
            snapshots.add(request.serving.dataset.snapshot)
            datasets.add(request.serving.dataset.key)
            if request.serving.version is None:
                needed.add(keys.work(request.serving.training).folder)
        elif folder == keys.folder("work") and (contest := read_if_valid(store, WorkKeys(key).contest, Contest)):
            snapshots.add(contest.dataset.snapshot)
        elif folder == keys.folder("snapshots"):
            snapshots.add(id_in(key))

    champions = read_champions(store, name)
    trainings = {event.version: event.training for event in champions.events}
    kept_trainings = [trainings[number] for number in champions.lineage[-_KEPT_CHAMPIONS:]]
    # A rollback falls back on the data of the newest forecast or of the newest retrain.
    for training_id in filter(None, (*kept_trainings, champions.newest_training)):
        if training := read_record(store, keys.training(training_id).record, Training):
            snapshots.add(training.snapshot)
            datasets.add(training.dataset)

    # A rollback may reach a version whose snapshot an earlier pruning took.
    stored = (snapshot for snapshot in snapshots if store.tag(keys.snapshot(snapshot)))
    needed.update(key for snapshot in stored for key in snapshot_keys(store, name, snapshot))
    return needed | {keys.dataset(dataset).folder for dataset in datasets}


def removable(store: Store, name: str, before: datetime) -> list[StoredObject]:
    """What was last written before `before`, and nothing kept needs.

    Records come first, so that an interrupted pruning leaves no record of files that are gone.
    """
    items = _items(store, name)
    young = {key for key, entries in items.items() if max(e.modified for e in entries) >= before.timestamp()}
    needed = _needed(store, name, young)
    entries = [entry for key in items if key not in needed for entry in items[key]]
    return sorted(entries, key=lambda entry: (not entry.key.endswith(".json"), entry.key))
