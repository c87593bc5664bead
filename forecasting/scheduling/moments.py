"""The time that an Airflow run stands for. It stays the same over retries."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk.types import DagRunProtocol

_FORM_OPEN = timedelta(hours=1)
"""Airflow's form proposes the time at which it was opened. A logical date older than this was chosen."""


def chosen_moment(dag_run: "DagRunProtocol") -> datetime | None:
    """The logical date, if somebody asked for it: such a run must not see what was polled since."""
    logical, began = dag_run.logical_date, dag_run.start_date or dag_run.run_after
    if dag_run.run_type == "backfill" or (dag_run.run_type == "manual" and logical and began - logical > _FORM_OPEN):
        return logical
    return None


def due_moment(dag_run: "DagRunProtocol") -> datetime:
    """The last triggering event, else the logical date, else the run's start."""
    events = [event.timestamp for event in dag_run.consumed_asset_events]
    return max(events, default=dag_run.logical_date or dag_run.start_date or dag_run.run_after)
