"""Hand memory back to the system between the stages of a run."""

import ctypes
import sys

import pyarrow as pa


def return_freed_memory() -> None:
    """Allocators keep what a thread has freed for that thread, so the next stage's peak would come on top of it."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
