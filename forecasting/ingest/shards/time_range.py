"""The calendar of a feed, and the periods of it that a run can use."""

import numpy as np

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile as RawFile
from forecasting.ingest.grid.frequency import (
    are_labels,
    find_calendar,
    on_weekends,
    plausible_range,
    without_stray_weekends,
)
from forecasting.ingest.grid.origin import breaks_off
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.ids import SeriesList
from forecasting.ingest.shards.placement import TimeRange
from forecasting.panel.calendar import WEEK, Calendar, to_datetime, to_index
from forecasting.pipeline import Pipeline

MAX_PERIODS = 12_000_000
MAX_CELLS, MAX_CELLS_PER_ROW = 50_000_000, 200
"""A grid may have this many cells, or this many for each row if that is more."""


def find_time_range(
    pipeline: Pipeline, feed_rows: FeedRows, series: SeriesList, as_of: int, known: Calendar | None
) -> TimeRange:
    """The periods from the first value to the last that is finished, within the limits on a grid's size."""
    times, empty = feed_rows.times, feed_rows.empty_times
    if not len(times):
        raise DataRefused(f"The column '{pipeline.target_name}' has no values. Check 'target' and 'missing_values'.")
    too_early = DataRefused(
        f"No period with a value had ended by {to_datetime(as_of)}: the data starts at "
        f"{to_index(times[:1], pipeline.timezone)[0]}. Check the dates, 'timezone' and as_of."
    )
    times = times[times <= as_of]
    if not len(times):
        raise too_early
    low, high = plausible_range(times)
    times = times[(low <= times) & (times <= high)]
    between = empty[(low < empty) & (empty < high) & (pipeline.frequency is None)]  # They show the frequency too.
    shown = without_stray_weekends(pipeline, np.union1d(times, between) if len(between) else times, known)
    calendar = find_calendar(pipeline, shown, known)
    labels = are_labels(times, calendar)
    snap = labels and not (pipeline.aggregate and pipeline.frequency)
    if snap and calendar.unit == "business_day":
        times = times[~on_weekends(times, calendar.zone)]
        if not len(times):
            raise DataRefused("The data has values only on weekends, and 'frequency' is B. Check both.")
    first, last = calendar.periods(times[[0, -1]], snap).tolist()
    if pipeline.aggregate in ADDITIVE and not labels and breaks_off(calendar, times):
        last -= 1
    elif pipeline.fills_zero and as_of - times[-1] < WEEK:
        last = int(calendar.periods(np.array([as_of]))[0])  # The feed may be in its usual silence.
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
    plans = len(empty) and set(pipeline.known_ahead) & set(feed_rows.feed.covariates)
    last_planned = int(calendar.periods(empty[-1:], snap)[0]) - first if plans else None
    return TimeRange(calendar, snap, first, length, (int(low), int(high)), as_of, last_planned)
