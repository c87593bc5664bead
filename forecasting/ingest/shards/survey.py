"""One look through all shards, which fixes the grid: the origin, the outages and the delay of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.grid.origin import Activity
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.placement import RowArrays, TimeRange, cells_with_rows
from forecasting.ingest.shards.shard_rows import ID, KEY, Shard
from forecasting.panel.by_target import rows_by_target
from forecasting.panel.calendar import DAY, NEVER
from forecasting.panel.grid import Grid, Listing
from forecasting.pipeline import Pipeline

_RECENT_RELEASES = 28
"""The periods that show how long the target usually takes to appear."""
_RETIRE_DAYS, _RETIRE_DAYS_FINE = 365, 28
"""The silence after which a series retires by default; the second where periods are shorter than a day."""


@dataclass(frozen=True)
class Survey:
    grid: Grid
    series: list[int]
    """How many series each shard has a row for, up to the last step."""
    unknown_ahead: list[str]
    """The future covariates that have no value at all for the steps."""
    rows_after_origin: int
    """The values in periods that are over, and that too few series have reported."""


def survey(
    pipeline: Pipeline,
    shards: Sequence[Shard],
    window: TimeRange,
    categorical: Sequence[str],
    listings: dict[str, Listing],
    repairs: RepairLog,
) -> Survey:
    length, width = window.length, window.length + pipeline.reach
    reporters, rows, released = np.zeros(length, int), np.zeros(width, int), np.full(length, NEVER)
    known = {name: np.zeros(width, bool) for name in pipeline.known_ahead}
    listed = np.zeros(length, int)
    arrived = np.full(length, np.iinfo(np.int64).max)
    firsts, repeats, adjacent = [], False, False
    target_reported: dict[str, np.ndarray] = {}
    weight = COVARIATE + (pipeline.weight_column or "")
    constant_weight = pipeline.weight_column is not None
    for shard in shards:
        table, feeds = shard.series, shard.read(pipeline, repairs)
        series, period = feeds[0]["series"], feeds[0]["period"]
        valued = ~np.isnan(feeds[0]["target"])
        with_rows = cells_with_rows(series, period, (len(table), width))
        reported = with_rows if valued.all() else cells_with_rows(series[valued], period[valued], with_rows.shape)
        firsts.append(np.where(with_rows.any(axis=1), with_rows.argmax(axis=1), width))
        by_period = reported.sum(axis=0, dtype=np.int32)
        reporters += by_period[:length]
        if pipeline.several_targets and pipeline.fills_zero:
            for name, own in rows_by_target(shard.columns(ID)[TARGET_COLUMN].to_numpy(object)).items():
                target_reported[name] = reported[own].any(axis=0) | target_reported.get(name, False)
        one_row_each = by_period.sum() == np.count_nonzero(valued)
        rows += by_period if one_row_each else np.bincount(period[valued], minlength=width)
        listed += (by_period if valued.all() else with_rows.sum(axis=0))[:length]
        repeats = repeats or bool((reported.sum(axis=1, dtype=np.int32) > 2).any())
        adjacent = adjacent or bool((reported[:, 1:] & reported[:, :-1]).any())
        if "available" in feeds[0]:
            _note_releases(released, feeds[0], valued & (period < length))
            np.minimum.at(arrived, period[period < length], feeds[0]["available"][period < length])
        constant_weight = constant_weight and all(_is_constant(feed, weight) for feed in feeds if weight in feed)
        for n, feed in enumerate(feeds):
            joined = np.isin(feed["series"], table[KEY + str(n)].to_numpy()) if n else True
            for name in (name for name in known if COVARIATE + name in feed):
                if name not in listings:
                    known[name][feed["period"][joined & ~np.isnan(feed[COVARIATE + name]) & (feed["period"] >= 0)]] = (
                        True
                    )
                else:  # A joined list need have no row ahead, and a row of the first source no value.
                    known[name][slice(None) if n else period] = True
    if not reporters.any():
        raise DataRefused(
            f"No value of '{pipeline.target_name}' was available by as_of. Check '{pipeline.available_at}'."
        )
    if repeats and not adjacent and not (pipeline.frequency or pipeline.aggregate):
        raise DataRefused("The series report at different times, each less often than all together. Set 'frequency'.")

    activity = Activity(window.calendar, window.first, reporters, rows[:length])
    length = _origin(pipeline, activity, listed, window) + 1
    waiting = window.calendar.bounds(np.array([window.first + window.length]))[1][0] > window.as_of
    if pipeline.fills_zero and waiting and activity.is_always_silent(length):
        length = window.length
    ends = window.calendar.bounds(window.first + np.arange(max(length - _RECENT_RELEASES, 0), length))[1]
    releases = released[:length][-_RECENT_RELEASES:]
    waits = (releases - ends)[releases != NEVER]
    usual, now = max(int(np.median(waits)), 0) if len(waits) else 0, window.as_of - int(ends[-1])
    days = _RETIRE_DAYS_FINE if window.calendar.span < DAY else _RETIRE_DAYS
    grid = Grid(
        calendar=window.calendar,
        first=window.first,
        length=length,
        retire_after=pipeline.retire_after or max(round(days * DAY / window.calendar.span), pipeline.reach, 3),
        outages=activity.outages(length) if pipeline.fills_zero and pipeline.fill is None else (),
        lagging=_lagging(target_reported, length),
        categorical=tuple(categorical),
        listings=listings,
        constant_weight=constant_weight,
        delay=0 if not pipeline.available_at else now if now < usual + window.calendar.span else usual,
    )
    if pipeline.fills_zero and pipeline.fill is None and pipeline.available_at:
        grid = grid.model_copy(update={"delayed": _delayed(grid, activity, arrived[:length])})
    return Survey(
        grid,
        [int((first < length + pipeline.reach).sum()) for first in firsts],
        [name for name, periods in known.items() if not periods[length + pipeline.gap : length + pipeline.reach].any()],
        int(rows[length : window.length].sum()),
    )


def _lagging(target_reported: dict[str, np.ndarray], length: int) -> dict[str, int]:
    """From whether any series has each target in each period: where those end that stop before the others do."""
    ends = {name: int(np.flatnonzero(own[:length]).max(initial=-1)) + 1 for name, own in target_reported.items()}
    return {name: end for name, end in sorted(ends.items()) if end < max(ends.values())}


def _is_constant(rows: RowArrays, column: str) -> bool:
    """Whether the rows of each series agree in `column`, where they have a value."""
    given = ~np.isnan(rows[column])
    series, values = rows["series"][given], rows[column][given]
    any_value = np.zeros(series.max(initial=0) + 1)
    any_value[series] = values
    return bool((any_value[series] == values).all())


def _origin(pipeline: Pipeline, activity: Activity, listed: np.ndarray, window: TimeRange) -> int:
    """The position of the last reported period. `listed` counts the series that have a row, blank or not, in each.

    Once some series have values for a period, the blank rows of the others report that they have none. But blank rows
    that carry future covariates may just be plans, unless they go on for exactly one more forecast from that period.
    """
    events = pipeline.aggregate is not None
    by_values = activity.origin(events)
    by_rows = replace(activity, series=np.where(activity.series > 0, listed, 0)).origin(events)
    if window.last_planned is not None and window.last_planned - by_rows != pipeline.reach:
        return by_values
    return max(by_values, by_rows)


def _delayed(grid: Grid, activity: Activity, arrived: np.ndarray) -> tuple[tuple[int, int], ...]:
    """The busy periods whose first row `arrived` after their own cutoff, each with the cutoff that saw it."""
    positions = np.flatnonzero(arrived != np.iinfo(np.int64).max)
    cutoffs = grid.first_cutoffs(arrived[positions])
    # Until an earlier period has a value there are no zeros to hold back, as in a history that was loaded at once.
    late = (cutoffs > positions + 1) & (cutoffs > np.minimum.accumulate(cutoffs))
    if not late.any():
        return ()
    busy, _ = activity.habits(positions[late], positions[late])
    return tuple(zip(positions[late][busy].tolist(), cutoffs[late][busy].tolist(), strict=True))


def _note_releases(released: np.ndarray, rows: RowArrays, counted: np.ndarray) -> None:
    """Raise each period's entry to the time by which every series had its first value for it."""
    cells, cell = np.unique((rows["series"] * np.int64(len(released)) + rows["period"])[counted], return_inverse=True)
    first = np.full(len(cells), np.iinfo(np.int64).max)
    np.minimum.at(first, cell, rows["available"][counted])
    np.maximum.at(released, cells % len(released), first)
