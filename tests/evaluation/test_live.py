import pandas as pd
import pytest

from forecasting.evaluation.live import decay, live_scores, match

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


@pytest.mark.parametrize(("weight", "expected"), [(1, None), (99, 1.99)])
def test_decay_follows_the_series_that_weigh(weight, expected):
    bad, good = arrivals([2] * 4, True).assign(weight=weight), arrivals([1] * 4, True).assign(weight=1)
    assert decay(pd.concat([bad, good], ignore_index=True), list(DAYS), LEVELS) == pytest.approx(expected)


def test_live_scores_are_weighted_means():
    truths, weights = {"a": [10.0, 12.0], "b": [100.0, 90.0], "c": [5.0, 5.0]}, {"a": 1, "b": 3, "c": 0}
    points = [(ids, time, truths[ids][n], weights[ids]) for ids in truths for n, time in enumerate(DAYS[:2])]
    actuals = pd.DataFrame(points, columns=["ids", "time", "truth", "weight"])
    forecast = {"point": 11.0, "mean": 20.0, "low": 0.0, "high": 95.0, "naive": 0.0, "scale": 2.0, "promise": 1.0}
    scores = live_scores(match(actuals[["ids", "time"]].assign(**forecast), actuals, pd.Timedelta(days=1)))
    assert scores.points == 4
    assert scores.error == pytest.approx((1 + 1 + 3 * (89 + 79)) / 2 / 8)
    assert scores.naive == pytest.approx((22 + 3 * 190) / 2 / 8)
    assert scores.bias == pytest.approx(8 * 20 / (22 + 3 * 190) - 1)
    assert scores.coverage == pytest.approx(5 / 8)
