"""One file that holds many polls: the length of its index, the index, and their distinct answers as one stream.

The index is JSON. Both it and the stream are compressed with Zstandard.
"""

import shutil
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256 as new_hash
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from backports import zstd
from pydantic import ValidationError

from forecasting.errors import ForecastingError
from forecasting.records import Stored, digest
from forecasting.services.store import Store
from forecasting.state.keys import PollPackName

_LENGTH = struct.Struct("<Q")
_CHUNK_BYTES = 1 << 20
_INDEX_BYTES_PER_POLL, _INDEX_BYTES_MORE = 64, 4096
"""Seldom too few, so that one request reads the index."""
_REACHING_BACK: dict[int, int] = {
    zstd.CompressionParameter.window_log: 24,  # 16 MiB, so that even a large answer can refer to the one before.
    zstd.CompressionParameter.enable_long_distance_matching: True,
}

PackedAnswer = tuple[str, Iterable[bytes]]
"""The SHA-256 of an answer, and its bytes in chunks."""

PolledAnswer = tuple[str, str, tuple[str, ...], int]
"""A poll's `stamp`, its answer's SHA-256, the folders in which it found that, such as `store=a/`, and the answer's
position among the files of that poll, in the order of their names.

The folder "" stands for one that gives no column. These are plain tuples since a year has 100,000 of them.
"""


class PollIndex(Stored):
    polls: tuple[PolledAnswer, ...]
    answers: dict[str, int]
    """The size of each answer in the stream, in order. One that another pack of the month holds may be left out."""


class DamagedPack(ForecastingError):
    def __init__(self, address: str) -> None:
        super().__init__(
            f"{address} is corrupt or missing. Restore it from a backup, or delete it to go on without its polls."
        )


class PackFile(NamedTuple):
    """A pack on the local disk."""

    path: Path
    address: str
    """Where it came from, for messages."""

    def poll_index(self) -> PollIndex:
        with self.path.open("rb") as file:
            start = file.read(_LENGTH.size)
            return _parse_index(start + file.read(min(_index_end(start), self.path.stat().st_size)), self.address)

    def answers(self) -> Iterator[PackedAnswer]:
        """Each answer is checked as its last chunk is read, which the next step does if the caller has not."""
        sizes = self.poll_index().answers
        with self.path.open("rb") as file:
            file.seek(_index_end(file.read(_LENGTH.size)))
            with zstd.ZstdFile(file) as stream:
                for sha256, size in sizes.items():
                    yield sha256, (chunks := self._chunks(stream, sha256, size))
                    for _ in chunks:
                        pass

    def _chunks(self, stream: zstd.ZstdFile, sha256: str, size: int) -> Iterator[bytes]:
        found = new_hash()
        try:
            for start in range(0, size, _CHUNK_BYTES):
                found.update(chunk := stream.read(min(_CHUNK_BYTES, size - start)))
                yield chunk
        except (zstd.ZstdError, EOFError):
            raise DamagedPack(self.address) from None
        if found.hexdigest() != sha256:
            raise DamagedPack(self.address)


def _index_end(start: bytes) -> int:
    return _LENGTH.size + int.from_bytes(start[: _LENGTH.size], "little")


def _parse_index(start: bytes, address: str) -> PollIndex:
    try:
        return PollIndex.model_validate_json(zstd.decompress(start[_LENGTH.size : _index_end(start)]))
    except (zstd.ZstdError, ValidationError):
        raise DamagedPack(address) from None


def read_index(store: Store, key: str, name: PollPackName) -> PollIndex:
    """The index of a stored pack, without its answers."""
    start = store.read_range(key, 0, _INDEX_BYTES_MORE + _INDEX_BYTES_PER_POLL * name.polls)
    if start and (lacking := _index_end(start) - len(start)) > 0:
        start += store.read_range(key, len(start), min(lacking, 1 << 30))  # A damaged length could be any number.
    return _parse_index(start, store.address(key))


def answer_in(path: Path) -> PackedAnswer:
    """The answer in a file that is named by its SHA-256."""

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")

    return path.name, chunks()


def write_pack(path: Path, polls: Iterable[PolledAnswer], answers: Iterable[PackedAnswer], last: str) -> PollPackName:
    """The name depends on nothing but the polls, the answers and the `last` stamp, however they were compressed."""
    sizes: dict[str, int] = {}
    with TemporaryFile(dir=path.parent) as body, path.open("wb") as pack:
        with zstd.ZstdFile(body, "w", options=_REACHING_BACK) as stream:
            for sha256, chunks in answers:
                if sha256 not in sizes:
                    sizes[sha256] = sum(map(stream.write, chunks))
        index = PollIndex(polls=tuple(sorted(set(polls))), answers=sizes)
        packed = zstd.compress(index.model_dump_json().encode(), options={zstd.CompressionParameter.checksum_flag: 1})
        pack.write(_LENGTH.pack(len(packed)) + packed)
        body.seek(0)
        shutil.copyfileobj(body, pack)
    return PollPackName(last, len(index.polls), digest(index.polls, index.answers))
