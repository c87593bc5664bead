"""How pruning removes what cannot be made again, without a lock, while runs go on.

A run first says what it uses, and then checks that this is there. Pruning first moves files to the trash, then looks
again at what is used, and puts that back. Whichever comes second sees the other. A reader that misses a file looks in
the trash, so a pruning may be cut off at any point.
"""

from collections.abc import Callable, Container
from contextlib import suppress
from typing import TypeVar

from forecasting.services.store import MissingSource, Store
from forecasting.state.keys import Keys

T = TypeVar("T")

_MOST_PRUNINGS = 10
"""Each pruning that goes on at the time may take a key once, also one that has just been put back."""


def move_to_trash(store: Store, keys: Keys, pruning: str, key: str) -> None:
    """`pruning` tells this pruning's trash from that of others."""
    with suppress(MissingSource):  # Another pruning has taken it.
        if store.copy(key, keys.in_trash(pruning, key), None):
            store.delete(key)


def put_back(store: Store, keys: Keys, wanted: Container[str]) -> bool:
    """Bring those of the keys `wanted` back that are in the trash of any pruning. False if it has none of them."""
    found = [entry.key for entry in store.entries(keys.folder("trash")) if keys.before_trash(entry.key) in wanted]
    for key in found:
        with suppress(MissingSource):  # That pruning has finished.
            store.copy(key, keys.before_trash(key), None)
    return bool(found)


def despite_pruning(store: Store, keys: Keys, key: str, read: Callable[[], T]) -> T:
    """What `read` gives, which is false while `key` is absent. A key that is in the trash is put back first."""
    for _ in range(_MOST_PRUNINGS):
        if found := read():
            return found
        if not put_back(store, keys, {key}):
            break
    return read()
