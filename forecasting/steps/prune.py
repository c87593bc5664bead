"""Which of a pipeline's working files are no longer needed. Published forecasts are never among them."""

from collections import defaultdict
from datetime import datetime

from forecasting.services.published import read_latest
from forecasting.services.store import Entry, Store, read_record, recall
from forecasting.steps.backtest import Contest
from forecasting.steps.publish import Request
from forecasting.steps.run import training_key, working_key
from forecasting.steps.snapshots import pulled_keys, snapshot_keys
from forecasting.steps.standing import read_standing
from forecasting.steps.train import Training
from forecasting.steps.verdict import Validation

_PRUNED = ("objects", "snapshots", "datasets", "work", "requests")
_KEPT_CHAMPIONS = 2
"""The champion and the target of a rollback keep their data. Every version keeps its model, in MLflow."""


def _items(store: Store, name: str) -> dict[str, list[Entry]]:
    """The files and folders that go or stay as one, by key."""
    items = defaultdict(list)
    for folder in _PRUNED:
        for entry in store.entries(working_key(name, folder)):
            items["/".join(entry.key.split("/")[:4])].append(entry)
    return items


def _needed(store: Store, name: str, kept: set[str]) -> set[str]:
    """`kept`, with the newest forecast and the champions, and all that any of them was made from."""
    needed, snapshots, datasets = {*kept, *pulled_keys(store, name)}, set(), set()
    if latest := read_latest(store, name):
        needed.add(working_key(name, f"requests/{latest.run}.json"))
    if validation := read_record(store, working_key(name, "state/validation.json"), Validation):
        datasets.add(validation.dataset)

    for key in sorted(needed):
        folder = key.split("/")[2]
        if folder == "requests" and (request := read_record(store, key, Request)):
            snapshots.add(request.serving.dataset.snapshot)
            datasets.add(request.serving.dataset.key)
            if request.serving.version is None:
                needed.add(working_key(name, f"work/{request.serving.training}"))
        elif folder == "work" and (contest := recall(store, f"{key}/contest.json", Contest)):
            snapshots.add(contest.dataset.snapshot)
        elif folder == "snapshots":
            snapshots.add(key.rpartition("/")[2].removesuffix(".json"))

    standing = read_standing(store, name)
    trainings = {event.version: event.training for event in standing.events}
    for number in standing.lineage[-_KEPT_CHAMPIONS:]:
        if training := read_record(store, training_key(name, trainings[number]), Training):
            snapshots.add(training.snapshot)
            datasets.add(training.dataset)

    # A rollback may reach a version whose snapshot an earlier pruning took.
    stored = (snapshot for snapshot in snapshots if store.tag(working_key(name, f"snapshots/{snapshot}.json")))
    needed.update(key for snapshot in stored for key in snapshot_keys(store, name, snapshot))
    return needed | {working_key(name, f"datasets/{dataset}") for dataset in datasets}


def removable(store: Store, name: str, before: datetime) -> list[Entry]:
    """What was last written before `before`, and nothing kept needs. Records come before the files they vouch for."""
    items = _items(store, name)
    young = {key for key, entries in items.items() if max(e.modified for e in entries) >= before.timestamp()}
    needed = _needed(store, name, young)
    entries = [entry for key in items if key not in needed for entry in items[key]]
    return sorted(entries, key=lambda entry: (not entry.key.endswith(".json"), entry.key))
