"""The Airflow DAG `forecasting_health`, which watches all pipelines for trouble that none of their runs can report."""

from datetime import timedelta

from airflow.sdk import DAG, CronTriggerTimetable

from forecasting.scheduling.task import step

_PERIOD = timedelta(minutes=5)


@step(retries=0)
def watch() -> None:
    """Record and announce broken and removed files, runs that never came, and aliases that were moved."""
    from forecasting.steps.record_health import watch_pipelines

    watch_pipelines()


with DAG(
    "forecasting_health",
    description="Announce broken files, missed runs and moved aliases",
    schedule=CronTriggerTimetable("*/5 * * * *", timezone="UTC", run_immediately=True),
    tags={"forecasting", "health"},
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=6 * _PERIOD,
    default_args={"owner": "forecasting"},
):
    watch()
