from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from forecasting.scheduling.moments import chosen_moment, due_moment

START = datetime(2026, 9, 1, 5, tzinfo=UTC)


def ago(minutes):
    return None if minutes is None else START - timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("kind", "logical", "events", "chosen", "due"),
    [
        ("manual", None, [], None, 0),
        ("manual", 3, [], None, 3),
        ("manual", 600, [], 600, 600),
        ("scheduled", 600, [], None, 600),
        ("backfill", 3, [], 3, 3),
        ("asset_triggered", None, [9, 2, 5], None, 2),
    ],
)
def test_a_run_stands_for_its_event_its_logical_date_or_its_start(kind, logical, events, chosen, due):
    run = SimpleNamespace(
        run_type=kind,
        logical_date=ago(logical),
        start_date=START,
        run_after=ago(1),
        consumed_asset_events=[SimpleNamespace(timestamp=ago(minutes)) for minutes in events],
    )
    assert (chosen_moment(run), due_moment(run)) == (ago(chosen), ago(due))
