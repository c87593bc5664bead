"""Remove what a pipeline no longer needs. Published forecasts, polls and parsed files are never among it."""

import time
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial

from forecasting.services.store import Store, StoredObject, read_record
from forecasting.state.keys import Keys
from forecasting.state.published import read_latest
from forecasting.state.pulls import in_parallel
from forecasting.state.trash import move_to_trash, put_back
from forecasting.steps.publish import Request
from forecasting.steps.retention import Retention, Stocktaking

_ABANDONED = timedelta(days=1)
"""An upload or a pruning that began so long ago is no longer going on."""


def last_stated_keep(store: Store, name: str) -> timedelta | None:
    """The `keep` of the newest forecast's pipeline file, for a command that does not have the file."""
    latest = read_latest(store, name)
    request = read_record(store, Keys(name).request(latest.run), Request) if latest else None
    return request.run.pipeline.keep if request else None


def _records_first(entries: Iterable[StoredObject]) -> tuple[list[str], list[str]]:
    """So an interrupted pruning leaves no record of files that are gone."""
    keys = [entry.key for entry in entries]
    return [key for key in keys if key.endswith(".json")], [key for key in keys if not key.endswith(".json")]


def removable(store: Store, name: str, retention: Retention) -> list[StoredObject]:
    """What `prune` would remove now."""
    return Stocktaking(store, Keys(name), retention).unneeded()


def prune(store: Store, name: str, retention: Retention) -> list[StoredObject]:
    """Remove what is `removable`, and return it. Runs may go on meanwhile: `state/trash.py` says how."""
    keys, pruning, long_ago = Keys(name), uuid.uuid4().hex, time.time() - _ABANDONED.total_seconds()
    stock = Stocktaking(store, keys, retention)
    unneeded = stock.unneeded()
    irreplaceable = {entry for entry in unneeded if keys.is_irreplaceable(entry.key)}
    # The others go first, which makes room on a full disk for the moves.
    for wave in _records_first(entry for entry in unneeded if entry not in irreplaceable):
        in_parallel(store.delete, wave)
    for wave in _records_first(sorted(irreplaceable)):
        in_parallel(partial(move_to_trash, store, keys, pruning), wave)

    ours = {keys.in_trash(pruning, entry.key) for entry in irreplaceable}
    trash = [
        entry.key for entry in store.entries(keys.folder("trash")) if entry.key in ours or entry.modified < long_ago
    ]
    if trash:
        needed = stock.needed_by_the_rest()
        spared = {key for key in map(keys.before_trash, trash) if keys.item_holding(key) in needed}
        put_back(store, keys, spared)
        in_parallel(store.delete, trash)
        unneeded = [entry for entry in unneeded if entry.key not in spared]

    for folder in (keys.private, keys.published.folder):
        store.discard_unfinished(folder, datetime.fromtimestamp(long_ago, UTC))
    return unneeded
