"""MLflow's failures, as messages that name the cause and show no password."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from forecasting import settings
from forecasting.errors import ForecastingError, Unavailable
from forecasting.services.disk import causes

# It logs each database error with a traceback before raising it, and we report that error in one sentence.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: record.levelno < logging.ERROR)


def shown_uri() -> str:
    """MLflow's address without its login."""
    parts = urlsplit(settings.tracking_uri())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def answering() -> Iterator[None]:
    """Turn MLflow's failures into messages. Its own may quote an address with a password, so they are left out."""
    from alembic.util import CommandError
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError, CommandError, OSError) as error:
        if isinstance(error, CommandError) or "out-of-date database schema" in str(error):
            raise ForecastingError(
                f"The database at {shown_uri()} has the schema of another release of MLflow. If it is older, back it "
                "up and run `mlflow db upgrade` on it. If it is newer, install that release."
            ) from None
        if found := next((cause for cause in causes(error) if isinstance(cause, sqlite3.Error)), None):
            raise Unavailable(f"Cannot use MLflow's database {shown_uri()}: {found}. Check the disk.") from None
        if isinstance(error, MlflowException) and (status := error.get_http_status_code()) < 500 and status != 429:
            raise ForecastingError(
                f"MLflow at {shown_uri()} refused a request ({error.error_code}). Check MLFLOW_TRACKING_URI, its "
                "login, and that the pipeline's experiment and model have not been deleted."
            ) from None
        raise Unavailable(f"MLflow at {shown_uri()} does not answer. Start it, or check MLFLOW_TRACKING_URI.") from None


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise
