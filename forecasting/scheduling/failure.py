"""How a failure is retried, shown and announced."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from forecasting.errors import DataRefused, ForecastingError, Unavailable
from forecasting.scheduling.links import page_url
from forecasting.scheduling.pipeline_folder import pipeline_name, pipeline_of
from forecasting.services.disk import naming_a_full_disk
from forecasting.services.webhook import announce_failure
from forecasting.wording import in_form_words

logger = logging.getLogger(__name__)

_KEY = "failure"


def _message(context: Context, error: ForecastingError) -> str:
    """For somebody in Airflow's UI, who cannot open an address in the store."""
    if isinstance(error, DataRefused) and error.dataset:
        data_docs = page_url(pipeline_name(context["dag"].dag_id), "data-docs", dataset=error.dataset)
        error = DataRefused(error.cause, error.dataset, data_docs)
    return in_form_words(str(error))


@contextmanager
def failing_clearly(context: Context) -> Iterator[None]:
    """Keep an expected failure's message for the announcement, and retry it only if it may pass."""
    try:
        with naming_a_full_disk():
            yield
    except ForecastingError as error:
        message = _message(context, error)
        context["ti"].xcom_push(_KEY, {"refused": isinstance(error, DataRefused), "message": message})
        logger.info("::group::Traceback")  # Airflow logs one next. `end_log_on_cause` closes the fold.
        if isinstance(error, Unavailable):
            raise
        raise AirflowFailException(message) from None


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
            return (DataRefused if failure["refused"] else ForecastingError)(failure["message"])
    return ForecastingError(f"The run {context['run_id']} of {context['dag'].dag_id} failed. See its log.")


def announce_failed_run(context: Context) -> None:
    """Airflow calls this once for a failed run, however many tasks and tries failed, and if a worker died."""
    announce_failure(pipeline_of(context["dag"].dag_id), _cause(context))
