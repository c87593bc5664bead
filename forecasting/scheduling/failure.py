"""How a failure is retried, shown and announced."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from forecasting.errors import DataRefused, ForecastingError, Unavailable
from forecasting.scheduling.pipeline_folder import pipeline_of
from forecasting.services.disk import naming_a_full_disk
from forecasting.services.webhook import announce_failure

logger = logging.getLogger(__name__)

_KEY = "failure"


@contextmanager
def failing_clearly(context: Context) -> Iterator[None]:
    """Keep an expected failure's message for the announcement, and retry it only if it may pass."""
    try:
        with naming_a_full_disk():
            yield
    except ForecastingError as error:
        logger.error("%s", error)
        context["ti"].xcom_push(_KEY, {"refused": isinstance(error, DataRefused), "message": str(error)})
        if isinstance(error, Unavailable):
            raise
        raise AirflowFailException(str(error)) from None


def _cause(context: Context) -> ForecastingError:
    """The failure of the latest task that left one: a lost candidate before it did not end the run."""
    for task_id in reversed(context["dag"].task_ids) if "ti" in context else ():
        if found := context["ti"].xcom_pull(task_id, key=_KEY):
            failure = found if isinstance(found, dict) else found[0]
            return (DataRefused if failure["refused"] else ForecastingError)(failure["message"])
    return ForecastingError(f"The run {context['run_id']} of {context['dag'].dag_id} failed. See its log.")


def announce_failed_run(context: Context) -> None:
    """Airflow calls this once for a failed run, however many tasks and tries failed, and if a worker died."""
    announce_failure(pipeline_of(context["dag"].dag_id), _cause(context))
