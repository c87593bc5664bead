"""Where a registry keeps its models. Every worker must reach that place."""

from pathlib import Path
from urllib.parse import urlsplit

from forecasting import settings
from forecasting.errors import ForecastingError, UsageError
from forecasting.services.disk import make_private_folder
from forecasting.services.mlflow.failures import shown_uri

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_IN_STORE = "mlflow"


def new_artifact_location(experiment: str) -> str | None:
    """Where a new experiment's files go. None leaves that to the server.

    A bare database has no place for files. SQLite is on this machine, so they lie in the home. Other databases are
    shared, so they lie in the store.
    """
    if not settings.tracks_in_database():
        return None
    if settings.tracking_uri().startswith("sqlite"):
        return f"{(settings.home() / 'artifacts').as_uri()}/{experiment}"
    store = settings.store_address()
    if not store.startswith("s3://"):
        make_private_folder(folder := Path(store).expanduser().resolve() / _IN_STORE)
        return f"{folder.as_uri()}/{experiment}"
    if settings.store_access():
        raise UsageError(
            f"MLflow at {shown_uri()} is a bare database, so its models go to the store. But its client knows only "
            "the AWS_* settings, and the store has its own. Point MLFLOW_TRACKING_URI at an MLflow server."
        )
    return f"{store.rstrip('/')}/{_IN_STORE}/{experiment}"


def refuse_local_artifacts(experiment: str, location: str) -> None:
    """MLflow's client writes to a path on its own disk, even if a server elsewhere has named that path."""
    server_is_here = settings.tracks_in_database() or urlsplit(settings.tracking_uri()).hostname in _THIS_MACHINE
    if urlsplit(location).scheme in ("", "file") and not server_is_here:
        raise ForecastingError(
            f"The experiment '{experiment}' of MLflow at {shown_uri()} keeps its files at {location}, which is on "
            "this worker's own disk. See that the server serves artifacts or names a bucket for them. Then rename "
            "that experiment and any registered model of its name in MLflow, and run `forecasting adopt FILE`."
        )
