"""What runs record of a pipeline's health: how each job last ended, its file, and what has been announced."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, Self

from forecasting.config.sections import Notify
from forecasting.records import Record, Stored
from forecasting.services.store import Store, read_record, to_json
from forecasting.state.keys import Keys

Job = Literal["forecast", "retrain", "poll", "prune"]
"""Each has its own outcome, so that the success of one hides no failure of another. A rollback is a forecast."""


class JobOutcome(Record):
    """How one run ended."""

    result: Literal["succeeded", "failed", "refused"]
    reason: str = ""
    as_of: datetime | None = None
    """The past time that the run was asked for, if it was."""
    started: datetime
    ended: datetime
    link: str | None = None
    """The run's page in Airflow. None for the command line."""

    @property
    def order(self) -> tuple[datetime, datetime, datetime]:
        """The run for the latest time has the last word, even if an earlier one ends after it."""
        return self.as_of or self.started, self.started, self.ended


class Wait(Record):
    """A retrain that waits for a person's approval."""

    version: int
    reason: str
    started: datetime
    """That of the run, whose end is the end of the wait."""
    since: datetime
    until: datetime
    link: str | None = None
    """Where to answer, in Airflow."""


class Timetable(Record):
    """When a pipeline's jobs are due."""

    crons: dict[Job, tuple[str, ...]] = {}
    timezone: str = "UTC"


class FileSeen(Record):
    """The pipeline file, as it was last seen. What it said outlasts a fault, so that the fault can be announced."""

    path: str
    condition: Literal["sound", "broken", "removed"] = "sound"
    fault: str = ""
    since: datetime
    """When its condition or its timetable last changed."""
    timetable: Timetable = Timetable()
    notify: Notify = Notify()


class HealthRecord(Stored):
    jobs: dict[Job, JobOutcome] = {}
    wait: Wait | None = None
    file: FileSeen | None = None
    announced: dict[str, str] = {}
    """By subject, the state that the webhook has last been told."""

    def after(self, job: Job, outcome: JobOutcome) -> Self:
        """The record once a run has ended."""
        last, changes = self.jobs.get(job), dict[str, object]()
        if last is None or outcome.order >= last.order:
            changes["jobs"] = self.jobs | {job: outcome}
        if job == "retrain" and self.wait and self.wait.started == outcome.started:
            changes["wait"] = None
        return self.model_copy(update=changes)


def read_health_record(store: Store, name: str) -> HealthRecord:
    return read_record(store, Keys(name).health, HealthRecord) or HealthRecord()


def update_health_record(
    store: Store, name: str, change: Callable[[HealthRecord], HealthRecord]
) -> tuple[HealthRecord, HealthRecord]:
    """The record before and after `change`, which is asked again if another run writes meanwhile."""
    while True:
        tag, before = store.tag(Keys(name).health), read_health_record(store, name)
        after = change(before)
        if after == before or store.swap(Keys(name).health, to_json(after), tag):
            return before, after
