"""A pipeline's one state, with its reason. Decided here from what is stored, for every screen and for the webhook."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import computed_field

from forecasting.records import Record
from forecasting.report.words import moment
from forecasting.state.health_record import HealthRecord, Job
from forecasting.state.overview import Overview

State = Literal["unknown", "broken", "failed", "refused", "overdue", "waiting", "warning", "removed", "new", "ok"]
STATES: tuple[State, ...] = get_args(State)
"""The most urgent first."""
TROUBLE: tuple[State, ...] = ("unknown", "broken", "failed", "refused", "overdue")
"""The states in which a pipeline does not do its work."""

_GRACE: dict[Job, timedelta] = {
    "forecast": timedelta(hours=1),
    "poll": timedelta(hours=1),
    "retrain": timedelta(hours=24),
}
"""How long a scheduled run may take before it is overdue."""


class Concern(Record):
    """One thing that is wrong with a pipeline, or needs a person."""

    subjects: tuple[str, ...]
    """What it is about: a job, `file`, `approval`, `alias` and so on. Several jobs may have failed for one reason."""
    state: State
    reason: str
    since: datetime | None = None
    link: str | None = None
    """Where to look or to answer, in Airflow."""

    @property
    def path(self) -> str:
        """The link for a page, where it must hold under whichever name the reader has logged in."""
        return urlsplit(self.link or "").path


class Health(Record):
    """The state and the reason are those of the most urgent concern."""

    state: State
    reason: str
    concerns: tuple[Concern, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trouble(self) -> bool:
        return self.state in TROUBLE


def missed_time(job: Job, record: HealthRecord, view: Overview, now: datetime) -> datetime | None:
    """When the first scheduled run of `job` that has not come was due, in the pipeline's time zone."""
    if record.file is None or record.file.condition == "removed" or job not in record.file.timetable.crons:
        return None
    if job == "forecast" and view.latest:
        last = view.latest.as_of
    else:
        outcome = record.jobs.get(job)
        last = max(record.file.since, outcome.ended) if outcome else record.file.since
    local = last.astimezone(ZoneInfo(record.file.timetable.timezone))
    due = min(croniter(cron, local).get_next(datetime) for cron in record.file.timetable.crons[job])
    return due if due + _GRACE[job] < now else None


def _failures(record: HealthRecord, view: Overview) -> Iterator[Concern]:
    polls = record.file is None or "poll" in record.file.timetable.crons
    by_cause: dict[tuple[str, str], list[Job]] = {}
    for job, outcome in record.jobs.items():
        if outcome.result != "succeeded" and (job != "poll" or polls):
            by_cause.setdefault((outcome.result, outcome.reason), []).append(job)
    for (result, reason), jobs in by_cause.items():
        last = max((record.jobs[job] for job in jobs), key=lambda outcome: outcome.ended)
        yield Concern(
            subjects=tuple(jobs),
            state="failed" if result == "failed" else "refused",
            reason=f"The last {' and '.join(jobs)} failed. {reason}",
            since=last.ended,
            link=last.link,
        )
    # Release 0.1.0 recorded a refusal, but no outcome.
    if view.validation and not view.validation.passed and not record.jobs.keys() & {"forecast", "retrain"}:
        reason = f"The data was refused. {' '.join(view.validation.failures)}"
        yield Concern(subjects=("earlier refusal",), state="refused", reason=reason, since=view.validation.as_of)


def _missed_runs(record: HealthRecord, view: Overview, now: datetime) -> Iterator[Concern]:
    """Those that nothing else explains: a broken file stops every job, and retrains queue behind an approval."""
    if record.file and record.file.condition == "broken":
        return
    for job in _GRACE:
        outcome = record.jobs.get(job)
        failed = outcome is not None and outcome.result != "succeeded"
        queued = job == "retrain" and record.wait is not None and now < record.wait.until
        if not (failed or queued) and (due := missed_time(job, record, view, now)):
            reason = (
                f"A {job} was due on {moment(due)}, and none has come since. "
                "See whether its DAG is paused or its run hangs, and whether the scheduler and the workers are up."
            )
            yield Concern(subjects=(job,), state="overdue", reason=reason, since=due)


def _warnings(view: Overview, serving: int | None) -> Iterator[tuple[str, str]]:
    """Subjects and reasons."""
    latest, decided = view.latest, view.champions.champion
    if view.accuracy and view.accuracy.decay:
        yield "decay", f"Live error has stayed at {view.accuracy.decay:.1f} times the backtest's."
    if serving is None and decided is not None:
        lost = "No version has the alias in MLflow, so programs that load the champion from there fail."
        yield "alias", f"{lost} The next run gives it back to version {decided}, if that still exists."
    elif serving != decided:
        moved = f"The alias was moved to version {serving} in MLflow"
        if view.champions.pinned:
            yield "alias", f"{moved}. Version {decided} is pinned, so the next run moves it back."
        else:
            yield "alias", f"{moved}, so that one serves. The last decision chose version {decided}."
    if view.validation and view.validation.warnings:
        yield "data", " ".join(view.validation.warnings)
    elif latest and latest.stale:
        yield "data", f"The newest forecast is from stale data, which ends on {moment(latest.origin, clock=False)}."
    counts = {status: latest.status.get(status) for status in ("failed", "suspect")} if latest else {}
    if listed := [f"{count:,} {status}" for status, count in counts.items() if count]:
        yield "series", f"The newest forecast has {' and '.join(listed)} series."


def _concerns(
    record: HealthRecord, view: Overview, serving: int | None, now: datetime, lost_file: str | None
) -> Iterator[Concern]:
    file, wait = record.file, record.wait
    if file and file.condition == "removed":
        reason = f"Its file {file.path} is gone, so it no longer runs. What it has published stays."
        yield Concern(subjects=("file",), state="removed", reason=reason)
        return
    if file and file.condition == "broken":
        yield Concern(subjects=("file",), state="broken", reason=f"Its file does not load. {file.fault}")
    yield from _failures(record, view)
    if lost_file:
        reason = f"The newest forecast cannot be read: {lost_file} is gone or empty. Restore it, or forecast again."
        yield Concern(subjects=("published forecast",), state="failed", reason=reason)
    yield from _missed_runs(record, view, now)
    if wait and now < wait.until:
        yield Concern(subjects=("approval",), state="waiting", reason=wait.reason, since=wait.since, link=wait.link)
    for subject, reason in _warnings(view, serving):
        yield Concern(subjects=(subject,), state="warning", reason=reason)


def assess(
    record: HealthRecord, view: Overview, serving: int | None, now: datetime, lost_file: str | None = None
) -> Health:
    """The health of a pipeline whose version `serving` has the alias, and whose forecast may have a `lost_file`."""
    found = _concerns(record, view, serving, now, lost_file)
    if concerns := sorted(found, key=lambda concern: STATES.index(concern.state)):
        return Health(state=concerns[0].state, reason=concerns[0].reason, concerns=tuple(concerns))
    if view.latest is None:
        return Health(state="new", reason="It has published no forecast yet.")
    return Health(state="ok", reason=f"The newest forecast is as of {moment(view.latest.as_of)}.")


def unknown_health(reason: str) -> Health:
    """That of a pipeline whose records cannot be read."""
    concern = Concern(subjects=("store",), state="unknown", reason=reason)
    return Health(state="unknown", reason=reason, concerns=(concern,))
