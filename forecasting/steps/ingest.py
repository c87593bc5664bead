"""Pull the sources into a snapshot, and split its rows into shards of series."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from threading import Lock
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.config.key_effects import Effect, settings_with
from forecasting.ingest.parsed.open_feeds import FileRange, OpenFeeds
from forecasting.ingest.parsed.shelf import Lost
from forecasting.ingest.shards.clean import Cleaned, clean
from forecasting.ingest.shards.shard_rows import Shard
from forecasting.ingest.shards.split import Split, split
from forecasting.panel.schema import Schema
from forecasting.records import Record, digest
from forecasting.services.disk import naming_a_full_disk
from forecasting.services.store import to_json
from forecasting.services.store.working_files import read_sealed, write_sealed, write_table
from forecasting.state import snapshots
from forecasting.state.accepted_schema import read_schema
from forecasting.state.datasets import Dataset
from forecasting.state.parsed_files import deliveries_of, open_cache, shelf_of
from forecasting.state.polls import poll_sources
from forecasting.state.run import Run
from forecasting.state.snapshots import Snapshot
from forecasting.state.verdict import refusal_recorded
from forecasting.validation.own_rules import EXPECTATION_ROWS

SAMPLE_ROWS = 100_000
"""The raw rows that the gate's own rules see. What decides at this size is counted exactly, on all rows."""
_SHARD_FORMAT = 2
"""In format 1, a dataset held its own rows and panels."""
_ATTEMPTS = 3
"""A working file may be damaged, or replaced by another run. If it is lost this often, the store is at fault."""
_DERIVING = Lock()
"""Threads that miss the same working files wait for one of them to make those."""

T = TypeVar("T")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that lasts for one step: tasks share no disk."""
    with naming_a_full_disk(), TemporaryDirectory(prefix="forecasting-") as folder:
        yield Path(folder)


def poll(run: Run) -> None:
    """Add the present answers of the accumulated sources to those kept."""
    with scratch() as folder:
        poll_sources(run, folder)


def _split(run: Run, snapshot: Snapshot, known: Schema, folder: Path, forget: bool) -> Split:
    """A pack that turns out to be damaged or gone is then off the shelf, so the next attempt parses its files."""
    losses: Counter[str] = Counter()
    while True:
        cache = open_cache(run, work := Path(mkdtemp(dir=folder)))
        try:
            parts = split(
                run.pipeline,
                deliveries_of(run, snapshot, folder),
                run.as_of,
                work,
                sample_rows=EXPECTATION_ROWS if run.pipeline.expectations else SAMPLE_ROWS,
                require_future=not run.trains_only,
                known=known,
                cache=cache,
            )
        except Lost as lost:
            losses[lost.name] += 1
            if losses[lost.name] == _ATTEMPTS:
                raise
        else:
            if forget:
                cache.forget_unused()
            return parts


def _derive(run: Run, snapshot: Snapshot, key: str, known: Schema, folder: Path, forget: bool = False) -> Dataset:
    """Only a run on the present files may `forget` the packs that it does not use."""
    parts = _split(run, snapshot, known, folder, forget)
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
    for number, shard in enumerate(parts.shards):
        write_sealed(run.store, keys.shard(number), shard.to_bytes())
    for number, path in enumerate(parts.raw_chunks):
        write_sealed(run.store, keys.raw_chunk(number), path.read_bytes())
    for role, table in parts.side_tables.items():
        write_table(run.store, keys.side_table(role), table)
    write_sealed(run.store, keys.raw_sample, parts.sample.to_parquet(index=False))
    write_sealed(run.store, keys.unread_rows, parts.set_aside.to_parquet(index=False))
    write_sealed(run.store, keys.record, to_json(dataset))  # It comes last, as the sign that the rest is whole.
    return dataset


def _dataset_key(run: Run, snapshot: Snapshot) -> str:
    reading = settings_with(Effect.DATA, run.pipeline)
    return digest(_SHARD_FORMAT, snapshot.id, reading, run.as_of, bool(run.pipeline.known_ahead) and run.trains_only)


def _stored_dataset(run: Run, snapshot: Snapshot) -> Dataset | None:
    record = read_sealed(run.store, run.keys.dataset(_dataset_key(run, snapshot)).record)
    return Dataset.model_validate_json(record).model_copy(update={"as_of": run.as_of}) if record else None


def _dataset_of(run: Run, snapshot: Snapshot, folder: Path) -> Dataset:
    """That of the files which the sources have now."""
    stored = _stored_dataset(run, snapshot)
    return stored or _derive(run, snapshot, _dataset_key(run, snapshot), read_schema(run), folder, forget=run.live)


def _open_feeds(run: Run, snapshot: Snapshot, folder: Path) -> OpenFeeds:
    return OpenFeeds.of(run.pipeline, deliveries_of(run, snapshot, folder), read_schema(run), open_cache(run, folder))


class Unread(Record):
    """A snapshot with so many new files that several tasks should parse them."""

    snapshot: str
    ranges: tuple[FileRange, ...]


def ingest_or_divide(run: Run) -> Dataset | Unread:
    """Like `ingest`, unless much is new. Then `read_files` for each range and `ingest_read` do the rest."""
    with refusal_recorded(run), scratch() as folder:
        pulled = snapshots.take_snapshot(run, folder)
        if len(ranges := _open_feeds(run, pulled, folder).new_ranges()) > 1:
            return Unread(snapshot=pulled.id, ranges=tuple(ranges))
        return _dataset_of(run, pulled, folder)


def read_files(run: Run, snapshot: str, files: FileRange) -> None:
    """Parse some of a snapshot's new files, and keep their rows."""
    with refusal_recorded(run), scratch() as folder:
        _open_feeds(run, snapshots.open_snapshot(run, snapshot), folder).parse(files)


def ingest_read(run: Run, snapshot: str) -> Dataset:
    """The dataset of the snapshot that `ingest_or_divide` took. What no task has parsed is parsed now."""
    with refusal_recorded(run), scratch() as folder:
        return _dataset_of(run, snapshots.open_snapshot(run, snapshot), folder)


def ingest(run: Run, snapshot: str | None = None, schema: Schema | None = None) -> Dataset:
    """The dataset of a new snapshot, read by the pipeline's schema. A replay names the `snapshot` and the `schema`."""
    with refusal_recorded(run), scratch() as folder:
        if snapshot is None:
            return _dataset_of(run, snapshots.take_snapshot(run, folder), folder)
        pulled = snapshots.open_snapshot(run, snapshot)
        if stored := _stored_dataset(run, pulled):
            return stored
        snapshots.restore_snapshot(run, pulled, folder)  # So a replay shows that the stored bytes are still whole.
        return _derive(run, pulled, _dataset_key(run, pulled), schema or read_schema(run), folder)


def _made_if_lost(run: Run, dataset: Dataset, attempt: Callable[[], T]) -> T:
    """What `attempt` gives. If it misses a working file, the dataset is derived again from its snapshot."""
    with suppress(Lost):
        return attempt()
    with _DERIVING:
        for _ in range(_ATTEMPTS):
            with suppress(Lost):  # Another thread may have made it meanwhile.
                return attempt()
            with scratch() as folder:
                snapshot = snapshots.read_snapshot(run.store, run.pipeline.name, dataset.snapshot)
                then = run.model_copy(update={"as_of": dataset.as_of or run.as_of})
                _derive(then, snapshot, dataset.key, dataset.data_schema, folder)
        return attempt()


def _require(run: Run, key: str) -> bytes:
    if (content := read_sealed(run.store, key)) is None:
        raise Lost(run.store.address(key))
    return content


def read_part(run: Run, dataset: Dataset, key: str) -> bytes:
    """A file that `ingest` stored."""
    return _made_if_lost(run, dataset, lambda: _require(run, key))


def cleaned_shard(run: Run, dataset: Dataset, shard: int) -> Cleaned:
    """One shard's rows, fetched from the packs and put on the grid."""
    key = run.keys.dataset(dataset.key).shard(shard)
    return _made_if_lost(
        run, dataset, lambda: clean(run.pipeline, dataset.grid, Shard.from_bytes(_require(run, key), shelf_of(run)))
    )


def side_table(run: Run, dataset: Dataset, role: str) -> pa.Table | None:
    """The checked rows of a side source other than `events`, or None if the pipeline has no such source."""
    if role not in run.pipeline.side_sources:
        return None
    content = read_part(run, dataset, run.keys.dataset(dataset.key).side_table(role))
    return pq.ParquetFile(pa.BufferReader(content)).read()
