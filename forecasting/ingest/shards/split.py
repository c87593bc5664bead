"""Raw files to shards of series on one grid, without ever holding all the rows."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.what_if import check_scenarios_on_data
from forecasting.errors import DataRefused
from forecasting.ingest.formats.deliveries import Deliveries
from forecasting.ingest.formats.raw_file import RawFile as RawFile
from forecasting.ingest.formats.table import Table
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.parsed.heads import OpenSource
from forecasting.ingest.parsed.open_feeds import OpenFeeds
from forecasting.ingest.repairs import UNPLACED, RepairLog, count_set_aside
from forecasting.ingest.shards.copies import find_copies
from forecasting.ingest.shards.ids import SeriesList, list_series
from forecasting.ingest.shards.placement import TimeRange
from forecasting.ingest.shards.raw_sample import RawRows
from forecasting.ingest.shards.shard_plan import plan_shards
from forecasting.ingest.shards.shard_rows import Shard
from forecasting.ingest.shards.sparse_covariates import find_listings
from forecasting.ingest.shards.survey import survey
from forecasting.ingest.shards.time_range import find_time_range
from forecasting.ingest.side.side_rows import MainData
from forecasting.ingest.side.side_sources import open_side_source, read_side_sources
from forecasting.panel.calendar import to_micros
from forecasting.panel.event_list import EventList
from forecasting.panel.grid import Grid
from forecasting.panel.schema import Schema, SourceFormat
from forecasting.pipeline import Pipeline

logger = logging.getLogger(__name__)

SHARD_CELLS = 8_000_000
SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Split:
    grid: Grid
    shards: list[Shard]
    series: int
    rows: int
    """All rows of the first source, counted as in a long table, with those that were set aside."""
    repairs: dict[str, int]
    set_aside: pd.DataFrame
    """Examples of the bad rows: `reason`, `file` and `row`."""
    sample: pd.DataFrame
    raw_chunks: list[Path]
    """All raw rows, where the pipeline has expectations and the sample is not all."""
    schema: Schema
    """As the data was read. It differs from the known one only where that did not fit."""
    side_tables: dict[str, pa.Table]
    """The checked rows of each side source but `events`, by its role."""


def split(
    pipeline: Pipeline,
    files: Sequence[Deliveries | Sequence[RawFile]],
    as_of: datetime,
    folder: Path,
    shard_cells: int = SHARD_CELLS,
    sample_rows: int = SAMPLE_ROWS,
    require_future: bool = True,
    known: Schema | None = None,
    cache: ParseCache | None = None,
) -> Split:
    """Read the files of each of the pipeline's `sources` as they were known at `as_of`.

    Only those that the `cache` lacks are parsed. Without one all are, and the shards' rows lie in `folder`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    delivered = [each if isinstance(each, Deliveries) else Deliveries.on_disk(each) for each in files]
    sources, side_sources = delivered[: 1 + len(pipeline.join)], delivered[1 + len(pipeline.join) :]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        side = {
            role: open_side_source(pipeline, role, deliveries.raw_files(Path(scratch)), Path(scratch))
            for role, deliveries in zip(pipeline.side_sources, side_sources, strict=True)
        }
        return split_tables(
            pipeline, sources, as_of, folder, shard_cells, sample_rows, require_future, known, side, cache=cache
        )


def split_tables(
    pipeline: Pipeline,
    sources: Sequence[Deliveries],
    as_of: datetime,
    folder: Path,
    shard_cells: float,
    sample_rows: int,
    require_future: bool = True,
    known: Schema | None = None,
    side_sources: Mapping[str, Sequence[Table]] | None = None,
    stored_events: EventList | None = None,
    cache: ParseCache | None = None,
) -> Split:
    """`side_sources` are by role. A fitted model passes its `stored_events`, which those among them continue."""
    repairs, known = RepairLog(), known or Schema()
    opened = OpenFeeds.of(pipeline, sources, known, cache or ParseCache.in_folder(folder))
    feeds = [parser.rows() for parser in opened.parsers]
    for feed_rows in feeds:
        repairs.add(feed_rows.repairs)
        _refuse_if_mostly_bad(feed_rows)
    if not feeds[0].rows.any():
        times = ", ".join(pipeline.time)
        raise DataRefused(
            f"The data is empty: it has a header, and no rows with a time in '{times}'. Check the source."
        )
    series = list_series(pipeline, feeds[0], known, repairs)
    window = find_time_range(pipeline, feeds[0], series, to_micros(as_of), known.calendar)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        copies = find_copies(pipeline, feeds[0], series, window, Path(scratch))
    listings = find_listings(pipeline, feeds, window, known.listings)
    main = _main_data(pipeline, feeds[0], series, window, fitted=stored_events is not None)
    text_columns = [name for feed_rows in feeds for name in feed_rows.categorical]
    if pipeline.scenarios and not main.may_lack_series:
        check_scenarios_on_data(pipeline.scenarios, main.labels, text_columns)
    side = read_side_sources(side_sources or {}, main, stored_events)
    shards = plan_shards(pipeline, feeds, series, window, copies, listings, side.events, shard_cells)
    found = survey(pipeline, shards, window, text_columns, listings, repairs)
    grid = found.grid
    if require_future and found.unknown_ahead:
        raise _lacking_future(pipeline, grid, found.unknown_ahead[0])
    schema = _schema_of(opened.sources, feeds, series, grid)
    raw_rows = RawRows(pipeline, feeds[0], series, grid)
    sample = raw_rows.sample(sample_rows)
    chunks = raw_rows.write_chunks(sample, sample_rows, folder)
    repairs.count("after_origin", found.rows_after_origin)
    shards = [shard for shard, count in zip(shards, found.series, strict=True) if count]
    rows, count = _rows_read(feeds[0]), sum(found.series)
    logger.info(
        "Read %s rows: %s series, frequency %s, origin %s", f"{rows:,}", f"{count:,}", grid.frequency, grid.origin
    )
    return Split(grid, shards, count, rows, repairs.counts, repairs.examples, sample, chunks, schema, side.tables)


def _lacking_future(pipeline: Pipeline, grid: Grid, name: str) -> DataRefused:
    first, last = grid.times(grid.length + np.array([pipeline.gap, pipeline.reach - 1]))
    otherwise = "name the column under 'mask'" if name == pipeline.closed else "list the column under 'past'"
    return DataRefused(
        f"The future column '{name}' has no value from {first} to {last}. Add rows for "
        f"those times with an empty '{pipeline.target_name}', or {otherwise}."
    )


def _main_data(pipeline: Pipeline, main: FeedRows, series: SeriesList, window: TimeRange, fitted: bool) -> MainData:
    return MainData(
        pipeline=pipeline,
        calendar=window.calendar,
        origin=window.first + window.length - 1,
        labels=series.keys,
        static=series.static,
        columns=main.source.head.columns,
        date_order=main.date_orders.get(", ".join(pipeline.time)),
        may_lack_series=fitted,
    )


def _schema_of(sources: Sequence[OpenSource], feeds: Sequence[FeedRows], series: SeriesList, grid: Grid) -> Schema:
    date_orders = {feed_rows.feed.position: feed_rows.date_orders for feed_rows in feeds}
    formats = (
        SourceFormat(encoding=table.encoding, separator=table.separator, date_orders=date_orders.get(position, {}))
        for position, table in enumerate(source.head for source in sources)
    )
    columns = {name: kind for feed_rows in feeds for name, kind in feed_rows.column_types.items()}
    return Schema(
        sources=tuple(formats), columns=columns | series.static_types, calendar=grid.calendar, listings=grid.listings
    )


def _rows_read(feed_rows: FeedRows) -> int:
    """A row counts once, however many targets it has."""
    typed = int(feed_rows.rows.sum()) // max(len(feed_rows.feed.targets), 1)
    return typed + sum(feed_rows.repairs.counts.get(reason, 0) for reason in UNPLACED)


def _refuse_if_mostly_bad(feed_rows: FeedRows) -> None:
    """Such data is misread rather than faulty, and what is left of it would only mislead the checks."""
    bad, rows = count_set_aside(feed_rows.repairs.counts), _rows_read(feed_rows)
    if bad > rows / 2:
        examples = feed_rows.repairs.examples
        reason, file, row = examples[examples["reason"] == examples["reason"].mode()[0]].iloc[0]
        cure = {
            "impossible_time": "Check 'time', or set 'date_format' under 'source'.",
            "unreadable_value": "List words for no value under 'missing_values', or set 'decimal' under 'source'.",
            "malformed_row": "Quote the values that hold the separator, or set 'separator' under 'source'.",
        }.get(reason, "Mend the data.")
        raise DataRefused(f"{bad:,} of {rows:,} rows are bad. In {file}, {reason.replace('_', ' ')}: {row}. {cure}")
