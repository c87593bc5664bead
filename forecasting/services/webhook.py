"""Announcements to a webhook, in the JSON that Slack, Mattermost and their like accept."""

import html
import logging
import os
from typing import Literal

from forecasting.errors import DataRefused, ForecastingError
from forecasting.pipeline import Pipeline
from forecasting.wording import for_this_run

log = logging.getLogger(__name__)

News = Literal["failure", "refusal", "answer", "promotion", "rollback", "decay"]


def announce(pipeline: Pipeline, event: News, message: str) -> None:
    """Post to the pipeline's webhook, if it has one. A webhook that fails never fails the run."""
    notify = pipeline.notify
    if not (notify.webhook or notify.connection):
        return
    import requests

    from forecasting.services.credentials import connection_url

    message = for_this_run(message)
    # Chat programs read <...> as links and mentions, and messages quote users' data.
    text = html.escape(f"{pipeline.name}: {message}", quote=False)
    try:
        address = connection_url(notify.connection) if notify.connection else os.environ[str(notify.webhook)]
        body = {"pipeline": pipeline.name, "event": event, "message": message, "text": text}
        requests.post(address, json=body, timeout=10).raise_for_status()
    except KeyError:
        log.warning("No announcement was sent: set the variable %s to the webhook's address.", notify.webhook)
    except (requests.RequestException, ForecastingError) as error:
        # The address is a secret, and the error's text holds it.
        log.warning("The webhook did not take the announcement (%s).", type(error).__name__)


def warn_if_unreachable(pipeline: Pipeline) -> None:
    """Say so if the webhook's address is not to be found here. Nothing is posted."""
    notify = pipeline.notify
    variable = f"AIRFLOW_CONN_{notify.connection.upper()}" if notify.connection else notify.webhook
    if variable and not os.environ.get(variable):
        log.warning("Runs from this shell will announce nothing: 'notify' needs the variable %s.", variable)


def announce_failure(pipeline: Pipeline, error: BaseException) -> None:
    """Announce what ended a run. Only our own messages are known to hold no secret."""
    message = str(error) if isinstance(error, ForecastingError) else f"{type(error).__name__}. See the run's log."
    announce(pipeline, "refusal" if isinstance(error, DataRefused) else "failure", message)
