"""Announcements to a webhook, in the JSON that Slack, Mattermost and their like accept."""

import html
import logging
import os
from typing import Literal

from forecasting.config.sections import Notify
from forecasting.errors import ForecastingError
from forecasting.pipeline import Pipeline
from forecasting.wording import for_this_run

log = logging.getLogger(__name__)

News = Literal[
    "failure", "refusal", "overdue", "removed", "warning", "recovery",
    "approval", "answer", "promotion", "rollback", "decay",
]  # fmt: skip


def post(name: str, notify: Notify, event: News, message: str, **facts: str) -> bool:
    """Whether the webhook of the pipeline `name` took the announcement. One that fails never fails the run."""
    import requests

    from forecasting.services.credentials import connection_url
    from forecasting.services.mlflow.aliases import is_trial

    if is_trial(name):
        log.warning("No %s is announced: the webhook is production's, and this store is a trial.", event)
        return False
    message = for_this_run(message)
    # Chat programs read <...> as links and mentions, and messages quote users' data.
    text = html.escape(f"{name}: {message}", quote=False)
    try:
        address = connection_url(notify.connection) if notify.connection else os.environ[str(notify.webhook)]
        body = {"pipeline": name, "event": event, "message": message, "text": text} | facts
        requests.post(address, json=body, timeout=10).raise_for_status()
        return True
    except KeyError:
        log.warning("No announcement was sent: set the variable %s to the webhook's address.", notify.webhook)
    except (requests.RequestException, ForecastingError) as error:
        # The address is a secret, and the error's text holds it.
        log.warning("The webhook did not take the announcement (%s).", type(error).__name__)
    return False


def announce(pipeline: Pipeline, event: News, message: str) -> None:
    """Post to the pipeline's webhook, if it has one."""
    if pipeline.notify.webhook or pipeline.notify.connection:
        post(pipeline.name, pipeline.notify, event, message)


def warn_if_unreachable(pipeline: Pipeline) -> None:
    """Say so if the webhook's address is not to be found here. Nothing is posted."""
    notify = pipeline.notify
    variable = f"AIRFLOW_CONN_{notify.connection.upper()}" if notify.connection else notify.webhook
    if variable and not os.environ.get(variable):
        log.warning("Runs from this shell will announce nothing: 'notify' needs the variable %s.", variable)
