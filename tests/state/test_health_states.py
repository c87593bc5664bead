"""The decision between states, for the jobs and the clocks that are hard to reach through commands."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from forecasting.state.champions import Champions
from forecasting.state.health import assess
from forecasting.state.health_record import FileSeen, HealthRecord, JobOutcome, Timetable, Wait
from forecasting.state.overview import Overview

SEEN = datetime(2024, 1, 1, 0, 1, tzinfo=UTC)
NOTHING_YET = Overview(name="sales", latest=None, champions=Champions(), validation=None, accuracy=None)


def after(hours):
    return SEEN + timedelta(hours=hours)


def scheduled(**crons):
    return HealthRecord(file=FileSeen(path="sales.yaml", since=SEEN, timetable=Timetable(crons=crons)))


def outcome(result, hours, lasting=0):
    return JobOutcome(result=result, started=after(hours), ended=after(hours + lasting))


def state(record, hours):
    return assess(record, NOTHING_YET, None, after(hours)).state


@pytest.mark.parametrize(("job", "grace"), [("forecast", 1), ("poll", 1), ("retrain", 24)])
def test_a_run_that_never_came_is_overdue_after_its_grace(job, grace):
    record = scheduled(**{job: ["0 5 * * *"]})
    assert [state(record, 5 + grace + margin) for margin in (-0.1, 0.1)] == ["new", "overdue"]


def test_polls_that_stop_are_overdue_and_a_failed_one_counts_while_the_file_polls():
    record = scheduled(poll=["0 0 * * *", "*/5 * * * *"]).after("poll", outcome("succeeded", 30))
    assert [state(record, hours) for hours in (31, 31.2)] == ["new", "overdue"]
    failed = record.after("poll", outcome("failed", 32))
    assert [concern.state for concern in assess(failed, NOTHING_YET, None, after(40)).concerns] == ["failed"]
    assert state(failed.model_copy(update={"file": scheduled().file}), 40) == "new"


def test_retrains_that_queue_behind_an_approval_are_not_overdue():
    wait = Wait(version=2, reason="", started=SEEN, since=SEEN, until=after(72))
    record = scheduled(retrain=["0 5 * * *"]).model_copy(update={"wait": wait})
    assert [state(record, hours) for hours in (71, 73)] == ["waiting", "overdue"]


@pytest.mark.parametrize("seed", range(5))
def test_the_record_does_not_depend_on_the_order_in_which_runs_report(seed):
    draw = random.Random(seed)
    runs = [
        (job, outcome(draw.choice(["succeeded", "failed", "refused"]), hours, lasting=draw.uniform(0, 20)))
        for hours in range(8)
        for job in ("forecast", "retrain")
    ]
    record = HealthRecord()
    for job, ended in draw.sample(runs, len(runs)):
        record = record.after(job, ended)
    assert record.jobs == dict(runs[-2:])
