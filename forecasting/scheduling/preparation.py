"""The tasks that every run begins with: pull and clean."""

from forecasting.scheduling.task import hand_on, handed, spread, start_run, started_run, step

AFTER_SHARDS = "none_failed"
"""The trigger rule after a task that is mapped over shards, and skipped where there is only one."""


@step()
def ingest() -> list[int]:
    """Fix the run's moment, pull the sources into a snapshot, and split it into shards of series."""
    from forecasting.steps import flows, ingest, validate

    run = start_run()
    if run.rolls_back:
        # Whichever step fails, a rollback goes on with the last accepted data, so one task does them all.
        dataset, validation = flows.prepare(run)
        hand_on(dataset)
        hand_on(validation)
        return []
    dataset = hand_on(ingest.ingest(run))
    return spread(dataset.shards, lambda shard: validate.clean_shard(run, dataset, shard))


@step()
def clean_shard(shard: int) -> None:
    """Put one shard on the grid. Skipped for small data, which `ingest` cleans."""
    from forecasting.state.datasets import Dataset
    from forecasting.steps import validate

    validate.clean_shard(started_run(), handed(Dataset, "ingest"), shard)
