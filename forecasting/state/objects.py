"""Pulled bytes in the store: named by their SHA-256, compressed, and patches on earlier versions where that is smaller.

The versions of a file are numbered from the last whole one. A patch applies to the version whose number is its own,
written in base 4, with the last digit that is not zero set to zero: 27 (123) applies to 24 (120), that to 16 (100), and
that to the whole one. So most patches hold a few days of rows, and no version is more than four patches from a whole.
"""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from forecasting.checksums import checksum
from forecasting.services.store import Store
from forecasting.services.store.compression import HEADER_BYTES, PatchHeader, compress, decompress, read_header
from forecasting.state.keys import Keys, id_in
from forecasting.state.trash import despite_pruning

log = logging.getLogger(__name__)

_RADIX = 4
MOST_PATCHES = 4
_VERSIONS = _RADIX**MOST_PATCHES
"""After so many, a file is stored whole again."""
_LARGEST_PATCH = 0.5
"""As a share of the compressed file. A larger one is not worth keeping its base for."""


def _base_number(number: int) -> int:
    place = next(_RADIX**digit for digit in range(1, MOST_PATCHES + 1) if number % _RADIX**digit)
    return number - number % place


class Objects(NamedTuple):
    """Those of one pipeline. A file on the disk that is passed in or out is named by its SHA-256."""

    store: Store
    keys: Keys

    def sizes(self) -> dict[str, int]:
        """The stored size of each object, by its hash."""
        return {id_in(entry.key): entry.size for entry in self.store.entries(self.keys.folder("objects"))}

    def chain(self, sha256: str | None) -> Iterator[tuple[str, PatchHeader | None]]:
        """An object and its header, then its base, and so on. A missing or uncompressed one has no header."""
        for _ in range(1 + MOST_PATCHES):
            if sha256 is None:
                return
            key = self.keys.pulled_bytes(sha256)
            start = despite_pruning(self.store, self.keys, key, partial(self.store.read_range, key, 0, HEADER_BYTES))
            yield sha256, (header := read_header(start))
            sha256 = header.base if header else None

    def restore(self, sha256: str, folder: Path, patches: int = MOST_PATCHES) -> int | None:
        """Put the plain bytes in `folder`, and return the stored size. None if it or a base is missing or damaged."""
        with TemporaryDirectory(dir=folder) as scratch:
            stored, plain = Path(scratch, "stored"), Path(scratch, "plain")
            key = self.keys.pulled_bytes(sha256)
            if not despite_pruning(self.store, self.keys, key, partial(self.store.download, key, stored)):
                return None
            size = stored.stat().st_size
            with stored.open("rb") as file:
                header = read_header(file.read(HEADER_BYTES))
            if header is None:
                plain = stored
            elif header.base is None:
                decompress(stored, plain)
            elif patches and self.restore(header.base, Path(scratch), patches - 1):
                decompress(stored, plain, Path(scratch, header.base))
            if not (plain.exists() and checksum(plain) == sha256):
                return None
            plain.replace(folder / sha256)
            return size

    def _write_patch(self, path: Path, earlier: str, patch: Path) -> bool:
        """False where there is no sound base, or the file is due to be stored whole."""
        headers = {sha256: header for sha256, header in self.chain(earlier) if header}
        if earlier not in headers or (number := headers[earlier].number + 1) >= _VERSIONS:
            return False
        base = next((sha256 for sha256, header in headers.items() if header.number <= _base_number(number)), None)
        if base is None or not self.restore(base, patch.parent):
            return False
        compress(path, patch, patch.parent / base, number)
        return True

    def add(self, path: Path, earlier: str | None = None) -> int:
        """Store a file, whose last version was the object `earlier`. Returns its stored size.

        Only a whole object ever replaces another, so no patch can come to rest on itself.
        """
        with TemporaryDirectory(dir=path.parent) as scratch:
            packed, patch = Path(scratch, "whole"), Path(scratch, "patch")
            compress(path, packed)
            patched = earlier is not None and self._write_patch(path, earlier, patch)
            if patched and patch.stat().st_size <= _LARGEST_PATCH * packed.stat().st_size:
                packed = patch
            if not self.store.swap(self.keys.pulled_bytes(path.name), packed, None):
                return self.mend(path)
            # Pruning spares the base of a young patch, but may have taken it before there was one.
            if packed == patch and not all(header for _, header in self.chain(path.name)):
                return self.replace(path)
            return packed.stat().st_size

    def mend(self, path: Path) -> int:
        """Store a file again, unless its object is sound. Returns its stored size."""
        with TemporaryDirectory(dir=path.parent) as scratch:
            if size := self.restore(path.name, Path(scratch)):
                return size
        log.warning("%s was damaged or missing, and is stored again", self.address(path.name))
        return self.replace(path)

    def replace(self, path: Path) -> int:
        with TemporaryDirectory(dir=path.parent) as scratch:
            compress(path, packed := Path(scratch, "whole"))
            self.store.write(self.keys.pulled_bytes(path.name), packed)
            return packed.stat().st_size

    def address(self, sha256: str) -> str:
        return self.store.address(self.keys.pulled_bytes(sha256))
