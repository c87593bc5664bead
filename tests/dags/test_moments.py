from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from forecasting.scheduling.moments import chosen_moment, due_moment

START = datetime(2026, 9, 1, 5, tzinfo=UTC)


def ago(minutes):
    return None if minutes is None else START - timedelta(minutes=minutes)


FORM = {"as_of": None, "accept": False}


@pytest.mark.parametrize(
    ("kind", "logical", "conf", "events", "chosen", "due"),
    [
        ("manual", None, {}, [], None, 0),
        ("manual", 3, {}, [], None, 0),
        ("manual", 3, FORM, [], None, 0),
        ("manual", 607.5, FORM, [], None, 0),
        ("manual", 6007, FORM, [], None, 0),
        ("manual", 600, FORM, [], 600, 0),
        ("manual", 607.5, {"accept": True}, [], 607.5, 0),
        ("scheduled", 600, {}, [], None, 600),
        ("backfill", 3, {}, [], 3, 3),
        ("asset_triggered", None, {}, [9, 2, 5], None, 2),
    ],
)
def test_only_a_date_that_somebody_chose_is_a_past_time(kind, logical, conf, events, chosen, due):
    run = SimpleNamespace(
        run_type=kind,
        logical_date=ago(logical),
        start_date=START,
        run_after=ago(1),
        conf=conf,
        consumed_asset_events=[SimpleNamespace(timestamp=ago(minutes)) for minutes in events],
    )
    assert (chosen_moment(run, FORM), due_moment(run)) == (ago(chosen), ago(due))


def test_a_run_that_is_cleared_days_later_is_for_the_present():
    run = SimpleNamespace(
        run_type="manual",
        logical_date=ago(6003),
        run_after=ago(6000),
        start_date=START,
        conf={},
        consumed_asset_events=[],
    )
    assert (chosen_moment(run, FORM), due_moment(run)) == (None, START)
