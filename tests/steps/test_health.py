"""A pipeline's state, as the commands leave it and as `status` and the webhook tell it."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from forecasting.errors import ForecastingError
from forecasting.pipeline import load_pipeline
from forecasting.state.keys import Keys
from forecasting.steps.record_health import FailedRun, record_failure, record_success, record_wait, watch_pipelines
from forecasting.steps.start import start
from tests.cli import run_cli
from tests.relay import webhook
from tests.shop import Shop, sales

NOTIFY = {"notify": {"webhook": "HOOK"}}


@pytest.fixture
def hook(shop, monkeypatch):
    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        shop.configure(**NOTIFY)
        yield hook


def heard(hook):
    """The events since the last look, without the first promotion."""
    events = [post["event"] for post in hook.posts if post["event"] != "promotion"]
    hook.posts.clear()
    return events


def health():
    (status,) = run_cli("status", "--json").json
    assert run_cli("status", "--check").status == (4 if status["health"]["trouble"] else 0)
    return status["health"]["state"], status["health"]["reason"]


def failing(monkeypatch, step, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(f"forecasting.steps.flows.{step}", fail)


def test_a_broken_file_is_announced_once_outlasts_a_green_run_and_recovers(shop, hook):
    shop.do("run", at=150)
    assert health()[0] == "ok"
    under_way = start(load_pipeline(shop.file))
    shop.configure(horizn=3, **NOTIFY)
    assert health()[0] == "broken" and "Did you mean 'horizon'?" in health()[1] and heard(hook) == []
    assert [shop.attempt("forecast").status for _ in range(2)] == [2, 2]
    record_success(under_way, "retrain")
    watch_pipelines()
    assert "Did you mean 'horizon'?" in hook.posts[0]["message"] and hook.posts[0]["state"] == "broken"
    assert (health()[0], heard(hook)) == ("broken", ["failure"])

    shop.configure(**NOTIFY).do("forecast", at=151)
    assert (health()[0], heard(hook)) == ("ok", ["recovery"])


def test_a_failed_first_run_says_why_and_no_forecast_hides_a_failed_retrain(shop, hook, monkeypatch):
    with monkeypatch.context() as patch:
        failing(patch, "train", ForecastingError("No room on the GPU."))
        assert shop.attempt("run", at=150).status == 1
    assert health() == ("failed", "The last retrain and forecast failed. No room on the GPU.")
    assert heard(hook) == ["failure"]
    shop.do("forecast", at=150)  # It trains its own model.
    assert health()[0] == "ok" and set(heard(hook)) == {"recovery"}

    with monkeypatch.context() as patch:
        failing(patch, "train", ForecastingError("No room on the GPU."))
        shop.attempt("retrain", at=151)
    shop.do("forecast", at=152)
    assert health() == ("failed", "The last retrain failed. No room on the GPU.")
    with monkeypatch.context() as patch:
        failing(patch, "publish", ForecastingError("The bucket is locked."))
        shop.attempt("run", at=153)
    assert health() == ("failed", "The last forecast failed. The bucket is locked.")
    assert heard(hook) == ["failure", "recovery", "failure"]


def test_a_refusal_and_a_warning_name_their_rule_and_no_backfill_changes_the_state(shop, hook):
    rule = {"expect_column_values_to_be_between": {"column": "units", "max_value": 100, "severity": "warning"}}
    shop.configure(expectations=[rule], **NOTIFY).do("run", at=150)
    assert health()[0] == "warning" and "expect_column_values_to_be_between on 'units'" in health()[1]
    assert heard(hook) == ["warning"] and "warned" in run_cli("status").out

    shop.configure(source="absent.csv", **NOTIFY).attempt("forecast", at=140)
    assert (health()[0], heard(hook)) == ("warning", ["refusal"])
    shop.configure(**NOTIFY).deliver(sales().eval("units = units * 1000"))
    assert [shop.attempt("forecast", at=at).status for at in (153, 154)] == [3, 3]
    assert health()[0] == "refused" and "--accept" in health()[1] and heard(hook) == ["refusal"]
    assert "sales, refused: The last forecast failed. The data of 'sales' is refused." in run_cli("status").out
    # Neither a backfill nor a day that was missed says that today's data would pass.
    for at in (140, 151):
        shop.deliver(sales()).do("forecast", at=at)
        assert (health()[0], heard(hook)) == ("refused", [])
    shop.do("forecast", at=154)
    assert (health()[0], heard(hook)) == ("ok", ["recovery"])


def test_a_missed_run_a_moved_alias_and_a_removed_file_need_no_run_to_show(shop, hook):
    shop.do("run", at=150)
    shop.do("run", at=151)
    for slip in (["run", "--models", "xgbost"], ["forecast", "--as-of", "soon"], ["rollback", "--to", 9]):
        assert shop.attempt(*slip).status == 2
    assert run_cli("run", shop.folder / "elsewhere/sales.yaml").status == 2
    assert (health()[0], heard(hook)) == ("ok", ["failure"] * 3)

    shop.mlflow.set_registered_model_alias("sales", "champion", "1")
    assert health()[0] == "warning" and "moved to version 1" in health()[1]
    assert shop.do("status")[0]["champion"]["version"] == 1 and "theta v1" in run_cli("status").out
    shop.configure(schedule={"forecast": "0 5 * * *"}, timezone="Asia/Tokyo", **NOTIFY)
    assert health()[0] == "overdue" and "due on 1 Jun 2024, 05:00 UTC+09" in health()[1]
    watch_pipelines()
    watch_pipelines()
    assert heard(hook) == ["overdue", "warning"]

    shop.file.unlink()
    watch_pipelines()
    watch_pipelines()
    assert (health()[0], heard(hook)) == ("removed", ["removed"])
    assert shop.attempt("status", "--check").status == 4


def test_damage_behind_a_green_run_shows_and_is_announced_once(shop, hook):
    shop.do("run", at=150)
    published = Keys("sales").published
    in_history = published.file(shop.manifest["files"][0]["key"])
    for key in (published.latest, published.latest_parquet, in_history):
        content = shop.store.read(key)
        shop.store.delete(key)
        watch_pipelines()
        assert health()[0] == "failed" and key in health()[1]
        shop.store.write(key, content)
        watch_pipelines()
        assert (health()[0], heard(hook)) == ("ok", ["failure", "recovery"])

    shop.store.delete(in_history)
    watch_pipelines()
    manifest = shop.store.read(published.latest)
    shop.store.write(published.latest, b"{")
    watch_pipelines()
    watch_pipelines()
    assert [(post["event"], post["state"]) for post in hook.posts] == [("failure", "failed"), ("failure", "unknown")]
    shop.store.write(published.latest, manifest)
    shop.do("forecast", at=151)
    assert (health()[0], heard(hook)[2:]) == ("ok", ["recovery"])

    shop.mlflow.delete_registered_model_alias("sales", "champion")
    assert health()[0] == "warning" and "No version has the alias" in health()[1]
    shop.do("forecast", at=152)
    assert (health()[0], shop.champion) == ("ok", 1)


def test_a_trial_announces_nothing_and_its_model_counts_only_until_it_is_adopted(shop, hook, monkeypatch):
    shop.do("run", at=150)
    hook.posts.clear()
    monkeypatch.setenv("FORECASTING_STORE", str(shop.folder / "trial"))
    for at in (151, 152):
        shop.do("run", at=at)
    assert health()[0] == "ok" and shop.do("status")[0]["champion"]["version"] == 2
    assert shop.configure(source="absent.csv", **NOTIFY).attempt("forecast").status == 3
    assert (health()[0], hook.posts) == ("refused", [])

    assert shop.attempt("adopt").status == 0
    watch_pipelines()
    assert heard(hook) == ["refusal"]
    shop.configure(**NOTIFY).do("forecast")
    status = shop.do("status")[0]
    assert status["champion"]["version"] == 1 and "alias" not in json.dumps(status["health"])


def test_the_run_that_started_last_has_the_last_word_and_of_many_only_one_posts(shop, hook):
    shop.do("run", at=150)
    older, newer = (start(load_pipeline(shop.file)) for _ in range(2))
    failure = FailedRun.of(newer, ("forecast",), ForecastingError("It broke."))
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(record_failure, [failure] * 6))
    record_success(older, "forecast")
    assert (health()[0], heard(hook)) == ("failed", ["failure"])

    # In Airflow, a run may be cleared and succeed before the news of its failure arrives.
    failed_at = datetime.now(UTC)
    record_success(newer, "forecast")
    record_failure(failure, failed_at)
    assert (health()[0], heard(hook)) == ("ok", ["recovery"])


def test_what_the_webhook_did_not_take_is_posted_again(shop, hook, monkeypatch):
    monkeypatch.setenv("FORECASTING_PIPELINES", str(shop.folder))
    run, hook.status = start(load_pipeline(shop.file)), 503
    record_failure(FailedRun.of(run, ("retrain",), ForecastingError("It broke.")))
    hook.status = 200
    watch_pipelines()
    watch_pipelines()
    assert heard(hook) == ["failure", "failure"]


def test_a_wait_is_announced_once_and_ends_with_its_own_run_or_its_time(shop, hook):
    run, other = (start(load_pipeline(shop.file)) for _ in range(2))
    for _ in range(2):
        record_wait(run, 2, "Version 2 waits.", datetime.now(UTC) + timedelta(days=1))
    record_success(other, "retrain")
    assert (health(), heard(hook)) == (("waiting", "Version 2 waits."), ["approval"])
    record_success(run, "retrain")
    assert (health()[0], heard(hook)) == ("new", [])
    record_wait(other, 3, "Version 3 waits.", datetime.now(UTC))
    assert health()[0] == "new"


@pytest.mark.parametrize("kind", [RuntimeError, ForecastingError])
def test_no_secret_in_an_error_reaches_the_record(shop, hook, monkeypatch, kind):
    monkeypatch.setenv("FEED_TOKEN", "hunter/2")
    error = kind("postgresql://me:swordfish@db/x says: hunter/2 or hunter%2F2 is wrong")
    record_failure(FailedRun.of(start(load_pipeline(shop.file)), ("forecast",), error))
    told = json.dumps(hook.posts) + shop.store.read(Keys("sales").health).decode()
    assert health()[0] == "failed" and "hunter" not in told and "swordfish" not in told


def test_status_puts_trouble_first_and_a_check_of_nothing_is_no_success(shop, monkeypatch):
    assert run_cli("status", "--check").status == 1
    monkeypatch.setenv("FORECASTING_PIPELINES", str(shop.folder))
    shop.configure()
    assert run_cli("status", "--check").status == 1  # As with a mistyped store.
    Shop(shop.folder, "typo").configure(**{"\x1b[2J": 1})
    Shop(shop.folder, "unreadable").configure()
    shop.store.write(Keys("unreadable").health, b"{")
    result = run_cli("status", "--check")
    assert [line.split()[:2] for line in result.out.splitlines()[1:4]] == [
        ["unreadable", "unknown"],
        ["typo", "broken"],
        ["sales", "new"],
    ]
    assert result.status == 4 and "\x1b" not in result.out
    with pytest.raises(ForecastingError, match=r"unreadable: .* is corrupt"):
        watch_pipelines()
    assert shop.store.read(Keys("sales").health) and not shop.store.read(Keys("typo").health)
