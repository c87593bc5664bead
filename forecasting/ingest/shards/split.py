"""Raw files to shards of series on one grid, without ever holding all the rows."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.sections import Source
from forecasting.config.what_if import check_scenarios_on_data
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.joins import Tables, plan_feeds
from forecasting.ingest.feeds.side_rows import MainData
from forecasting.ingest.feeds.side_sources import open_side_source, read_side_sources
from forecasting.ingest.feeds.typed_rows import TypedRows
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.raw_file import RawFile as RawFile
from forecasting.ingest.formats.table import Table
from forecasting.ingest.repairs import UNPLACED, RepairLog, count_set_aside
from forecasting.ingest.shards.copies import find_copies
from forecasting.ingest.shards.ids import SeriesList, list_series
from forecasting.ingest.shards.raw_sample import RawRows
from forecasting.ingest.shards.shard_file import TimeRange, write_shards
from forecasting.ingest.shards.sparse_covariates import find_listings
from forecasting.ingest.shards.survey import survey
from forecasting.ingest.shards.time_range import find_time_range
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
    shards: list[Path]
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
    files: Sequence[Sequence[RawFile]],
    as_of: datetime,
    folder: Path,
    shard_cells: int = SHARD_CELLS,
    sample_rows: int = SAMPLE_ROWS,
    require_future: bool = True,
    known: Schema | None = None,
) -> Split:
    """Read the files of each of the pipeline's `sources` as they were known at `as_of`. Shards go into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    known = known or Schema()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        sources = [
            _tables(pipeline, source, unpacked(delivered, Path(scratch), pipeline.columns), known.source(position))
            for position, (source, delivered) in enumerate(zip((pipeline.source, *pipeline.join), files, strict=False))
        ]
        side_files = zip(pipeline.side_sources, files[len(sources) :], strict=True)
        side = {role: open_side_source(pipeline, role, delivered, Path(scratch)) for role, delivered in side_files}
        return split_tables(pipeline, sources, as_of, folder, shard_cells, sample_rows, require_future, known, side)


def _tables(pipeline: Pipeline, source: Source, files: Sequence[RawFile], known: SourceFormat) -> Tables:
    """A file without any column, such as an empty JSON list, has nothing to add."""
    opened = partial(open_table, source=source, wanted=pipeline.columns, known=known)
    for position in range(len(files)):
        if (first := opened(files[position])).columns:
            break
    else:
        raise DataRefused("The source is empty: it holds no data file with rows. Check it.")

    def tables() -> Iterator[Table]:
        yield first
        yield from (table for file in files[position + 1 :] if (table := opened(file)).columns)

    return tables


def split_tables(
    pipeline: Pipeline,
    sources: Sequence[Tables],
    as_of: datetime,
    folder: Path,
    shard_cells: float,
    sample_rows: int,
    require_future: bool = True,
    known: Schema | None = None,
    side_sources: Mapping[str, Sequence[Table]] | None = None,
    stored_events: EventList | None = None,
) -> Split:
    """`side_sources` are by role. A fitted model passes its `stored_events`, which those among them continue."""
    repairs, known = RepairLog(), known or Schema()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        feeds = plan_feeds(pipeline, sources)
        feeds_rows = [TypedRows(pipeline, feed, Path(scratch, str(n)), known) for n, feed in enumerate(feeds)]
        for typed_rows in feeds_rows:
            repairs.add(typed_rows.repairs)
            _refuse_if_mostly_bad(typed_rows)
        if not feeds_rows[0].rows.any():
            times = ", ".join(pipeline.time)
            raise DataRefused(
                f"The data is empty: it has a header, and no rows with a time in '{times}'. Check the source."
            )
        series = list_series(pipeline, feeds_rows[0], known, repairs)
        window = find_time_range(pipeline, feeds_rows[0], series, to_micros(as_of), known.calendar)
        copies = find_copies(pipeline, feeds_rows[0], series, window, Path(scratch))
        listings = find_listings(pipeline, feeds_rows, window, known.listings)
        main = _main_data(pipeline, feeds_rows[0], series, window, fitted=stored_events is not None)
        text_columns = [name for typed_rows in feeds_rows for name in typed_rows.categorical]
        if pipeline.scenarios and not main.may_lack_series:
            check_scenarios_on_data(pipeline.scenarios, main.labels, text_columns)
        side = read_side_sources(side_sources or {}, main, stored_events)
        shards = write_shards(
            pipeline, feeds_rows, series, window, copies, listings, side.events, folder, shard_cells, repairs
        )
        found = survey(pipeline, shards, window, text_columns, listings)
        grid = found.grid
        if require_future and found.unknown_ahead:
            first, last = grid.times(grid.length + np.array([pipeline.gap, pipeline.reach - 1]))
            name = found.unknown_ahead[0]
            otherwise = "name the column under 'mask'" if name == pipeline.closed else "list the column under 'past'"
            raise DataRefused(
                f"The future column '{name}' has no value from {first} to {last}. Add rows for "
                f"those times with an empty '{pipeline.target}', or {otherwise}."
            )
        schema = _schema_of(sources, feeds_rows, series, grid)
        raw_rows = RawRows(pipeline, feeds_rows[0], series, grid)
        sample = raw_rows.sample(sample_rows)
        chunks = raw_rows.write_chunks(sample, sample_rows, folder)
    repairs.count("after_origin", found.rows_after_origin)
    shards = [shard for shard, count in zip(shards, found.series, strict=True) if count]
    rows, count = _rows_read(feeds_rows[0]), sum(found.series)
    logger.info(
        "Read %s rows: %s series, frequency %s, origin %s", f"{rows:,}", f"{count:,}", grid.frequency, grid.origin
    )
    return Split(grid, shards, count, rows, repairs.counts, repairs.examples, sample, chunks, schema, side.tables)


def _main_data(pipeline: Pipeline, main: TypedRows, series: SeriesList, window: TimeRange, fitted: bool) -> MainData:
    return MainData(
        pipeline=pipeline,
        calendar=window.calendar,
        origin=window.first + window.length - 1,
        labels=series.keys,
        static=series.static,
        columns=next(main.feed.tables()).columns,
        date_order=main.date_orders.get(", ".join(pipeline.time)),
        may_lack_series=fitted,
    )


def _schema_of(sources: Sequence[Tables], feeds: Sequence[TypedRows], series: SeriesList, grid: Grid) -> Schema:
    date_orders = {typed_rows.feed.position: typed_rows.date_orders for typed_rows in feeds}
    formats = (
        SourceFormat(encoding=table.encoding, separator=table.separator, date_orders=date_orders.get(position, {}))
        for position, table in enumerate(next(tables()) for tables in sources)
    )
    columns = {name: kind for typed_rows in feeds for name, kind in typed_rows.column_types.items()}
    return Schema(
        sources=tuple(formats), columns=columns | series.static_types, calendar=grid.calendar, listings=grid.listings
    )


def _rows_read(typed_rows: TypedRows) -> int:
    return int(typed_rows.rows.sum()) + sum(typed_rows.repairs.counts.get(reason, 0) for reason in UNPLACED)


def _refuse_if_mostly_bad(typed_rows: TypedRows) -> None:
    """Such data is misread rather than faulty, and what is left of it would only mislead the checks."""
    bad, rows = count_set_aside(typed_rows.repairs.counts), _rows_read(typed_rows)
    if bad > rows / 2:
        examples = typed_rows.repairs.examples
        reason, file, row = examples[examples["reason"] == examples["reason"].mode()[0]].iloc[0]
        cure = {
            "impossible_time": "Check 'time', or set 'date_format' under 'source'.",
            "unreadable_value": "List words for no value under 'missing_values', or set 'decimal' under 'source'.",
            "malformed_row": "Quote the values that hold the separator, or set 'separator' under 'source'.",
        }.get(reason, "Mend the data.")
        raise DataRefused(f"{bad:,} of {rows:,} rows are bad. In {file}, {reason.replace('_', ' ')}: {row}. {cure}")
