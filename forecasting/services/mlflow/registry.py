"""MLflow: one experiment and one registered model per pipeline."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from forecasting import settings
from forecasting.records import digest
from forecasting.services.mlflow import embedded
from forecasting.services.mlflow.artifact_root import new_artifact_location, refuse_local_artifacts
from forecasting.services.mlflow.failures import answering, tolerating
from forecasting.services.mlflow.model_versions import Provenance, Version, read_version
from forecasting.services.pyfunc import MODEL_FOLDER

ALIAS = "champion"
_LONGEST_NOTE = 4000
"""Within MLflow's limit for tags and descriptions."""


def trial_tag() -> str:
    """Ends the name of a registered model that belongs to the present store as a trial."""
    return f"trial-{digest(settings.store_location())[:8]}"


class Registry:
    """One pipeline's part of MLflow. Every write can be repeated without a second run or version."""

    def __init__(self, name: str) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        from mlflow import MlflowClient

        self.name = name
        self.model_name = name
        """That of the registered model and its experiment. It differs from the pipeline's `name` in a trial store."""
        self._trial_tag = trial_tag()
        uri = settings.tracking_uri()
        with answering():
            if not settings.tracks_in_database():
                self.client = MlflowClient(uri, uri)
                return
            settings.home().mkdir(parents=True, exist_ok=True)
            # The first client of a database creates its tables, which two must not do at once.
            with FileLock(settings.home() / "mlflow.lock"):
                embedded.prepare_home()
                self.client = MlflowClient(uri, uri)
            if uri.startswith("sqlite") and (experiment := self.client.get_experiment_by_name(name)):
                if self._trial_tag in experiment.tags:
                    self.model_name = f"{name}.{self._trial_tag}"
                old, new = experiment.artifact_location, str(new_artifact_location(name))
                if uri == settings.embedded_tracking_uri() and old.endswith(f"/artifacts/{name}") and old != new:
                    embedded.move_artifacts(old, new)

    def _experiment(self, name: str) -> Any:
        if self.client.get_experiment_by_name(name) is None:
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, new_artifact_location(name))
        return self.client.get_experiment_by_name(name)

    @answering()
    def identity(self) -> str:
        """Tells this registry from any other, under whichever address it is reached."""
        return digest(self.name, self._experiment(self.name).creation_time)

    @answering()
    def served_store(self) -> tuple[str | None, str | None]:
        """The random name and the location of the store that the pipeline's model serves, as far as they are known."""
        tags = self._experiment(self.name).tags
        return tags.get("store"), tags.get("store_location")

    @answering()
    def serve_store(self, store: str) -> None:
        """Tie the pipeline's model to the present store, whose random name is `store`."""
        experiment = self._experiment(self.name).experiment_id
        self.client.set_experiment_tag(experiment, "store", store)
        self.client.set_experiment_tag(experiment, "store_location", settings.store_location())
        if self.is_trial:
            self.client.delete_experiment_tag(experiment, self._trial_tag)
            self.model_name = self.name

    @property
    def is_trial(self) -> bool:
        return self.model_name != self.name

    @answering()
    def begin_trial(self) -> None:
        """From now on, runs with the present store use a registered model and an experiment of their own."""
        experiment = self._experiment(self.name).experiment_id
        self.client.set_experiment_tag(experiment, self._trial_tag, settings.store_location())
        self.model_name = f"{self.name}.{self._trial_tag}"

    @answering()
    def runs_page(self) -> str:
        """The list of the pipeline's runs, relative to the address of MLflow's UI."""
        return f"#/experiments/{self._experiment(self.model_name).experiment_id}/runs"

    def page(self, mlflow_run: str) -> str:
        return f"{self.runs_page()}/{mlflow_run}"

    @answering()
    def log_run(
        self,
        title: str,
        *,
        parent: str | None = None,
        parameters: Mapping[str, object] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        note: str = "",
        moment: datetime | None = None,
        failed: bool = False,
    ) -> str:
        """Record the run `title`, or add to it, and return its id. `moment` makes the metrics a series over time."""
        from mlflow.entities import Metric, Param, RunTag

        experiment, key = self._experiment(self.model_name).experiment_id, digest(title, parent)
        tags = {"key": key} | ({"mlflow.parentRunId": parent} if parent else {})
        found = self.client.search_runs([experiment], f"tags.key = '{key}'", max_results=1)
        run = found[0] if found else self.client.create_run(experiment, tags=tags, run_name=title)
        seconds = int(moment.timestamp() if moment else time.time())
        self.client.log_batch(
            run.info.run_id,
            metrics=[
                Metric(name, value, 1000 * max(seconds, 0), seconds if moment else 0)
                for name, value in (metrics or {}).items()
                if value is not None and math.isfinite(value)
            ],
            params=[
                Param(name, str(value)) for name, value in (parameters or {}).items() if name not in run.data.params
            ],
            tags=[RunTag("mlflow.note.content", note[:_LONGEST_NOTE])] if note else [],
        )
        self.client.set_terminated(run.info.run_id, "FAILED" if failed else "FINISHED")
        return run.info.run_id

    @answering()
    def attach(self, mlflow_run: str, name: str, text: str) -> None:
        """Store a text file with a run."""
        self.client.log_text(mlflow_run, text, name)

    @answering()
    def version_of(self, training: str) -> Version | None:
        """The version that `training` registered, if it did."""
        found = self.client.search_model_versions(f"name = '{self.model_name}' AND tags.training = '{training}'")
        return read_version(found[0]) if found else None

    @answering()
    def register(self, mlflow_run: str, pyfunc: Path, provenance: Provenance) -> Version:
        """Upload a pyfunc folder, and make it a new version."""
        refuse_local_artifacts(self.model_name, self._experiment(self.model_name).artifact_location)
        with tolerating("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(self.model_name)
        self.client.log_artifacts(mlflow_run, str(pyfunc), "model")
        source = f"{self.client.get_run(mlflow_run).info.artifact_uri}/model"
        tags = {"training": provenance.training, "provenance": provenance.model_dump_json()}
        return read_version(self.client.create_model_version(self.model_name, source, mlflow_run, tags))

    @answering()
    def version(self, number: int) -> Version | None:
        with tolerating("RESOURCE_DOES_NOT_EXIST"):
            return read_version(self.client.get_model_version(self.model_name, str(number)))
        return None

    @answering()
    def champion(self) -> Version | None:
        with tolerating("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return read_version(self.client.get_model_version_by_alias(self.model_name, ALIAS))
        return None

    @answering()
    def is_pinned(self) -> bool:
        return self.client.get_registered_model(self.model_name).tags.get("pinned") == "true"

    @answering()
    def set_champion(self, number: int, pinned: bool) -> None:
        """Give a version the alias, and show on the model whether it is pinned."""
        self.client.set_registered_model_alias(self.model_name, ALIAS, str(number))
        self.client.set_registered_model_tag(self.model_name, "pinned", str(pinned).lower())

    @answering()
    def set_description(self, number: int, text: str) -> None:
        self.client.update_model_version(self.model_name, str(number), text[:_LONGEST_NOTE])

    @answering()
    def download(self, version: Version, folder: Path) -> Path:
        """Fetch a version's fitted model into `folder`. Files that are gone are left for its loader to name."""
        path = f"model/data/{MODEL_FOLDER}"
        with tolerating("RESOURCE_DOES_NOT_EXIST"), suppress(FileNotFoundError):
            self.client.download_artifacts(version.mlflow_run, path, str(folder))
        return folder / path
