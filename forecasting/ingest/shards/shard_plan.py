"""Divide the series among shards, and find each shard's rows in the packs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.shards.ids import SeriesList
from forecasting.ingest.shards.placement import Placement, TimeRange
from forecasting.ingest.shards.shard_rows import ID, KEY, LABEL, NO_COPIES, STATIC, Extent, FeedPlan, FeedShare, Shard
from forecasting.ingest.values.text import from_cells
from forecasting.panel.event_list import EventList
from forecasting.panel.grid import Listing
from forecasting.pipeline import Pipeline

SHARD_SERIES = 50_000
"""A series has ids, features and rows of forecast however short it is, so a shard holds no more than these."""


def plan_shards(
    pipeline: Pipeline,
    feeds: Sequence[FeedRows],
    series: SeriesList,
    window: TimeRange,
    copies: np.ndarray,
    listings: dict[str, Listing],
    events: EventList,
    shard_cells: float,
) -> list[Shard]:
    """Contiguous ranges of the series, of even size and at most about `shard_cells` cells or rows.

    `copies` has a number for each file of the first source, which is the same for files that repeat each other.
    """
    ranges = _ranges(series.rows, window.length + pipeline.reach, shard_cells)
    joined = [_joined_keys(feed_rows, series, window, pipeline.reach, listings) for feed_rows in feeds[1:]]
    table = pa.table(
        {ID + name: from_cells(series.keys[name]) for name in pipeline.id}
        | {STATIC + name: from_cells(series.static[name]) for name in pipeline.static}
        | {KEY + str(n): numbers for n, numbers in enumerate([np.arange(len(series.rows), dtype=np.int32), *joined])}
        | {LABEL + name: from_cells(series.keys[name]) for name in pipeline.labels if name not in pipeline.id}
    )
    planners = [_FeedPlanner(pipeline, feed_rows, series, window, copies, listings) for feed_rows in feeds]
    shards = []
    for start, stop in ranges:
        own = np.flatnonzero((start <= series.positions) & (series.positions < stop))
        shares = [planners[0].share(own, series.positions[own] - start)]
        for planner, numbers in zip(planners[1:], joined, strict=True):
            own = np.setdiff1d(numbers[start:stop], [-1])  # A joined row serves every shard that has its key.
            shares.append(planner.share(own, own))
        shards.append(Shard(table[start:stop], events, shares, feeds[0].source.cache.shelf))
    return shards


def _ranges(rows: np.ndarray, periods: int, shard_cells: float) -> list[tuple[int, int]]:
    if np.isinf(shard_cells):
        return [(0, len(rows))]
    load = np.cumsum(np.maximum(rows, max(periods, shard_cells // SHARD_SERIES)))
    shard_of = (load - 1) * np.ceil(load[-1] / shard_cells) // load[-1]
    return list(pairwise([0, *(np.flatnonzero(np.diff(shard_of)) + 1).tolist(), len(rows)]))


def _joined_keys(
    feed_rows: FeedRows, series: SeriesList, window: TimeRange, reach: int, listings: dict[str, Listing]
) -> np.ndarray:
    """(series,): the number of each in the feed's vocabulary, or -1."""
    columns = [from_cells(series.keys[name]) for name in feed_rows.feed.keys]
    numbers = feed_rows.vocabulary.number(columns, len(series.keys), grow=False)
    start, end = window.calendar.bounds(np.array([window.first, window.first + window.length + reach]))
    lasting = "changes" in map(listings.get, feed_rows.feed.covariates)
    if (numbers < 0).all() or not (((start[0] <= feed_rows.times) | lasting) & (feed_rows.times < end[1])).any():
        raise DataRefused(
            f"The source of '{feed_rows.feed.covariates[0]}' has no row for any series and period of the first. "
            f"Check its times{''.join(f', and how it spells {key}' for key in feed_rows.feed.keys)}."
        )
    return numbers


class _FeedPlanner:
    """Holds what the shares of one feed have in common."""

    def __init__(
        self,
        pipeline: Pipeline,
        feed_rows: FeedRows,
        series: SeriesList,
        window: TimeRange,
        copies: np.ndarray,
        listings: dict[str, Listing],
    ) -> None:
        self._rows, feed, source = feed_rows, feed_rows.feed, feed_rows.feed.source
        files = np.concatenate([numbers for _, numbers in feed_rows.holdings])
        # A series has several keys where some of its rows lack a static value, and a pack sorts by key first.
        as_delivered = (np.diff(files) > 0).all() and len(feed_rows.vocabulary) == len(series.rows)
        self._plan = FeedPlan(
            placement=Placement.of(feed_rows, window, listings),
            columns=("target", "masked", "available", *(COVARIATE + name for name in feed.covariates)),
            extents=(),
            later_file_wins=source.overlap == "replace" or (source.accumulates and source.overlap is None),
            has_copies=bool(feed.main and (copies != NO_COPIES).any() and not source.accumulates),
            must_sort=bool(feed.main and pipeline.aggregate and not as_delivered),
        )
        files = files if self._plan.needs_files else files[:0]
        of_files = copies[files] if feed.main else np.full(len(files), NO_COPIES, np.int32)
        self._files = pa.table({"step": np.diff(files, prepend=0), "copies": of_files})

    def share(self, numbers: np.ndarray, series: np.ndarray) -> FeedShare:
        """The rows with these ascending `numbers` of the vocabulary, which get these `series`."""
        keys = pa.table({"key": self._rows.vocabulary.keys.take(numbers), "series": series.astype(np.int32)})
        extents = tuple(self._extents(keys["key"][0].as_py(), keys["key"][-1].as_py())) if len(keys) else ()
        if not extents:  # Any block will do to give the columns, with no rows.
            pack = next(pack for pack, _ in self._rows.holdings if pack.chunks)
            extents = (Extent(pack.name, 0, [pack.chunks[0].blocks[0].part]),)
        return FeedShare(self._plan.model_copy(update={"extents": extents}), keys, self._files)

    def _extents(self, first_key: str, last_key: str) -> Iterator[Extent]:
        first_file = 0
        for pack, files in self._rows.holdings:
            for _, blocks in pack.chunks:
                start = bisect_left(blocks, first_key, key=lambda block: block.last_key)
                stop = bisect_right(blocks, last_key, key=lambda block: block.first_key)
                if start < stop:
                    yield Extent(pack.name, first_file, [block.part for block in blocks[start:stop]])
            first_file += len(files)
