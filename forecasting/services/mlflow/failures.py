"""MLflow's failures, as messages that name the cause and show no password."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from forecasting import settings
from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.services.disk import causes

# It logs each database error with a traceback before raising it, and we report that error in one sentence.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: record.levelno < logging.ERROR)


def shown_uri() -> str:
    """MLflow's address without its login."""
    if "://" not in (uri := settings.tracking_uri()):
        return uri
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def answering() -> Iterator[None]:
    """Turn MLflow's failures into messages. Its own may quote an address with a password, so they are left out."""
    from alembic.util import CommandError
    from mlflow.exceptions import MlflowException
    from mlflow.tracking.registry import UnsupportedModelRegistryStoreURIException
    from requests.exceptions import HTTPError, RetryError
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError, CommandError, OSError) as error:
        if any(isinstance(cause, UnsupportedModelRegistryStoreURIException) for cause in causes(error)):
            raise UsageError(
                f"MLflow does not know the kind of address {shown_uri()}. Check MLFLOW_TRACKING_URI, and install the "
                "plug-in of a managed server, such as sagemaker-mlflow."
            ) from None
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
        faults = [cause for cause in causes(error) if isinstance(cause, OSError | SQLAlchemyError)]
        if all(isinstance(fault, RetryError | HTTPError) for fault in faults):
            raise Unavailable(
                f"MLflow at {shown_uri()} answers with an error. Its log has the cause, which may be its database or "
                "its bucket for models."
            ) from None
        raise Unavailable(f"MLflow at {shown_uri()} does not answer. Start it, or check MLFLOW_TRACKING_URI.") from None
    except Exception as error:
        # Where the server does not serve artifacts, its client goes to S3 itself, and passes on boto3's errors.
        if from_s3 := next((cause for cause in causes(error) if type(cause).__module__.startswith("botocore")), None):
            from forecasting.services.store.s3_failures import s3_errors

            with s3_errors("MLflow's bucket for models"):
                raise from_s3 from None
        raise


@contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise
