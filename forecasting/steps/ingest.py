"""Pull the sources into a snapshot, and split its rows into shards of series."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.data.grid import Grid
from forecasting.data.split import RawFile, split
from forecasting.errors import ForecastingError
from forecasting.records import Stored, digest
from forecasting.services.store import encode
from forecasting.steps import snapshots
from forecasting.steps.checked import restore_checked, save_checked
from forecasting.steps.run import Run
from forecasting.steps.snapshots import Snapshot
from forecasting.steps.verdict import refusal_recorded

SAMPLE_ROWS = 100_000
"""The raw rows that the gate's own rules see. What decides at this size is counted exactly, on all rows."""
EXPECTATION_ROWS = 5_000_000
"""The raw rows that a pipeline's own expectations see."""


class Dataset(Stored):
    """A snapshot, as one pipeline file reads it at one time."""

    key: str
    snapshot: str
    shards: int
    series: int
    rows: int
    grid: Grid
    repairs: dict[str, int]
    """Those made while reading; cleaning the shards adds to them."""

    @property
    def observed_until(self) -> datetime:
        return self.grid.observed_until

    @property
    def period(self) -> timedelta:
        return self.grid.period

    def path(self, name: str) -> str:
        """The place of one of the dataset's files in the pipeline's working folder."""
        return f"datasets/{self.key}/{name}"


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that lasts for one step: tasks share no disk."""
    with TemporaryDirectory(prefix="forecasting-") as folder:
        yield Path(folder)


def poll(run: Run) -> None:
    """Add the present answers of the accumulated sources to those kept."""
    with scratch() as folder:
        snapshots.poll_sources(run, folder)


def _derive(run: Run, snapshot: Snapshot, key: str, folder: Path) -> Dataset:
    snapshots.restore_snapshot(run, snapshot, folder)
    files = [[RawFile(folder / file.sha256, file.name) for file in source] for source in snapshot.sources]
    (work := folder / "split").mkdir()
    sample_rows = EXPECTATION_ROWS if run.pipeline.expectations else SAMPLE_ROWS
    parts = split(run.pipeline, files, run.as_of, work, sample_rows=sample_rows, require_future=not run.trains_only)
    dataset = Dataset(
        key=key,
        snapshot=snapshot.id,
        shards=len(parts.shards),
        series=parts.series,
        rows=parts.rows,
        grid=parts.grid,
        repairs=parts.repairs,
    )
    parts.sample.to_parquet(folder / "sample.parquet", index=False)
    parts.set_aside.to_parquet(folder / "unread.parquet", index=False)
    (folder / "dataset.json").write_bytes(encode(dataset))
    stored = {f"rows-{shard}": path for shard, path in enumerate(parts.shards)}
    stored |= {name: folder / name for name in ("sample.parquet", "unread.parquet", "dataset.json")}
    for name, path in stored.items():  # The record comes last, and vouches for the rest.
        save_checked(run.store, run.key(dataset.path(name)), path)
    return dataset


def ingest(run: Run, snapshot: str | None = None) -> Dataset:
    """The dataset of a stored snapshot, or by default of a new one."""
    with scratch() as folder, refusal_recorded(run):
        if snapshot is None:
            pulled = snapshots.take_snapshot(run, folder)
        else:
            pulled = snapshots.read_snapshot(run.store, run.pipeline.name, snapshot)
        reading = run.pipeline.model_dump(exclude={"folder", "models", "preset"})
        key = digest(pulled.id, reading, run.as_of, bool(run.pipeline.future) and run.trains_only)
        if restore_checked(run.store, run.key(f"datasets/{key}/dataset.json"), folder / "dataset.json"):
            return Dataset.model_validate_json((folder / "dataset.json").read_bytes())
        return _derive(run, pulled, key, folder)


def restore_part(run: Run, dataset: Dataset, name: str, folder: Path) -> Path:
    """Download a file that `ingest` stored, deriving it again from the snapshot if it is damaged."""
    key, path = run.key(dataset.path(name)), folder / name
    if not restore_checked(run.store, key, path):
        with scratch() as other:
            _derive(
                run,
                snapshots.read_snapshot(run.store, run.pipeline.name, dataset.snapshot),
                dataset.key,
                other,
            )
        if not restore_checked(run.store, key, path):
            raise ForecastingError(f"{run.store.address(key)} does not read back as it was written. Check the store.")
    return path
