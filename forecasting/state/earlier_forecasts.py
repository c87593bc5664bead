"""One series' rows in published forecasts, and how the earlier ones fared."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.report.traces import Fan, band_levels
from forecasting.services.store import Store, StoredObject
from forecasting.services.store.ranges import open_file
from forecasting.state.keys import Keys, folder_of
from forecasting.state.published import Manifest

_QUANTILE = re.compile(r"p\d+(_\d+)?")


class Realised(NamedTuple):
    """A forecast against the truths that have arrived; NaN while there is none."""

    steps: int
    miss: float
    """The mean absolute error of the median."""
    inside: float
    """The share of truths inside the widest band."""


class SeriesForecast(NamedTuple):
    model: str
    status: str
    levels: dict[float, str]
    """The columns of the quantiles that a chart draws."""
    rows: pd.DataFrame
    """`mean` and those columns, by time."""

    def local(self, history: pd.Series) -> pd.DataFrame:
        """The rows, on the clock of `history`."""
        return self.rows.tz_convert(history.index.tz) if self.rows.index.tz else self.rows

    def fan(self, history: pd.Series) -> Fan:
        rows = self.local(history)
        return Fan.of(rows.index, rows["mean"].to_numpy(), rows[[*self.levels.values()]].to_numpy(), [*self.levels])

    def outcome(self, history: pd.Series, period: timedelta) -> Realised:
        """Times match within half a period, since weeks that shift at new year move the grid."""
        if (self.rows.index.tz is None) != (history.index.tz is None):
            return Realised(0, np.nan, np.nan)
        truth = history.reindex(self.rows.index, method="nearest", tolerance=period / 2).dropna()
        rows, bands = self.rows.loc[truth.index], band_levels([*self.levels])
        inside = truth.between(*(rows[self.levels[level]] for level in bands[0])).mean() if bands else np.nan
        return Realised(len(truth), (truth - rows[self.levels.get(0.5, "mean")]).abs().mean(), inside)


def published_files(store: Store, name: str) -> dict[datetime, StoredObject]:
    """The last revision of each published forecast by its `as_of`, oldest first."""
    keys = Keys(name).published
    found = ((place, file) for file in store.entries(keys.history) if (place := keys.as_of_and_revision(file.key)))
    return {as_of: file for (as_of, _), file in sorted(found)}


def file_of(store: Store, manifest: Manifest) -> StoredObject:
    """The file of one forecast."""
    key = Keys(manifest.pipeline).published.file(manifest.files[0].key)
    for entry in store.entries(folder_of(key)):
        if entry.key == key:
            return entry
    raise ForecastingError(f"{store.address(key)} is missing. Restore it, or publish a newer forecast.")


def _may_hold(group: pq.RowGroupMetaData, ids: Sequence[str]) -> bool:
    ranges = (group.column(position).statistics for position in range(len(ids)))
    return all(
        not (known and known.has_min_max) or known.min <= text <= known.max
        for known, text in zip(ranges, ids, strict=True)
    )


def _read_series(file: pq.ParquetFile, ids: Sequence[str]) -> SeriesForecast | None:
    """Ids are sorted, so the statistics rule out nearly every row group. The id columns come first, then time."""
    columns = file.schema_arrow.names
    *id_columns, time = columns[: columns.index("step")]
    if len(id_columns) != len(ids):
        return None
    published = {
        round(float(name[1:].replace("_", ".")) / 100, 12): name
        for name in columns[columns.index("mean") :]
        if _QUANTILE.fullmatch(name)
    }
    drawn = {0.5, *(level for band in band_levels([*published]) for level in band)}
    levels = {level: name for level, name in published.items() if level in drawn or len(published) == 1}

    parts = []
    for group in range(file.num_row_groups):
        if _may_hold(file.metadata.row_group(group), ids):
            keys = file.read_row_group(group, id_columns, use_threads=False)
            everything = pa.repeat(True, file.metadata.row_group(group).num_rows)
            ours = reduce(pc.and_, map(pc.equal, keys.columns, ids), everything)
            if pc.any(ours).as_py():
                wanted = [time, "mean", *levels.values(), "model", "status"]
                parts.append(file.read_row_group(group, wanted, use_threads=False).filter(ours))
    if not parts:
        return None
    rows = pa.concat_tables(parts).to_pandas().set_index(time)
    status = min(rows.pop("status"), key=("closed", "overridden").__contains__)  # The series' own, if a row shows it.
    return SeriesForecast(rows.pop("model").iloc[0], status, levels, rows)


def read_forecasts(store: Store, files: Sequence[StoredObject], ids: Sequence[str]) -> list[SeriesForecast | None]:
    """The rows of one series in each of `files`; None where it has none."""

    def read(entry: StoredObject) -> SeriesForecast | None:
        try:
            return _read_series(pq.ParquetFile(open_file(store, entry)), ids)
        except (pa.ArrowException, OSError):
            raise ForecastingError(f"{store.address(entry.key)} is damaged. Restore it from a backup.") from None

    with ThreadPoolExecutor(len(files)) as threads:
        return list(threads.map(read, files))
