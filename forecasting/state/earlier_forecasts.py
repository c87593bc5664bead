"""One series' rows in published forecasts, and how the earlier ones fared."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.report.traces import Fan, band_levels
from forecasting.services.store import Store, StoredObject, read_record
from forecasting.state.keys import Keys, folder_of
from forecasting.state.published import Manifest
from forecasting.state.table_rows import opened, rows_where

_QUANTILE = re.compile(r"p\d+(_\d+)?")
_OF_OVERRIDES = ("model_mean", "reason", "author")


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
    """The columns of the quantiles."""
    rows: pd.DataFrame
    """`mean` and those columns, by time."""
    overrides: pd.DataFrame
    """`model_mean`, `reason` and `author` at the times that are overridden."""

    def local(self, history: pd.Series) -> pd.DataFrame:
        """The rows, on the clock of `history`."""
        return self.rows.tz_convert(history.index.tz) if self.rows.index.tz else self.rows

    def means(self, history: pd.Series) -> pd.DataFrame:
        """`mean`, `model_mean`, and whether it is `overridden` with what `reason` and `author`, by local time."""
        rows = self.rows[["mean"]].join(self.overrides).assign(overridden=self.rows.index.isin(self.overrides.index))
        return rows.fillna({"model_mean": rows["mean"]}).set_axis(self.local(history).index)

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


def previous_manifest(store: Store, latest: Manifest) -> Manifest | None:
    """The forecast before `latest`, which may be an earlier revision of it. None if that was of other values."""
    keys = Keys(latest.pipeline).published
    found = ((keys.place_of_manifest(entry.key), entry.key) for entry in store.entries(keys.manifests))
    earlier = [(place, key) for place, key in found if place and place < (latest.as_of, latest.revision)]
    previous = read_record(store, max(earlier)[1], Manifest) if earlier else None
    return previous if previous and previous.comparable_since == latest.comparable_since else None


def _key_of(manifest: Manifest, table: str | None) -> str:
    return Keys(manifest.pipeline).published.file((manifest.tables[table] if table else manifest.files[0]).key)


def kept_file(store: Store, manifest: Manifest, table: str | None = None) -> StoredObject | None:
    """The file of one forecast or of one of its tables, if it was published and is still there."""
    if table and table not in manifest.tables:
        return None
    key = _key_of(manifest, table)
    return next((entry for entry in store.entries(folder_of(key)) if entry.key == key), None)


def file_of(store: Store, manifest: Manifest, table: str | None = None) -> StoredObject:
    """Like `kept_file`, for a file that must be there."""
    if entry := kept_file(store, manifest, table):
        return entry
    address = store.address(_key_of(manifest, table))
    raise ForecastingError(f"{address} is missing. Restore it, or publish a newer forecast.")


def _read_series(file: pq.ParquetFile, ids: Sequence[str]) -> SeriesForecast | None:
    """The id columns come first, then time."""
    columns = file.schema_arrow.names
    *id_columns, time = columns[: columns.index("step")]
    if len(id_columns) != len(ids):
        return None
    levels = {
        round(float(name[1:].replace("_", ".")) / 100, 12): name
        for name in columns[columns.index("mean") :]
        if _QUANTILE.fullmatch(name)
    }
    numbers = ["mean", *levels.values()]
    wanted = [time, *numbers, "model", "status", *(_OF_OVERRIDES if "model_mean" in columns else ())]
    rows = rows_where(file, dict(zip(id_columns, ids, strict=True)), wanted).to_pandas().set_index(time)
    if rows.empty:
        return None
    status = min(rows["status"], key=("closed", "overridden").__contains__)  # The series' own, if a row shows it.
    overrides = rows[rows["status"] == "overridden"].reindex(columns=list(_OF_OVERRIDES))
    return SeriesForecast(rows["model"].iloc[0], status, levels, rows[numbers], overrides)


def read_series_forecast(store: Store, entry: StoredObject, ids: Sequence[str]) -> SeriesForecast | None:
    """The rows of one series in a forecast's file; None if it has none."""
    with opened(store, entry) as file:
        return _read_series(file, ids)
