import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.evaluation import live
from tests.cli import run_cli
from tests.shop import START, day, sales

HEADER = "store,start,end,value,factor,reason,author\n"
KEYS = {"id": "store", "time": "date", "target": "units", "horizon": 7, "models": ["theta"], "ensemble": False}


def plan(shop, *rows):
    (shop.folder / "overrides.csv").write_text(HEADER + "\n".join(rows))


def test_overrides_are_published_replayed_and_scored_by_author(shop, monkeypatch):
    monkeypatch.setattr(live, "WATCHED_ROWS", 1)
    monkeypatch.setattr(live, "_FEWEST_WATCHED_SERIES", 3)
    rows = sales()
    rows.loc[(rows["store"] == "0150") & rows["date"].between(day(150), day(151)), "units"] *= 1.5
    shop.deliver(rows).configure().do("run", at=150)
    base = shop.forecast
    assert "model_mean" not in base and shop.manifest["overrides"] is None

    plan(shop, f"0150,{day(150)},{day(151)},,1.5,=fair,Ann", f"NA,{day(140)},{day(160)},50000,,hope,Bo")
    first = shop.configure(overrides="overrides.csv", csv=True).do("forecast", at=150)
    forecast, manifest = shop.forecast, shop.manifest
    ann, bo = (base["store"] == "0150") & (base["step"] <= 2), base["store"] == "NA"
    assert shop.versions == [1] and manifest["overrides"] == {"rows": 9, "series": 2} and manifest["revision"] == 2
    assert forecast["model_mean"].equals(base["mean"]) and first["accuracy"] is None
    np.testing.assert_allclose(forecast["mean"], np.select([ann, bo], [1.5 * base["mean"], 50000], base["mean"]))
    np.testing.assert_allclose(forecast["p90"][ann], 1.5 * base["p90"][ann])
    assert list(forecast["status"]) == list(np.where(ann | bo, "overridden", "ok"))
    assert list(forecast["reason"].fillna("none")) == list(np.select([ann, bo], ["=fair", "hope"], "none"))
    assert b'"\'=fair","Ann"' in shop.read("latest.csv")

    plan(shop, f"0150,{day(153)},,1,,,", f",{day(153)},,,2,,")
    refusal = shop.attempt("forecast", at=153)
    assert refusal.status == 3 and "contradicts" in refusal.err and shop.manifest == manifest

    plan(shop)
    shop.do("replay")
    accuracy = shop.do("forecast", at=153)["accuracy"]
    scored = forecast[(ann | bo) & (forecast["step"] <= 3)].merge(rows.astype({"date": "M8[ms]"}))
    errors = scored[["mean", "model_mean"]].sub(scored["units"], axis=0).abs().groupby(scored["author"]).mean()
    scores = accuracy["overrides"]["by_author"]
    assert [(author, score["points"]) for author, score in scores.items()] == [("Ann", 2), ("Bo", 3)]
    np.testing.assert_allclose([[one["error"], one["model_error"]] for one in scores.values()], errors)
    assert scores["Ann"]["value_added"] > 0.7 and accuracy["overall"]["error"] < 5
    assert shop.forecast["reason"].isna().all() and shop.manifest["overrides"] == {"rows": 0, "series": 0}
    assert shop.do("forecast", at=158)["accuracy"]["overrides"]["overall"]["points"] == 5
    assert [line.split()[:2] for line in run_cli("status").out.splitlines()[-3:-1]] == [["Ann", "2"], ["Bo", "3"]]


@pytest.mark.parametrize("model, planner, decays", [(100, 500, False), (500, 100, False), (500, 500, True)])
def test_decay_needs_both_the_model_and_the_planner_to_miss(model, planner, decays):
    times = pd.date_range(START, periods=6)
    watched = pd.DataFrame({"ids": "[]", "time": times, "naive": 105.0, "scale": 5.0, live.BACKTEST_MASE: 1.0})
    for prefix, point in (("", model), ("planned_", planner)):
        watched = watched.assign(**{f"{prefix}point": point, f"{prefix}low": point - 9, f"{prefix}high": point + 9})
    rows = live.match(watched, pd.DataFrame({"ids": "[]", "time": times, "truth": 102.0}), pd.Timedelta(days=1))
    assert bool(live.decay(rows, list(times), (0.1, 0.5, 0.9))) == decays


def test_a_model_keeps_the_overrides_of_its_fit_until_it_is_given_others(tmp_path):
    rows, first = sales(100), pd.DataFrame({"store": ["north"], "start": day(101), "value": 7, "author": "Ann"})
    forecasting.fit(rows, **KEYS, overrides=first).save(tmp_path)
    model = forecasting.Model.load(tmp_path)

    def changed(history=rows, **given):
        forecast = model.predict(history, **given)
        return forecast.loc[forecast["status"] == "overridden", ["store", "step", "mean"]].to_numpy().tolist()

    assert changed() == [["north", 2, 7]] and changed(sales(101)) == [["north", 1, 7]] and changed(sales(102)) == []
    assert changed(overrides=first.assign(store=150, value=8)) == [["150", 2, 8]]
    assert changed(overrides=first[:0]) == changed(rows[rows["store"] == "NA"], overrides=first) == []


def test_the_registered_model_gives_the_published_rows_and_takes_other_overrides(shop):
    rows = sales(150, stores=["one"]).drop(columns="store")
    (shop.folder / "overrides.csv").write_text(f"start,factor,author\n{day(152)},3,Ann")
    shop.deliver(rows).configure(id=[], overrides="overrides.csv", timezone="Asia/Tokyo").do("run", at=150)
    registered = mlflow.pyfunc.load_model(shop.mlflow.get_model_version_download_uri(shop.name, "1"))
    pd.testing.assert_frame_equal(registered.predict(rows), shop.forecast.drop(columns="revision"))
    other = registered.predict(rows, params={"overrides": f"start,value\n{day(150)},1"})
    assert list(other["status"]) == ["overridden"] + 6 * ["ok"] and other["mean"][0] == 1

    shop.deliver(sales(154, stores=["one"]).drop(columns="store"))
    assert shop.do("forecast", at=154)["accuracy"]["overrides"]["by_author"]["Ann"]["points"] == 1
