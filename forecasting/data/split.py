"""Raw files to shards of series on one grid, without ever holding all the rows."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.data.calendar import to_datetime, to_index, to_micros
from forecasting.data.files import RawFile as RawFile
from forecasting.data.files import open_table, unpacked
from forecasting.data.frequency import are_labels, find_calendar, plausible_range
from forecasting.data.grid import Grid as Grid
from forecasting.data.joins import Tables, plan_feeds
from forecasting.data.ledger import Ledger, count_set_aside
from forecasting.data.reporting import breaks_off
from forecasting.data.sample import sample_rows_of
from forecasting.data.series import SeriesList, list_series
from forecasting.data.shards import Window, write_shards
from forecasting.data.spool import Spool
from forecasting.data.survey import survey
from forecasting.errors import DataRefused
from forecasting.pipeline import Pipeline
from forecasting.sections import Source

logger = logging.getLogger(__name__)

SHARD_CELLS = 8_000_000
SAMPLE_ROWS = 200_000
MAX_PERIODS = 6_000_000
MAX_CELLS, MAX_CELLS_PER_ROW = 50_000_000, 200
"""A grid may have this many cells, or this many for each row if that is more."""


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

    @property
    def set_aside_rows(self) -> int:
        return count_set_aside(self.repairs)

    @property
    def observed_until(self) -> datetime:
        return self.grid.observed_until

    @property
    def period(self) -> timedelta:
        return self.grid.period


def split(
    pipeline: Pipeline,
    files: Sequence[Sequence[RawFile]],
    as_of: datetime,
    folder: Path,
    shard_cells: int = SHARD_CELLS,
    sample_rows: int = SAMPLE_ROWS,
) -> Split:
    """Read the files of `source`, then those of each `join`, as they were known at `as_of`. Shards go into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        sources = [
            _tables(pipeline, source, unpacked(delivered, Path(scratch)))
            for source, delivered in zip((pipeline.source, *pipeline.join), files, strict=True)
        ]
        return split_tables(pipeline, sources, as_of, folder, shard_cells, sample_rows)


def _tables(pipeline: Pipeline, source: Source, files: Sequence[RawFile]) -> Tables:
    if not files:
        raise DataRefused("The source holds no data file. Check its address.")
    first = open_table(files[0], source, pipeline.columns)
    return lambda: (open_table(file, source, pipeline.columns) if n else first for n, file in enumerate(files))


def split_tables(
    pipeline: Pipeline,
    sources: Sequence[Tables],
    as_of: datetime,
    folder: Path,
    shard_cells: float,
    sample_rows: int,
    require_future: bool = True,
) -> Split:
    ledger = Ledger()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        feeds = plan_feeds(pipeline, sources)
        spools = [Spool(pipeline, feed, Path(scratch, str(n))) for n, feed in enumerate(feeds)]
        for spool in spools:
            ledger.add(spool.ledger)
            refuse_if_bad(spool.ledger, _rows_read(spool), share=0.5)
        if not spools[0].rows.any():
            raise DataRefused("The data has a header and no rows. Check the source.")
        series = list_series(pipeline, spools[0])
        window = _window(pipeline, spools[0].times, series, to_micros(as_of))
        shards = write_shards(pipeline, spools, series, window, folder, shard_cells, ledger)
        found = survey(pipeline, shards, window, [name for spool in spools for name in spool.categorical])
        grid = found.grid
        if require_future and found.unknown_ahead:
            first, last = grid.times(grid.length + np.array([pipeline.gap, pipeline.reach - 1]))
            raise DataRefused(
                f"The future column '{found.unknown_ahead[0]}' has no value from {first} to {last}. Add rows for "
                f"those times with an empty '{pipeline.target}', or list the column under 'past'."
            )
        sample = sample_rows_of(pipeline, spools[0], series, grid, sample_rows)
    ledger.count("after_origin", found.rows_after_origin)
    shards = [shard for shard, count in zip(shards, found.series, strict=True) if count]
    rows, count = _rows_read(spools[0]), sum(found.series)
    logger.info(
        "Read %s rows: %s series, frequency %s, origin %s", f"{rows:,}", f"{count:,}", grid.frequency, grid.origin
    )
    return Split(grid, shards, count, rows, ledger.repairs, ledger.examples, sample)


def _rows_read(spool: Spool) -> int:
    repairs = spool.ledger.repairs
    return int(spool.rows.sum()) + count_set_aside(repairs) - repairs.get("unreadable_value", 0)


def refuse_if_bad(ledger: Ledger, rows: int, share: float) -> None:
    bad = count_set_aside(ledger.repairs)
    if bad > share * rows:
        examples = ledger.examples
        reason, file, row = examples[examples["reason"] == examples["reason"].mode()[0]].iloc[0]
        cure = {
            "impossible_time": "Check 'time', or set 'date_format' under 'source'.",
            "unreadable_value": "List words for no value under 'missing_values', or set 'decimal' under 'source'.",
            "malformed_row": "Quote the values that hold the separator, or set 'separator' under 'source'.",
        }.get(reason, "Mend the data.")
        raise DataRefused(f"{bad:,} of {rows:,} rows are bad. In {file}, {reason.replace('_', ' ')}: {row}. {cure}")


def _window(pipeline: Pipeline, times: np.ndarray, series: SeriesList, as_of: int) -> Window:
    """The periods from the first value to the last that is finished, within the limits on a grid's size."""
    if not len(times):
        raise DataRefused(f"The column '{pipeline.target}' has no values. Check 'target' and 'missing_values'.")
    too_early = DataRefused(
        f"No period with a value had ended by {to_datetime(as_of)}: the data starts at "
        f"{to_index(times[:1], pipeline.timezone)[0]}. Check the dates, 'timezone' and as_of."
    )
    times = times[times <= as_of]
    if not len(times):
        raise too_early
    low, high = plausible_range(times)
    times = times[(low <= times) & (times <= high)]
    calendar = find_calendar(pipeline, times)
    labels = are_labels(times, calendar)
    snap = labels and not (pipeline.aggregate and pipeline.frequency)
    first, last = calendar.periods(times[[0, -1]], snap).tolist()
    if pipeline.aggregate in ("sum", "count") and not labels and breaks_off(calendar, times):
        last -= 1
    while calendar.bounds(np.array([last]))[1][0] > as_of:
        last -= 1
    length = last - first + 1
    if length < 1:
        raise too_early
    cells = len(series.rows) * (length + pipeline.reach)
    if length > MAX_PERIODS or cells > max(MAX_CELLS, MAX_CELLS_PER_ROW * series.rows.sum()):
        start, end = to_index(times[[0, -1]], pipeline.timezone)
        raise DataRefused(
            f"The grid would have {length:,} periods of {calendar.alias} from {start} to {end}, for "
            f"{len(series.rows):,} series. The limits are {MAX_PERIODS:,} periods, and {MAX_CELLS:,} cells or "
            f"{MAX_CELLS_PER_ROW} for each row. Check the earliest dates, or set a longer 'frequency'."
        )
    return Window(calendar, snap, first, length, (int(low), int(high)), as_of)
