"""One shard's rows to a Panel, by the rules that the pipeline declares."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.repairs import RepairLog
from forecasting.ingest.shards.aggregate import ADDITIVE, Conflict, aggregate_cells, aggregate_versions
from forecasting.ingest.shards.ids import series_label
from forecasting.ingest.shards.overlap import without_overlap
from forecasting.ingest.shards.shard_file import ID, KEY, STATIC, RowArrays, columns_of, read_shard
from forecasting.panel.grid import Grid
from forecasting.panel.panel import TARGET, Panel, earlier_of
from forecasting.panel.public_holidays import holidays_in
from forecasting.pipeline import HOLIDAYS, Pipeline


@dataclass(frozen=True)
class Cleaned:
    panel: Panel
    repairs: dict[str, int]
    set_aside: pd.DataFrame


@dataclass(frozen=True)
class _Feed:
    """A feed's rows for the series of one shard."""

    pipeline: Pipeline
    grid: Grid
    ids: pd.DataFrame
    rows: RowArrays
    keys: np.ndarray | None = None
    """For a joined feed, the number that each series has in the rows."""

    def cells(self, name: str, values: np.ndarray, how: str | None) -> tuple[np.ndarray, np.ndarray | None]:
        """(series, periods) from one value for each row; and the EARLIER values, if rows say when they were known."""
        rows, grid = self.rows, self.grid
        lead = self.pipeline.reach if name in self.pipeline.future else 0
        width = grid.length + lead
        used = ~np.isnan(values) & (rows["period"] < width)
        owners, owner_of = rows["series"], np.arange(len(self.ids))
        if self.keys is not None:
            keys, owner_of = np.unique(self.keys, return_inverse=True)
            used &= np.isin(owners, keys)
            owners = np.searchsorted(keys, owners)
        shape = (int(owner_of.max()) + 1, width)
        cells = owners * np.int64(width) + rows["period"]
        if "poll" in rows and "available" not in rows:
            polls = pd.Series(np.where(used, rows["poll"], -1))  # The latest answer for a time stands.
            used &= polls.eq(polls.groupby([cells, rows.get("time", cells)], sort=False).transform("max")).to_numpy()
        cells, values = cells[used], values[used]
        times = rows["time"][used] if "time" in rows else None
        try:
            if "available" not in rows:
                latest = aggregate_cells(cells, values, times, shape[0] * width, how).reshape(shape)
                return latest if self.keys is None else latest[owner_of], None
            available = rows["available"][used]
            runs = grid.bounds(np.arange(grid.length - 1))[1] + grid.delay
            # Before the cutoff at which a cell first comes into view, its versions do not matter.
            since = np.maximum(np.searchsorted(runs, available) + 1, cells % width + 1 - lead)
            latest, earlier = aggregate_versions(
                cells, values, cells if times is None else times, available, since, shape, how
            )
        except Conflict as conflict:
            series, period = divmod(conflict.cell, width)
            label = series_label(self.ids, int((owner_of == series).argmax()))
            raise DataRefused(
                f"There are different values of '{name}' for {label} "
                f"at {grid.times(np.array([period]))[0]}"
                + ("" if name in grid.categorical else f": {conflict.values[0]:.12g} and {conflict.values[1]:.12g}")
                + ". Set 'aggregate' to sum, mean, last, max or min; or add the column that tells them apart to 'id'."
            ) from None
        earlier = earlier[earlier["until"] > np.maximum(earlier["period"] + 1 - lead, 1)]
        return latest[owner_of], earlier_of(earlier, owner_of)

    def covariate(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Several rows in a period give their mean, or their last if it is text or the target takes the last."""
        values, aggregate = self.rows[COVARIATE + name], self.pipeline.aggregate
        how = "last" if aggregate == "last" or name in self.grid.categorical else "mean"
        return self.cells(name, values, how if "time" in self.rows else None)


def clean(pipeline: Pipeline, grid: Grid, shard: Path) -> Cleaned:
    """The panel of one shard. It depends neither on the order of the rows nor on the other series in the shard."""
    table, rows = read_shard(shard)
    ids, repairs, width = columns_of(table, ID), RepairLog(), grid.length + pipeline.reach
    rows[0] = without_overlap(pipeline, rows[0], repairs)
    feeds = [
        _Feed(pipeline, grid, ids, part, table[KEY + str(n)].to_numpy() if n else None) for n, part in enumerate(rows)
    ]
    has_row = np.zeros((len(ids), width + 1), bool)
    has_row.ravel()[rows[0]["series"] * np.int64(width + 1) + np.minimum(rows[0]["period"], width)] = True
    if pipeline.aggregate is None and "available" not in rows[0]:
        repairs.count("duplicates", np.count_nonzero(rows[0]["period"] < width) - np.count_nonzero(has_row[:, :width]))
    target, masked, versions = _target(feeds[0], has_row[:, : grid.length], repairs)

    covariates, earlier = {}, {TARGET: versions}
    for name in (*pipeline.future, *pipeline.past):
        feed = next(feed for feed in feeds if COVARIATE + name in feed.rows)
        covariates[name], earlier[name] = feed.covariate(name)
    future = {name: covariates[name] for name in pipeline.future}
    if pipeline.holidays:
        future[HOLIDAYS] = np.tile(holidays_in(pipeline.holidays, grid, width), (len(ids), 1))
    panel = Panel(
        ids=ids,
        times=grid.times(np.arange(width)),
        frequency=grid.frequency,
        target=target,
        static=columns_of(table, STATIC),
        future=future,
        past={name: covariates[name] for name in pipeline.past},
        categorical=frozenset(grid.categorical),
        fill=pipeline.fill if pipeline.fill in ("forward", "interpolate") else None,
        retire_after=grid.retire_after,
        masked=masked,
        earlier={name: cells for name, cells in earlier.items() if cells is not None},
    )
    # A series whose rows all lie beyond the last step does not exist yet.
    exists = has_row[:, :width].any(axis=1)
    return Cleaned(panel if exists.all() else panel.select(np.flatnonzero(exists)), repairs.counts, repairs.examples)


def _target(
    feed: _Feed, has_row: np.ndarray, repairs: RepairLog
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The target, the values that the mask took out of it, and its earlier versions."""
    pipeline, rows, how = feed.pipeline, feed.rows, feed.pipeline.aggregate
    flagged = rows.get("masked")
    believed = rows["target"] if flagged is None else np.where(flagged, np.nan, rows["target"])
    target, earlier = feed.cells(pipeline.target, believed, how)
    masked = None
    if flagged is not None:
        # A total with a masked part is masked; a mean, say, can do without it.
        affected = ~np.isnan(feed.cells(pipeline.target, np.where(flagged, rows["target"], np.nan), how)[0])
        affected &= np.isnan(target) | (how in ADDITIVE)
        masked = np.where(affected, feed.cells(pipeline.target, rows["target"], how)[0], np.nan)
        target[affected] = np.nan
        repairs.count("masked", affected.sum())
    if pipeline.fills_zero:
        repairs.count("zero_filled", _fill_zero(target, has_row, masked, feed.grid, declared=pipeline.fill == "zero"))
    low, high = pipeline.bounds.min, pipeline.bounds.max
    if low is not None or high is not None:
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        outside = np.argwhere((target < low) | (target > high))
        examples = (
            {"row": f"{series_label(feed.ids, row)}, {feed.grid.times(period[None])[0]}: {target[row, period]:.12g}"}
            for row, period in outside
        )
        repairs.set_aside("out_of_bounds", len(outside), examples)
        for values in (target,) if earlier is None else (target, earlier["value"]):
            values[(values < low) | (values > high)] = np.nan
    return target, masked, earlier


def _fill_zero(target: np.ndarray, has_row: np.ndarray, masked: np.ndarray | None, grid: Grid, declared: bool) -> int:
    """Zero for the gaps between a series' first value and its retirement. Returns how many there were.

    Unless zero is `declared` for every gap, a row without a value stays unknown, and so does an outage.
    """
    reported = ~np.isnan(target) if masked is None else ~(np.isnan(target) & np.isnan(masked))
    silence = reported[:, ::-1].argmax(axis=1)
    end = np.where(silence >= grid.retire_after, grid.length - silence, grid.length)
    gaps = ~reported & np.logical_or.accumulate(reported, axis=1) & (np.arange(grid.length) < end[:, None])
    if not declared:
        gaps &= ~has_row
    for start, stop in grid.outages:
        gaps[:, start:stop] = False
    target[gaps] = 0
    return int(gaps.sum())
