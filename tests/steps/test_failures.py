"""Interruptions, races and outages, against a real S3 server."""

import hashlib
import io
import json
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import forecasting
from forecasting.pipeline import load_pipeline
from forecasting.services.store import bucket, s3_transfers
from forecasting.services.store.bucket import S3Store
from forecasting.steps.flows import choose_model, prepare
from forecasting.steps.predict import Predictor
from forecasting.steps.publish import publish
from forecasting.steps.start import start
from tests.relay import relay, webhook
from tests.seaweed import free_ports, races_on_s3
from tests.shop import day


@pytest.fixture
def on_s3(shop, s3, monkeypatch):
    monkeypatch.setenv("FORECASTING_STORE", f"s3://{s3}/prod")
    return shop


def read_whole(store):
    """Read as a consumer would, check that nothing is partial, and return the origins of `latest.json` and its copy."""
    copy = pd.read_parquet(io.BytesIO(store.read("forecasts/sales/latest/forecast.parquet")))
    manifest = json.loads(store.read("forecasts/sales/latest.json"))
    content = store.read(f"forecasts/sales/{manifest['files'][0]['key']}")
    assert hashlib.sha256(content).hexdigest() == manifest["files"][0]["sha256"]
    assert len(copy) == manifest["rows"] == 28
    return pd.Timestamp(manifest["origin"]), copy["origin"][0]


def test_a_run_interrupted_after_each_write_ends_with_one_version_and_one_forecast(on_s3, monkeypatch):
    from mlflow import MlflowClient

    on_s3.do("run", at=150)
    interrupted = []

    def dying_once(write, name):
        def wrapper(self, *arguments, **options):
            result = write(self, *arguments, **options)
            if (place := name(*arguments, **options)) not in interrupted:
                interrupted.append(place)
                raise KeyboardInterrupt
            return result

        return wrapper

    def place_of(key, *_, **__):
        """Each attempt's notice that it uses a snapshot ends in the time of its start, yet is the same write."""
        return key.rpartition("_")[0] if "/in-use/" in key else key

    for method in ("write", "swap"):
        monkeypatch.setattr(S3Store, method, dying_once(getattr(S3Store, method), place_of))
    monkeypatch.setattr(S3Store, "copy", dying_once(S3Store.copy, lambda _source, key, *_, **__: key))
    for method in (
        *("create_run", "log_batch", "set_terminated", "log_artifacts", "log_text", "create_model_version"),
        *("set_registered_model_alias", "set_registered_model_tag", "update_model_version"),
    ):
        monkeypatch.setattr(
            MlflowClient, method, dying_once(getattr(MlflowClient, method), lambda *_, m=method, **__: m)
        )

    while (result := on_s3.attempt("run", at=151)).status:
        assert "Interrupted" in result.err
        assert set(read_whole(on_s3.store)) <= {pd.Timestamp(day(149)), pd.Timestamp(day(150))}

    assert {"forecasts/sales/latest.json", "create_model_version", "set_registered_model_alias"} < set(interrupted)
    assert read_whole(on_s3.store) == (pd.Timestamp(day(150)),) * 2
    assert (on_s3.versions, on_s3.champion) == ([1, 2], 2)
    assert len(on_s3.keys("history")) == len(on_s3.keys("manifests")) == 2
    assert len(on_s3.do("status")[0]["standing"]["events"]) == 2
    names = [run.info.run_name for run in on_s3.mlflow.search_runs(["1"])]
    assert (names.count("theta"), names.count("live accuracy"), len(names)) == (2, 1, 7)


@races_on_s3
def test_of_eight_racing_publishers_the_newest_wins_and_every_read_is_whole(on_s3):
    on_s3.do("run", at=150)
    ready = []
    for at in (155, 158, 151, 157, 152, 156, 153, 154):
        run = start(load_pipeline(on_s3.file), as_of=day(at))
        serving = choose_model(run, prepare(run)[0])
        Predictor(run, serving).predict_shard(0)
        ready.append((run, serving, False))

    store, seen, together = on_s3.store, [], threading.Barrier(8)

    def publish_with_the_others(arguments):
        together.wait()
        return publish(*arguments)

    with ThreadPoolExecutor(8) as pool:
        publishers = [pool.submit(publish_with_the_others, arguments) for arguments in ready]
        while not all(publisher.done() for publisher in publishers):
            seen.append(read_whole(store))
    assert len({publisher.result().run for publisher in publishers}) == 8
    assert all(list(origins) == sorted(origins) for origins in zip(*seen, strict=True)), "a reader went back in time"
    assert read_whole(store) == (pd.Timestamp(day(157)),) * 2
    assert len(on_s3.keys("history")) == 9


def test_s3_answering_503_is_ridden_out_or_named(on_s3, s3_endpoint, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with relay(s3_endpoint) as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.address)
        numbers, attempts = {}, Counter()

        def every_fifth_twice(request):
            """boto3 gives all attempts at one request the same id, however those of its threads interleave."""
            identity = request.headers["amz-sdk-invocation-id"]
            attempts[identity] += 1
            return numbers.setdefault(identity, len(numbers)) % 5 == 0 and attempts[identity] <= 2

        s3.refuses = every_fifth_twice
        on_s3.do("run", at=150)
        assert max(attempts.values()) == 3

        s3.refuses = lambda request: request.command == "PUT" and "latest.json" in request.path
        result = on_s3.attempt("forecast", at=151)
        assert result.status == 1 and "503" in result.err
        s3.refuses = lambda request: False
        assert read_whole(on_s3.store) == (pd.Timestamp(day(149)),) * 2
        on_s3.do("forecast", at=151)
        assert read_whole(on_s3.store) == (pd.Timestamp(day(150)),) * 2


def test_one_clients_number_of_attempts_does_not_stay_with_the_next(s3, monkeypatch):
    for attempts in (1, 4):
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(attempts))
        assert bucket.store_client().meta.config.retries["total_max_attempts"] == attempts


def test_a_conflict_on_any_key_is_tried_again_and_a_lasting_one_commits_nothing(on_s3, s3_endpoint, monkeypatch):
    monkeypatch.setattr(bucket._despite_conflicts.retry, "sleep", lambda _: None)
    met = set()
    with relay(s3_endpoint) as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.address)
        s3.refusal = (409, "ConditionalRequestConflict")
        s3.refuses = lambda request: request.command == "PUT" and request.path not in met and not met.add(request.path)
        on_s3.do("run", at=150)
        assert read_whole(on_s3.store) == (pd.Timestamp(day(149)),) * 2

        s3.refuses = lambda request: request.command == "PUT" and "/history/" in request.path
        result = on_s3.attempt("forecast", at=151)
        assert result.status == 1 and "409" in result.err
        assert read_whole(on_s3.store) == (pd.Timestamp(day(149)),) * 2
        s3.refuses = lambda request: False
        on_s3.do("forecast", at=151)
        assert read_whole(on_s3.store) == (pd.Timestamp(day(150)),) * 2


def test_a_rerun_repairs_a_manifest_that_names_no_file(shop):
    manifest = shop.do("run", at=150)["manifest"]
    shop.store.delete(f"forecasts/sales/{manifest['files'][0]['key']}")
    manifest["files"][0]["sha256"] = hashlib.sha256(b"").hexdigest()
    for key in ("latest.json", f"manifests/{manifest['run']}.json"):
        shop.store.write(f"forecasts/sales/{key}", json.dumps(manifest).encode())
    shop.do("forecast", at=150)
    assert read_whole(shop.store) == (pd.Timestamp(day(149)),) * 2


def test_an_unreachable_store_is_named(shop, monkeypatch):
    monkeypatch.setenv("FORECASTING_STORE", "s3://bucket")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    result = shop.attempt("run")
    assert result.status == 1 and "Cannot reach the store s3://bucket/" in result.err


def test_a_store_that_ignores_conditional_writes_is_refused(on_s3, monkeypatch):
    upload = s3_transfers.upload_object
    monkeypatch.setattr(
        s3_transfers, "upload_object", lambda client, target, content, _condition: upload(client, target, content, {})
    )
    result = on_s3.attempt("run")
    assert result.status == 1 and "ignores conditional writes" in result.err
    assert "ignores conditional writes" in on_s3.attempt("check").err
    assert on_s3.keys("") == []


def test_mlflow_being_down_is_named_without_its_password(on_s3, monkeypatch):
    on_s3.do("run", at=150)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        result = on_s3.configure(notify={"webhook": "HOOK"}).attempt("forecast", at=151)
    assert result.status == 1 and "MLflow at http://127.0.0.1" in result.err
    assert [post["event"] for post in hook.posts] == ["failure"]
    assert "hunter2" not in result.err + json.dumps(hook.posts)
    assert read_whole(on_s3.store) == (pd.Timestamp(day(149)),) * 2


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"{}"), lambda path: shutil.rmtree(path.parents[2])])
def test_a_damaged_champion_is_an_error_until_a_retrain_replaces_it(on_s3, home, damage):
    on_s3.do("run", at=150)
    damage(next(home.rglob("forecaster.json")))
    result = on_s3.attempt("forecast", at=151)
    assert result.status == 1 and "Version 1 of 'sales' cannot be loaded" in result.err
    assert read_whole(on_s3.store) == (pd.Timestamp(day(149)),) * 2
    assert on_s3.do("run", at=151)["manifest"]["model"]["version"] == 2


def test_corrupt_working_files_are_rebuilt(on_s3):
    first = on_s3.do("run", at=150)["manifest"]
    for folder in ("work", "datasets", "objects", "watched"):
        for entry in on_s3.store.entries(f"pipelines/sales/{folder}"):
            on_s3.store.write(entry.key, b"corrupt")
    assert on_s3.do("run", at=150)["manifest"] == first
    assert on_s3.do("forecast", at=151)["manifest"]["model"]["version"] == 1


def test_a_corrupt_published_file_is_never_handed_out(on_s3):
    manifest = on_s3.do("run", at=150)["manifest"]
    on_s3.store.write(f"forecasts/sales/{manifest['files'][0]['key']}", b"corrupt")
    with pytest.raises(forecasting.ForecastingError, match="checksum"):
        forecasting.read_forecast("sales")
    on_s3.do("forecast", at=151)
    assert len(forecasting.read_forecast("sales")) == 28


def test_another_registry_is_refused_until_it_adopts_the_pipeline(on_s3, monkeypatch, tmp_path):
    on_s3.do("run", at=150)
    on_s3.do("run", at=151)
    monkeypatch.setenv("FORECASTING_HOME", str(tmp_path / "laptop"))
    result = on_s3.attempt("run", at=152)
    assert result.status == 1 and "forecasting adopt" in result.err
    assert on_s3.attempt("adopt").status == 0
    assert on_s3.do("run", at=151)["manifest"]["model"]["version"] == on_s3.champion == 1


def test_a_shared_registry_refuses_a_second_store_until_it_is_adopted(shop, postgres, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres)
    shop.do("run", at=150)
    monkeypatch.setenv("FORECASTING_STORE", str(tmp_path / "laptop"))
    result = shop.attempt("retrain", at=151)
    assert result.status == 1 and "serves another store" in result.err and shop.versions == [1]
    assert shop.attempt("adopt").status == 0
    assert shop.do("forecast", at=151)["manifest"]["model"]["version"] == 1
