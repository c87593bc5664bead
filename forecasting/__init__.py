"""Validated, backtested forecasts from a five-line pipeline file."""

from importlib import import_module
from typing import TYPE_CHECKING

from forecasting.cores import share_the_machine
from forecasting.errors import DataRefused, ForecastingError, UsageError
from forecasting.settings import silence_telemetry

if TYPE_CHECKING:
    from forecasting.api import Model, backtest, fit
    from forecasting.state.published import read_forecast

__all__ = ["DataRefused", "ForecastingError", "Model", "UsageError", "backtest", "fit", "read_forecast"]

silence_telemetry()
share_the_machine()


def __getattr__(name: str) -> object:
    """The API loads on first use, since the DAG files and `--help` import this package too."""
    if name not in __all__:
        raise AttributeError(f"module 'forecasting' has no attribute '{name}'")
    return getattr(import_module("forecasting.state.published" if name == "read_forecast" else "forecasting.api"), name)
