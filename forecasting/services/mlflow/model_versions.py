"""A version of a registered model, and what it was trained on."""

from datetime import datetime
from typing import Any

from forecasting.config.key_effects import changed_keys
from forecasting.errors import ForecastingError
from forecasting.forecaster.recipe import Recipe
from forecasting.records import Record, Stored


class Provenance(Stored):
    """What a version was trained on and for. It is a tag, so that it outlives damage to the model's files."""

    training: str
    as_of: datetime
    snapshot: str
    recipe: Recipe
    task: dict[str, Any]
    """The settings that a pipeline must share for this version to serve it."""
    text_columns: tuple[str, ...] | None = None
    """The covariates that it reads as labels. Format 1 did not record them."""

    def differences(self, task: dict[str, Any], text_columns: tuple[str, ...] | None = None) -> list[str]:
        """What keeps the version from serving `task`, on data in which those columns hold text."""
        known = self.text_columns is not None and text_columns is not None
        retyped = sorted(set(self.text_columns or ()) ^ set(text_columns or ())) if known else []
        return changed_keys(self.task, task) or [f"type of '{name}'" for name in retyped]


class Version(Record):
    number: int
    mlflow_run: str
    provenance: Provenance


def read_version(found: Any) -> Version:
    if "provenance" not in found.tags:
        raise ForecastingError(
            f"Version {found.version} of the MLflow model '{found.name}' was not made by this system. "
            "Give the pipeline file another name, or delete that version."
        )
    provenance = Provenance.model_validate_json(found.tags["provenance"])
    return Version(number=int(found.version), mlflow_run=found.run_id, provenance=provenance)
