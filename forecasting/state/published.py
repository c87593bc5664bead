"""The folder that consumers read: its manifests, and a reader that checks them."""

import io
import logging
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from forecasting.checksums import checksum, unsealed
from forecasting.config.table_names import BACKTEST_SAMPLE, SWITCHED_ON_BY, known_table
from forecasting.errors import ForecastingError, UsageError
from forecasting.forecaster.named_series import Departures, NamedSeries
from forecasting.records import Record, Stored
from forecasting.services.store import Store, open_store, read_record
from forecasting.state.keys import Keys

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class PublishedFile(Record):
    key: str
    """Relative to the pipeline's folder."""
    sha256: str


class ModelName(Record):
    name: str
    version: int | None
    """None for the unregistered model of a backfill."""


class OverrideCounts(Record):
    rows: int
    series: int


class Manifest(Stored):
    pipeline: str
    run: str
    as_of: datetime
    revision: int
    origin: datetime
    frequency: str
    horizon: int
    stale: bool
    rows: int
    files: tuple[PublishedFile, ...]
    tables: dict[str, PublishedFile] = {}
    """Those that the pipeline file asks for, by name."""
    model: ModelName
    backtest: dict[str, dict[str, float | None]]
    training: str | None = None
    """The retrain that made the model. None in forecasts of release 0.1.0."""
    snapshot: str
    status: dict[str, int]
    """The number of series with each status, and of retired ones."""
    left: Departures = Departures()
    suspect: NamedSeries = NamedSeries()
    overrides: OverrideCounts | None = None
    """How much of the forecast is overridden. None where the pipeline has no such source."""
    data_as_of: datetime | None = None
    """Where a rollback could not use the present data: the `as_of` of the last accepted data, which it used."""
    comparable_since: datetime | None = None
    """Forecasts before this `as_of` were of other series or values, such as another target. None if none were."""

    @property
    def work(self) -> str:
        """The name of the run's working folder: `run` without the revision."""
        return self.run.rpartition("-")[0]


def read_latest(store: Store, name: str) -> Manifest | None:
    return read_record(store, Keys(name).published.latest, Manifest)


def is_latest(store: Store, manifest: Manifest) -> bool:
    """False for a forecast that only joined the history, or that a later one has replaced."""
    latest = read_latest(store, manifest.pipeline)
    return latest is not None and latest.run == manifest.run


def require_latest(store: Store, name: str) -> Manifest:
    if (manifest := read_latest(store, name)) is None:
        raise ForecastingError(
            f"No forecast is published in {store.address(Keys(name).published.folder)}. "
            "Publish one with `forecasting run`, or check FORECASTING_STORE."
        )
    return manifest


def read_checked(store: Store, name: str, file: PublishedFile) -> bytes:
    """The bytes of a published file, which must match their checksum."""
    key = Keys(name).published.file(file.key)
    content = store.read(key)
    if content is None or checksum(content) != file.sha256:
        raise ForecastingError(
            f"{store.address(key)} is missing or does not match its checksum. "
            "Restore it, or publish again with `forecasting forecast`."
        )
    return content


def _unpublished_backtest(store: Store, manifest: Manifest) -> bytes:
    """The rows of the retrain that made a forecast's model, which every pipeline keeps and few publish."""
    keys = manifest.training and Keys(manifest.pipeline).training(manifest.training)
    if not keys or (content := unsealed(store.read(keys.backtest_rows) or b"")) is None:
        raise ForecastingError(
            f"The store has no backtest rows for the model of the newest forecast of '{manifest.pipeline}'. "
            "Make them with `forecasting run`, or write them with `forecasting backtest FILE --rows OUT.parquet`."
        )
    return content


def _backtest_rows(store: Store, manifest: Manifest) -> bytes:
    import pyarrow.parquet as pq

    file = manifest.tables.get("backtest")
    content = read_checked(store, manifest.pipeline, file) if file else _unpublished_backtest(store, manifest)
    if share := pq.read_metadata(io.BytesIO(content)).metadata.get(BACKTEST_SAMPLE):
        log.warning(
            "The backtest's rows were kept for %s. `forecasting backtest FILE --rows OUT.parquet` writes all.",
            share.decode(),
        )
    return content


def read_published(store: Store, manifest: Manifest, table: str | None = None) -> bytes:
    """A forecast, or one of its tables, as the bytes of a Parquet file."""
    if table is None:
        return read_checked(store, manifest.pipeline, manifest.files[0])
    if known_table(table) == "backtest":
        return _backtest_rows(store, manifest)
    if table in manifest.tables:
        return read_checked(store, manifest.pipeline, manifest.tables[table])
    raise UsageError(
        f"The newest forecast of '{manifest.pipeline}' has no table '{table}'. "
        f"Set {SWITCHED_ON_BY[table]} in the pipeline file, then run `forecasting forecast`."
    )


def read_forecast(
    name: str, store: str | None = None, max_age: timedelta | None = None, table: str | None = None
) -> "pd.DataFrame":
    """The newest forecast of a pipeline, checked against its checksum. The manifest is in `.attrs`.

    Args:
        name: The pipeline's name, which is its file's stem.
        store: A folder or an s3:// address. By default, FORECASTING_STORE.
        max_age: With it, a forecast whose `as_of` is older, or that was made from stale data, raises ForecastingError.
        table: "totals", "scenarios", "explanations" or "backtest", for that table in place of the forecast.
    """
    import pandas as pd

    opened = open_store(store)
    manifest = require_latest(opened, name)
    if max_age is not None and (manifest.stale or datetime.now(UTC) - manifest.as_of > max_age):
        raise ForecastingError(
            f"The newest forecast of '{name}' is not fresh: it is as of {manifest.as_of:%Y-%m-%d %H:%M} UTC, "
            f"from data up to {manifest.origin:%Y-%m-%d %H:%M}. See `forecasting status`."
        )
    rows = pd.read_parquet(io.BytesIO(read_published(opened, manifest, table)))
    rows.attrs["manifest"] = manifest.model_dump(mode="json")
    return rows
