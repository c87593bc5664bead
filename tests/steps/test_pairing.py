"""One embedded registry, and more than one store."""

import shutil

from forecasting.pipeline import load_pipeline
from forecasting.steps.start import start


def test_a_trial_store_leaves_production_alone_until_it_is_adopted(shop, monkeypatch):
    shop.do("run", at=150)
    with monkeypatch.context() as patch:
        patch.setenv("FORECASTING_STORE", str(shop.folder / "trial"))
        for at in (151, 152):
            trial = shop.attempt("run", "--models", "seasonal_naive", at=at)
            assert trial.status == 0 and "is a trial" in trial.err, trial.err
        assert shop.manifest["model"] == {"name": "seasonal_naive", "version": 2}
    assert (shop.champion, shop.versions) == (1, [1])
    assert shop.do("forecast", at=153)["manifest"]["model"] == {"name": "theta", "version": 1}

    monkeypatch.setenv("FORECASTING_STORE", str(shop.folder / "trial"))
    assert shop.attempt("adopt").status == 0
    assert shop.do("forecast", at=154)["manifest"]["model"] == {"name": "theta", "version": 1}
    shop.do("retrain", at=155)
    assert shop.champion == 2 and shop.do("rollback")["manifest"]["model"]["version"] == 1


def test_a_copy_of_the_store_is_refused(shop, home, monkeypatch):
    shop.do("run", at=150)
    monkeypatch.setenv("FORECASTING_STORE", str(shutil.copytree(home / "store", shop.folder / "copy")))
    result = shop.attempt("retrain", at=151)
    assert result.status == 1 and "serves another store" in result.err and shop.versions == [1]


def test_airflow_moves_a_pipeline_from_the_homes_folder_to_s3_and_no_further(shop, s3, monkeypatch):
    shop.do("run", at=150)
    monkeypatch.setenv("FORECASTING_STORE", f"s3://{s3}/prod")
    start(load_pipeline(shop.file), in_airflow=True)
    assert shop.do("run", at=151)["manifest"]["model"]["version"] == shop.champion == 2

    monkeypatch.setenv("FORECASTING_STORE", f"s3://{s3}/trial")
    start(load_pipeline(shop.file), in_airflow=True)
    assert "is a trial" in shop.attempt("retrain", at=152).err
    monkeypatch.delenv("FORECASTING_STORE")
    assert "serves another store" in shop.attempt("retrain", at=152).err
    assert shop.versions == [1, 2]


def test_a_pin_moves_to_a_new_store(shop, monkeypatch):
    for at in (150, 151):
        shop.do("run", at=at)
    shop.do("rollback")
    monkeypatch.setenv("FORECASTING_STORE", str(shop.folder / "new"))
    assert shop.attempt("adopt").status == 0
    assert (shop.do("retrain", at=152)["event"]["outcome"], shop.champion) == ("kept", 1)
