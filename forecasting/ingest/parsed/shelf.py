"""Where packs are kept between runs, and how their parts are written and checked."""

import json
import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from forecasting.checksums import checksum
from forecasting.errors import Unavailable

logger = logging.getLogger(__name__)

_CHECKSUM_DIGITS = 24
"""96 bits of a SHA-256 are enough to show damage and to name a pack, and thousands of them are listed."""


class Shelf(Protocol):
    """Files under names of the form `folder/file`. Another run may remove any of them at any time."""

    def sizes(self) -> dict[str, int]:
        """By name."""

    def read(self, name: str, start: int, size: int) -> bytes | None:
        """Part of a file; less if the file is too short, and None if it is gone."""

    def write(self, name: str, path: Path) -> None:
        """Keep the file at `path`, which the caller no longer needs."""

    def delete(self, name: str) -> None: ...


class FolderShelf(NamedTuple):
    """For data that is read only once."""

    root: Path

    def sizes(self) -> dict[str, int]:
        return {path.relative_to(self.root).as_posix(): path.stat().st_size for path in self.root.glob("*/*")}

    def read(self, name: str, start: int, size: int) -> bytes | None:
        if not (self.root / name).exists():
            return None
        with (self.root / name).open("rb") as file:
            file.seek(start)
            return file.read(size)

    def write(self, name: str, path: Path) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.root / name)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


class Lost(Unavailable):
    """A working file is damaged, or another run has replaced it. Reading the snapshot again makes up for it."""

    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(f"The working file {name} does not read back as it was written. Check the store.")


class ByteRange(NamedTuple):
    """A stretch of a file on the shelf."""

    start: int
    size: int
    checksum: str

    @classmethod
    def of(cls, content: bytes, start: int) -> "ByteRange":
        return cls(start, len(content), checksum(content)[:_CHECKSUM_DIGITS])


def read_parts(shelf: Shelf, name: str, parts: list[ByteRange]) -> list[bytes]:
    """Parts of one file, in its order, with one request. A damaged file is removed."""
    start = parts[0].start
    if (stretch := shelf.read(name, start, parts[-1].start + parts[-1].size - start)) is None:
        raise Lost(name)
    contents = [stretch[part.start - start : part.start - start + part.size] for part in parts]
    if any(ByteRange.of(content, part.start) != part for content, part in zip(contents, parts, strict=True)):
        logger.warning("The parsed rows in %s are damaged; reading their files again", name)
        shelf.delete(name)
        raise Lost(name)
    return contents


def encode(arrays: Mapping[str, pa.Array | np.ndarray]) -> bytes:
    """Arrays of any lengths, compressed. They make the one row of an Arrow table of lists."""
    row = pa.record_batch(
        {name: pa.ListArray.from_arrays(np.array([0, len(array)], np.int32), array) for name, array in arrays.items()}
    )
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), row.schema, options=options) as writer:
        writer.write_batch(row)
    return bytes(sink.getvalue())


def decode(content: bytes, names: Collection[str] | None = None) -> dict[str, pa.Array]:
    """What `encode` was given. Arrays that are not among the `names` are not even decompressed."""
    wanted = None
    if names is not None:
        wanted = [n for n, name in enumerate(pa.ipc.open_stream(content).schema.names) if name in names]
    options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    row = pa.ipc.open_stream(content, options=options).read_next_batch()
    return {name: column.values for name, column in zip(row.schema.names, row.columns, strict=True)}


def encode_tables(tables: Mapping[str, pa.Table], note: str) -> bytes:
    """Several tables, and a text beside them."""
    arrays = {
        json.dumps([name, column]): table[column].combine_chunks()
        for name, table in tables.items()
        for column in table.column_names
    }
    return encode(arrays | {"note": pa.array([note], pa.large_string())})


def decode_tables(content: bytes) -> tuple[dict[str, pa.Table], str]:
    arrays = decode(content)
    note, tables = arrays.pop("note")[0].as_py(), dict[str, dict[str, pa.Array]]()
    for label, array in arrays.items():
        name, column = json.loads(label)
        tables.setdefault(name, {})[column] = array
    return {name: pa.table(columns) for name, columns in tables.items()}, note
