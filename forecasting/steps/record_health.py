"""Record how runs end, and announce what that changes. The command line and the DAGs both go through here.

No run fails because its health could not be recorded.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from forecasting.config.sections import Notify
from forecasting.errors import DataRefused, ForecastingError, UsageError
from forecasting.pipeline import Pipeline
from forecasting.services.mlflow.aliases import Aliases, read_aliases
from forecasting.services.reasons import reason_of
from forecasting.services.store import Store, open_store
from forecasting.services.webhook import announce
from forecasting.state.file_condition import file_in_folder, look_at_file
from forecasting.state.health_record import HealthRecord, Job, JobOutcome, Wait, update_health_record
from forecasting.state.keys import Keys
from forecasting.state.pipeline_status import known_pipelines
from forecasting.state.published import read_latest
from forecasting.state.run import Run
from forecasting.steps.announce_health import announce_changes
from forecasting.steps.start import resolve_as_of

log = logging.getLogger(__name__)

_STORE_TIMEOUT_SECONDS = 10
"""Airflow ends a failed run's callback after 50 seconds, and a store that hangs must leave time to announce it."""

Change = Callable[[HealthRecord], HealthRecord]


@contextmanager
def _sparing_the_run() -> Iterator[None]:
    try:
        yield
    except ForecastingError as error:
        log.warning("The pipeline's health was not recorded. %s", error)


def _with_file(record: HealthRecord, name: str, path: Path | None) -> HealthRecord:
    return record.model_copy(update={"file": look_at_file(name, path, record.file)})


def _record(store: Store, pipeline: Pipeline, change: Change) -> None:
    """The file is looked at afresh: a run that began before it broke must not pass it as sound."""
    name, path = pipeline.name, file_in_folder(pipeline.name)
    update_health_record(store, name, lambda record: _with_file(change(record), name, path))
    announce_changes(store, name, pipeline.notify)


def _succeeded(run: Run) -> JobOutcome:
    as_of = run.as_of if run.as_of_given else None
    return JobOutcome(result="succeeded", as_of=as_of, started=run.started, ended=datetime.now(UTC))


def record_success(run: Run, job: Job) -> None:
    if run.live:
        with _sparing_the_run():
            _record(run.store, run.pipeline, lambda record: record.after(job, _succeeded(run)))


def record_wait(run: Run, version: int, reason: str, until: datetime, link: str | None = None) -> None:
    """A retrain has done its work, and waits for an approval. The wait ends with the run, or at `until`."""
    wait = Wait(version=version, reason=reason, started=run.started, since=datetime.now(UTC), until=until, link=link)

    def begin(record: HealthRecord) -> HealthRecord:
        if record.wait and (record.wait.started, record.wait.version) == (run.started, version):
            return record
        announced = {subject: state for subject, state in record.announced.items() if state != "waiting"}
        return record.after("retrain", _succeeded(run)).model_copy(update={"wait": wait, "announced": announced})

    with _sparing_the_run():
        _record(run.store, run.pipeline, begin)


class FailedRun(NamedTuple):
    pipeline: Pipeline
    jobs: tuple[Job, ...]
    """What it was to do, in turn. None where its failure says nothing of the pipeline's present state."""
    error: BaseException
    started: datetime
    as_of: datetime | None = None
    """The past time that was asked for, if one was."""

    @classmethod
    def of(cls, run: Run, jobs: tuple[Job, ...], error: BaseException) -> Self:
        """A backfill counts for nothing, and nor does a rollback to a version that cannot serve."""
        counts = run.live and not (run.rolls_back and isinstance(error, UsageError))
        return cls(run.pipeline, jobs if counts else (), error, run.started, run.as_of if run.as_of_given else None)

    @classmethod
    def at_its_start(
        cls,
        pipeline: Pipeline,
        jobs: tuple[Job, ...],
        error: BaseException,
        started: datetime,
        as_of: str | datetime | None,
    ) -> Self:
        """One that failed before its request was resolved. A mistyped parameter counts for nothing."""
        try:
            moment = resolve_as_of(as_of, pipeline, datetime.now(UTC)) if as_of else None
        except UsageError:
            return cls(pipeline, (), error, started)
        return cls(pipeline, () if isinstance(error, UsageError) else jobs, error, started, moment)


def _is_of_the_past(store: Store, failed: FailedRun) -> bool:
    latest = failed.as_of and read_latest(store, failed.pipeline.name)
    return bool(failed.as_of and latest and failed.as_of < latest.as_of)


def record_failure(failed: FailedRun, ended: datetime | None = None, link: str | None = None) -> None:
    """The jobs that the run had finished stay as they are. A failure that is not recorded is still announced."""
    outcome = JobOutcome(
        result="refused" if isinstance(failed.error, DataRefused) else "failed",
        reason=reason_of(failed.error),
        as_of=failed.as_of,
        started=failed.started,
        ended=ended or datetime.now(UTC),
        link=link,
    )

    def fail(record: HealthRecord) -> HealthRecord:
        for job in failed.jobs:
            if job == failed.jobs[-1] or job not in record.jobs or record.jobs[job].started != failed.started:
                record = record.after(job, outcome)
        return record

    with _sparing_the_run():
        store = open_store(timeout=_STORE_TIMEOUT_SECONDS)
        if failed.jobs and not _is_of_the_past(store, failed):
            store.swap(Keys(failed.pipeline.name).index_entry, b"", None)  # A first run may fail before it is listed.
            _record(store, failed.pipeline, fail)
            return
    announce(failed.pipeline, "refusal" if outcome.result == "refused" else "failure", outcome.reason)


def _watch(store: Store, name: str, path: Path | None, aliases: Aliases | None = None) -> None:
    """Nothing is kept of a pipeline that has neither run nor ever had a sound file."""
    has_run = store.tag(Keys(name).index_entry) is not None

    def look(record: HealthRecord) -> HealthRecord:
        seen = _with_file(record, name, path)
        return seen if has_run or record.file or (seen.file and seen.file.condition == "sound") else record

    _, record = update_health_record(store, name, look)
    announce_changes(store, name, record.file.notify if record.file else Notify(), aliases)


def record_broken_file(path: Path) -> None:
    """A run could not load its file. A path that leads nowhere may be a slip, so the file is sought where it was."""
    with _sparing_the_run():
        _watch(
            open_store(timeout=_STORE_TIMEOUT_SECONDS),
            path.stem,
            file_in_folder(path.stem) or (path if path.is_file() else None),
        )


def record_place_of_file(path: Path) -> None:
    """Remember where the command line has found a sound file. One in the folder of pipelines goes before it."""
    name, place = path.stem, file_in_folder(path.stem) or path
    with _sparing_the_run():
        update_health_record(
            open_store(timeout=_STORE_TIMEOUT_SECONDS), name, lambda record: _with_file(record, name, place)
        )


def watch_pipelines() -> None:
    """Record and announce what no run can: a broken or removed file, a run that never came, an alias that was moved."""
    store, aliases, faults = open_store(timeout=_STORE_TIMEOUT_SECONDS), read_aliases(), []
    for name, path in known_pipelines(store).items():
        try:
            _watch(store, name, path, aliases)
        except ForecastingError as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise ForecastingError("\n".join(faults))
