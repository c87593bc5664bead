"""Typed rows on disk. A *chunk* is sorted by series and cut into *blocks*, so that a shard reads only its own rows."""

from collections.abc import Collection, Hashable, Sequence
from itertools import accumulate
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.parsed.shelf import ByteRange, Shelf, decode, encode, read_parts

_BLOCK_ROWS = 2**15
"""Small beside a shard's share of a chunk, and few enough for codes of 16 bits."""
_LAYOUT = ("keys", "counts", "times", "codes")
"""The arrays of a block that stand for the columns `series` and `time`."""


class Block(NamedTuple):
    part: ByteRange
    first_key: str
    last_key: str


class Chunk(NamedTuple):
    totals: ByteRange
    blocks: list[Block]


class ChunkTotals(NamedTuple):
    """What is known of a chunk without reading its rows."""

    keys: pa.Array
    """Those of its series, in order."""
    counts: np.ndarray
    times: np.ndarray
    """The distinct times of the rows that have a target, or in a further source of all rows."""
    empty_times: np.ndarray


class StoredRows(NamedTuple):
    """Rows in the order of their series, and within a series as they were delivered."""

    keys: pa.Array
    counts: np.ndarray
    """The rows of each key in turn."""
    times: np.ndarray
    codes: np.ndarray
    """Each row's position in `times`."""
    columns: dict[str, pa.Array]
    """With `file`, its number in the pack, and `line`, the row's position among the typed rows of that file."""

    def as_batch(self) -> pa.RecordBatch:
        """As `write_chunk` takes them."""
        owners = np.repeat(np.arange(len(self.keys), dtype=np.int32), self.counts)
        series = pa.DictionaryArray.from_arrays(owners, self.keys, safe=False)
        return pa.record_batch({"series": series, "time": self.times[self.codes], **self.columns})


def distinct(parts: Sequence[np.ndarray]) -> np.ndarray:
    """All times in the `parts`, in order and each once."""
    times = np.sort(np.concatenate([np.empty(0, np.int64), *parts]))
    return times[np.diff(times, prepend=times[:1] - 1) > 0]


def dictionary_address(series: pa.DictionaryArray) -> Hashable:
    """The same for batches that share one list of keys in memory, for as long as they are kept."""
    keys = series.dictionary
    return keys.offset, len(keys), *(buffer.address for buffer in keys.buffers() if buffer is not None)


def _sorted_by_series(series: Sequence[pa.DictionaryArray]) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The keys in order; then for each row in that order, the position of its key and its own former position."""
    lists = {dictionary_address(part): part.dictionary for part in series}
    starts = dict(zip(lists, accumulate(map(len, lists.values()), initial=0), strict=False))
    listed = pc.dictionary_encode(pa.chunked_array(list(lists.values()), pa.string()))
    keys, numbers = listed.chunks[-1].dictionary, pa.concat_arrays([part.indices for part in listed.chunks]).to_numpy()
    order = pc.sort_indices(keys).to_numpy()
    ranks = np.empty(len(keys), np.uint32)
    ranks[order] = np.arange(len(keys))
    # Each row is a pair of 32-bit numbers. Sorting these as 64-bit numbers is several times quicker than `argsort`.
    pairs = np.empty((sum(map(len, series)), 2), "<u4")
    pairs[:, 0] = np.arange(len(pairs), dtype=np.uint32)
    row = 0
    for part in series:
        start = starts[dictionary_address(part)]
        own_ranks = ranks[numbers[start : start + len(part.dictionary)]]
        pairs[row : row + len(part), 1] = own_ranks[part.indices.to_numpy()]
        row += len(part)
    pairs.view("<u8").ravel().sort()
    return keys.take(order), pairs[:, 1], pairs[:, 0]


def _narrowed(column: pa.Array) -> pa.Array | np.ndarray:
    """Numbers in the smallest type that gives back the same bits. Counts then unpack several times faster."""
    if column.type not in (pa.float64(), pa.int32()):
        return column
    values = column.to_numpy()
    for kind in (np.uint8, np.int16, np.float32):
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(kind)
        if narrow.itemsize < values.itemsize and narrow.astype(values.dtype).tobytes() == values.tobytes():
            return narrow
    return column


def write_chunk(batches: list[pa.RecordBatch], file: IO[bytes]) -> Chunk:
    """Append typed rows, none of them an empty batch. The list is emptied, which frees their memory early."""
    keys, owners, order = _sorted_by_series([batch["series"] for batch in batches])
    rows = pa.concat_batches([batch.drop_columns("series") for batch in batches])
    batches.clear()

    def append(arrays: dict[str, pa.Array | np.ndarray]) -> ByteRange:
        part = ByteRange.of(content := encode(arrays), file.tell())
        file.write(content)
        return part

    blocks, valued_times, empty_times = [], [], []
    for start in range(0, len(rows), _BLOCK_ROWS):
        block, owner = rows.take(order[start : start + _BLOCK_ROWS]), owners[start : start + _BLOCK_ROWS]
        edges = np.flatnonzero(np.append(True, owner[1:] != owner[:-1]))
        time, own_keys = pc.dictionary_encode(block["time"]), keys.take(owner[edges])
        times, codes = time.dictionary.to_numpy(), time.indices.to_numpy()
        empty = np.isnan(block["target"].to_numpy()) if "target" in block.column_names else np.zeros(len(block), bool)
        valued_times.append(times[np.unique(codes[~empty])] if empty.any() else times)
        empty_times.append(times[np.unique(codes[empty])])
        # Times and lines are stored as steps, which repeat and so take no room.
        layout = own_keys, np.diff(edges, append=len(block)), np.diff(times, prepend=0), codes.astype(np.uint16)
        columns = {name: _narrowed(block[name]) for name in block.column_names if name != "time"}
        columns["line"] = np.diff(block["line"].to_numpy(), prepend=np.uint32(0))
        part = append(dict(zip(_LAYOUT, layout, strict=True)) | columns)
        blocks.append(Block(part, own_keys[0].as_py(), own_keys[-1].as_py()))
    counts = np.bincount(owners, minlength=len(keys))
    steps = (np.diff(distinct(times), prepend=0) for times in (valued_times, empty_times))
    totals = keys.filter(counts > 0), counts[counts > 0], *steps
    return Chunk(append(dict(zip(ChunkTotals._fields, totals, strict=True))), blocks)


def read_totals(shelf: Shelf, pack: str, chunk: Chunk) -> ChunkTotals:
    keys, counts, *steps = decode(read_parts(shelf, pack, [chunk.totals])[0]).values()
    return ChunkTotals(keys, counts.to_numpy(), *(np.cumsum(step.to_numpy()) for step in steps))


def read_blocks(shelf: Shelf, pack: str, blocks: list[ByteRange], columns: Collection[str] | None) -> StoredRows:
    """The rows of some blocks of one chunk, with these `columns`, or with all."""
    names = None if columns is None else {*_LAYOUT, *columns}
    parts = [decode(content, names) for content in read_parts(shelf, pack, blocks)]
    times = [np.cumsum(part["times"].to_numpy()) for part in parts]
    edges = np.cumsum([0, *(len(part["codes"]) for part in parts)])
    codes, first_time = np.empty(edges[-1], np.intp), 0
    for part, own_times, start, stop in zip(parts, times, edges, edges[1:], strict=False):
        np.add(part["codes"].to_numpy(), first_time, out=codes[start:stop], dtype=np.intp)
        first_time += len(own_times)
    keys, counts = (pa.concat_arrays([part[name] for part in parts]) for name in ("keys", "counts"))
    joined = {name: _joined(name, [part[name] for part in parts]) for name in parts[0] if name not in _LAYOUT}
    return StoredRows(keys, counts.to_numpy(), np.concatenate(times), codes, joined)


def _joined(name: str, parts: list[pa.Array]) -> pa.Array:
    """One column of several blocks, as it was before it was stored."""
    if name == "line":
        return pa.array(np.concatenate([np.cumsum(part.to_numpy(), dtype=np.uint32) for part in parts]))
    if pa.types.is_string(parts[0].type) or pa.types.is_boolean(parts[0].type) or name == "available":
        return pa.concat_arrays(parts)
    return pa.array(np.concatenate([part.to_numpy() for part in parts], dtype=np.int32 if name == "file" else float))
