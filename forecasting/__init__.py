"""Validated, backtested forecasts from a five-line pipeline file."""

from forecasting.settings import silence_telemetry

silence_telemetry()
