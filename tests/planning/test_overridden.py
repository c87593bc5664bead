import numpy as np
import pandas as pd
import pytest

from forecasting.config.sections import Bounds
from forecasting.evaluation import override_scores as scoring
from forecasting.ingest.from_frame import read_frames
from forecasting.models.contract import Forecast
from forecasting.pipeline import parse_pipeline
from forecasting.planning.overrides import Overridden

DAYS = pd.date_range("2025-05-05", "2025-08-03")
KEYS = {"name": "shop", "source": "rows", "time": "date", "target": "y", "horizon": 7}


def overridden(override, mean=10.0, quantiles=(0, 8, 20), floor=0.0, rows=None, **keys):
    """The mean and the quantiles of each step, where the override is for the first unless it has an end."""
    pipeline = parse_pipeline(KEYS | keys, "Here")
    rows = pd.DataFrame({"date": DAYS, "y": 5.0}) if rows is None else rows
    panel, _, tables = read_frames(rows, {"overrides": pd.DataFrame([{"start": "2025-08-04"} | override])}, pipeline)
    own = np.tile(np.array(quantiles, float), (1, 7, 1))
    forecast = Forecast(np.full((1, 7), mean), own, np.zeros(1, bool), distribution=own)
    after = Overridden.of(tables["overrides"], panel, 0, np.array([floor]), pipeline.bounds).apply(forecast)
    assert (forecast.mean == mean).all() and (after.distribution == after.quantiles).all()
    return np.c_[after.mean[0], after.quantiles[0]]


@pytest.mark.parametrize(
    "override, given, expected",
    [
        ({"factor": 1.5}, {}, [15, 0, 12, 30]),
        ({"factor": 0}, {}, [0, 0, 0, 0]),
        ({"value": 100}, {}, [100, 90, 98, 110]),
        ({"value": 5}, {}, [5, 0, 4, 10]),
        ({"value": 0}, {}, [0, 0, 0, 0]),
        ({"value": 5}, {"floor": -np.inf}, [5, -5, 3, 15]),
        ({"value": -5}, {}, [-5, -15, -7, 5]),
        ({"value": 7}, {"mean": 0.0, "quantiles": (0, 0, 0)}, [7, 7, 7, 7]),
        ({"factor": 2}, {"mean": -10.0, "quantiles": (-20, -8, 1), "floor": -np.inf}, [-20, -40, -16, 2]),
        ({"factor": 3}, {"bounds": Bounds(max=25)}, [25, 0, 24, 25]),
        ({"factor": 0.1}, {"bounds": Bounds(min=2), "floor": 2, "quantiles": (2, 8, 30)}, [2, 2, 2, 3]),
        ({"value": 24}, {"bounds": Bounds(max=25)}, [24, 14, 22, 25]),
    ],
)
def test_quantiles_move_with_the_planners_mean(override, given, expected):
    steps = overridden(override, **given)
    np.testing.assert_allclose(steps[0], expected, atol=1e-12)
    assert (steps[1:, 0] == given.get("mean", 10)).all()


def test_closed_times_are_not_overridden():
    week = {"end": "2025-08-10", "value": 50}
    never_on_wednesdays = pd.DataFrame({"date": DAYS, "y": DAYS.day})[DAYS.day_of_week != 2]
    assert list(overridden(week, rows=never_on_wednesdays, frequency="D")[:, 0]) == [50, 50, 10, 50, 50, 50, 50]
    dates = pd.date_range(DAYS[0], "2025-08-10")
    rows = pd.DataFrame({"date": dates, "y": np.where(dates <= DAYS[-1], 5, np.nan), "shut": dates == "2025-08-05"})
    assert list(overridden(week, rows=rows, closed="shut")[:, 0]) == [50, 10, 50, 50, 50, 50, 50]


def ledger_rows(days, mean, author="Ann", ids='["a"]'):
    return pd.DataFrame({"ids": ids, "time": DAYS[days], "mean": mean, "model_mean": 10.0, "author": author})


def test_a_period_is_scored_once_as_the_last_forecast_before_it_had_it():
    ledger = scoring.updated_ledger(None, ledger_rows([0, 1, 2, 3], 20.0), DAYS[0])
    ledger = scoring.updated_ledger(ledger, ledger_rows([1], 30.0), DAYS[1])
    assert ledger.set_index("time")["mean"].to_dict() == {DAYS[0]: 20, DAYS[1]: 30}
    assert scoring.override_scores(ledger) is None


def test_scores_by_author_equal_those_worked_out_by_hand():
    rows = pd.concat([ledger_rows([0, 1], 12.0, "Bo", '["b"]'), ledger_rows([1, 2, 3], 20.0)])
    scores = scoring.override_scores(rows.assign(truth=[9, 13, 22, 18, np.nan]))
    assert list(scores.by_author) == ["Ann", "Bo"] and scores.overall.points == 4 and scores.since == DAYS[0]
    assert scores.by_author["Ann"].model_dump() == pytest.approx(
        {"points": 2, "error": 2, "model_error": 10, "value_added": 0.8, "closer": 1, "bias": 0}
    )
    assert (scores.by_author["Bo"].value_added, scores.by_author["Bo"].closer) == (0, 0.5)


def test_one_authors_many_rows_do_not_crowd_out_anothers(monkeypatch):
    monkeypatch.setattr(scoring, "KEPT_ROWS", 5)
    rows = pd.concat([ledger_rows([0], 1.0, "Bo", '["b"]'), ledger_rows(range(50), 1.0)])
    assert scoring.updated_ledger(None, rows, DAYS[0])["author"].value_counts().to_dict() == {"Ann": 5, "Bo": 1}
