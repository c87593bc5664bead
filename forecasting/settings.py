"""Settings from the environment, with the embedded defaults."""

import os
from pathlib import Path

HOME_STORE = "store"
"""The default store's folder in the home."""


def home() -> Path:
    """The folder of all embedded state."""
    return Path(os.environ.get("FORECASTING_HOME") or ".forecasting").expanduser().resolve()


def store_address() -> str:
    """A folder, or s3://bucket/prefix."""
    return os.environ.get("FORECASTING_STORE") or str(home() / HOME_STORE)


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


def mlflow_url() -> str:
    """The address of MLflow's UI for a browser; empty if it has none."""
    return os.environ.get("FORECASTING_MLFLOW_URL", "").rstrip("/")


def silence_telemetry() -> None:
    """Keep our libraries from phoning home. Takes effect when called before they are imported."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
