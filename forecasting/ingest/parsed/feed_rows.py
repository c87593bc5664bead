"""A feed's typed rows, which lie in packs. Only their series and times are in memory."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.feeds.joins import Feed
from forecasting.ingest.feeds.typed_rows import RowTyper
from forecasting.ingest.formats.table import Table
from forecasting.ingest.parsed.chunks import StoredRows, distinct, read_blocks, read_totals
from forecasting.ingest.parsed.heads import OpenSource
from forecasting.ingest.parsed.inventory import FeedFiles, Holding
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.text import Vocabulary
from forecasting.panel.arrow_streams import appending, streams

_SORTED_AT_ONCE = 4_000_000


class FeedRows:
    """All files of the `holdings` count."""

    def __init__(
        self,
        feed: Feed,
        source: OpenSource,
        files: FeedFiles,
        holdings: Sequence[Holding],
        typer: RowTyper,
        repairs: RepairLog,
    ) -> None:
        self.feed, self.source, self.repairs = feed, source, repairs
        self.holdings = sorted(holdings, key=lambda holding: holding.first_file)
        self.categorical, self.column_types, self.date_orders = typer.categorical, typer.column_types, typer.date_orders
        self.files, self._places = files.names, files.places
        self.file_rows, self.file_starts, self.file_ends = map(self._by_file, ("rows", "start", "end"))

        found, rows = Vocabulary(feed.keys, pa.array([], pa.string())), np.zeros(0, np.int64)
        times, empty_times = list[np.ndarray](), list[np.ndarray]()
        for pack, _ in holdings:
            for chunk in pack.chunks:
                totals = read_totals(source.cache.shelf, pack.name, chunk)
                numbers = found.number_keys(totals.keys)
                rows = np.pad(rows, (0, len(found) - len(rows)))
                rows[numbers] += totals.counts
                times, empty_times = _gathered(times, totals.times), _gathered(empty_times, totals.empty_times)
        order = pc.sort_indices(found.keys).to_numpy()
        self.vocabulary = Vocabulary(feed.keys, found.keys.take(order))
        """In the order of its keys, which does not depend on the packs."""
        self.rows = rows[order]
        """How many rows each of the vocabulary's numbers has."""
        self.times = distinct(times)
        """The distinct times of the rows that have a target, or in a further source of all rows."""
        self.empty_times = distinct(empty_times)

    def _by_file(self, column: str) -> np.ndarray:
        values = np.zeros(len(self.files), np.int64)
        for pack, numbers in self.holdings:
            values[numbers] = pack.contents.files[column].to_numpy()
        return values

    def _chunks(self, columns: Collection[str]) -> Iterator[tuple[StoredRows, np.ndarray]]:
        """The rows of each chunk, and the feed's number for each file of its pack."""
        for pack, numbers in self.holdings:
            for chunk in pack.chunks:
                parts = [block.part for block in chunk.blocks]
                yield read_blocks(self.source.cache.shelf, pack.name, parts, columns), numbers

    def _as_batch(self, rows: StoredRows, columns: Collection[str], chosen: np.ndarray | None = None) -> pa.RecordBatch:
        """All of the `rows`, or those at the positions `chosen`."""
        batch = {name: values if chosen is None else values.take(chosen) for name, values in rows.columns.items()}
        if "series" in columns and chosen is None:
            batch["series"] = np.repeat(self.vocabulary.number_keys(rows.keys, grow=False), rows.counts)
        elif "series" in columns and chosen is not None:
            keys = rows.keys.take(np.searchsorted(np.cumsum(rows.counts), chosen, "right"))
            batch["series"] = self.vocabulary.number_keys(keys, grow=False)
        if "time" in columns:
            batch["time"] = rows.times[rows.codes if chosen is None else rows.codes[chosen]]
        return pa.record_batch(batch)

    def batches(self, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        """Those of these `columns` that the feed has, in no order. A `series` is a number in the vocabulary."""
        return (self._as_batch(rows, columns) for rows, _ in self._chunks(columns))

    def _with_positions(
        self, columns: Collection[str], is_taken: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Rows with their `position` among all that were delivered, and their `file` as a place in `files`."""
        first_rows = np.cumsum(self.file_rows) - self.file_rows
        for rows, numbers in self._chunks({*columns, "file", "line"}):
            files, lines = (rows.columns.pop(name).to_numpy() for name in ("file", "line"))
            positions = first_rows[numbers].take(files) + lines
            chosen = np.flatnonzero(is_taken(positions)) if is_taken else None
            files, positions = (files, positions) if chosen is None else (files[chosen], positions[chosen])
            batch = self._as_batch(rows, columns, chosen)
            yield batch.append_column("file", pa.array(numbers[files])).append_column("position", pa.array(positions))

    def picked(self, columns: Collection[str], is_taken: Callable[[np.ndarray], np.ndarray]) -> pa.RecordBatch:
        """The rows whose position `is_taken`, in the order of delivery."""
        return _by_position(list(self._with_positions(columns, is_taken)))

    def as_delivered(self, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        """All rows in the order of delivery, each with its `file`. They are sorted on disk, a stretch at a time."""
        with TemporaryDirectory(dir=self.source.cache.scratch) as folder:
            # The rows that one row of several targets has become stay together.
            at_once = _SORTED_AT_ONCE - _SORTED_AT_ONCE % max(len(self.feed.targets), 1)
            paths = [Path(folder, str(n)) for n in range(-(-int(self.rows.sum()) // at_once))]
            for batch in self._with_positions(columns):
                stretches = batch["position"].to_numpy() // at_once
                for stretch in np.flatnonzero(np.bincount(stretches)):
                    with appending(paths[stretch], batch.schema, "lz4") as writer:
                        writer.write_batch(batch.filter(stretches == stretch))
            for path in paths:
                yield _by_position([batch for stream in streams(path) for batch in stream])

    def tables(self, files: Collection[int]) -> Iterator[tuple[int, Table]]:
        """Some of the `files`, opened again."""
        source, wanted = self.source, dict[int, list[int]]()
        for file in sorted(files):
            wanted.setdefault(self._places[file][0], []).append(file)
        opened = source.deliveries.members(list(wanted), source.cache.scratch)
        for members, own_files in zip(opened, wanted.values(), strict=True):
            for file in own_files:
                yield file, members[self._places[file][1]].open(source.source, source.wanted, source.known)


def _by_position(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = pa.concat_batches(batches)
    return rows.take(np.argsort(rows["position"].to_numpy()))


def _gathered(parts: list[np.ndarray], more: np.ndarray) -> list[np.ndarray]:
    """Repeats are dropped only when the parts have doubled, so that all the sorting costs about one sort."""
    parts = [*parts, more]
    return [distinct(parts)] if sum(map(len, parts)) > 2 * len(parts[0]) else parts
