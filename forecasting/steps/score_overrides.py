"""Keep the ledger of published overrides, and enter the truths as they arrive."""

import json
import logging
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecasting.config.targets import TARGET_COLUMN
from forecasting.errors import ForecastingError
from forecasting.evaluation.override_scores import OverrideScores, override_scores, updated_ledger
from forecasting.planning.overrides import OVERRIDDEN
from forecasting.services.store.ranges import open_file
from forecasting.services.store.working_files import read_table, write_table
from forecasting.state.datasets import Dataset
from forecasting.state.earlier_forecasts import file_of
from forecasting.state.keys import stamp
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.state.series_index import read_series_index

log = logging.getLogger(__name__)


def _without_zone(times: pd.Series | pd.DatetimeIndex) -> pd.DatetimeIndex:
    """In UTC, where they have a zone."""
    return pd.DatetimeIndex(pd.to_datetime(times, utc=True)).tz_localize(None).as_unit("ms")


def _published_overrides(run: Run, manifest: Manifest) -> pd.DataFrame:
    """The overridden rows of a forecast, with the ledger's columns."""
    ids, time = list(run.pipeline.id), run.pipeline.time_column
    columns = [*ids, time, "mean", "model_mean", "author"]
    rows = pd.DataFrame(columns=columns)
    if manifest.overrides and manifest.overrides.rows:
        source = open_file(run.store, file_of(run.store, manifest))
        rows = pq.read_table(source, columns=columns, filters=pc.field("status") == OVERRIDDEN).to_pandas()
    series, distinct = pd.MultiIndex.from_frame(rows[ids]).factorize() if ids else ([0] * len(rows), [()])
    return pd.DataFrame(
        {
            "ids": pd.Series([json.dumps(one) for one in distinct], dtype=object).to_numpy()[series],
            "time": _without_zone(rows[time]),
            **{name: rows[name].to_numpy(float) for name in ("mean", "model_mean")},
            "author": rows["author"].fillna("").to_numpy(object),
            "as_of": stamp(run.as_of),
            **({TARGET_COLUMN: rows[TARGET_COLUMN].to_numpy(object)} if run.pipeline.several_targets else {}),
        }
    )


def _with_truths(run: Run, dataset: Dataset, ledger: pd.DataFrame, first_time: datetime) -> pd.DataFrame:
    """A truth is entered anew for as long as the recent history holds it, since it may be revised."""
    past = ledger[ledger["time"] < first_time]
    if past.empty:
        return ledger
    series, distinct = pd.factorize(past["ids"])
    index = read_series_index(run.store, run.pipeline.name, dataset)
    wanted = [json.loads(ids) for ids in distinct]
    times, values = index.recent_values(run.store, wanted)
    if run.pipeline.weight:  # A series that has retired keeps the weight that it had last.
        weights = pd.Series(index.weights(wanted)[series], past.index).reindex(ledger.index)
        ledger = ledger.assign(weight=weights.fillna(ledger.get("weight", np.nan)))
    # Weeks that shift at new year move the grid by a day or two from one run to another.
    periods = _without_zone(times).get_indexer(past["time"], method="nearest", tolerance=dataset.period / 2)
    arrived = pd.Series(values[series, periods], past.index)[periods >= 0]
    return ledger.assign(truth=arrived.reindex(ledger.index).fillna(ledger["truth"]))


def _stored_ledger(run: Run, manifest: Manifest) -> pd.DataFrame | None:
    if run.store.tag(run.keys.override_ledger) is None:
        return None
    ledger = read_table(run.store, run.keys.override_ledger).to_pandas()
    if not run.pipeline.weight:
        ledger = ledger.drop(columns="weight", errors="ignore")
    return ledger[ledger["as_of"] >= stamp(manifest.comparable_since)] if manifest.comparable_since else ledger


def score_overrides(run: Run, dataset: Dataset, manifest: Manifest) -> OverrideScores | None:
    """Bring the ledger up to the newest forecast. None while no overridden period has been observed."""
    if not run.pipeline.overrides:
        return None
    grid = dataset.grid
    first_time = _without_zone(grid.times(np.array([grid.length + run.pipeline.gap])))[0] - dataset.period / 2
    try:
        ledger = updated_ledger(_stored_ledger(run, manifest), _published_overrides(run, manifest), first_time)
        ledger = _with_truths(run, dataset, ledger, first_time)
    except ForecastingError as error:
        log.warning("The overrides are not scored in this run: %s", error)
        return None
    if len(ledger) or run.store.tag(run.keys.override_ledger):
        write_table(run.store, run.keys.override_ledger, pa.Table.from_pandas(ledger, preserve_index=False))
    if zone := run.pipeline.timezone:
        ledger = ledger.assign(time=pd.to_datetime(ledger["time"], utc=True).dt.tz_convert(zone))
    return override_scores(ledger)
