"""One shard's target: aggregated, masked, with its zeros and within its bounds, now and at each earlier cutoff."""

from typing import NamedTuple

import numpy as np

from forecasting.config.targets import TARGET_COLUMN
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.aggregate import ADDITIVE
from forecasting.ingest.shards.feed_cells import FeedCells
from forecasting.ingest.shards.ids import series_label
from forecasting.panel.fills import NO_ROW, REPORTED, UNKNOWN, with_zeros
from forecasting.panel.grid import Grid
from forecasting.panel.panel import EARLIER, PRESENCE, TARGET


class CleanTarget(NamedTuple):
    """The fields of a Panel that describe its target."""

    values: np.ndarray
    masked: np.ndarray | None
    presence: np.ndarray | None
    earlier: dict[str, np.ndarray | None]


def clean_target(feed: FeedCells, has_row: np.ndarray, repairs: RepairLog) -> CleanTarget:
    """`has_row` is (series, length), and counts blank rows too."""
    pipeline, grid = feed.pipeline, feed.grid
    target, masked, versions = _believed(feed, repairs)
    low = -np.inf if pipeline.bounds.min is None else pipeline.bounds.min
    high = np.inf if pipeline.bounds.max is None else pipeline.bounds.max
    presence, earlier_presence = None, None
    if pipeline.fills_zero and low <= 0 <= high:
        reported = ~np.isnan(target) if masked is None else ~(np.isnan(target) & np.isnan(masked))
        presence, earlier_presence = _presence(feed, reported, has_row)
        target = with_zeros(target, presence, grid.retire_after)
        repairs.count("zero_filled", np.count_nonzero((presence == NO_ROW) & (target == 0)))
    if np.isfinite([low, high]).any():
        outside = np.argwhere((target < low) | (target > high))
        examples = (
            {"row": f"{series_label(feed.ids, row)}, {grid.times(period[None])[0]}: {target[row, period]:.12g}"}
            for row, period in outside
        )
        repairs.set_aside("out_of_bounds", len(outside), examples)
        for values in (target,) if versions is None else (target, versions["value"]):
            values[(values < low) | (values > high)] = np.nan
    return CleanTarget(target, masked, presence, {TARGET: versions, PRESENCE: earlier_presence})


def _believed(feed: FeedCells, repairs: RepairLog) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The target, the values that the mask took out of it, and its earlier versions."""
    name, how, values = feed.pipeline.target_name, feed.pipeline.aggregate, feed.rows["target"]
    if "masked" not in feed.rows:
        target, versions = feed.cells(name, values, how)
        return target, None, versions
    # A mean, say, can do without a masked row. A total cannot: an infinite part makes it missing, from the cutoff on
    # at which that row is known.
    flagged = feed.rows["masked"] & ~np.isnan(values)
    target, versions = feed.cells(name, np.where(flagged, np.inf if how in ADDITIVE else np.nan, values), how)
    masked = np.where(np.isnan(target), feed.cells(name, values, how)[0], np.nan)
    repairs.count("masked", np.count_nonzero(~np.isnan(masked)))
    return target, masked, versions


def _presence(feed: FeedCells, reported: np.ndarray, has_row: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which cells count as zero, now and as EARLIER records.

    Unless zero is declared for every gap, a row without a value stays unknown, and so does an outage.
    """
    grid, blank = feed.grid, NO_ROW if feed.pipeline.fill == "zero" else UNKNOWN
    without_row = np.full(grid.length, NO_ROW, np.int8)
    for start, stop in grid.outages:
        without_row[start:stop] = UNKNOWN
    presence = np.where(reported, np.int8(REPORTED), np.where(has_row, np.int8(blank), without_row))
    for name, end in grid.lagging.items():  # Alone, that target would have its origin there, and no zeros after it.
        presence[(feed.ids[TARGET_COLUMN] == name).to_numpy(), end:] = UNKNOWN
    if "available" not in feed.rows:
        return presence, None
    _, earlier = feed.cells(feed.pipeline.target_name, 1.0 - np.isnan(feed.rows["target"]), "sum")
    assert earlier is not None
    values_known = earlier["value"]
    earlier["value"] = np.select(
        [values_known > 0, values_known == 0], [REPORTED, blank], without_row[earlier["period"]]
    )
    earlier = np.concatenate([earlier, _while_delayed(grid, len(presence))])
    return presence, earlier[np.argsort(earlier["series"], kind="stable")]


def _while_delayed(grid: Grid, series: int) -> np.ndarray:
    """EARLIER records for the periods that were an outage until their rows came."""
    periods, cutoffs = np.array(grid.delayed, np.int32).reshape(-1, 2).T
    records = np.zeros((series, len(periods)), EARLIER)
    records["series"], records["period"], records["until"] = np.arange(series)[:, None], periods, cutoffs
    records["value"] = UNKNOWN
    return records.ravel()
