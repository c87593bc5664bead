"""Which files of a source repeat each other's rows, as exports that are sent again or that overlap do."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.layout import plain_batches
from forecasting.ingest.formats.table import Table
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.file_pairs import compare_files
from forecasting.ingest.shards.ids import SeriesList, series_label
from forecasting.ingest.shards.likeness import ROW
from forecasting.ingest.shards.placement import TimeRange
from forecasting.ingest.shards.shard_rows import NO_COPIES
from forecasting.ingest.values.text import as_text, to_codes
from forecasting.panel.calendar import to_index
from forecasting.pipeline import Pipeline

_LOOKS_LIKE_A_TIME = re.compile(r"\d{4}-\d\d|\d+[./]\d+[./]\d+|^(19|20)\d{6}|^1\d{9}")
_CURE = (
    "Under 'source', set 'overlap: replace' if the file with the later name replaces the earlier one where both have "
    "rows, or 'overlap: add' if all their rows count."
)


def find_copies(
    pipeline: Pipeline, feed_rows: FeedRows, series: SeriesList, window: TimeRange, scratch: Path
) -> np.ndarray:
    """For each file, a number that it shares with the files that it repeats, or NO_COPIES. Refuses a near copy."""
    groups = np.full(len(feed_rows.files), NO_COPIES, np.int32)
    # Where rows do not add up, a later poll or revision replaces a row anyway.
    revised = pipeline.aggregate not in ADDITIVE and (pipeline.source.accumulates or feed_rows.feed.available_at)
    if pipeline.source.overlap or len(groups) < 2 or not pipeline.aggregate or revised:
        return groups
    filled = feed_rows.file_rows > 0
    if (feed_rows.file_starts[filled][1:] > feed_rows.file_ends[filled][:-1]).all():  # Each follows the last in time.
        return groups
    files = _contested_rows(feed_rows, series, window, scratch / "contested")
    repeats, restated = compare_files(files, summed=pipeline.aggregate == "sum")
    labels = _unused_values(feed_rows, {file for pair in (*repeats, *restated) for file in pair})
    for (earlier, later), repeat in repeats.items():
        names = feed_rows.files[earlier], feed_rows.files[later]
        if column := _column_that_differs(labels[earlier], labels[later]):
            # A mean, a maximum or a last value stays the same if equal rows count twice.
            harmless = pipeline.aggregate not in ADDITIVE and repeat.corrected is None
            if harmless or not repeat.beyond_chance:
                continue
            raise DataRefused(f"{names[1]} repeats the values of {names[0]}, but with another '{column}'. {_CURE}")
        if (row := repeat.corrected) is not None:
            label = series_label(series.keys[list(pipeline.id)], row["series"])
            raise DataRefused(
                f"{names[0]} and {names[1]} are near copies: most of their rows are the same, but some differ, as for "
                f"{label} at {to_index(np.array([row['time']]), pipeline.timezone)[0]}. {_CURE}"
            )
        joined, kept = (file if groups[file] == NO_COPIES else groups[file] for file in (later, earlier))
        groups[groups == joined] = groups[[earlier, later]] = kept
    for earlier, later in restated:
        names = feed_rows.files[earlier], feed_rows.files[later]
        are_copies = groups[earlier] == groups[later] != NO_COPIES
        if not are_copies and not _column_that_differs(labels[earlier], labels[later]):
            raise DataRefused(
                f"{names[0]} and {names[1]} are near copies: one seems to restate the values of the other, which "
                f"would then count twice. {_CURE}"
            )
    return groups


def _rows_by_file(
    feed_rows: FeedRows, series: SeriesList, as_of: int
) -> Iterator[tuple[int, Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]]]:
    """Each file's number, and in batches the series, times and values of the rows that a run can see."""
    pieces = chain.from_iterable(map(_cut_by_file, feed_rows.as_delivered(["series", "time", "target", "available"])))
    for file, batches in groupby(pieces, lambda batch: batch["file"][0].as_py()):
        yield file, (_seen(batch, series, as_of) for batch in batches)


def _cut_by_file(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    starts = np.flatnonzero(np.diff(batch["file"].to_numpy(), prepend=-1)).tolist()
    return (batch[start:stop] for start, stop in pairwise([*starts, len(batch)]))


def _seen(batch: pa.RecordBatch, series: SeriesList, as_of: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, times = batch["target"].to_numpy(), batch["time"].to_numpy()
    seen = ~np.isnan(values) & (times <= as_of)
    if "available" in batch.column_names:
        seen &= batch["available"].to_numpy() <= as_of
    return series.positions[batch["series"].to_numpy()[seen]], times[seen], values[seen]


def _contested_series(feed_rows: FeedRows, series: SeriesList, as_of: int) -> np.ndarray:
    """(series,): whether a file has a row within the times that the files before it span for that series."""
    contested = np.zeros(len(series.rows), bool)
    first, last = np.full(len(contested), np.iinfo(np.int64).max), np.full(len(contested), np.iinfo(np.int64).min)
    for _, batches in _rows_by_file(feed_rows, series, as_of):
        first_before, last_before = first.copy(), last.copy()
        for owners, times, _ in batches:
            contested[owners[(first_before[owners] <= times) & (times <= last_before[owners])]] = True
            np.minimum.at(first, owners, times)
            np.maximum.at(last, owners, times)
    return contested


def _contested_rows(feed_rows: FeedRows, series: SeriesList, window: TimeRange, path: Path) -> dict[int, np.ndarray]:
    """By file, its ROW array in the order of time, kept on disk at `path`. Empty if no files overlap."""
    if not _contested_series(feed_rows, series, window.as_of).any():
        return {}
    sizes = {}
    with path.open("wb") as spool:
        for file, batches in _rows_by_file(feed_rows, series, window.as_of):
            owners, times, values = map(np.concatenate, zip(*batches, strict=True))
            order = np.argsort(times, kind="stable")
            order = order[(window.plausible[0] <= times[order]) & (times[order] <= window.plausible[1])]
            rows = np.empty(len(order), ROW)
            rows["series"], rows["time"], rows["value"] = owners[order], times[order], values[order]
            distinct, place = np.unique(rows["time"], return_inverse=True)
            periods = window.calendar.periods(distinct, window.snap)
            rows["period"] = (periods - window.first)[place]
            rows["offset"] = (distinct - window.calendar.labels(periods))[place]
            spool.write(rows.tobytes())
            sizes[file] = len(rows)
    parts = np.split(np.asarray(np.memmap(path, ROW, "r")), np.cumsum(list(sizes.values()))[:-1])
    return {file: rows for file, rows in zip(sizes, parts, strict=True) if len(rows)}


def _unused_values(feed_rows: FeedRows, files: set[int]) -> dict[int, dict[str, np.ndarray]]:
    """For these `files`, fingerprints of the values in each column that the pipeline does not use."""
    if not feed_rows.feed.unused or feed_rows.feed.source.accumulates:  # Polls are of one feed.
        return {file: {} for file in files}
    return {file: _distinct_values(table, feed_rows.feed.unused) for file, table in feed_rows.tables(files)}


def _distinct_values(table: Table, columns: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Columns of times are left out: the time of the export differs between copies."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in columns if table.columns.count(name) == 1}
    for batch in plain_batches(table, list(parts), RepairLog()) if parts else ():
        for name, column in batch.items():
            if pa.types.is_nested(column.type):
                continue
            texts = as_text(to_codes(column)[1]).to_numpy(zero_copy_only=False)
            if not _LOOKS_LIKE_A_TIME.search(texts[0]):
                parts[name].append(pd.util.hash_array(texts))
    return {name: np.unique(np.concatenate(values)) for name, values in parts.items() if values}


def _column_that_differs(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> str | None:
    """A column, such as the till or the receipt, in which two files have no value in common."""
    return next((name for name in ours if name in theirs and not np.isin(ours[name], theirs[name]).any()), None)
