"""The Airflow DAG `<name>_prune` of each pipeline file, which removes once a day what is no longer needed."""

import logging
from zlib import crc32

from forecasting.scheduling.dag_setup import pipeline_dag, pipelines, timetable
from forecasting.scheduling.task import start_run, step

logger = logging.getLogger(__name__)


@step()
def prune() -> None:
    """Remove old working files and, if the pipeline file has `keep`, the snapshots that are older than that."""
    from forecasting.steps import prune, record_health, retention

    run = start_run()
    removed = prune.prune(run.store, run.pipeline.name, retention.Retention.stated(run.pipeline.keep))
    logger.info("Removed %d files (%.1f MB)", len(removed), sum(entry.size for entry in removed) / 1e6)
    if run.pipeline.keep is None:
        logger.info("Every snapshot is kept, since the pipeline file has no `keep`")
    record_health.record_success(run, "prune")


def _daily(name: str) -> str:
    """Each pipeline has a minute of its own, so that they do not all want a worker at once."""
    hour, minute = divmod(crc32(name.encode()) % (24 * 60), 60)
    return f"{minute} {hour} * * *"


for pipeline in pipelines():
    with pipeline_dag(pipeline, "prune", "Remove what is no longer needed", timetable(pipeline, _daily(pipeline.name))):
        prune()
