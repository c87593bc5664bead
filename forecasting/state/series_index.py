"""Each series' name and recent history, kept so that a page can show one of very many without its shard."""

import io
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.errors import ForecastingError
from forecasting.panel.missing import mean_of
from forecasting.panel.panel import Panel, series_names
from forecasting.planning.overrides import OVERRIDDEN
from forecasting.records import Stored
from forecasting.services.store import Store, StoredObject, to_json
from forecasting.services.store.ranges import open_file
from forecasting.state.datasets import Dataset
from forecasting.state.keys import Keys
from forecasting.state.plain_text import plain
from forecasting.state.run import Run
from forecasting.state.table_rows import DAMAGE

_KEPT_HORIZONS = 5
_KEPT_PERIODS = 120
_GROUP_CELLS = 100_000
_THREADS = 8
_LABEL = "label:"
"""Starts the names of the columns that hold a series' id and static columns."""
_DAMAGED = "The list of series is missing or damaged. The next forecast makes a new one."


class _Periods(Stored):
    """The periods that a history file holds of each series, one series after another."""

    milliseconds: list[int]
    timezone: str | None


class Match(NamedTuple):
    name: str
    ids: list[str]
    status: str
    size: float | None
    """The mean of its recent absolute values."""


class Plans(NamedTuple):
    """What the index also holds of each series where the pipeline has a hierarchy or overrides."""

    expected: np.ndarray
    """The sum of its published means."""
    overridden: np.ndarray
    """How many of its steps are overridden."""
    weight: np.ndarray | None = None
    """How much it counts in scores, if the pipeline has a `weight`."""

    def columns(self, panel: Panel) -> dict[str, pa.Array]:
        labels = {_LABEL + name: pa.array(texts, pa.string()) for name, texts in panel.labels.items()}
        return {name: pa.array(values) for name, values in self._asdict().items() if values is not None} | labels


@dataclass(frozen=True)
class SeriesIndex:
    """The series that a dataset's forecast covers."""

    series: pa.Table
    """Match's columns, and the `shard` and `row` of each series' history."""
    histories: Sequence[StoredObject]

    @cached_property
    def _plain_names(self) -> pa.Array:
        return pa.array(map(plain, self.series["name"].to_pylist()), pa.string(), size=len(self.series))

    def search(self, text: str, status: str) -> np.ndarray:
        """The positions of the series with a `status`, or any, whose name holds each word of `text`.

        A name that is `text` itself comes first, then the larger series. Accents and letter case do not matter.
        """
        found, words = np.arange(len(self.series)), plain(text).split()
        if status == OVERRIDDEN and "overridden" in self.series.column_names:
            found = found[self.plans().overridden > 0]
        elif status:
            found = found[pc.equal(self.series["status"], status).to_numpy()]
        for word in set(words):
            found = found[np.asarray(pc.match_substring(self._plain_names.take(found), word), bool)]
        rank = self.series["size"].fill_null(-1).to_numpy()[found]
        if words:
            rank[np.asarray(pc.equal(self._plain_names.take(found), " ".join(words)), bool)] = np.inf
        return found[np.argsort(-rank, kind="stable")]

    def matches(self, positions: np.ndarray) -> list[Match]:
        return [Match(**row) for row in self.series.select(Match._fields).take(positions).to_pylist()]

    def _places(self, wanted: Sequence[Sequence[str]]) -> list[dict[str, Any] | None]:
        """The row of each series in the index; None if it has none. Two series may have one name."""
        names = series_names(pd.DataFrame(wanted, index=range(len(wanted))))
        namesakes = self.series.filter(pc.is_in(self.series["name"], pa.array(names, pa.string())))
        columns = [name for name in ("name", "ids", "shard", "row", "weight") if name in namesakes.column_names]
        by_ids = {tuple(row["ids"]): row for row in namesakes.select(columns).to_pylist()}
        return [by_ids.get(tuple(ids)) for ids in wanted]

    def history(self, store: Store, ids: list[str]) -> pd.Series | None:
        """The recent values of a series by time, under its name; None if there is no such series."""
        if (place := self._places([ids])[0]) is None:
            return None
        times, values = _read_histories(store, self.histories[place["shard"]], np.array([place["row"]]))
        return pd.Series(values[0], times, name=place["name"])

    def weights(self, wanted: Sequence[Sequence[str]]) -> np.ndarray:
        """How much each of the `wanted` ids counts in scores. NaN for an unknown series."""
        return np.array([place.get("weight", np.nan) if place else np.nan for place in self._places(wanted)])

    def labels(self, columns: Iterable[str]) -> pd.DataFrame:
        """(series, id and static `columns`), where the index has `Plans`."""
        return pa.table({name: self.series[_LABEL + name] for name in columns}).to_pandas()

    def plans(self) -> Plans:
        return Plans(*(self.series[name].to_numpy() for name in ("expected", "overridden")))

    def summed_history(self, store: Store, positions: np.ndarray) -> pd.Series:
        """The sum of the recent values of the series at `positions`, by time. NaN where none has a value."""
        shards, rows = (self.series[name].to_numpy()[positions] for name in ("shard", "row"))

        def summed(shard: int) -> pd.Series:
            times, values = _read_histories(store, self.histories[shard], rows[shards == shard])
            return pd.Series(np.nansum(values, axis=0), times).mask(np.isnan(values).all(axis=0))

        return pd.concat(map(summed, np.unique(shards)), axis=1).sum(axis=1, min_count=1)

    def recent_values(self, store: Store, wanted: Sequence[Sequence[str]]) -> tuple[pd.DatetimeIndex, np.ndarray]:
        """The recent periods, and the values (series, periods) of the `wanted` ids. NaN for an unknown series."""
        places = np.array([(one["shard"], one["row"]) if one else (-1, -1) for one in self._places(wanted)])
        times, _ = _read_histories(store, self.histories[0], np.zeros(0, int))
        values = np.full((len(wanted), len(times)), np.nan)
        for shard in set(places[:, 0]) - {-1}:
            own = places[:, 0] == shard
            values[own] = _read_histories(store, self.histories[shard], places[own, 1])[1]
        return times, values


def _read_histories(store: Store, stored: StoredObject, rows: np.ndarray) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """The periods of a shard's history file, and the values (rows, periods). Only the row groups needed are read."""
    try:
        file = pq.ParquetFile(open_file(store, stored), page_checksum_verification=True)
        periods = _Periods.model_validate_json(file.schema_arrow.metadata[b"periods"])
        times = pd.DatetimeIndex(np.array(periods.milliseconds, "M8[ms]"))
        series_per_group = file.metadata.row_group(0).num_rows // len(times) if len(rows) else 1
        groups, places = np.divmod(rows, series_per_group)
        values = np.empty((len(rows), len(times)))
        for group in np.unique(groups):
            stored_values = file.read_row_group(group, use_threads=False)["value"].to_numpy().reshape(-1, len(times))
            values[groups == group] = stored_values[places[groups == group]]
    except DAMAGE:
        raise ForecastingError(_DAMAGED) from None
    return times.tz_localize("UTC").tz_convert(periods.timezone) if periods.timezone else times, values


def _parquet(table: pa.Table, rows_per_group: int | None = None) -> bytes:
    content = io.BytesIO()
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    pq.write_table(table, content, rows_per_group, **options)
    return content.getvalue()


def keep_series(
    run: Run, dataset: Dataset, shard: int, panel: Panel, statuses: np.ndarray, plans: Plans | None = None
) -> None:
    """Store the names and the recent history of `panel`, the series of a shard that get a forecast."""
    shown = slice(max(0, panel.length - max(_KEPT_HORIZONS * run.pipeline.reach, _KEPT_PERIODS)), panel.length)
    recent, times = panel.target[:, shown], panel.times[shown].as_unit("ms")
    periods = _Periods(milliseconds=times.asi8.tolist(), timezone=run.pipeline.timezone)
    history = pa.table({"value": recent.ravel()}, metadata={"periods": to_json(periods)})
    names = pa.table(
        {
            "name": pa.array(series_names(panel.ids), pa.string()),
            "ids": pa.array(panel.ids.to_numpy().tolist(), pa.list_(pa.string())),
            "status": pa.array(statuses, pa.string()),
            "size": pa.array(mean_of(np.abs(recent), 1), from_pandas=True),
            "shard": np.full(panel.series, shard),
            "row": np.arange(panel.series),
            **(plans.columns(panel) if plans else {}),
        }
    )
    keys, rows_per_group = run.keys.dataset(dataset.key), -(-_GROUP_CELLS // len(times)) * len(times)
    run.store.write(keys.series_history(shard), _parquet(history, rows_per_group))
    run.store.write(keys.series_names(shard), _parquet(names))


@lru_cache(maxsize=4)
def _index(store: Store, names: tuple[StoredObject, ...], histories: tuple[StoredObject, ...]) -> SeriesIndex:
    def read(file: StoredObject) -> pa.Table:
        content = pa.BufferReader(store.read(file.key) or b"")
        return pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)

    with ThreadPoolExecutor(_THREADS) as threads:
        return SeriesIndex(pa.concat_tables(threads.map(read, names)), histories)


def read_series_index(store: Store, name: str, dataset: Dataset) -> SeriesIndex:
    """The names stay in memory for as long as their files do not change."""
    keys = Keys(name).dataset(dataset.key)
    stored = {entry.key: entry for entry in store.entries(keys.series_index)}
    with suppress(*DAMAGE):
        names = [stored[keys.series_names(shard)] for shard in range(dataset.shards)]
        histories = [stored[keys.series_history(shard)] for shard in range(dataset.shards)]
        return _index(store, tuple(names), tuple(histories))  # type: ignore[arg-type]
    raise ForecastingError(_DAMAGED)
