"""Choose the model that serves a run."""

from datetime import datetime

from forecasting.config.key_effects import Effect, settings_with, task_of
from forecasting.errors import ForecastingError
from forecasting.records import Record, digest
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.state.champions import Event, current_champion, read_champions, read_history
from forecasting.state.datasets import Dataset
from forecasting.state.keys import stamp
from forecasting.state.run import Run
from forecasting.state.verdict import read_verdict


class Serving(Record):
    """One model on one dataset. The alias is resolved once, here."""

    as_of: datetime
    dataset: Dataset
    training: str
    version: Version | None
    """None for the unregistered model of a backfill."""
    event: Event | None = None
    """The promotion, if a model had to be trained first."""
    replayed: bool = False
    """Work is done afresh, and kept apart from that of the published run."""
    trusted: tuple[str, ...] = ()
    """The periods in which a person has accepted a change, from the dataset's verdict."""
    rescaled: tuple[str, ...] = ()
    """From the verdict too: the series whose whole history has changed its scale."""
    settings: str | None = None
    """A digest of the keys that change what the model gives, such as `scenarios`. None while all are unset."""

    @property
    def id(self) -> str:
        settings = [self.settings] if self.settings else []
        inputs = digest(self.dataset.key, self.training, self.replayed, *self.trusted, *self.rescaled, *settings)
        return f"{stamp(self.as_of)}-{inputs}"


def serve(run: Run, dataset: Dataset, training: str, version: Version | None, event: Event | None = None) -> Serving:
    """The model of `training` on a dataset that has passed the gate."""
    verdict, settings = read_verdict(run, dataset.key), settings_with(Effect.SERVING, run.pipeline)
    serving = Serving(
        as_of=run.as_of,
        dataset=dataset,
        training=training,
        version=version,
        event=event,
        settings=digest(settings) if any(settings.values()) else None,
    )
    return serving.model_copy(update={"trusted": verdict.trusted, "rescaled": verdict.rescaled}) if verdict else serving


def usable_version(run: Run, dataset: Dataset) -> Version | None:
    """The champion; for a backfill from before its data, the last champion that had seen nothing later."""
    registry, champions = Registry(run.pipeline.name), read_champions(run.store, run.pipeline.name)
    task, text = task_of(run.pipeline, dataset.grid.frequency), dataset.data_schema.text_columns
    champion = current_champion(champions, registry)
    if champion is None and champions.champion:
        raise ForecastingError(
            f"The champion, version {champions.champion}, was deleted from MLflow. Choose another with "
            "`forecasting rollback --to VERSION`, or make one with `forecasting retrain --release`."
        )
    if champion is None:
        return None
    if run.backfill and champion.provenance.as_of > run.as_of:
        versions = (registry.version(number) for number in reversed(read_history(run.store, run.pipeline.name).lineage))
        return next(
            (v for v in versions if v and v.provenance.as_of <= run.as_of and not v.provenance.differences(task, text)),
            None,
        )
    changed = champion.provenance.differences(task, text)
    if changed and run.live and (champions.pinned or run.pipeline.approval):
        cure = "`forecasting retrain --release`" if champions.pinned else "`forecasting retrain --approve`"
        raise ForecastingError(
            f"The champion, version {champion.number}, was trained for another {', '.join(changed)}, and may not "
            f"be replaced unasked. Put the pipeline file back as it was, or run {cure}."
        )
    return None if changed else champion
