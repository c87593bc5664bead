"""What a model needs of `mlflow models serve` and `mlflow models predict`, whose processes hold one model each."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from forecasting.errors import ForecastingError


def _csv_as_text(csv_input: IO[str] | str, schema: object = None) -> pd.DataFrame:
    try:
        return pd.read_csv(csv_input, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"The body is not CSV: {error}") from None


def keep_csv_as_text() -> None:
    """MLflow lets pandas guess, which drops the id NA and merges 0150 with 150. No signature prevents the first."""
    scoring_server.parse_csv_input = _csv_as_text


@contextmanager
def explaining_refusals() -> Iterator[None]:
    """The server passes on the message of no other kind of error than MLflow's own."""
    try:
        yield
    except ForecastingError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
