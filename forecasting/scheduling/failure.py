"""How a failure is retried, shown and recorded."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.scheduling.links import page_url, run_url
from forecasting.scheduling.moments import chosen_moment
from forecasting.scheduling.pipeline_folder import pipeline_name, pipeline_of
from forecasting.services.disk import naming_a_full_disk
from forecasting.services.reasons import reason_of
from forecasting.wording import in_form_words, speaking_of_forms

if TYPE_CHECKING:
    from forecasting.state.health_record import Job

logger = logging.getLogger(__name__)

_KEY = "failure"
_KINDS: dict[str, type[ForecastingError]] = {"refused": DataRefused, "usage": UsageError}
_JOBS: dict[str, "Job"] = {
    "forecast": "forecast",
    "rollback": "forecast",
    "retrain": "retrain",
    "poll": "poll",
    "prune": "prune",
}
"""By the end of the DAG's name."""


def _message(context: Context, error: ForecastingError) -> str:
    """For somebody in Airflow's UI, who cannot open an address in the store."""
    if isinstance(error, DataRefused) and error.dataset:
        data_docs = page_url(pipeline_name(context["dag"].dag_id), "data-docs", dataset=error.dataset)
        error = DataRefused(error.cause, error.dataset, data_docs)
    return in_form_words(str(error))


@contextmanager
def failing_clearly(context: Context) -> Iterator[None]:
    """Keep a failure's reason for the pipeline's health. An expected one is retried only if it may pass."""
    try:
        with naming_a_full_disk():
            yield
    except ForecastingError as error:
        message = _message(context, error)
        kind = next((name for name, kind in _KINDS.items() if isinstance(error, kind)), "")
        context["ti"].xcom_push(_KEY, {"kind": kind, "message": reason_of(ForecastingError(message))})
        logger.info("::group::Traceback")  # Airflow logs one next. `end_log_on_cause` closes the fold.
        if isinstance(error, Unavailable):
            raise
        raise AirflowFailException(message) from None
    except Exception as error:
        if not isinstance(error, AirflowSkipException):
            context["ti"].xcom_push(_KEY, {"message": f"The task {context['ti'].task_id} raised {reason_of(error)}"})
        raise


def end_log_on_cause(context: Context) -> None:
    """Airflow calls this after it has logged a failed try's traceback. The UI opens a log at its end."""
    if isinstance(error := context.get("exception"), AirflowFailException | Unavailable):
        for _fold in ("Airflow's Post Execute", "Traceback"):
            logger.info("::endgroup::")
        logger.error("%s", in_form_words(str(error)))


def _cause(context: Context) -> ForecastingError:
    """The failure of the latest task that left one: a lost candidate before it did not end the run."""
    for task_id in reversed(context["dag"].task_ids) if "ti" in context else ():
        if found := context["ti"].xcom_pull(task_id, key=_KEY):
            failure = found if isinstance(found, dict) else found[0]
            return _KINDS.get(failure.get("kind", ""), ForecastingError)(failure["message"])
    return ForecastingError(
        f"The run {context['run_id']} of {context['dag'].dag_id} ended without a message: a worker died, it took too "
        "long, or somebody marked it as failed. See its log."
    )


def _resolved_run(context: Context) -> str | None:
    """What `ingest` handed on, or else the first task. None if neither got that far."""
    task_ids = ("ingest", context["dag"].roots[0].task_id) if "ti" in context else ()
    return next(filter(None, (context["ti"].xcom_pull(task_id, key="Run") for task_id in task_ids)), None)


def record_failed_run(context: Context) -> None:
    """Airflow calls this once for a failed run, however many tasks and tries failed, and if a worker died."""
    from forecasting.state.run import Run
    from forecasting.steps.record_health import FailedRun, record_failure

    dag, dag_run, cause = context["dag"], context.get("dag_run"), _cause(context)
    pipeline, jobs = pipeline_of(dag.dag_id), (_JOBS[dag.dag_id.rpartition("_")[2]],)
    if resolved := _resolved_run(context):
        failed = FailedRun.of(Run.model_validate(json.loads(resolved) | {"pipeline": pipeline}), jobs, cause)
    else:
        takes_as_of = dag_run and "as_of" in dag.params
        as_of = (context["params"]["as_of"] or chosen_moment(dag_run, dag.params)) if dag_run and takes_as_of else None
        started = (dag_run and dag_run.start_date) or datetime.now(UTC)
        failed = FailedRun.at_its_start(pipeline, jobs, cause, started, as_of)
    with speaking_of_forms():
        record_failure(failed, dag_run.end_date if dag_run else None, run_url(dag.dag_id, context["run_id"]))
