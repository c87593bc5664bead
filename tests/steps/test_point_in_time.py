import io
from datetime import datetime, timedelta
from functools import partial

import pandas as pd

from forecasting import versions
from forecasting.ingest.shards.split import split
from forecasting.pipeline import load_pipeline
from forecasting.steps import ingest
from forecasting.steps.start import start
from tests.cli import run_cli
from tests.shop import START, day, sales


def published(shop, result):
    return pd.read_parquet(io.BytesIO(shop.read(result["manifest"]["files"][0]["key"])))


def test_a_backfill_uses_the_model_of_its_time_and_changes_nothing_else(shop):
    shop.do("run", at=140)
    shop.do("run", at=160)

    def state():
        entries = shop.store.entries("pipelines/sales/state")
        return entries, shop.read("latest.json"), shop.read("latest/forecast.parquet"), shop.versions, shop.champion

    before = state()
    assert shop.do("run", at=150)["manifest"]["model"]["version"] == 1
    early = shop.do("forecast", at=120)
    assert early["manifest"]["model"]["version"] is None
    assert shop.do("retrain", at=130)["version"] is None
    assert state() == before
    assert len(shop.keys("history")) == 4
    assert published(shop, early)["origin"][0] == pd.Timestamp(day(119))


def test_a_run_that_a_forecast_overtook_catches_up(shop):
    shop.do("run", at=160)
    pipeline, due = load_pipeline(shop.file), datetime.fromisoformat(f"{day(150)}T00:00Z")
    late = start(pipeline, due=due)
    assert not late.backfill and late.as_of == late.started.replace(microsecond=0)
    assert start(pipeline, as_of=due, trains_only=True).backfill
    assert start(pipeline, due=due, trains_only=True).as_of == due + timedelta(days=10)


def test_what_came_later_does_not_reach_a_backfill(shop):
    shop.do("run", at=160)
    first = shop.do("forecast", at=120)
    changed = sales()
    changed.loc[changed["date"] >= START + pd.Timedelta(days=120), "units"] += 50
    second = shop.deliver(changed).do("forecast", at=120)
    assert second["manifest"]["revision"] == 2
    pd.testing.assert_frame_equal(*(published(shop, result).drop(columns="revision") for result in (first, second)))


def test_a_repeat_adds_nothing_and_a_correction_is_a_revision(shop):
    first = shop.do("run", at=150)["manifest"]
    assert shop.do("run", at=150)["manifest"] == first
    assert (len(shop.keys("history")), shop.versions) == (1, [1])

    shop.deliver(sales(seed=1)).do("forecast", at=150)
    assert (shop.manifest["revision"], set(shop.forecast["revision"])) == (2, {2})
    shop.deliver(sales()).do("forecast", at=150)
    assert (shop.manifest["revision"], shop.manifest["snapshot"]) == (3, first["snapshot"])
    assert len(shop.keys("history")) == 3


def test_a_replay_needs_only_the_store_and_the_registry(shop, monkeypatch):
    first = shop.configure(models=["xgboost", "lstm"], ensemble=True).do("run", at=150)["manifest"]
    shop.deliver(sales(seed=1)).configure(horizon=3).do("run", at=151)
    (shop.folder / "sales.csv").unlink()
    for entry in shop.store.entries("pipelines/sales/datasets") + shop.store.entries("pipelines/sales/work"):
        shop.store.delete(entry.key)
    assert shop.do("replay", "--run", first["run"])["sha256"] == first["files"][0]["sha256"]

    forged = shop.folder / "manifest.json"
    forged.write_bytes(shop.read("latest.json").replace(shop.manifest["files"][0]["sha256"].encode(), b"0" * 64))
    assert "came out differently" in run_cli("replay", forged).err

    assert shop.do("replay")["code_change"] is None
    monkeypatch.setattr(versions, "code_versions", partial(dict, versions.code_versions(), torch="99"))
    same, different = shop.attempt("replay"), run_cli("replay", forged)
    assert "to the bit" in same.out and "to 99" in same.out and "to 99" in different.err


def test_the_forecast_does_not_depend_on_the_number_of_shards(shop, monkeypatch, tmp_path):
    shop.deliver(sales(stores=[f"store {n}" for n in range(9)])).configure(models=["linear", "lstm"], ensemble=True)
    shop.do("run", at=150)
    whole = shop.forecast
    monkeypatch.setenv("FORECASTING_HOME", str(tmp_path / "other"))
    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=500))
    assert shop.do("check", at=150)["dataset"]["shards"] > 2
    shop.do("run", at=150)
    pd.testing.assert_frame_equal(shop.forecast, whole, check_exact=True)


def test_targets_after_as_of_do_not_count_when_their_rows_hold_future_covariates(shop):
    rows = sales().assign(promo=lambda frame: frame.index % 2)
    planned = rows.assign(units=rows["units"].where(rows["date"] < day(150)))
    shop.deliver(planned).configure(future="promo", models=["linear"]).do("run", at=150)
    first = shop.forecast.drop(columns="revision")
    shop.deliver(rows).do("forecast", at=150)
    pd.testing.assert_frame_equal(shop.forecast.drop(columns="revision"), first)
