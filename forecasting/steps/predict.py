"""Choose the model that serves a run, and predict with it shard by shard."""

import logging
from datetime import datetime
from typing import TYPE_CHECKING

import pyarrow as pa

from forecasting.errors import ForecastingError
from forecasting.evaluation.card import Card
from forecasting.evaluation.rows import active, forecast_rows, statuses, summarise
from forecasting.records import Record, digest
from forecasting.services.archive import intact, reading_folder, write_table
from forecasting.services.pyfunc import MODEL_FOLDER
from forecasting.services.registry import Registry, Version
from forecasting.services.store import encode, recall
from forecasting.steps.backtest import model_key
from forecasting.steps.ingest import Dataset
from forecasting.steps.register import load_version
from forecasting.steps.retrain import Track, retrain, untracked
from forecasting.steps.run import Run, stamp
from forecasting.steps.series import keep_series
from forecasting.steps.standing import Event, current_champion, read_standing
from forecasting.steps.task import changed_keys, task_of
from forecasting.steps.validate import load_shard

if TYPE_CHECKING:
    from forecasting.evaluation.fitted import FittedModel

log = logging.getLogger(__name__)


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

    @property
    def id(self) -> str:
        return f"{stamp(self.as_of)}-{digest(self.dataset.key, self.training, self.replayed)}"

    def key(self, run: Run, path: str) -> str:
        """A key among the forecast's intermediate files."""
        return run.key(f"work/{self.id}/{path}")


def _usable_version(run: Run, dataset: Dataset) -> Version | None:
    """The champion; for a moment before its data, the last champion that had seen nothing later."""
    registry, standing = Registry(run.pipeline.name), read_standing(run.store, run.pipeline.name)
    task = task_of(run.pipeline, dataset.grid.frequency)
    champion = current_champion(standing, registry)
    if champion is None and standing.champion:
        raise ForecastingError(
            f"The champion, version {standing.champion}, was deleted from MLflow. Choose another with "
            "`forecasting rollback --to VERSION`, or make one with `forecasting retrain --release`."
        )
    if champion is None:
        return None
    if champion.provenance.as_of > run.as_of:
        versions = (registry.version(number) for number in reversed(standing.lineage))
        return next((v for v in versions if v and v.provenance.as_of <= run.as_of and not changed_keys(v, task)), None)
    changed = changed_keys(champion, task)
    if changed and run.live and (standing.pinned or run.pipeline.approval):
        cure = "--release" if standing.pinned else "--approve"
        raise ForecastingError(
            f"The champion, version {champion.number}, was trained for another {', '.join(changed)}, and may not "
            f"be replaced unasked. Put the pipeline file back as it was, or run `forecasting retrain {cure}`."
        )
    return None if changed else champion


def choose_model(run: Run, dataset: Dataset, track: Track = untracked) -> Serving:
    """The version that serves this run. Where there is none, one is trained first."""
    if version := _usable_version(run, dataset):
        return Serving(as_of=run.as_of, dataset=dataset, training=version.provenance.training, version=version)
    log.info("No model fits this run yet, so one is trained first")
    # A champion that has seen later data must stay out of the contest, and keep its place.
    champion = Registry(run.pipeline.name).champion()
    past = champion is not None and champion.provenance.as_of > run.as_of
    training, version, event = retrain(run.model_copy(update={"backfill": True}) if past else run, dataset, track)
    return Serving(as_of=run.as_of, dataset=dataset, training=training.id, version=version, event=event)


def _load(run: Run, serving: Serving, device: str) -> "FittedModel":
    from forecasting.evaluation.fitted import FittedModel

    if serving.version:
        return load_version(Registry(run.pipeline.name), serving.version, device)
    with reading_folder(run.store, model_key(run, serving.training)) as folder:
        return FittedModel.load(folder / MODEL_FOLDER, device)


def predict_shard(run: Run, serving: Serving, shard: int) -> None:
    """Store a shard's forecast rows, their summary, and what scoring will need."""
    from forecasting.evaluation.live import watch
    from forecasting.models.device import resolve_device

    keys = {part: serving.key(run, f"{part}/{shard}.parquet") for part in ("watched", "actuals", "rows", "summary")}
    card = serving.key(run, "card.json")
    if not serving.replayed and recall(run.store, card, Card) and all(intact(run.store, key) for key in keys.values()):
        return
    model = _load(run, serving, resolve_device(run.pipeline.device))
    panel = active(load_shard(run, serving.dataset, shard))
    forecast = model.forecaster.predict(panel)
    watched, actuals = watch(panel, forecast, model.card, serving.dataset.series)
    tables = {
        "watched": pa.Table.from_pandas(watched),
        "actuals": pa.Table.from_pandas(actuals),
        "rows": forecast_rows(panel, forecast, run.pipeline, model.card.name),
        "summary": pa.Table.from_pandas(summarise(panel, forecast, run.pipeline)),
    }
    if not serving.replayed:
        keep_series(run, serving.dataset, shard, panel, statuses(panel, forecast))
    run.store.write(card, encode(model.card))
    for part, table in tables.items():
        write_table(run.store, keys[part], table)
