"""Settings from the environment, with the embedded defaults."""

import os
from pathlib import Path
from typing import Any

HOME_STORE = "store"
"""The default store's folder in the home."""


def home() -> Path:
    """The folder of all embedded state."""
    return Path(os.environ.get("FORECASTING_HOME") or ".forecasting").expanduser().resolve()


def store_address() -> str:
    """A folder, or s3://bucket/prefix."""
    return os.environ.get("FORECASTING_STORE") or str(home() / HOME_STORE)


def store_access() -> dict[str, Any]:
    """The S3 settings that are for the store alone, under boto3's names. The usual AWS settings give the rest."""
    variables = {
        "endpoint_url": "FORECASTING_STORE_ENDPOINT_URL",
        "region_name": "FORECASTING_STORE_REGION",
        "aws_access_key_id": "FORECASTING_STORE_ACCESS_KEY_ID",
        "aws_secret_access_key": "FORECASTING_STORE_SECRET_ACCESS_KEY",
    }
    return {name: os.environ[variable] for name, variable in variables.items() if os.environ.get(variable)}


def store_kms_key() -> str:
    """The KMS key that each write to the store names; empty where the bucket's default encryption is enough."""
    return os.environ.get("FORECASTING_STORE_KMS_KEY", "")


def store_location() -> str:
    """The store's address in one spelling. A folder in the home is relative to it, since a home may move."""
    address = store_address()
    if "://" in address:
        return address.rstrip("/")
    folder = Path(address).expanduser().resolve()
    return str(folder.relative_to(home()) if folder.is_relative_to(home()) else folder)


def pipelines_folder() -> Path:
    """The folder from which DAGs are built."""
    return Path(os.environ.get("FORECASTING_PIPELINES") or "pipelines").expanduser().resolve()


def embedded_tracking_uri() -> str:
    return f"sqlite:///{home() / 'mlflow.db'}"


def tracking_uri() -> str:
    """MLflow's address."""
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_tracking_uri()


def tracks_in_database() -> bool:
    """Whether that address is a bare database's. Any other is a server's, such as http://…, arn:… or databricks."""
    return tracking_uri().startswith(("sqlite", "postgresql", "mysql", "mssql"))


def mlflow_url() -> str:
    """The address of MLflow's UI for a browser; empty if it has none."""
    return os.environ.get("FORECASTING_MLFLOW_URL", "").rstrip("/")


def mlflow_link(base: str, page: str) -> str:
    """A page of MLflow's UI at `base`, in the view that shows runs. Its default is that for GenAI, which is empty."""
    return f"{base}/{page}?workflowType=machine_learning"


def silence_telemetry() -> None:
    """Keep our libraries from phoning home. Takes effect when called before they are imported."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
