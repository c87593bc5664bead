"""Where the models of each kind of registry end up."""

import shutil

import pytest

from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.services.mlflow.artifact_root import new_artifact_location
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import open_store
from tests.relay import relay

ARN = "arn:aws:sagemaker:eu-west-1:111122223333:mlflow-tracking-server/"


@pytest.fixture
def managed(tmp_path, empty_registry, s3, monkeypatch):
    """A plug-in for `arn:`, as SageMaker has one, whose server keeps artifacts in the bucket. Gives that store."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Models
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Runs
    from mlflow.tracking._model_registry.utils import _get_store_registry
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry

    database = f"sqlite:///{shutil.copy(empty_registry, tmp_path / 'managed.db')}"
    monkeypatch.setitem(_tracking_store_registry._registry, "arn", lambda **_: Runs(database, f"s3://{s3}/models"))
    monkeypatch.setitem(_get_store_registry()._registry, "arn", lambda store_uri, **_: Models(database))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", ARN + s3)
    return open_store(f"s3://{s3}")


def test_a_managed_server_keeps_its_models_though_it_was_once_given_a_local_folder(shop, managed, home, monkeypatch):
    experiment = shop.mlflow.create_experiment("sales", (home / "artifacts/sales").as_uri())
    result = shop.configure(models=["seasonal_naive"]).attempt("retrain", at=150)
    assert result.status == 1
    assert ARN in result.err and "this worker's own disk" in result.err

    shop.mlflow.rename_experiment(experiment, "sales-before")
    assert shop.attempt("adopt").status == 0
    shop.do("retrain", at=150)
    assert any(entry.key.endswith("/MLmodel") for entry in managed.entries("models"))
    assert not list(home.rglob("MLmodel"))

    monkeypatch.setenv("FORECASTING_STORE", str(home / "store"))
    monkeypatch.setenv("FORECASTING_HOME", str(home.with_name("another worker")))
    assert shop.do("forecast", at=151)["manifest"]["model"]["version"] == 1


def test_a_bucket_that_refuses_the_models_is_named(managed, s3_endpoint, monkeypatch):
    registry = Registry("sales")
    with relay(s3_endpoint) as s3, pytest.raises(ForecastingError, match=r"MLflow's bucket.*kms:GenerateDataKey"):
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", s3.address)
        s3.refuses, s3.refusal = lambda _request: True, (403, "AccessDenied", "Not allowed: kms:GenerateDataKey")
        registry.attach(registry.log_run("run"), "report.html", "text")


def test_a_shared_database_keeps_its_models_in_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql+psycopg2://me:secret@127.0.0.1:9/mlflow")
    monkeypatch.setenv("FORECASTING_STORE", str(tmp_path / "shared"))
    assert new_artifact_location("sales") == (tmp_path / "shared/mlflow/sales").as_uri()
    assert (tmp_path / "shared/mlflow").stat().st_mode & 0o007 == 0
    monkeypatch.setenv("FORECASTING_STORE", "s3://ours/live/")
    assert new_artifact_location("sales") == "s3://ours/live/mlflow/sales"
    monkeypatch.setenv("FORECASTING_STORE_ENDPOINT_URL", "http://127.0.0.1:9")
    with pytest.raises(UsageError, match="an MLflow server"):
        new_artifact_location("sales")


def test_a_missing_plug_in_is_named(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{ARN}absent")
    with pytest.raises(UsageError, match=f"{ARN}absent.*plug-in"):
        Registry("sales").identity()


def test_a_server_that_fails_is_told_from_one_that_is_down(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with relay("http://127.0.0.1:9") as server, pytest.raises(Unavailable, match="answers with an error"):
        server.refuses = lambda _request: True
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.address)
        Registry("sales").identity()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    with pytest.raises(Unavailable, match="does not answer"):
        Registry("sales").identity()
