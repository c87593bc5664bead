"""The question that a model answers. A version serves only the task that it was trained for."""

from typing import Any

from forecasting.pipeline import Pipeline
from forecasting.services.registry import Version

_KEYS = {"id", "time", "target", "horizon", "gap", "timezone", "holidays", "quantiles", "aggregate", "bounds"}


def task_of(pipeline: Pipeline, frequency: str) -> dict[str, Any]:
    roles = {role: sorted(getattr(pipeline, role)) for role in ("static", "future", "past")}
    return pipeline.model_dump(mode="json", include=_KEYS) | roles | {"frequency": frequency}


def changed_keys(version: Version, task: dict[str, Any]) -> list[str]:
    """The keys of the pipeline file that differ from those that `version` was trained for."""
    return sorted(key for key, value in version.provenance.task.items() if task.get(key) != value)
