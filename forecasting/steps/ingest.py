"""Pull the sources into a snapshot, and split its rows into shards of series."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.config.key_effects import Effect, settings_with
from forecasting.errors import ForecastingError
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.shards.split import split
from forecasting.panel.schema import Schema
from forecasting.records import digest
from forecasting.services.disk import naming_a_full_disk
from forecasting.services.store import to_json
from forecasting.services.store.working_files import read_sealed, write_sealed, write_table
from forecasting.state import snapshots
from forecasting.state.accepted_schema import read_schema
from forecasting.state.datasets import Dataset
from forecasting.state.polls import poll_sources
from forecasting.state.run import Run
from forecasting.state.snapshots import Snapshot
from forecasting.state.verdict import refusal_recorded
from forecasting.validation.own_rules import EXPECTATION_ROWS

SAMPLE_ROWS = 100_000
"""The raw rows that the gate's own rules see. What decides at this size is counted exactly, on all rows."""


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that lasts for one step: tasks share no disk."""
    with naming_a_full_disk(), TemporaryDirectory(prefix="forecasting-") as folder:
        yield Path(folder)


def poll(run: Run) -> None:
    """Add the present answers of the accumulated sources to those kept."""
    with scratch() as folder:
        poll_sources(run, folder)


def _derive(run: Run, snapshot: Snapshot, key: str, known: Schema, folder: Path) -> Dataset:
    snapshots.restore_snapshot(run, snapshot, folder)
    files = [
        [RawFile(folder / file.sha256, file.name) for file in source] for source in snapshot.files_for(run.pipeline)
    ]
    (work := folder / "split").mkdir()
    sample_rows = EXPECTATION_ROWS if run.pipeline.expectations else SAMPLE_ROWS
    parts = split(
        run.pipeline, files, run.as_of, work, sample_rows=sample_rows, require_future=not run.trains_only, known=known
    )
    dataset = Dataset(
        key=key,
        snapshot=snapshot.id,
        as_of=run.as_of,
        shards=len(parts.shards),
        series=parts.series,
        rows=parts.rows,
        grid=parts.grid,
        data_schema=parts.schema,
        repairs=parts.repairs,
        raw_chunks=len(parts.raw_chunks),
    )
    keys = run.keys.dataset(key)
    for shard, path in enumerate(parts.shards):
        write_sealed(run.store, keys.rows(shard), path.read_bytes())
    for number, path in enumerate(parts.raw_chunks):
        write_sealed(run.store, keys.raw_chunk(number), path.read_bytes())
    for role, table in parts.side_tables.items():
        write_table(run.store, keys.side_table(role), table)
    write_sealed(run.store, keys.raw_sample, parts.sample.to_parquet(index=False))
    write_sealed(run.store, keys.unread_rows, parts.set_aside.to_parquet(index=False))
    write_sealed(run.store, keys.record, to_json(dataset))  # It comes last, as the sign that the rest is whole.
    return dataset


def ingest(run: Run, snapshot: str | None = None, schema: Schema | None = None) -> Dataset:
    """The dataset of a new snapshot, read by the pipeline's schema. A replay names the `snapshot` and the `schema`."""
    with refusal_recorded(run), scratch() as folder:
        pulled = snapshots.take_snapshot(run, folder) if snapshot is None else snapshots.open_snapshot(run, snapshot)
        reading = settings_with(Effect.DATA, run.pipeline)
        key = digest(pulled.id, reading, run.as_of, bool(run.pipeline.known_ahead) and run.trains_only)
        if record := read_sealed(run.store, run.keys.dataset(key).record):
            return Dataset.model_validate_json(record).model_copy(update={"as_of": run.as_of})
        return _derive(run, pulled, key, schema or read_schema(run), folder)


def read_part(run: Run, dataset: Dataset, key: str) -> bytes:
    """A file that `ingest` stored. If it is damaged, it is derived again from the snapshot."""
    if (content := read_sealed(run.store, key)) is None:
        with scratch() as folder:
            snapshot = snapshots.read_snapshot(run.store, run.pipeline.name, dataset.snapshot)
            then = run.model_copy(update={"as_of": dataset.as_of or run.as_of})
            _derive(then, snapshot, dataset.key, dataset.data_schema, folder)
        if (content := read_sealed(run.store, key)) is None:
            raise ForecastingError(f"{run.store.address(key)} does not read back as it was written. Check the store.")
    return content


def side_table(run: Run, dataset: Dataset, role: str) -> pa.Table | None:
    """The checked rows of a side source other than `events`, or None if the pipeline has no such source."""
    if role not in run.pipeline.side_sources:
        return None
    content = read_part(run, dataset, run.keys.dataset(dataset.key).side_table(role))
    return pq.ParquetFile(pa.BufferReader(content)).read()
