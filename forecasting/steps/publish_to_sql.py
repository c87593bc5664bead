"""Copy a published forecast into the SQL table of the key `publish`. The store decides what belongs there."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.config.destination import Destination
from forecasting.errors import ForecastingError
from forecasting.services.mlflow.registry import Registry
from forecasting.state.keys import folder_of
from forecasting.state.latest import checksum_mismatch, stored_checksum
from forecasting.state.published import Manifest, read_latest
from forecasting.state.run import Run

log = logging.getLogger(__name__)


def _is_due(run: Run, manifest: Manifest, destination: Destination) -> bool:
    """The table holds the last revision of each `as_of`, and its last `as_of` is always that of `latest.json`."""
    latest = read_latest(run.store, manifest.pipeline)
    if latest and latest.run == manifest.run:
        return True
    if not destination.history or (latest and manifest.as_of >= latest.as_of):
        return False
    published = run.keys.published
    ours = published.file(manifest.files[0].key)
    revisions = {entry.key for entry in run.store.entries(folder_of(ours))}
    up_to_ours = {published.file(published.history_path(manifest.as_of, n + 1)) for n in range(manifest.revision)}
    return revisions <= up_to_ours


def publish_to_sql(run: Run, manifest: Manifest, destination: Destination) -> None:
    """Safe to repeat. A failure leaves the table as it was."""
    from forecasting.services.sql_table import write_forecast

    if Registry(manifest.pipeline).is_trial:
        log.warning("The table '%s' stays as it is: it is production's, and this store is a trial.", destination.table)
        return
    file, folder = manifest.files[0], Path(run.pipeline.folder)
    key, is_due = run.keys.published.file(file.key), partial(_is_due, run, manifest, destination)
    try:
        with TemporaryDirectory() as scratch:
            if stored_checksum(run.store, key, path := Path(scratch, "forecast.parquet")) != file.sha256:
                raise checksum_mismatch(run.store, key)
            written = write_forecast(destination, folder, path, manifest.pipeline, manifest.as_of, is_due)
    except ForecastingError as error:
        raise type(error)(
            f"The forecast is in the store, but not in the table '{destination.table}'. {error} "
            f"The table gets it from another forecast with --as-of {manifest.as_of:%Y-%m-%dT%H:%M:%SZ}."
        ) from None
    if written:
        log.info("Wrote %s rows to the table '%s'", f"{manifest.rows:,}", destination.table)
    else:
        log.warning("The table '%s' stays as it is: this forecast must not displace another.", destination.table)
