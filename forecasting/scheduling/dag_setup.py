"""What surrounds a pipeline's tasks: the DAG, its schedule, its form and its assets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Literal, get_args

from airflow.sdk import DAG, Asset, CronTriggerTimetable, MultipleCronTriggerTimetable, Param, get_parsing_context

from forecasting import settings
from forecasting.models.families import family_names
from forecasting.pipeline import Pipeline, PresetName
from forecasting.scheduling.failure import end_log_on_cause, record_failed_run
from forecasting.scheduling.pipeline_folder import pipeline_name, read_pipelines
from forecasting.scheduling.priorities import BACKGROUND_WEIGHT, URGENT_WEIGHT
from forecasting.wording import FIELD_TITLES

Topic = Literal["champion", "forecast", "decay"]

APPROVAL_TIMEOUT = timedelta(days=3)
_LONGEST = {
    "retrain": timedelta(hours=24),
    "forecast": timedelta(hours=12),
    "rollback": timedelta(hours=12),
    "poll": timedelta(minutes=30),
    "prune": timedelta(hours=12),
}
"""A run that hangs would keep all later ones waiting, and nobody would hear of it."""
DAG_KINDS = tuple(_LONGEST)
_GRACE = timedelta(minutes=5)
"""A new DAG waits for its next time, unless the last one was as recent as this."""


def pipelines() -> list[Pipeline]:
    """The pipelines to build DAGs for: all sound ones, or in a task's process only its own."""
    dag_id = get_parsing_context().dag_id
    return read_pipelines(settings.pipelines_folder(), dag_id and pipeline_name(dag_id))[0]


def asset(name: str, topic: Topic) -> Asset:
    return Asset(f"{name}_{topic}", group="forecasting")


def timetable(pipeline: Pipeline, *crons: str) -> CronTriggerTimetable | MultipleCronTriggerTimetable:
    kind: Any = CronTriggerTimetable if len(crons) == 1 else MultipleCronTriggerTimetable
    return kind(*crons, timezone=pipeline.timezone or "UTC", run_immediately=_GRACE)


def _parameter(pipeline: Pipeline, name: str) -> Param:
    fields: dict[str, dict[str, Any]] = {
        "as_of": {
            "type": ["null", "string"],
            "description": "See only what was known then, such as 2026-09-01 or 2026-09-01T05:00Z. Leave it empty "
            "for now. A time before the newest forecast or the champion's training only adds to the history.",
        },
        "accept": {
            "default": False,
            "type": "boolean",
            "description": "Validation refused a change that you know to be real.",
        },
        "release": {
            "default": False,
            "type": "boolean",
            "description": "Let this run replace the version that a rollback pinned.",
        },
        "to": {
            "type": ["null", "integer"],
            "minimum": 1,
            "description": "Leave it empty for the previous champion. Warning: a version that you name here serves at "
            "once and without approval, even if it was rejected or never promoted. The pipeline's page under "
            "Forecasts has each version's history.",
        },
        "preset": {
            "type": ["null", "string"],
            "enum": [None, *get_args(PresetName)],
            "values_display": {"null": "As in the pipeline file"},
            "description": "The effort of any training in this run.",
        },
        "models": {
            "type": ["null", "array"],
            "examples": list(dict.fromkeys([*(pipeline.models or ()), *family_names()])),
            "description": "The candidates of any training in this run. Leave it empty for the usual ones.",
        },
    }
    return Param(title=FIELD_TITLES[name], **{"default": None} | fields[name])


@contextmanager
def pipeline_dag(
    pipeline: Pipeline, kind: str, description: str, schedule: Any = None, parameters: Sequence[str] = ()
) -> Iterator[None]:
    """The DAG `<name>_<kind>`, open for tasks. Its runs go one at a time."""
    with DAG(
        f"{pipeline.name}_{kind}",
        description=description,
        schedule=schedule,
        tags={"forecasting", kind, pipeline.name},
        catchup=False,
        max_active_runs=1,
        dagrun_timeout=_LONGEST[kind] + APPROVAL_TIMEOUT * (pipeline.approval and kind == "retrain"),
        default_args={
            "owner": "forecasting",
            "retries": 3,
            "retry_exponential_backoff": 2.0,
            # A long retrain must not keep today's forecast waiting for a slot.
            "priority_weight": BACKGROUND_WEIGHT if kind in ("retrain", "prune") else URGENT_WEIGHT,
            "weight_rule": "absolute",
            "on_failure_callback": end_log_on_cause,
            "on_retry_callback": end_log_on_cause,
        },
        on_failure_callback=record_failed_run,
    ) as dag:
        yield
    # Parameters that are set before the tasks are copied into each, which makes parsing several times slower.
    dag.params.update({name: _parameter(pipeline, name) for name in parameters})
