"""A pack: all that was parsed of some files, as one file that never changes.

It holds chunks of their rows, and at its end its contents. Its name has the checksum and the size of the contents,
which list the checksums of the rest.
"""

import json
import tempfile
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from forecasting.ingest.feeds.typed_rows import WHOLE_FILE, FileFindings
from forecasting.ingest.formats.deliveries import MemberFile
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.chunks import Chunk, dictionary_address, write_chunk
from forecasting.ingest.parsed.shelf import ByteRange, Lost, Shelf, decode_tables, encode_tables, read_parts

CHUNK_BYTES = 256 << 20
"""The typed rows that are sorted at once: some 6 million. Sorting them takes twice as much memory."""
REPAIRS = "repairs"
"""The kind of the facts about a whole file that count its repairs."""

_TEXT, _FILE, _NUMBER = pa.string(), pa.int32(), pa.int64()
_SCHEMAS = {
    "deliveries": pa.schema({"sha256": _TEXT, "suffix": _TEXT, "member": _TEXT, "size": _NUMBER}),
    "files": pa.schema({"file": _FILE, "identity": _TEXT, "rows": _NUMBER, "start": _NUMBER, "end": _NUMBER}),
    "facts": pa.schema({"file": _FILE, "fact": pa.dictionary(pa.int32(), _TEXT), "count": _NUMBER}),
    "examples": pa.schema({"file": _FILE, "reason": _TEXT, "row": _TEXT}),
    "double_times": pa.schema({"file": _FILE, "key": _TEXT, "time": _NUMBER, "count": _NUMBER, "second": pa.bool_()}),
}
_BETWEEN = "\0"
_CHUNKS = TypeAdapter(list[Chunk], config={"defer_build": True})


def renumber_files(table: pa.Table, numbers: np.ndarray) -> pa.Table:
    """The rows of a table of `Contents` under their files' new `numbers`, without those of -1."""
    new = numbers[table["file"].to_numpy()].astype(np.int32)
    return table.set_column(0, "file", pa.array(new)).filter(pa.array(new >= 0))


class Contents(NamedTuple):
    """What a pack knows without its rows. A `file` is a number within the pack."""

    deliveries: pa.Table
    """The members of each delivered file. `member` is a member's own hash, or empty for a plain file."""
    files: pa.Table
    """One row for each parsed member, with the times at which its rows `start` and `end`."""
    facts: pa.Table
    """Each file's evidence."""
    examples: pa.Table
    """Of the rows that were set aside."""
    double_times: pa.Table

    @classmethod
    def of(cls, rows: dict[str, list[tuple[object, ...]]]) -> Self:
        def table(name: str, schema: pa.Schema) -> pa.Table:
            return pa.table(list(map(list, zip(*rows[name], strict=True))) or [[]] * len(schema), schema=schema)

        return cls(**{name: table(name, schema) for name, schema in _SCHEMAS.items()})

    def renumbered(self, numbers: np.ndarray, deliveries: np.ndarray) -> "Contents":
        """Its files under new `numbers`, without those of -1; and only the rows that `deliveries` marks."""
        tables = (renumber_files(table, numbers) for table in self[1:])
        return Contents(self.deliveries.filter(pa.array(deliveries, pa.bool_())), *tables)

    @staticmethod
    def concat(parts: Sequence["Contents"]) -> "Contents":
        """The facts that no file has any longer are dropped."""
        whole = Contents(*(pa.concat_tables(tables) for tables in zip(*parts, strict=True)))
        facts = whole.facts["fact"].combine_chunks()
        used = np.bincount(codes := facts.indices.to_numpy(), minlength=len(facts.dictionary)) > 0
        facts = pa.DictionaryArray.from_arrays(
            (np.cumsum(used, dtype=np.int32) - 1)[codes], facts.dictionary.filter(pa.array(used))
        )
        return whole._replace(facts=whole.facts.set_column(1, "fact", facts))


@dataclass(frozen=True, eq=False)
class Pack:
    name: str
    contents: Contents
    chunks: list[Chunk]

    @cached_property
    def identities(self) -> list[str]:
        return self.contents.files["identity"].to_pylist()

    @cached_property
    def facts(self) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """The distinct facts, each as its reader, kind and text; and which of them each row of the table is."""
        column = self.contents.facts["fact"].combine_chunks()
        return [tuple(fact.split(_BETWEEN, 2)) for fact in column.dictionary.to_pylist()], column.indices.to_numpy()

    def files_with(self, facts: Sequence[bool]) -> np.ndarray:
        """The files that have any of the distinct facts that are marked."""
        return self.contents.facts["file"].to_numpy()[np.array(facts, bool)[self.facts[1]]]


def _read_pack(shelf: Shelf, name: str, size: int) -> Pack:
    checksum, _, length = name.rpartition("/")[2].partition("-")
    if not length.isdecimal() or int(length) > size:
        shelf.delete(name)
        raise Lost(name)
    tables, chunks = decode_tables(read_parts(shelf, name, [ByteRange(size - int(length), int(length), checksum)])[0])
    return Pack(name, Contents(**tables), _CHUNKS.validate_json(chunks))


def stored_packs(cache: ParseCache, folder: str) -> list[Pack]:
    """Without those that are damaged, or gone since the shelf was listed."""
    packs = []
    for name in sorted(name for name in cache.sizes if name.startswith(f"{folder}/")):
        with suppress(Lost):
            packs.append(_read_pack(cache.shelf, name, cache.sizes[name]))
    return packs


class PackWriter:
    """Builds a pack in `folder`, holding no more than a chunk of its rows in memory."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.NamedTemporaryFile(dir=folder, delete=False)  # noqa: SIM115
        self._batches: list[pa.RecordBatch] = []
        self._bytes = 0
        self._dictionaries: set[Hashable] = set()
        self._chunks: list[Chunk] = []
        self._listed: dict[str, list[tuple[object, ...]]] = {name: [] for name in _SCHEMAS}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._file.close()
        Path(self._file.name).unlink(missing_ok=True)

    def add_rows(self, batch: pa.RecordBatch) -> None:
        """Rows that have their `file` and `line`."""
        if self._bytes + self._added_bytes(batch) > CHUNK_BYTES:
            self._end_chunk()
        if len(batch):
            self._bytes += self._added_bytes(batch)
            self._batches.append(batch)
            self._dictionaries.add(dictionary_address(batch["series"]))

    def _added_bytes(self, batch: pa.RecordBatch) -> int:
        """Keys that it shares with an earlier batch take no more memory."""
        series = batch["series"]
        shared = series.dictionary.get_total_buffer_size() if dictionary_address(series) in self._dictionaries else 0
        return int(batch.get_total_buffer_size() - shared)

    def _end_chunk(self) -> None:
        if self._batches:
            self._chunks.append(write_chunk(self._batches, self._file))
        self._bytes = 0
        self._dictionaries.clear()

    def list_delivery(self, sha256: str, members: Sequence[MemberFile]) -> None:
        """An archive without data is listed as an empty file, so that it need not be opened again."""
        listed = [(each.suffix, "" if each.sha256 == sha256 else each.sha256, each.size) for each in members]
        self._listed["deliveries"] += [(sha256, *member) for member in listed or [("", "", 0)]]

    def add_file(self, identity: str, batches: Iterable[pa.RecordBatch], findings: FileFindings) -> None:
        """Going through the `batches` fills the `findings`."""
        listed, rows, extremes = self._listed, 0, list[int]()
        file = len(listed["files"])
        for batch in filter(len, batches):
            lines = np.arange(rows, rows + len(batch), dtype=np.uint32)
            batch = batch.append_column("file", pa.array(np.full(len(batch), file, np.int32)))
            self.add_rows(batch.append_column("line", pa.array(lines)))
            times = batch["time"].to_numpy()
            rows, extremes = rows + len(batch), [*extremes, times.min(), times.max()]
        listed["files"].append((file, identity, rows, min(extremes, default=0), max(extremes, default=0)))
        for repair, count in findings.repairs.counts.items():
            findings.evidence[WHOLE_FILE].note(REPAIRS, repair, count)
        for reader, evidence in findings.evidence.items():
            listed["facts"] += [(file, _BETWEEN.join((reader, kind, text)), count) for kind, text, count in evidence]
        listed["examples"] += [(file, example["reason"], example["row"]) for example in findings.repairs.rows]
        listed["double_times"] += [
            (file, *double, count, double in findings.second_turn) for double, count in findings.double_times.items()
        ]

    def finish(self, cache: ParseCache, folder: str, contents: Contents | None = None) -> Pack:
        """Put the pack on the shelf. Whoever has only added rows gives their `contents`."""
        self._end_chunk()
        contents = contents or Contents.of(self._listed)
        encoded = encode_tables(contents._asdict(), json.dumps(self._chunks))
        self._file.write(encoded)
        self._file.close()
        name = f"{folder}/{ByteRange.of(encoded, 0).checksum}-{len(encoded)}"
        cache.add(name, Path(self._file.name))
        return Pack(name, contents, self._chunks)
