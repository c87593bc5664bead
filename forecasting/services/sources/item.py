"""What every kind of source offers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Item(NamedTuple):
    """One file that a source holds."""

    name: str
    """For messages. Never holds a secret."""
    fetch: Callable[[Path], object]
    """Writes the bytes to the path given."""
    version: str | None = None
    """Changes whenever the bytes do; None where only fetching them tells."""
    origin: str | None = None
    """For a query: changes when its address comes to name another database."""
