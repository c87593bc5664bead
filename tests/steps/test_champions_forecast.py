"""The newest forecast is always the champion's, and a rollback can always publish."""

import os
import time
from datetime import datetime

import pandas as pd
import pytest

from forecasting.errors import DataRefused, ForecastingError
from forecasting.pipeline import load_pipeline
from forecasting.steps import flows
from forecasting.steps.predict import Predictor
from forecasting.steps.start import start
from tests.shop import day, sales


def scheduled(shop, at):
    return start(load_pipeline(shop.file), due=datetime.fromisoformat(f"{day(at)}T00:00Z"))


def predicted(run):
    serving = flows.choose_model(run, flows.prepare(run)[0])
    Predictor(run, serving).predict_shard(0)
    return serving


def test_a_run_that_waited_through_a_promotion_publishes_the_new_champions_forecast(shop):
    shop.configure(approval=True).do("run", at=150)
    begun = scheduled(shop, 151)
    prepared = flows.prepare(begun)
    shop.do("retrain", "--approve", at=152)
    flows.forecast(begun, *prepared)
    assert (shop.manifest["as_of"][:10], shop.manifest["model"]["version"]) == (day(151), 2)

    queued = scheduled(shop, 151)
    assert queued.live and queued.as_of == queued.started.replace(microsecond=0)


def test_a_promotion_between_predicting_and_publishing_is_followed(shop):
    shop.do("run", at=150)
    serving = predicted(run := scheduled(shop, 151))
    shop.do("retrain", at=152)
    published, _ = flows.publish_forecast(run, serving, False)
    assert (serving.version.number, published.version.number, shop.manifest["model"]["version"]) == (1, 2, 2)


def test_a_run_from_before_a_changed_file_publishes_nothing(shop):
    first = shop.do("run", at=150)["manifest"]
    serving = predicted(run := scheduled(shop, 151))
    shop.configure(horizon=10).do("retrain", at=152)
    with pytest.raises(ForecastingError, match="Start a new run"):
        flows.publish_forecast(run, serving, False)
    assert (shop.manifest, shop.versions) == (first, [1, 2])


def test_a_past_time_before_the_champions_training_is_a_backfill_and_says_so(shop):
    first = shop.do("run", at=150)["manifest"]
    asked = start(load_pipeline(shop.file), as_of=day(152))
    serving = predicted(asked)
    shop.do("retrain", at=160)
    assert flows.publish_forecast(asked, serving, False)[1].model.version == 1
    result = shop.attempt("forecast", at=155)
    assert result.status == 0 and "backfill" in result.out and "Published" not in result.err
    assert (shop.manifest, len(shop.keys("history"))) == (first, 3)


@pytest.mark.parametrize("fault", ["refused", "gone"])
def test_a_rollback_falls_back_on_the_last_accepted_data_even_after_pruning(shop, home, fault):
    for command, days in (("run", 150), ("run", 151), ("retrain", 152)):
        shop.deliver(sales(days)).do(command, at=days)
    if fault == "gone":
        (shop.folder / "sales.csv").unlink()
    else:
        shop.deliver(sales(160).eval("units = units * 1000"))
    assert shop.attempt("forecast").status == 3
    for version in (2, 1):
        for path in (home / "store").rglob("*"):
            os.utime(path, (time.time() - 40 * 86_400,) * 2)
        shop.do("prune", "--yes")
        result = shop.attempt("rollback")
        assert result.status == 0 and f"last accepted data, that of {day(152)}" in result.out, result.err
        manifest = shop.manifest
        assert (manifest["model"]["version"], manifest["origin"][:10], manifest["stale"]) == (version, day(151), True)
    assert shop.forecast["mean"].max() < 200
    assert not shop.do("status")[0]["validation"]["passed"]
    assert shop.do("replay")["run"] == manifest["run"]


def test_a_rollback_falls_back_when_the_present_data_gives_a_refused_forecast(shop, monkeypatch):
    shop.do("run", at=150)
    shop.do("run", at=151)
    publish = flows.publish

    def refusing_new_data(run, serving, stale):
        if serving.dataset.grid.origin > pd.Timestamp(day(151)):
            raise DataRefused("The forecast was not published.")
        return publish(run, serving, stale)

    monkeypatch.setattr(flows, "publish", refusing_new_data)
    manifest = shop.do("rollback")["manifest"]
    assert (manifest["model"]["version"], manifest["data_as_of"][:10]) == (1, day(151))
