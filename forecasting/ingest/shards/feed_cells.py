"""A feed's rows for one shard, as values by series and period."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.feeds.typed_rows import COVARIATE
from forecasting.ingest.shards.aggregate import Conflict, aggregate_cells, aggregate_versions
from forecasting.ingest.shards.ids import series_label
from forecasting.ingest.shards.placement import RowArrays
from forecasting.ingest.values.numbers import code_of
from forecasting.panel.fills import forward
from forecasting.panel.grid import Grid
from forecasting.panel.panel import earlier_of
from forecasting.pipeline import Pipeline


@dataclass(frozen=True)
class FeedCells:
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
        lead = self.pipeline.reach if name in self.pipeline.known_ahead else 0
        width = grid.length + lead
        used = ~np.isnan(values) & (rows["period"] >= 0) & (rows["period"] < width)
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
        taken = slice(None) if used.all() else used  # A slice copies nothing.
        cells, values = cells[taken], values[taken]
        times = rows["time"][taken] if "time" in rows else None
        try:
            if "available" not in rows:
                latest = aggregate_cells(cells, values, times, shape[0] * width, how).reshape(shape)
                return latest if self.keys is None else latest[owner_of], None
            available = rows["available"][taken]
            # Before the cutoff at which a cell first comes into view, its versions do not matter.
            since = np.maximum(grid.first_cutoffs(available), cells % width + 1 - lead)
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

    def covariate(self, name: str, summed: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """Several rows in a period give their mean, or their last if it is text or the target takes the last."""
        values, aggregate = self.rows[COVARIATE + name], self.pipeline.aggregate
        how = "last" if aggregate == "last" or name in self.grid.categorical else "sum" if summed else "mean"
        latest, earlier = self.cells(name, values, how if "time" in self.rows else None)
        if self.grid.listings.get(name) == "events":
            nothing = code_of("") if name in self.grid.categorical else 0
            for cells in (latest,) if earlier is None else (latest, earlier["value"]):
                cells[np.isnan(cells)] = nothing
        elif self.grid.listings.get(name) == "changes":
            latest[:, 0] = np.where(np.isnan(latest[:, 0]), self._before_the_start(values), latest[:, 0])
            if earlier is None:  # Otherwise each cutoff carries forward the changes that it knows of.
                latest = forward(latest)
        return latest, earlier

    def _before_the_start(self, values: np.ndarray) -> np.ndarray:
        """(series,): the last of the `values` from before the first period that the first cutoff knew."""
        early = (self.rows["period"] < 0) & ~np.isnan(values)
        if "available" in self.rows:
            early &= self.grid.first_cutoffs(self.rows["available"]) == 1
        ranks = {name: self.rows[name][early] for name in ("period", "time", "available", "poll") if name in self.rows}
        rows = pd.DataFrame(ranks | {"value": values[early]}, self.rows["series"][early]).sort_values([*ranks, "value"])
        keys = np.arange(len(self.ids)) if self.keys is None else self.keys
        return rows["value"].groupby(level=0).last().reindex(keys).to_numpy()
