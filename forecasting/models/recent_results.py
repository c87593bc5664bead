"""Results that every member would otherwise work out again from the same data."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")

_of_this_forecast: ContextVar[dict[bytes, Any] | None] = ContextVar("of_this_forecast", default=None)


def fingerprint(settings: str, arrays: Iterable[np.ndarray]) -> bytes:
    """A digest of `settings` and of the numbers in `arrays`. An array that is changed in place gets another one."""
    digest = hashlib.sha256(settings.encode())
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


class RecentResults(Generic[T]):
    """The latest results by their inputs' fingerprint, up to a total size. Callers must not change a result."""

    def __init__(self, capacity: int, size_of: Callable[[T], int]) -> None:
        self._capacity, self._size_of = capacity, size_of
        self._results: OrderedDict[bytes, T] = OrderedDict()
        self._lock = Lock()

    def get(self, key: bytes, compute: Callable[[], T]) -> T:
        """The result that is kept under `key`, or else that of `compute`."""
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key]
        result = compute()
        with self._lock:
            self._results[key] = result
            size = sum(map(self._size_of, self._results.values()))
            while size > self._capacity:
                size -= self._size_of(self._results.popitem(last=False)[1])
        return result


@contextmanager
def one_forecast() -> Iterator[None]:
    """In this block, `shared_by_members` keeps its results. They are too large to keep for longer."""
    token = _of_this_forecast.set({})
    try:
        yield
    finally:
        _of_this_forecast.reset(token)


def shared_by_members(key: Callable[[], bytes], compute: Callable[[], T]) -> T:
    """The result of `compute`, or an earlier one with the same `key` in `one_forecast`. It must not be changed."""
    if (results := _of_this_forecast.get()) is None:
        return compute()
    if (found := key()) not in results:
        results[found] = compute()
    result: T = results[found]
    return result
