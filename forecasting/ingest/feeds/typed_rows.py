"""One table's rows, typed. They depend on that table and on the readers' choices, and on no other file."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.bad_rows import among, masked_rows, notes_among, set_aside
from forecasting.ingest.feeds.joins import Feed
from forecasting.ingest.feeds.layout import Batch
from forecasting.ingest.feeds.row_owners import OwnerReader
from forecasting.ingest.formats.raw_file import refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.values.column_evidence import ColumnEvidence, ColumnReader
from forecasting.ingest.values.numbers import Numbers
from forecasting.ingest.values.text import as_text, joined_keys
from forecasting.ingest.values.times import Times
from forecasting.panel.calendar import NEVER
from forecasting.panel.schema import ColumnType, Schema
from forecasting.pipeline import Pipeline

COVARIATE, RAW = "covariate:", "raw:"
"""Prefixes for the user's names, beside the columns series, time, target, masked and available."""
WHOLE_FILE = ""
"""In place of a reader's name, for evidence that is about no one column."""

DoubleTime = tuple[str, int]
"""The key of a series, and the earlier of two times that the clocks show alike."""


@dataclass
class FileFindings:
    """All that reading a file yields but its rows."""

    second_turn: Collection[DoubleTime] = ()
    """Given beforehand: where earlier files had an odd number of rows, so that this one starts with the later time."""
    repairs: RepairLog = field(default_factory=RepairLog)
    evidence: dict[str, ColumnEvidence] = field(default_factory=lambda: {WHOLE_FILE: ColumnEvidence()})
    """By reader."""
    double_times: Counter[DoubleTime] = field(default_factory=Counter)


class RowTyper:
    """The readers of a feed's columns."""

    def __init__(self, pipeline: Pipeline, feed: Feed, known: Schema) -> None:
        self._pipeline, self._feed, self._owners = pipeline, feed, OwnerReader()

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
        self._targets = ["target", *(f"target {n}" for n in range(1, len(feed.targets)))] if feed.main else []
        """The typed column of each target. `_row_for_each_target` makes one of them."""
        if feed.main and pipeline.aggregate != "count":
            self._numbers |= dict(zip(self._targets, map(numbers, feed.targets), strict=True))
        readers = {"time": self._times, "available": self._available, "masked": self._mask} | self._numbers
        self.readers: dict[str, ColumnReader] = {column: reader for column, reader in readers.items() if reader}

    @property
    def categorical(self) -> list[str]:
        return [numbers.name for numbers in self._numbers.values() if numbers.holds_text]

    @property
    def column_types(self) -> dict[str, ColumnType]:
        mask = self._pipeline.mask
        threshold = self._mask if mask and mask.equals is None else None
        readers = filter(None, (*map(self._numbers.get, self._targets), threshold, *self._numbers.values()))
        return {reader.name: kind for reader in readers if (kind := reader.column_type)}

    @property
    def date_orders(self) -> dict[str, str]:
        return {times.name: times.order for times in (self._times, self._available) if times and times.order}

    def read(self, table: Table, findings: FileFindings) -> Iterator[pa.RecordBatch]:
        """The rows that have a time and a series. The column `series` holds `joined_keys`, as a dictionary."""
        for column, reader in self.readers.items():
            findings.evidence[column] = reader.evidence = ColumnEvidence()
        for batch in self._batches(table, findings):
            try:
                typed = self._typed(table, batch, findings)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
                kinds = ", ".join(f"'{name}' is {column.type}" for name, column in batch.items())
                raise DataRefused(f"{table.name} has a column that is not text, numbers or times: {kinds}.") from error
            yield typed

    def _batches(self, table: Table, findings: FileFindings) -> Iterator[Batch]:
        with refusing_damage(table.name):
            for batch in self._feed.batches(table, findings.repairs):
                for number, lookup in enumerate(self._feed.row_lookups):
                    columns, matched = lookup.columns_for([batch[key] for key in lookup.keys])
                    findings.evidence[WHOLE_FILE].note("matched", str(number), matched)
                    batch |= columns
                yield batch

    def _typed(self, table: Table, batch: Batch, findings: FileFindings) -> pa.RecordBatch:
        pipeline, feed, repairs = self._pipeline, self._feed, findings.repairs
        codes, distinct_times, later = self._times.read([batch[name] for name in pipeline.time], table.name)
        rows, times = len(codes), distinct_times[codes]
        keys, ids = pipeline.in_data(feed.keys), pipeline.in_data(pipeline.id)
        series, texts = self._owners.read([batch[key] for key in keys], rows)
        if (distinct_times != later).any():
            times = _in_order_of_arrival(series, times, later[codes], findings)
        columns, faults = self._values(table, batch, rows, repairs)
        timeless = times == NEVER
        if self._available:
            stamps, moments, _ = self._available.read([batch[self._available.name]], table.name)
            columns["available"] = moments[stamps]
            timeless |= (columns["available"] == NEVER) & ~among(batch[self._available.name])
        nameless = np.zeros(rows, bool)
        if feed.main and ids:  # The ids come first among the keys.
            blank = [pc.binary_length(text).to_numpy() == 0 for text in texts[: len(ids)]]
            nameless = np.logical_and.reduce(blank)[series.indices.to_numpy()]

        keep = ~(timeless | nameless)
        if not keep.all():
            valued = np.logical_or.reduce([~np.isnan(columns[key]) for key in self._targets])
            notes = notes_among(~keep, valued if feed.targets else None, batch, pipeline)
            repairs.count("notes", notes.sum())
            set_aside(repairs, "impossible_time", timeless & ~notes, table.name, batch)
            set_aside(repairs, "missing_id", nameless & ~timeless & ~notes, table.name, batch)
        for reason, faulty in faults.items():
            set_aside(repairs, reason, faulty & keep, table.name, batch)
        typed = pa.record_batch({"series": series, "time": times, **columns})
        typed = typed if keep.all() else typed.filter(keep)
        return self._row_for_each_target(typed, texts) if len(feed.targets) > 1 else typed

    def _row_for_each_target(self, typed: pa.RecordBatch, texts: list[pa.Array]) -> pa.RecordBatch:
        """Each row once for each target in turn, whose name joins the `texts` of its series' keys."""
        count, distinct = len(self._targets), len(typed["series"].dictionary)
        texts = [text.take(np.arange(distinct).repeat(count)) for text in texts]
        names = pa.array(self._feed.targets, texts[0].type if texts else pa.string())
        texts.insert(self._feed.keys.index(TARGET_COLUMN), names.take(np.tile(np.arange(count), distinct)))
        owners = typed["series"].indices.to_numpy()[:, None] * count + np.arange(count, dtype=np.int32)
        rows = typed.drop_columns(self._targets[1:]).take(np.arange(len(typed)).repeat(count))
        own = {
            "series": pa.DictionaryArray.from_arrays(owners.ravel(), joined_keys(texts), safe=False),
            "target": np.column_stack([typed[key].to_numpy() for key in self._targets]).ravel(),
        }
        return pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | own)

    def _values(
        self, table: Table, batch: Batch, rows: int, repairs: RepairLog
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The columns other than series and times; and by reason, the rows that lose a value."""
        pipeline, feed = self._pipeline, self._feed
        columns, faults = {}, {reason: np.zeros(rows, bool) for reason in ("unreadable_value", "not_finite")}
        for key, numbers in self._numbers.items():
            values, unreadable, declared = numbers.read(batch[numbers.name], table.decimal_commas)
            infinite = np.isinf(values)
            columns[key] = np.where(infinite, np.nan, values) if infinite.any() else values
            faults["unreadable_value"] |= unreadable
            faults["not_finite"] |= infinite
            repairs.count("missing_values", np.count_nonzero(declared))
        if feed.main and pipeline.aggregate == "count":
            blanks = ("", *pipeline.missing_values)
            empty = among(batch[feed.targets[0]], blanks) if feed.targets else np.zeros(rows, bool)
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
    series: pa.DictionaryArray, earlier: np.ndarray, later: np.ndarray, findings: FileFindings
) -> np.ndarray:
    """Each row's time. A series' rows at a time that the clocks show twice take the two in turn, as the file runs."""
    keys, owners = series.dictionary, series.indices.to_numpy()
    of_first_series = pc.equal(keys, keys[int(owners[0])]).to_numpy(zero_copy_only=False)[owners]
    runs_backward = np.sign(np.diff(earlier[of_first_series])).sum() < 0
    rows, times = np.flatnonzero(earlier != later)[:: -1 if runs_backward else 1], earlier.copy()
    doubles = zip(keys.take(owners[rows]).to_pylist(), earlier[rows].tolist(), strict=True)
    for row, double in zip(rows, doubles, strict=True):
        if (findings.double_times[double] + (double in findings.second_turn)) % 2:
            times[row] = later[row]
        findings.double_times[double] += 1
    return times
