"""Two candidates at a time on a CPU. A fit is many small operations, which keep little more than one core busy."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TypeVar

from forecasting.cores import usable_cores
from forecasting.models.contract import Candidate
from forecasting.models.families import FAMILIES

T = TypeVar("T")

_THREAD_SAFE = {name for name, family in FAMILIES.items() if family.thread_safe}


def as_finished(
    work: Callable[[Candidate], T], candidates: Sequence[Candidate], device: str
) -> Generator[tuple[str, T], None, None]:
    """Each candidate's name with the result of its `work`, which is the same as if they had taken turns.

    A second thread goes through the thread-safe families. This one does all others, and then what is left.
    """
    safe = [candidate for candidate in candidates if candidate.family in _THREAD_SAFE]
    if device != "cpu" or usable_cores() == 1:
        safe = []
    for candidate in safe:  # Libraries with circular imports must not be loaded by two threads at once.
        import_module(FAMILIES[candidate.family].module)
    second_thread = ThreadPoolExecutor(1)
    try:
        handed_over = [(candidate, second_thread.submit(work, candidate)) for candidate in safe]
        for candidate in candidates:
            if candidate not in safe:
                yield candidate.name, work(candidate)
        for candidate, future in reversed(handed_over):
            yield candidate.name, work(candidate) if future.cancel() else future.result()
    finally:
        second_thread.shutdown(cancel_futures=True)


def side_by_side(work: Callable[[Candidate], T], candidates: Sequence[Candidate], device: str) -> list[T]:
    """The results of `as_finished`, in the order of the candidates."""
    results = dict(as_finished(work, candidates, device))
    return [results[candidate.name] for candidate in candidates]
