import pandas as pd
import pytest

from forecasting.evaluation.live import decay

DAYS = pd.date_range("2026-01-01", periods=6)
LEVELS = (0.1, 0.5, 0.9)


def arrivals(errors, inside):
    """One truth a day, with that many times the promised error, inside its interval or not."""
    columns = {
        "time": DAYS[-len(errors) :],
        "error": errors,
        "promise": 1.0,
        "naive_error": 9.0,
        "low": 0.0,
        "high": 1.0,
    }
    return pd.DataFrame(columns | {"truth": 0.5 if inside else 2.0})


@pytest.mark.parametrize(
    ("errors", "inside", "expected"),
    [
        ([2, 2, 2, 2], True, 2),
        ([2, 2, 2], False, None),
        ([1, 1, 1, 9], True, None),
        ([1.25, 1.25, 1.25, 1.25], True, None),
        ([1.25, 1.25, 1.25, 1.25], False, 1.25),
        ([0.5, 0.5, 0.5, 0.5], False, None),
    ],
)
def test_decay_is_lasting_error_or_lasting_misses(errors, inside, expected):
    assert decay(arrivals(errors, inside), list(DAYS), LEVELS) == expected


def test_losing_to_seasonal_naive_is_decay_only_above_the_promise():
    for error, expected in ((1.25, 1.25), (0.75, None)):
        assert decay(arrivals([error] * 4, True).assign(naive_error=0.5), list(DAYS), LEVELS) == expected


def test_without_a_promise_there_is_no_decay():
    assert decay(arrivals([9, 9, 9, 9], False).assign(promise=float("nan")), list(DAYS), LEVELS) is None
