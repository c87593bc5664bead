"""Check a forecast and make it visible: the data first, then `latest.json`, then its copies and the SQL table."""

import logging
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow.parquet as pq

from forecasting.checksums import checksum
from forecasting.errors import DataRefused, Unavailable
from forecasting.forecaster.card import Card, without_addresses
from forecasting.forecaster.named_series import Departures, NamedSeries
from forecasting.forecaster.rows import STATUSES
from forecasting.records import Record, Stored
from forecasting.services.expectations.suites import check_suites
from forecasting.services.store import clear, create_record, read_if_valid, read_record, to_json
from forecasting.services.store.working_files import read_sealed, read_table
from forecasting.serving.outputs import FORECAST, publishes_backtest, tables_of
from forecasting.state.baseline import meaning
from forecasting.state.keys import ShardTable
from forecasting.state.latest import checksum_mismatch, commit_latest, stored_checksum
from forecasting.state.published import Manifest, ModelName, OverrideCounts, PublishedFile, is_latest, read_latest
from forecasting.state.run import Run
from forecasting.state.verdict import read_verdict
from forecasting.steps.assemble import assemble
from forecasting.steps.choose_model import Serving
from forecasting.steps.publish_to_sql import publish_to_sql
from forecasting.validation.forecast_rules import forecast_suite
from forecasting.versions import code_versions

log = logging.getLogger(__name__)


class Request(Stored):
    """All that went into a published forecast, for `replay`."""

    run: Run
    serving: Serving
    versions: dict[str, str] = {}
    """Those of the code that made it. Format 1 did not record them."""


class _Claim(Record):
    """The run that has taken a revision number."""

    serving: str
    started: datetime


def joined(run: Run, serving: Serving, table: ShardTable) -> pd.DataFrame:
    """One of the small tables that predicting a shard stores, for all shards."""
    keys = (run.keys.work(serving.id).shard_table(table, shard) for shard in range(serving.dataset.shards))
    return pd.concat([read_table(run.store, key).to_pandas() for key in keys], ignore_index=True)


def _gate(run: Run, serving: Serving) -> pd.DataFrame:
    summary = joined(run, serving, "summary")
    results = check_suites([forecast_suite(summary.assign(far=False) if run.accept else summary)])
    if faults := [result.message for result in results if not result.passed]:
        raise DataRefused(
            f"The forecast was not published, and the last one stays. {' '.join(faults)} Look at the data, "
            "then retrain or roll back. If forecasts far from their history are right, run with --accept."
        )
    return summary


def _claim_revision(run: Run, serving: Serving) -> int:
    """This forecast's number among those of its `as_of`. A retry finds the number that it had."""
    ours, previous, revision = _Claim(serving=serving.id, started=run.started), None, 1
    while True:
        key = run.keys.revision(run.as_of, revision)
        claim = read_record(run.store, key, _Claim)
        if claim is None and previous and previous.serving == serving.id:
            return revision - 1  # The last revision is this very forecast, from an earlier run.
        claim = claim or create_record(run.store, key, ours)
        if claim == ours:
            return revision
        previous, revision = claim, revision + 1


def _comparable_since(run: Run, serving: Serving) -> datetime | None:
    """The `as_of` since which the pipeline has forecast the same series, with the same meaning of their values."""
    latest = read_latest(run.store, run.pipeline.name)
    if latest is None or run.backfill:
        return None
    request = read_if_valid(run.store, run.keys.request(latest.run), Request)
    redefined = request is not None and meaning(request.run.pipeline) != meaning(run.pipeline)
    return run.as_of if redefined or latest.frequency != serving.dataset.grid.frequency else latest.comparable_since


def _write_once(run: Run, key: str, path: Path, sha256: str) -> PublishedFile:
    """Add the file at `path` to the history. One that an interrupted attempt left there stays as it is."""
    full_key = run.keys.published.file(key)
    stored = sha256 if run.store.swap(full_key, path, None) else stored_checksum(run.store, full_key, path)
    if stored is None:
        raise Unavailable(f"{run.store.address(full_key)} was not written, though it is absent. Run again.")
    return PublishedFile(key=key, sha256=stored)


def _is_whole(run: Run, manifest: Manifest, path: Path) -> bool:
    """Whether all of a manifest's files are there. One that has been altered is an error."""
    for file in (*manifest.files, *manifest.tables.values()):
        key = run.keys.published.file(file.key)
        if (stored := stored_checksum(run.store, key, path)) is None:
            return False
        if stored != file.sha256:
            raise checksum_mismatch(run.store, key)
    return True


def _write_tables(run: Run, serving: Serving, revision: int, path: Path) -> dict[str, PublishedFile]:
    """Add the tables that the pipeline asks for to their histories."""
    published, tables = run.keys.published, {}
    for name in tables_of(run.pipeline):
        key = published.table_path(name, run.as_of, revision)
        tables[name] = _write_once(run, key, path, assemble(run, serving, name, revision, path))
    backtest_key = run.keys.training(serving.training).backtest_rows
    # A model of release 0.1.0 has no such rows.
    if publishes_backtest(run.pipeline) and (rows := read_sealed(run.store, backtest_key)):
        path.write_bytes(rows)
        tables["backtest"] = _write_once(run, published.backtest_path(serving.training), path, checksum(rows))
    return tables


def _override_counts(summary: pd.DataFrame) -> OverrideCounts | None:
    if "overridden" not in summary:
        return None
    return OverrideCounts(rows=summary["overridden"].sum(), series=(summary["overridden"] > 0).sum())


def _add_to_history(run: Run, serving: Serving, stale: bool, scratch: Path) -> Manifest:
    store, published = run.store, run.keys.published
    summary = _gate(run, serving)
    revision = _claim_revision(run, serving)
    run_id = f"{serving.id}-{revision}"
    path = scratch / "output.parquet"
    manifest = read_record(store, published.manifest(run_id), Manifest)
    if manifest and _is_whole(run, manifest, path):
        return manifest

    card = read_record(store, run.keys.work(serving.id).card, Card)
    assert card, "Every shard stores it before its rows."
    without_secrets = run.model_copy(update={"pipeline": without_addresses(run.pipeline)})
    request = Request(run=without_secrets, serving=serving, versions=code_versions())
    store.write(run.keys.request(run_id), to_json(request))
    tables = _write_tables(run, serving, revision, path)
    key = published.history_path(run.as_of, revision)
    forecast = _write_once(run, key, path, assemble(run, serving, FORECAST, revision, path))
    manifest = Manifest(
        pipeline=run.pipeline.name,
        run=run_id,
        as_of=run.as_of,
        revision=revision,
        origin=serving.dataset.grid.origin,
        frequency=serving.dataset.grid.frequency,
        horizon=run.pipeline.horizon,
        stale=stale,
        rows=pq.read_metadata(path).num_rows,
        files=(forecast,),
        tables=tables,
        model=ModelName(name=card.name, version=serving.version.number if serving.version else None),
        backtest=card.backtest,
        training=serving.training,
        snapshot=serving.dataset.snapshot,
        data_as_of=None if serving.dataset.as_of == run.as_of else serving.dataset.as_of,
        comparable_since=_comparable_since(run, serving),
        status=dict.fromkeys(STATUSES, 0)
        | summary["status"].value_counts().to_dict()
        | {"retired": serving.dataset.series - len(summary)},
        left=verdict.left if (verdict := read_verdict(run, serving.dataset.key)) else Departures(),
        suspect=NamedSeries.of(summary.loc[summary["status"] == "suspect", "series"]),
        overrides=_override_counts(summary),
    )
    store.write(published.manifest(run_id), to_json(manifest))
    return manifest


def publish(run: Run, serving: Serving, stale: bool) -> Manifest:
    """Publish the predicted shards. A backfill adds to the history only."""
    with TemporaryDirectory() as scratch:
        manifest = _add_to_history(run, serving, stale, Path(scratch))
    replaced = read_latest(run.store, run.pipeline.name)
    if not run.backfill:
        commit_latest(run.store, manifest, run.pipeline.csv)
    clear(run.store, run.keys.work(serving.id).unpublished)
    address = run.store.address(run.keys.published.file(manifest.files[0].key))
    if is_latest(run.store, manifest):
        if replaced and replaced.work != manifest.work:
            # Only the newest forecast is monitored, so what the last one kept for that can go.
            clear(run.store, run.keys.work(replaced.work).folder)
        log.info("Published %s rows to %s", f"{manifest.rows:,}", address)
    else:
        log.warning("Added %s rows to the history, at %s. `latest` stays as it is.", f"{manifest.rows:,}", address)
    if run.pipeline.publish:
        publish_to_sql(run, manifest, run.pipeline.publish)
    return manifest
