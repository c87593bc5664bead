"""The shelf as one run uses it: listed once, and cleared of what the run has shown to be out of date."""

from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from forecasting.ingest.parsed.shelf import FolderShelf, Shelf
from forecasting.records import digest


class ParseCache:
    """`version` names the code. `scratch` is a local folder, on the same disk as a `FolderShelf`."""

    def __init__(self, shelf: Shelf, scratch: Path, version: str = "") -> None:
        self.shelf, self.scratch, self._version = shelf, scratch, version
        self.used: set[str] = set()

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """An empty one, for data that is read only once. Its shards can be read for as long as `folder` lasts."""
        place = Path(mkdtemp(dir=folder))
        return cls(FolderShelf(place / "shelf"), place)

    @cached_property
    def sizes(self) -> dict[str, int]:
        """What the shelf held when the run first looked, and what the run has added since."""
        return self.shelf.sizes()

    def folder(self, *reading: object) -> str:
        """The folder for one way of reading: `reading` is all that decides it, apart from the code."""
        return digest(self._version, *reading)

    def add(self, name: str, path: Path) -> None:
        self.sizes[name] = path.stat().st_size
        self.shelf.write(name, path)

    def forget_unused(self) -> None:
        """Remove what was parsed of files that have changed or gone, or in another way, or has been merged since.

        What another run has added meanwhile is not known here, and so stays.
        """
        for name in self.sizes.keys() - self.used:
            self.shelf.delete(name)
