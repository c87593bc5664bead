import numpy as np
import pandas as pd
import pytest

import forecasting
from tests.chain import KEYS, chain
from tests.shop import sales

DATA = sales(120)
ROLES = {"id": "store", "time": "date", "target": "units", "horizon": 7, "models": ["theta"], "ensemble": False}


def fitted(old, **keys):
    model = forecasting.fit(DATA, **ROLES, compare={"old": old}, **keys)
    return model, model.forecaster.card.incumbents["old"], model.backtest_rows()


def off_by(error, rows=DATA, **columns):
    return rows.assign(forecast=rows["units"] + error, **columns)


def test_a_perfect_incumbent_changes_nothing(tmp_path):
    plain, (model, comparison, _) = forecasting.fit(DATA, **ROLES), fitted(off_by(0))
    assert comparison.scores["mae"] == 0 and comparison.points == comparison.all_points
    assert model.name == plain.name and "gives no origins" in comparison.notes[0]
    pd.testing.assert_frame_equal(model.predict(DATA), plain.predict(DATA))
    pd.testing.assert_frame_equal(model.leaderboard[:2][plain.leaderboard.columns], plain.leaderboard)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(forecasting.Model.load(tmp_path / "model").leaderboard, model.leaderboard)


def test_both_are_scored_on_the_points_that_both_cover_and_by_their_weights():
    part = DATA[DATA["store"].isin(["0150", "north"]) & (DATA["date"].dt.day_of_week < 5)]
    model, comparison, rows = fitted(off_by(np.where(part["store"] == "north", 30, 10), part), weight="units")
    theirs = rows[rows["model"] == "old"]
    ours = rows[rows["model"] == model.name].merge(theirs[["store", "cutoff", "date"]])
    assert comparison.points == len(theirs) == len(ours) == comparison.all_points * 5 // 14
    assert (comparison.series, comparison.metric, set(theirs["store"])) == (2, "mase", {"0150", "north"})
    for name, scored in (("old", theirs), (f"{model.name} on the points of old", ours)):
        mae = np.average((scored["p50"] - scored["actual"]).abs(), weights=scored["weight"])
        assert model.leaderboard.loc[name, ["mae", "points"]].tolist() == pytest.approx([mae, len(theirs)])
        assert np.isnan(model.leaderboard.loc[name, "sql"])
    assert comparison.gain > comparison.gain_margin > 0 and "less error" in comparison.verdict


@pytest.mark.parametrize("keys", [{}, {"gap": 2, "timezone": "Asia/Tokyo"}])
def test_each_cutoff_gets_the_newest_forecast_that_was_made_by_then(keys):
    origins = pd.date_range("2024-03-01", "2024-04-29", freq="5D")
    old = pd.concat(off_by(number, DATA[DATA["date"] > day], origin=day) for number, day in enumerate(origins))
    _, comparison, rows = fitted(old.sample(frac=1, random_state=0), **keys)
    theirs = rows[rows["model"] == "old"]
    cutoffs = theirs["cutoff"].dt.tz_convert(keys["timezone"]).dt.tz_localize(None) if keys else theirs["cutoff"]
    newest = origins.searchsorted(cutoffs, "right") - 1
    np.testing.assert_allclose(theirs["mean"] - theirs["actual"], newest)
    assert comparison.points == comparison.all_points
    assert comparison.older_by == pytest.approx((cutoffs - origins[newest]).dt.days.mean())
    assert "periods older than ours" in comparison.notes[0]


@pytest.mark.parametrize(
    ("old", "why"),
    [
        (off_by(0, DATA[DATA["date"] < "2024-02-01"]), "are for 2024-01-01 to 2024-01-31, and the"),
        (off_by(0, origin="2024-04-29"), "was made by the cutoff"),
        (off_by(0)[:0], "holds no forecast"),
    ],
    ids=["other times", "made later", "empty"],
)
def test_without_common_points_the_reason_is_given(old, why, caplog):
    model, comparison, rows = fitted(old)
    assert why in comparison.notes[0] and why in caplog.text
    assert model.leaderboard.loc["old", "points"] == 0 and "old" not in set(rows["model"])


def test_incumbents_are_given_as_frames_paths_or_sources(tmp_path):
    off_by(2).to_csv(tmp_path / "a.csv", index=False)
    off_by(3).rename(columns={"forecast": "plan"}).to_csv(tmp_path / "b.csv", index=False)
    compare = {"a": tmp_path / "a.csv", "b": {"uri": str(tmp_path / "b.csv"), "forecast": "plan"}, "c": off_by(4)}
    assert forecasting.backtest(DATA, **ROLES, compare=compare)["mae"][list("abc")].tolist() == pytest.approx([2, 3, 4])
    assert forecasting.backtest(DATA, **ROLES, compare=off_by(5))["mae"]["incumbent"] == pytest.approx(5)


def test_with_a_hierarchy_the_reconciled_series_meet_the_incumbent():
    data = chain(70)
    keys = KEYS | {"models": ["theta"], "ensemble": False, "weight": "units", "compare": off_by(3, data)}
    model = forecasting.fit(data, **keys, hierarchy=[[], ["region"]])
    rows, flat = model.backtest_rows(), forecasting.backtest(data, **keys, table="backtest")
    ours = rows[rows["model"] == model.name]
    mae = np.average((ours["p50"] - ours["actual"]).abs(), weights=ours["weight"])
    scores = model.leaderboard["mae"]
    assert [scores[f"{model.name} on the points of incumbent"], scores["incumbent"]] == pytest.approx([mae, 3])
    assert not np.allclose(ours["mean"], flat["mean"][flat["model"] == model.name])
