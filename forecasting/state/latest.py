"""Make a forecast the newest: `latest.json` is the commit, and its copies follow."""

from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.checksums import checksum
from forecasting.config.table_names import TABLES
from forecasting.errors import ForecastingError
from forecasting.services.spreadsheet import csv_chunks
from forecasting.services.store import Store, to_json
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest, PublishedFile, read_latest, require_latest


def stored_checksum(store: Store, key: str, copy: Path) -> str | None:
    """Download `key` to `copy`, and return its checksum; None if it is absent."""
    return checksum(copy) if store.download(key, copy) else None


def checksum_mismatch(store: Store, key: str) -> ForecastingError:
    return ForecastingError(
        f"{store.address(key)} does not match its checksum. Restore it, or publish a newer forecast."
    )


def _advance_latest(store: Store, manifest: Manifest) -> None:
    key = Keys(manifest.pipeline).published.latest
    while True:
        tag, latest = store.tag(key), read_latest(store, manifest.pipeline)
        if latest and (latest == manifest or (latest.as_of, latest.revision) > (manifest.as_of, manifest.revision)):
            return
        if store.swap(key, to_json(manifest), tag):
            return


def _write_copy(store: Store, ours: Manifest, file: PublishedFile, copy: str, tag: str | None) -> bool:
    """Copy a published file to the key `copy`, unless that has changed since it had `tag`."""
    published = Keys(ours.pipeline).published
    source, as_csv = published.file(file.key), copy == published.latest_csv
    # The run that publishes `ours` has just written or checked its files, so the store can copy them unread.
    if file in (*ours.files, *ours.tables.values()) and not as_csv:
        return store.copy(source, copy, tag)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "latest.parquet")
        if stored_checksum(store, source, path) != file.sha256:
            raise checksum_mismatch(store, source)
        if as_csv:
            with Path(scratch, "latest.csv").open("wb") as destination:
                destination.writelines(csv_chunks(str(path)))
            path = Path(scratch, "latest.csv")
        return store.swap(copy, path, tag)


def _refresh_copy(store: Store, ours: Manifest, copy: str, table: str | None = None) -> None:
    """Make `copy` follow the forecast that `latest.json` names, or its `table`, and remove it if there is none.

    Its tag is read first, so an older forecast cannot replace a newer one. A removal cannot be made conditional, so
    `latest.json` is read again afterwards, in case another run has published meanwhile.
    """

    def newest_file() -> PublishedFile | None:
        latest = require_latest(store, ours.pipeline)
        return latest.tables.get(table) if table else latest.files[0]

    while True:
        tag, file = store.tag(copy), newest_file()
        if file is None and tag is None:
            return
        if file is None:
            store.delete(copy)
        elif _write_copy(store, ours, file, copy, tag) and newest_file():
            return


def commit_latest(store: Store, manifest: Manifest, csv: bool) -> None:
    """Make `manifest` the newest forecast unless a newer one is, and bring the copies up to date."""
    _advance_latest(store, manifest)
    published = Keys(manifest.pipeline).published
    _refresh_copy(store, manifest, published.latest_parquet)
    for table in TABLES:
        _refresh_copy(store, manifest, published.latest_table(table), table)
    if csv:
        _refresh_copy(store, manifest, published.latest_csv)
    else:
        store.delete(published.latest_csv)
