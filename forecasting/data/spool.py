"""A feed's rows, typed and written to disk as they are read. Only their series and times stay in memory."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.data.calendar import NEVER
from forecasting.data.columns import Vocabulary, as_text, encode
from forecasting.data.joins import Feed
from forecasting.data.layout import Batch
from forecasting.data.ledger import Ledger
from forecasting.data.numbers import Numbers
from forecasting.data.streams import appending, streams
from forecasting.data.table import Table
from forecasting.data.times import Times
from forecasting.pipeline import Pipeline

COVARIATE, RAW = "covariate:", "raw:"
"""Prefixes for the user's names, beside the columns series, time, target, masked and available."""
_TOTALS = r"(?i)^(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\b"


class Spool:
    """Reads a feed, and reads it again if its end shows that its start was misunderstood."""

    def __init__(self, pipeline: Pipeline, feed: Feed, path: Path) -> None:
        self.feed, self._pipeline, self._path = feed, pipeline, path
        source, sentinels = feed.source, pipeline.missing_values
        self._clocks = {"time": Times(pipeline.time, pipeline.timezone, source.date_format)}
        if feed.available_at:
            self._clocks["available"] = Times([feed.available_at], pipeline.timezone, source.date_format)
        self._numbers = {name: Numbers(name, source.decimal, sentinels, True) for name in feed.covariates}
        if feed.target:
            self._numbers[feed.target] = Numbers(feed.target, source.decimal, sentinels, pipeline.aggregate == "count")
        self._mask = Numbers(pipeline.mask.column, source.decimal, sentinels) if feed.main and pipeline.mask else None
        self._write()
        readers = (*self._clocks.values(), *self._numbers.values(), *filter(None, [self._mask]))
        if not all([reader.settle() for reader in readers]):  # noqa: C419 (every one must settle)
            self._write()

    @property
    def categorical(self) -> list[str]:
        return [name for name in self.feed.covariates if self._numbers[name].reading == "text"]

    def batches(self) -> Iterator[pa.RecordBatch]:
        for stream in streams(self._path):
            yield from stream

    def _write(self) -> None:
        self.ledger = Ledger()
        self.vocabulary = Vocabulary(self.feed.keys)
        self.rows = np.zeros(0, np.int64)
        """How many rows each of the vocabulary's numbers has."""
        self._valued: list[np.ndarray] = [np.empty(0, np.int64)]
        self._repeats: Counter[tuple[int, int]] = Counter()
        self._path.write_bytes(b"")
        batches = (self._typed(table, batch) for table, batch in self.feed.batches(self.ledger))
        if (first := next(batches, None)) is not None:
            with appending(self._path, first.schema, "lz4") as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
        self.times = _distinct(self._valued)
        """The distinct times of the rows that have a target, or in a further source of all rows."""

    def _typed(self, table: Table, batch: Batch) -> pa.RecordBatch:
        pipeline, feed = self._pipeline, self.feed
        codes, times, later = self._clocks["time"].read([batch[name] for name in pipeline.time])
        series = self.vocabulary.number([batch[name] for name in feed.keys], len(codes))
        if (times != later).any():
            codes, times = self._in_order_of_arrival(series, codes, times, later), np.concatenate([times, later])
        columns, unreadable = {}, {}
        for name, numbers in self._numbers.items():
            values, unreadable[name], declared = numbers.read(batch[name], table.semicolons)
            if (infinite := np.isinf(values)).any():
                values = np.where(infinite, np.nan, values)
            self.ledger.count("not_finite", np.count_nonzero(infinite))
            self.ledger.count("missing_values", np.count_nonzero(declared))
            columns["target" if name == feed.target else COVARIATE + name] = values
        if feed.main and pipeline.aggregate == "count":
            columns["target"] = self._counted(batch, columns.get("target", np.ones(len(codes))))
        impossible = (times == NEVER)[codes]
        if feed.available_at:
            stamps, moments, _ = self._clocks["available"].read([batch[feed.available_at]])
            columns["available"] = moments[stamps]
            impossible |= (columns["available"] == NEVER) & ~_blank(batch[feed.available_at])
        if self._mask:
            columns["masked"] = self._masked(self._mask, batch[self._mask.name], table)
        for name in feed.others:
            columns[RAW + name] = as_text(batch[name]) if name in batch else pa.nulls(len(codes), pa.string())

        valued = ~np.isnan(columns["target"]) if feed.main else np.ones(len(codes), bool)
        keep = self._screen(table, batch, impossible, valued, unreadable)
        seen = np.zeros(len(times), bool)
        seen[codes[valued & keep]] = True
        self._valued.append(times[seen])
        if len(self._valued) > 64:
            self._valued = [_distinct(self._valued)]
        self.rows = np.pad(self.rows, (0, len(self.vocabulary) - len(self.rows)))
        self.rows += np.bincount(series[keep], minlength=len(self.rows))
        time = pa.DictionaryArray.from_arrays(codes.astype(np.int32, copy=False), times)
        typed = pa.record_batch({"series": series, "time": time, **columns})
        return typed if keep.all() else typed.filter(keep)

    def _screen(
        self, table: Table, batch: Batch, impossible: np.ndarray, valued: np.ndarray, unreadable: dict[str, np.ndarray]
    ) -> np.ndarray:
        """Which rows stay. Blank lines, footnotes, totals and repeated headers go without counting as bad."""
        pipeline = self._pipeline
        nameless = np.full(len(valued), bool(pipeline.id) and self.feed.main)
        for name in pipeline.id if self.feed.main else ():
            nameless &= _blank(batch[name])
        keep = ~(impossible | nameless)
        if not keep.all():
            names = [name for name in (*pipeline.id, *pipeline.time) if name in batch]
            total = np.logical_or.reduce([_matching(batch[name], _TOTALS) for name in names])
            dated = _matching(batch[pipeline.time[0]], r"^\d+\W?\d*(\W\d+.*)?$") & impossible
            wordy = ~_matching(batch[pipeline.time[0]], r"\d")
            counted = pipeline.aggregate == "count" or not self.feed.main
            note = ~keep & (
                total | np.where(counted, wordy & (nameless | ~_blank(batch[pipeline.time[0]])), ~valued & ~dated)
            )
            self.ledger.count("notes", note.sum())
            self._set_aside("impossible_time", impossible & ~note, table, batch)
            self._set_aside("missing_id", nameless & ~impossible & ~note, table, batch)
        for rows in unreadable.values():
            self._set_aside("unreadable_value", rows & keep, table, batch)
        return keep

    def _set_aside(self, reason: str, rows: np.ndarray, table: Table, batch: Batch) -> None:
        def described(row: int) -> dict[str, str]:
            cells = (f"{name}={column[row].as_py() or ''}"[:80] for name, column in batch.items())
            return {"file": table.name, "row": ", ".join(cells)}

        if rows.any():
            self.ledger.set_aside(reason, np.count_nonzero(rows), map(described, np.flatnonzero(rows)))

    def _counted(self, batch: Batch, values: np.ndarray) -> np.ndarray:
        """A row counts if it has a target, or if there is no such column."""
        absent = np.isnan(values)
        if self.feed.target:
            absent |= _blank(batch[self.feed.target])
        return np.where(absent, np.nan, 1.0)

    def _masked(self, numbers: Numbers, column: pa.Array, table: Table) -> np.ndarray:
        mask = self._pipeline.mask
        assert mask
        if mask.equals is not None:
            wanted = Numbers(mask.column).read(pa.array([mask.equals]))[0][0]
            if np.isnan(wanted):
                codes, values = encode(column)
                return (pc.utf8_lower(as_text(values)).to_numpy(zero_copy_only=False) == mask.equals.lower())[codes]
            return numbers.read(column, table.semicolons)[0] == wanted
        values, unreadable, _ = numbers.read(column, table.semicolons)
        self._set_aside("unreadable_value", unreadable, table, {mask.column: column})
        if mask.above is not None:
            return values > mask.above
        return np.abs(values) > 0 if mask.below is None else values < mask.below

    def _in_order_of_arrival(
        self, series: np.ndarray, codes: np.ndarray, times: np.ndarray, later: np.ndarray
    ) -> np.ndarray:
        """A series' rows at a time that the clocks show twice take the two in turn, as the file runs."""
        steps = np.diff(times[codes[series == series[0]]])
        backwards = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
        codes = codes.copy()
        for row in np.flatnonzero((times != later)[codes])[:: -1 if backwards else 1]:
            key = (series[row], times[codes[row]])
            codes[row] += len(times) * (self._repeats[key] % 2)
            self._repeats[key] += 1
        return codes


def _matching(column: pa.Array, pattern: str) -> np.ndarray:
    codes, values = encode(column)
    return pc.match_substring_regex(as_text(values), pattern).to_numpy(zero_copy_only=False)[codes]


def _blank(column: pa.Array) -> np.ndarray:
    return _matching(column, "^$")


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    times = np.sort(np.concatenate(parts))
    return times[np.diff(times, prepend=times[:1] - 1) > 0]
