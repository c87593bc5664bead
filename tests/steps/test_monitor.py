import numpy as np
import pandas as pd
import pytest

from tests.relay import webhook
from tests.shop import START, day, sales


def test_live_scores_equal_those_worked_out_by_hand(shop):
    assert shop.configure(season=7).do("run", at=150)["accuracy"] is None
    forecast, accuracy = shop.forecast, shop.do("forecast", at=153)["accuracy"]

    known = sales().pivot(index="date", columns="store", values="units")
    rows = forecast[forecast["step"] <= 3].merge(sales(), on=["store", "date"])
    scale = rows["store"].map(known[:150].diff(7).abs().mean())
    last_week = [known.loc[row.date - pd.Timedelta(days=7), row.store] for row in rows.itertuples()]
    assert accuracy["overall"]["points"] == 12 and list(accuracy["by_step"]) == ["1", "2", "3"]
    assert accuracy["overall"]["error"] == pytest.approx(((rows["p50"] - rows["units"]).abs() / scale).mean())
    assert accuracy["overall"]["naive"] == pytest.approx(((last_week - rows["units"]).abs() / scale).mean())
    assert accuracy["overall"]["bias"] == pytest.approx(rows["mean"].sum() / rows["units"].sum() - 1)
    assert accuracy["overall"]["coverage"] == rows["units"].between(rows["p10"], rows["p90"]).mean()
    assert shop.do("forecast", at=155)["accuracy"]["overall"]["movement"] > 0
    (live,) = shop.mlflow.search_runs(["1"], "run_name = 'live accuracy'")
    assert len(shop.mlflow.get_metric_history(live.info.run_id, "error")) == 2


def test_one_bad_day_is_no_decay_and_a_lasting_change_calls_for_one_retrain(shop, monkeypatch):
    rows = sales()
    age = (rows["date"] - START).dt.days
    rows["units"] += np.where(age == 153, 30, 0) + np.where(age >= 160, 30 * (-1) ** age, 0)
    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        shop.deliver(rows).configure(notify={"webhook": "HOOK"}).do("run", at=150)
        calls = {at: shop.do("forecast", at=at)["accuracy"]["retrain_called"] for at in range(152, 167)}
    first = min(at for at, called in calls.items() if called)
    assert 161 < first <= 164
    assert {calls[at] for at in range(first, 167)} == {f"{day(first)}T00:00:00Z"}
    assert [post["event"] for post in hook.posts] == ["promotion", "decay"]


def test_decay_shows_through_routine_retrains(shop):
    rows = sales()
    rows["units"] += np.where(rows["date"] >= day(151), np.random.default_rng(1).choice([-25, 25], len(rows)), 0)
    shop.deliver(rows)
    assert [shop.do("run", at=at) for at in range(151, 156)][-1]["accuracy"]["decay"] > 1.5


def test_forecasts_for_another_task_are_not_scored_and_early_dates_are(shop):
    rows = sales().assign(
        revenue=lambda frame: frame["units"] * 30, date=lambda frame: frame["date"] - pd.DateOffset(years=64)
    )
    shop.deliver(rows).do("run", "--as-of", "1960-06-01")
    assert shop.configure(target="revenue").do("run", "--as-of", "1960-06-02")["accuracy"] is None
    assert shop.do("forecast", "--as-of", "1960-06-03")["accuracy"]["overall"]["points"] == 4


def test_series_with_one_name_are_scored_apart(shop):
    rows = sales(stores=["a", "a / b"])
    rows.loc[rows["store"] == "a", "units"] *= 10
    shop.configure(id=["store", "item"]).deliver(rows.assign(item=rows["store"].map({"a": "b / c", "a / b": "c"})))
    shop.do("run", at=150)
    scores = shop.do("forecast", at=153)["accuracy"]["overall"]
    assert scores["points"] == 6 and scores["error"] < 1.5


@pytest.mark.parametrize("change", [{"target": "revenue"}, {"fill": "zero"}])
def test_live_accuracy_starts_afresh_when_the_values_mean_something_else(shop, change):
    shop.deliver(sales().eval("revenue = units * 30")).do("run", at=150)
    assert shop.do("forecast", at=152)["accuracy"]
    assert shop.configure(**change).do("forecast", at=153)["accuracy"] is None
    assert shop.do("status")[0]["accuracy"] is None
    shop.do("forecast", at=154)
    accuracy = shop.do("status")[0]["accuracy"]
    assert (accuracy["forecasts"], accuracy["overall"]["points"]) == (1, 4)
