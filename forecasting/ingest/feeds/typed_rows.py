"""A feed's rows, typed and written to disk as they are read. Only their series and times stay in memory."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.bad_rows import among, masked_rows, notes_among, set_aside
from forecasting.ingest.feeds.joins import Feed
from forecasting.ingest.feeds.layout import Batch
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.numbers import Numbers
from forecasting.ingest.values.text import Vocabulary, as_text
from forecasting.ingest.values.times import Times
from forecasting.panel.arrow_streams import appending, streams
from forecasting.panel.calendar import NEVER
from forecasting.panel.schema import ColumnType, Schema
from forecasting.pipeline import Pipeline

COVARIATE, RAW = "covariate:", "raw:"
"""Prefixes for the user's names, beside the columns series, time, target, masked, available and file."""


class TypedRows:
    """Reads a feed, and reads it again if its end shows that its start was misunderstood."""

    def __init__(self, pipeline: Pipeline, feed: Feed, path: Path, known: Schema) -> None:
        self.feed, self._pipeline, self._path = feed, pipeline, path

        def numbers(name: str, may_be_text: bool = False) -> Numbers:
            return Numbers(
                name, feed.source_of(name).decimal, pipeline.missing_values, may_be_text, known.columns.get(name)
            )

        def clock(*names: str) -> Times:
            order = known.source(feed.position).date_orders.get(", ".join(names))
            return Times(names, pipeline.timezone, feed.source_of(names[0]).date_format, order, known.calendar)

        self._times = clock(*pipeline.time)
        self._available = clock(feed.available_at) if feed.available_at else None
        self._mask = numbers(pipeline.mask.column) if feed.main and pipeline.mask else None
        self._numbers = {COVARIATE + name: numbers(name, may_be_text=True) for name in feed.covariates}
        if feed.main and pipeline.aggregate != "count":
            self._numbers["target"] = numbers(pipeline.target)
        self._write()
        settled = [
            reader.settle() for reader in (self._times, self._available, self._mask, *self._numbers.values()) if reader
        ]
        if not all(settled):
            self._write()

    @property
    def categorical(self) -> list[str]:
        return [numbers.name for numbers in self._numbers.values() if numbers.holds_text]

    @property
    def column_types(self) -> dict[str, ColumnType]:
        mask = self._pipeline.mask
        threshold = self._mask if mask and mask.equals is None else None
        readers = filter(None, (self._numbers.get("target"), threshold, *self._numbers.values()))
        return {reader.name: kind for reader in readers if (kind := reader.column_type)}

    @property
    def date_orders(self) -> dict[str, str]:
        return {times.name: times.order for times in (self._times, self._available) if times and times.order}

    def batches(self) -> Iterator[pa.RecordBatch]:
        for stream in streams(self._path):
            yield from stream

    def _write(self) -> None:
        self.repairs = RepairLog()
        self.vocabulary = Vocabulary(self.feed.keys)
        self.rows = np.zeros(0, np.int64)
        """How many rows each of the vocabulary's numbers has."""
        self.files: list[str] = []
        """The name of each number in the column `file`."""
        self._valued, self._empty = _TimeSet(), _TimeSet()
        self._repeats: Counter[tuple[int, int]] = Counter()
        self._path.write_bytes(b"")
        batches = self._typed_batches()
        if (first := next(batches, None)) is not None:
            with appending(self._path, first.schema, "lz4") as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
        self.times = self._valued.sorted()
        """The distinct times of the rows that have a target, or in a further source of all rows."""
        self.empty_times = self._empty.sorted()

    def _typed_batches(self) -> Iterator[pa.RecordBatch]:
        previous = None
        for table, batch in self.feed.batches(self.repairs):
            if table is not previous:
                self.files.append(table.name)
            previous = table
            try:
                typed = self._typed(table, batch)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
                kinds = ", ".join(f"'{name}' is {column.type}" for name, column in batch.items())
                raise DataRefused(f"{table.name} has a column that is not text, numbers or times: {kinds}.") from error
            yield typed.append_column("file", pa.repeat(pa.scalar(len(self.files) - 1, pa.int32()), len(typed)))

    def _typed(self, table: Table, batch: Batch) -> pa.RecordBatch:
        pipeline, feed = self._pipeline, self.feed
        codes, times, later = self._times.read([batch[name] for name in pipeline.time], table.name)
        series = self.vocabulary.number([batch[name] for name in feed.keys], len(codes))
        if (times != later).any():
            codes, times = self._in_order_of_arrival(series, codes, times, later), np.concatenate([times, later])
        columns, faults = self._values(table, batch, len(codes))
        timeless = (times == NEVER)[codes]
        if self._available:
            stamps, moments, _ = self._available.read([batch[self._available.name]], table.name)
            columns["available"] = moments[stamps]
            timeless |= (columns["available"] == NEVER) & ~among(batch[self._available.name])
        nameless = np.full(len(codes), feed.main and bool(pipeline.id))
        for name in pipeline.id if feed.main else ():
            nameless &= among(batch[name])

        valued = ~np.isnan(columns["target"]) if feed.main else np.ones(len(codes), bool)
        keep = ~(timeless | nameless)
        if not keep.all():
            notes = notes_among(~keep, valued if feed.target else None, batch, pipeline)
            self.repairs.count("notes", notes.sum())
            set_aside(self.repairs, "impossible_time", timeless & ~notes, table.name, batch)
            set_aside(self.repairs, "missing_id", nameless & ~timeless & ~notes, table.name, batch)
        for reason, rows in faults.items():
            set_aside(self.repairs, reason, rows & keep, table.name, batch)

        self._valued.add(times, codes[keep & valued])
        self._empty.add(times, codes[keep & ~valued])
        self.rows = np.pad(self.rows, (0, len(self.vocabulary) - len(self.rows)))
        self.rows += np.bincount(series[keep], minlength=len(self.rows))
        time = pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), times)
        typed = pa.record_batch({"series": series, "time": time, **columns})
        return typed if keep.all() else typed.filter(keep)

    def _values(self, table: Table, batch: Batch, rows: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The columns other than series and times; and by reason, the rows that lose a value."""
        pipeline, feed = self._pipeline, self.feed
        columns, faults = {}, {reason: np.zeros(rows, bool) for reason in ("unreadable_value", "not_finite")}
        for key, numbers in self._numbers.items():
            values, unreadable, declared = numbers.read(batch[numbers.name], table.decimal_commas)
            infinite = np.isinf(values)
            columns[key] = np.where(infinite, np.nan, values) if infinite.any() else values
            faults["unreadable_value"] |= unreadable
            faults["not_finite"] |= infinite
            self.repairs.count("missing_values", np.count_nonzero(declared))
        if feed.main and pipeline.aggregate == "count":
            empty = among(batch[feed.target], ("", *pipeline.missing_values)) if feed.target else np.zeros(rows, bool)
            columns["target"] = np.where(empty, np.nan, 1.0)
        if self._mask and pipeline.mask:
            columns["masked"], unreadable = masked_rows(
                pipeline.mask, self._mask, batch[self._mask.name], table.decimal_commas
            )
            faults["unreadable_value"] |= unreadable
        for name in feed.others:
            columns[RAW + name] = as_text(batch[name]) if name in batch else pa.nulls(rows, pa.string())
        return columns, faults

    def _in_order_of_arrival(
        self, series: np.ndarray, codes: np.ndarray, times: np.ndarray, later: np.ndarray
    ) -> np.ndarray:
        """A series' rows at a time that the clocks show twice take the two in turn, as the file runs."""
        steps = np.sign(np.diff(times[codes[series == series[0]]]))
        codes = codes.copy()
        for row in np.flatnonzero((times != later)[codes])[:: -1 if steps.sum() < 0 else 1]:
            key = (series[row], times[codes[row]])
            codes[row] += len(times) * (self._repeats[key] % 2)
            self._repeats[key] += 1
        return codes


class _TimeSet:
    def __init__(self) -> None:
        self._parts = [np.empty(0, np.int64)]

    def add(self, times: np.ndarray, codes: np.ndarray) -> None:
        seen = np.zeros(len(times), bool)
        seen[codes] = True
        self._parts.append(times[seen])
        if len(self._parts) > 64 and sum(map(len, self._parts)) > 2 * len(self._parts[0]):
            self._parts = [self.sorted()]

    def sorted(self) -> np.ndarray:
        times = np.sort(np.concatenate(self._parts))
        return times[np.diff(times, prepend=times[:1] - 1) > 0]
