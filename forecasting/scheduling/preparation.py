"""The tasks that every run begins with: pull, read and clean."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import get_current_context

from forecasting.scheduling.task import hand_on, handed, spread, start_run, started_run, step

if TYPE_CHECKING:
    from forecasting.state.datasets import Dataset

AFTER_SHARDS = "none_failed"
"""The trigger rule after a task that is mapped over shards, and skipped where there is only one."""


def _is_split() -> bool:
    """Whether `ingest` has made the dataset itself."""
    return get_current_context()["ti"].xcom_pull("ingest", key="Dataset") is not None


def run_dataset() -> "Dataset":
    """The dataset of this DAG run."""
    from forecasting.state.datasets import Dataset

    return handed(Dataset, "ingest" if _is_split() else "split")


@step()
def ingest() -> list[int]:
    """Fix the run's moment, and pull the sources into a snapshot. Unless much is new, read it too."""
    from forecasting.steps import flows, ingest, validate

    run = start_run()
    if run.rolls_back:
        # Whichever step fails, a rollback goes on with the last accepted data, so one task does them all.
        dataset, validation = flows.prepare(run)
        hand_on(dataset)
        hand_on(validation)
        return []
    found = hand_on(ingest.ingest_or_divide(run))
    if isinstance(found, ingest.Unread):
        return list(range(len(found.ranges)))
    if found.shards > 1:
        return [0]  # Nothing is left to read, but `split` must run to map the shards.
    validate.clean_shard(run, found, 0)
    return []


@step()
def read_files(part: int) -> None:
    """Parse a range of the files that are new. Skipped for small data, which `ingest` reads."""
    from forecasting.steps import ingest

    if not _is_split():
        unread = handed(ingest.Unread, "ingest")
        ingest.read_files(started_run(), unread.snapshot, unread.ranges[part])


@step()
def split() -> list[int]:
    """Divide the series into shards. Skipped for small data."""
    from forecasting.steps import ingest, validate

    run = started_run()
    dataset = run_dataset() if _is_split() else ingest.ingest_read(run, handed(ingest.Unread, "ingest").snapshot)
    return spread(hand_on(dataset).shards, lambda shard: validate.clean_shard(run, dataset, shard))


@step()
def clean_shard(shard: int) -> None:
    """Put one shard on the grid. Skipped for small data, which an earlier task cleans."""
    from forecasting.steps import validate

    validate.clean_shard(started_run(), run_dataset(), shard)


def preparation() -> tuple[Any, Any]:
    """Add these tasks to the open DAG, and return the first and the last."""
    first = ingest()
    return first, clean_shard.expand(shard=read_files.expand(part=first) >> split())
