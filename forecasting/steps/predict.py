"""Choose the model that serves a run, and predict with it shard by shard."""

from datetime import datetime
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.key_effects import task_of
from forecasting.errors import ForecastingError
from forecasting.forecaster.card import Card
from forecasting.forecaster.rows import forecast_input, forecast_rows, statuses
from forecasting.models.contract import Forecast
from forecasting.panel.panel import Panel
from forecasting.records import Record, digest
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.services.pyfunc import MODEL_FOLDER
from forecasting.services.store import read_if_valid, to_json
from forecasting.services.store.working_files import intact, reading_folder, write_table
from forecasting.state.champions import Event, current_champion, read_champions
from forecasting.state.datasets import Dataset
from forecasting.state.keys import ShardTable, stamp
from forecasting.state.run import Run
from forecasting.state.series_index import keep_series
from forecasting.state.verdict import read_verdict
from forecasting.steps.register import load_version
from forecasting.steps.validate import load_shard
from forecasting.validation.forecast_rules import summarise_forecast
from forecasting.validation.series_sample import series_keys

if TYPE_CHECKING:
    from forecasting.forecaster.forecaster import Forecaster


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

    @property
    def id(self) -> str:
        inputs = digest(self.dataset.key, self.training, self.replayed, *self.trusted, *self.rescaled)
        return f"{stamp(self.as_of)}-{inputs}"


def serve(run: Run, dataset: Dataset, training: str, version: Version | None, event: Event | None = None) -> Serving:
    """The model of `training` on a dataset that has passed the gate."""
    verdict = read_verdict(run, dataset.key)
    serving = Serving(as_of=run.as_of, dataset=dataset, training=training, version=version, event=event)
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
        versions = (registry.version(number) for number in reversed(champions.lineage))
        return next(
            (v for v in versions if v and v.provenance.as_of <= run.as_of and not v.provenance.differences(task, text)),
            None,
        )
    changed = champion.provenance.differences(task, text)
    if changed and run.live and (champions.pinned or run.pipeline.approval):
        cure = "--release" if champions.pinned else "--approve"
        raise ForecastingError(
            f"The champion, version {champion.number}, was trained for another {', '.join(changed)}, and may not "
            f"be replaced unasked. Put the pipeline file back as it was, or run `forecasting retrain {cure}`."
        )
    return None if changed else champion


def _load(run: Run, serving: Serving, device: str) -> "Forecaster":
    from forecasting.forecaster.forecaster import Forecaster

    if serving.version:
        return load_version(Registry(run.pipeline.name), serving.version, device)
    with reading_folder(run.store, run.keys.work(serving.training).model) as folder:
        return Forecaster.load(folder / MODEL_FOLDER, device)


def _forecast(run: Run, serving: Serving, model: "Forecaster", shard: int, panel: Panel) -> Forecast:
    """A shard's forecast. Series that the model reads in groups are joined by those of the other shards.

    Only a pipeline small enough to be trained on whole has groups, so there is seldom another shard.
    """
    if not model.grouped(panel).any():
        return model.forecast(panel)

    def grouped_in(other: int) -> Panel:
        series = forecast_input(load_shard(run, serving.dataset, other), serving.trusted).panel
        return series.select(np.flatnonzero(model.grouped(series)))

    parts = [panel if other == shard else grouped_in(other) for other in range(serving.dataset.shards)]
    first = sum(part.series for part in parts[:shard])
    return model.forecast(Panel.concat(parts)).select(first + np.arange(panel.series))


def predict_shard(run: Run, serving: Serving, shard: int) -> None:
    """Store a shard's forecast rows, their summary, and what scoring will need."""
    from forecasting.evaluation.live import watch
    from forecasting.models.device import resolve_device

    keys = run.keys.work(serving.id)
    stored = (intact(run.store, keys.shard_table(table, shard)) for table in get_args(ShardTable))
    if not serving.replayed and read_if_valid(run.store, keys.card, Card) and all(stored):
        return
    model = _load(run, serving, resolve_device(run.pipeline.device))
    screened = forecast_input(load_shard(run, serving.dataset, shard), serving.trusted)
    if serving.rescaled:
        rescaled = pd.Index(series_keys(screened.panel)).isin(serving.rescaled)
        screened = screened._replace(suspect=screened.suspect | rescaled)
    by_model = _forecast(run, serving, model, shard, screened.panel)
    accepted = str(screened.panel.origin) in serving.trusted
    forecast = by_model if accepted else model.with_fallbacks(by_model, screened.panel)
    watched, actuals = watch(screened.panel, forecast, model.card, serving.dataset.series)
    tables: dict[ShardTable, pa.Table] = {
        "watched": pa.Table.from_pandas(watched),
        "actuals": pa.Table.from_pandas(actuals),
        "rows": forecast_rows(screened, forecast, run.pipeline, model.card.name),
        "summary": pa.Table.from_pandas(summarise_forecast(screened, by_model, forecast, run.pipeline)),
    }
    if not serving.replayed:
        keep_series(run, serving.dataset, shard, screened.as_delivered, statuses(screened, forecast))
    run.store.write(keys.card, to_json(model.card))
    for part, table in tables.items():
        write_table(run.store, keys.shard_table(part, shard), table)
