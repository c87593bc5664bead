"""The time that an Airflow run stands for. It stays the same over retries."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk.types import DagRunProtocol

_RECENT = timedelta(hours=1)
"""Airflow's API demands a logical date, and programs give their clock's time. One as recent as this means now."""
_ROUND_SECONDS = 15 * 60
"""People who choose a time choose a whole quarter of an hour, in any time zone. A clock seldom shows one."""


def _old_logical_date(dag_run: "DagRunProtocol") -> datetime | None:
    """`run_after` is the time of the trigger, which neither a wait in the queue nor a Clear changes."""
    logical = dag_run.logical_date
    return logical if dag_run.run_type == "manual" and logical and dag_run.run_after - logical > _RECENT else None


def form_was_left_open(dag_run: "DagRunProtocol", parameters: Iterable[str]) -> bool:
    """Whether an old logical date is only the time at which the form was opened.

    A task is not told who triggered its run. But the form sends all of the DAG's `parameters`, where a program sends
    those that it needs, and it proposes the clock's time to the second.
    """
    logical = _old_logical_date(dag_run)
    if logical is None or not set(parameters) <= set(dag_run.conf or ()):
        return False
    return logical.microsecond == 0 and logical.timestamp() % _ROUND_SECONDS != 0


def chosen_moment(dag_run: "DagRunProtocol", parameters: Iterable[str]) -> datetime | None:
    """The logical date, if somebody asked for it as a past time."""
    if dag_run.run_type == "backfill":
        return dag_run.logical_date
    return None if form_was_left_open(dag_run, parameters) else _old_logical_date(dag_run)


def due_moment(dag_run: "DagRunProtocol") -> datetime:
    """The last triggering event, else the scheduled time, else the run's start."""
    events = [event.timestamp for event in dag_run.consumed_asset_events]
    scheduled = None if dag_run.run_type == "manual" else dag_run.logical_date
    return max(events, default=scheduled or dag_run.start_date or dag_run.run_after)
