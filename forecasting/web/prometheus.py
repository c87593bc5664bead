"""The pipelines' states as Prometheus metrics."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from forecasting.state.health import STATES
from forecasting.state.pipeline_status import PipelineStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
"""That of the classic text format, which every release of Prometheus reads."""


def metrics_of(statuses: Sequence[PipelineStatus]) -> bytes:
    """In the text format. A reason is no label: each new wording would make a new time series."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, ("pipeline", *labels), namespace="forecasting", registry=registry)

    in_state = gauge("pipeline_state", "1 for the pipeline's state, and 0 for each other.", "state")
    trouble = gauge("pipeline_trouble", "1 if `forecasting status --check` would fail for the pipeline.")
    as_of = gauge("forecast_as_of_timestamp_seconds", "The moment that the newest forecast stands for.")
    version = gauge("champion_version", "The version that serves.")
    error = gauge("live_mase", "The error of published forecasts against the truths that have since arrived.")
    for status in statuses:
        name, view = status.name, status.overview
        for state in STATES:
            in_state.labels(name, state).set(state == status.health.state)
        trouble.labels(name).set(status.health.trouble)
        if status.champion:
            version.labels(name).set(status.champion.version)
        if view and view.latest:
            as_of.labels(name).set(view.latest.as_of.timestamp())
        if view and view.accuracy and view.accuracy.overall.error is not None:
            error.labels(name).set(view.accuracy.overall.error)
    return generate_latest(registry)
