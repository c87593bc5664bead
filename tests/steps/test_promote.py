from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from forecasting.errors import ForecastingError
from forecasting.models.statistical import theta
from forecasting.pipeline import load_pipeline
from forecasting.state.champions import read_champions
from forecasting.steps import promote as promoting
from forecasting.steps.flows import hold_contest, prepare
from forecasting.steps.register import register
from forecasting.steps.start import start
from forecasting.steps.train import train
from tests.relay import webhook
from tests.shop import day


def registered(shop, at, **flags):
    """The arguments of `promote`, for a version that awaits it."""
    run = start(load_pipeline(shop.file), as_of=day(at), **flags)
    contest = hold_contest(run, prepare(run)[0])
    training = train(run, contest)
    return run, contest, training, register(run, contest, training)


def outcome(result):
    return result["event"]["outcome"], result["event"]["model"]


def test_a_better_recipe_is_promoted_and_then_defends_its_place(shop):
    assert outcome(shop.configure(models=["seasonal_naive"]).do("retrain", at=150)) == ("promoted", "seasonal_naive")
    better = shop.configure().do("retrain", at=151)
    assert outcome(better) == ("promoted", "theta") and "paired bootstrap" in better["event"]["reason"]
    assert outcome(shop.do("retrain", "--models", "seasonal_naive", at=152)) == ("refreshed", "theta")
    assert shop.champion == 3
    assert "refreshed" in shop.mlflow.get_model_version("sales", "3").description


def test_a_rollback_pins_until_it_is_released(shop):
    shop.do("run", at=150)
    assert shop.attempt("rollback").status == 2
    shop.do("run", at=151)
    assert shop.do("rollback")["manifest"]["model"]["version"] == shop.champion == 1
    assert "pinned" in shop.attempt("status").out
    assert shop.mlflow.get_registered_model("sales").tags["pinned"] == "true"

    kept = shop.configure(context=30).do("run")
    assert kept["event"]["outcome"] == "kept" and "--release" in kept["event"]["reason"]
    assert (shop.versions, shop.manifest["model"]["version"]) == ([1, 2, 3], 1)
    shop.configure(context=40).do("retrain", "--release")
    assert shop.champion == 4 and "pinned" not in shop.attempt("status").out
    shop.do("rollback")
    assert shop.champion == 1, "version 2 was rolled back from, and 3 never served"
    assert shop.do("rollback", "--to", "3")["manifest"]["model"]["version"] == 3
    assert "no version 9" in shop.attempt("rollback", "--to", "9").err


def test_a_rollback_whose_forecast_failed_is_finished_not_repeated(shop, monkeypatch):
    for command, at in (("run", 150), ("run", 151), ("retrain", 152)):
        shop.do(command, at=at)
    with monkeypatch.context() as patch:
        patch.setattr("forecasting.steps.flows.publish", Mock(side_effect=KeyboardInterrupt))
        assert shop.attempt("rollback").status == 1
    assert shop.do("rollback")["manifest"]["model"]["version"] == 2


def test_a_changed_task_is_never_served_by_the_old_champion(shop):
    shop.do("run", at=150)
    manifest = shop.configure(horizon=10).do("forecast", at=151)["manifest"]
    assert (manifest["rows"], manifest["model"]["version"]) == (40, 2)
    assert "another horizon" in shop.attempt("rollback").err

    shop.configure().do("rollback")
    refusal = shop.configure(horizon=10).attempt("forecast")
    assert refusal.status == 1 and "--release" in refusal.err


def test_a_champion_is_replaced_only_with_approval(shop):
    assert shop.configure(approval=True).do("retrain", at=150)["event"]["outcome"] == "promoted"
    assert shop.do("retrain", at=151)["event"]["outcome"] == "kept"
    assert shop.champion == 1
    shop.do("retrain", "--approve", at=151)
    assert (shop.champion, shop.versions) == (2, [1, 2])


def test_of_racing_promotions_one_wins_and_the_alias_agrees(shop):
    shop.do("retrain", at=150)
    rivals = [registered(shop, at) for at in (151, 152, 153)]
    with ThreadPoolExecutor(3) as pool:
        events = list(pool.map(lambda rival: promoting.promote(*rival), rivals))
    (winner,) = [event.version for event in events if event.made_champion]
    assert shop.champion == read_champions(shop.store, "sales").champion == winner


def test_a_version_that_does_not_reproduce_gets_no_alias(shop, monkeypatch):
    shop.do("retrain", at=150)
    waiting, predict = registered(shop, 151), theta.predict
    monkeypatch.setattr(theta, "predict", lambda *arguments: 1.01 * predict(*arguments))
    with pytest.raises(ForecastingError, match="does not reproduce"):
        promoting.promote(*waiting)
    assert shop.champion == 1


def test_without_a_fair_comparison_the_champion_stays(shop, monkeypatch):
    shop.do("retrain", at=150)
    monkeypatch.setattr("forecasting.models.statistical.theta.predict", None)
    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        event = shop.configure(notify={"webhook": "HOOK"}).do("retrain", at=151)["event"]
    assert [post["event"] for post in hook.posts] == ["failure"]
    assert (event["outcome"], shop.champion) == ("kept", 1) and "no fair comparison" in event["reason"]


def test_going_back_to_an_earlier_file_at_the_same_moment_moves_the_alias(shop):
    for horizon in (7, 10, 7):
        shop.configure(horizon=horizon).do("run", at=150)
    assert (shop.champion, shop.manifest["model"]["version"], shop.manifest["rows"]) == (3, 3, 28)


def test_a_deleted_champion_is_an_error_with_a_way_out(shop):
    shop.do("run", at=150)
    shop.do("retrain", at=151)
    shop.do("rollback")
    shop.mlflow.delete_model_version("sales", "1")
    assert "version 1, was deleted" in shop.configure(context=30).attempt("forecast").err
    assert shop.do("run", "--release")["manifest"]["model"]["version"] == shop.champion == 3
