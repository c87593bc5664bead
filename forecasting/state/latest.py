"""Make a forecast the newest: `latest.json` is the commit, and its copies follow."""

from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.checksums import checksum
from forecasting.errors import ForecastingError
from forecasting.services.spreadsheet import csv_chunks
from forecasting.services.store import Store, to_json
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest, read_latest, require_latest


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


def _refresh_copy(store: Store, name: str, copy: str, scratch: Path) -> None:
    """Make `copy` follow `latest.json`. Its tag is read first, so an older forecast cannot replace a newer one."""
    published = Keys(name).published
    while True:
        tag, file = store.tag(copy), require_latest(store, name).files[0]
        path = scratch / "latest.parquet"
        if stored_checksum(store, published.file(file.key), path) != file.sha256:
            raise checksum_mismatch(store, published.file(file.key))
        if copy == published.latest_csv:
            with (scratch / "latest.csv").open("wb") as destination:
                destination.writelines(csv_chunks(str(path)))
            path = scratch / "latest.csv"
        if store.swap(copy, path, tag):
            return


def commit_latest(store: Store, manifest: Manifest, csv: bool) -> None:
    """Make `manifest` the newest forecast unless a newer one is, and bring the copies up to date."""
    _advance_latest(store, manifest)
    published = Keys(manifest.pipeline).published
    with TemporaryDirectory() as scratch:
        _refresh_copy(store, manifest.pipeline, published.latest_parquet, Path(scratch))
        if csv:
            _refresh_copy(store, manifest.pipeline, published.latest_csv, Path(scratch))
        else:
            store.delete(published.latest_csv)
