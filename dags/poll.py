"""The Airflow DAG `<name>_poll` of each pipeline file that has a source with `poll`."""

from forecasting.scheduling.dag_setup import pipeline_dag, pipelines, timetable
from forecasting.scheduling.pipeline_folder import poll_schedules
from forecasting.scheduling.task import start_run, step


@step(retries=1)
def poll() -> None:
    """Add the present answers of the accumulated sources to those kept."""
    from forecasting.steps import ingest, record_health

    run = start_run()
    ingest.poll(run)
    record_health.record_success(run, "poll")


for pipeline in pipelines():
    if crons := poll_schedules(pipeline):
        with pipeline_dag(pipeline, "poll", "Keep the feed's present answer", timetable(pipeline, *crons)):
            poll()
