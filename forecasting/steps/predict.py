"""Predict shard by shard: the stages of `serving`, with the store between them."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.errors import Unavailable
from forecasting.forecaster.card import Card
from forecasting.forecaster.rows import statuses
from forecasting.panel.closed_times import closed_ahead
from forecasting.panel.panel import Panel
from forecasting.services.mlflow.registry import Registry
from forecasting.services.pyfunc import MODEL_FOLDER
from forecasting.services.store import read_if_valid, to_json
from forecasting.services.store.working_files import intact, read_arrays, reading_folder, write_arrays, write_table
from forecasting.serving import stages
from forecasting.serving.arrays import Arrays, forecast_as_arrays, forecast_of_arrays
from forecasting.serving.outputs import outputs_of, reconciles
from forecasting.serving.stages import Draft, Finished, Job, ShardInput
from forecasting.state.keys import ShardArrays, ShardTable
from forecasting.state.parts import write_part
from forecasting.state.run import Run
from forecasting.state.series_index import Plans, keep_series
from forecasting.steps.choose_model import Serving
from forecasting.steps.ingest import side_table
from forecasting.steps.register import load_version
from forecasting.steps.validate import load_shard
from forecasting.validation.forecast_rules import summarise_forecast
from forecasting.validation.series_sample import series_keys

if TYPE_CHECKING:
    from forecasting.forecaster.forecaster import Forecaster


def _draft_as_arrays(drafted: Draft) -> Arrays:
    return forecast_as_arrays("by_model", drafted.by_model) | forecast_as_arrays("forecast", drafted.forecast)


def _draft_of_arrays(arrays: Arrays) -> Draft:
    return Draft(*(forecast_of_arrays(role, arrays) for role in Draft._fields))


class Predictor:
    """One model at work on one dataset. The model is loaded once, when a stage first needs it.

    A stage whose results are stored is not run again, and one that lacks those of an earlier stage runs that first.
    So `predict_shard` alone is always enough, and the other methods let several workers share the work.
    """

    def __init__(self, run: Run, serving: Serving) -> None:
        self._run, self._serving = run, serving
        self._store, self._keys = run.store, run.keys.work(serving.id)
        self._shards = range(serving.dataset.shards)

    def _load_model(self) -> "Forecaster":
        from forecasting.forecaster.forecaster import Forecaster
        from forecasting.models.device import resolve_device

        device = resolve_device(self._run.pipeline.device)
        if self._serving.version:
            return load_version(Registry(self._run.pipeline.name), self._serving.version, device)
        with reading_folder(self._store, self._run.keys.work(self._serving.training).model) as folder:
            return Forecaster.load(folder / MODEL_FOLDER, device)

    @cached_property
    def _job(self) -> Job:
        overrides = side_table(self._run, self._serving.dataset, "overrides")
        return Job(self._load_model(), self._run.pipeline, self._serving.trusted, overrides=overrides)

    def load(self) -> Job:
        """Load the model now, as must be done before several threads share this predictor."""
        return self._job

    def _panel(self, shard: int) -> Panel:
        return load_shard(self._run, self._serving.dataset, shard)

    def _input(self, shard: int) -> ShardInput:
        before, after = map(self._panel, self._shards[:shard]), map(self._panel, self._shards[shard + 1 :])
        series = stages.shard_input(self._job, self._panel(shard), before, after)
        if not self._serving.rescaled:
            return series
        rescaled = pd.Index(series_keys(series.panel)).isin(self._serving.rescaled)
        return series._replace(screened=series.screened._replace(suspect=series.screened.suspect | rescaled))

    def _arrays(self, kind: ShardArrays, shard: int) -> Arrays:
        """What a shard left for a later stage. If that is absent or damaged, the shard's stage is run."""
        key = self._keys.shard_arrays(kind, shard)
        if (arrays := read_arrays(self._store, key)) is None:
            (self.predict_shard if kind == "final-sums" else self.draft_shard)(shard)
            if (arrays := read_arrays(self._store, key)) is None:
                raise Unavailable(f"{self._store.address(key)} was removed by another run. Run again.")
        return arrays

    def _of_all_shards(self, kind: ShardArrays) -> Iterator[Arrays]:
        return (self._arrays(kind, shard) for shard in self._shards)

    def draft_shard(self, shard: int) -> None:
        """Stage 1 of a hierarchy: store a shard's forecast before reconciliation, and what stage 2 needs of it."""
        draft_key, sums_key = self._keys.shard_arrays("drafts", shard), self._keys.shard_arrays("draft-sums", shard)
        if intact(self._store, sums_key) and intact(self._store, draft_key):
            return
        series = self._input(shard)
        drafted = stages.draft(self._job, series)
        write_arrays(self._store, draft_key, _draft_as_arrays(drafted))
        write_arrays(self._store, sums_key, stages.draft_sums(self._job, series, drafted))

    def reconcile(self) -> Arrays:
        """Stage 2 of a hierarchy: its reconciliation, which is stored for all shards to read."""
        if (reconciliation := read_arrays(self._store, self._keys.reconciliation)) is None:
            shards = map(self._input, self._shards)
            reconciliation = stages.reconcile(self._job, self._of_all_shards("draft-sums"), shards)
            write_arrays(self._store, self._keys.reconciliation, reconciliation)
        return reconciliation

    def _is_predicted(self, shard: int) -> bool:
        keys = [self._keys.part(output, shard) for output in outputs_of(self._run.pipeline)]
        keys += [self._keys.shard_table(table, shard) for table in get_args(ShardTable)]
        if reconciles(self._run.pipeline):
            keys.append(self._keys.shard_arrays("final-sums", shard))
        has_card = read_if_valid(self._store, self._keys.card, Card) is not None
        return has_card and all(intact(self._store, key) for key in keys)

    def predict_shard(self, shard: int) -> None:
        """Stage 3, after stage 1 where there is no hierarchy: store a shard's part of the forecast and its tables."""
        if self._is_predicted(shard):
            return
        if reconciles(self._run.pipeline):
            reconciliation, drafted = self.reconcile(), _draft_of_arrays(self._arrays("drafts", shard))
            finished = stages.finish(self._job, self._input(shard), drafted, reconciliation)
            sums = stages.final_sums(self._job, finished)
            write_arrays(self._store, self._keys.shard_arrays("final-sums", shard), sums)
        else:
            series = self._input(shard)
            finished = stages.finish(self._job, series, stages.draft(self._job, series), None)
        self._keep_for_checks(shard, finished)
        for output in outputs_of(self._run.pipeline):
            write_part(self._store, self._keys.part(output, shard), output, stages.part_of(output, self._job, finished))

    def _plans(self, finished: Finished, weight: np.ndarray | None) -> Plans | None:
        if not (finished.overridden or reconciles(self._run.pipeline)):
            return None
        is_open = ~closed_ahead(finished.shard.panel)[:, self._run.pipeline.gap :]
        changed = finished.overridden.changed if finished.overridden else np.zeros_like(is_open)
        return Plans(finished.forecast.mean.sum(axis=1, where=is_open), changed.sum(axis=1), weight)

    def _keep_for_checks(self, shard: int, finished: Finished) -> None:
        """Store what the rules for a forecast, live accuracy and the pages need of a shard."""
        from forecasting.evaluation.live import watch
        from forecasting.evaluation.series_weights import present_weights

        screened, card, dataset = finished.shard.screened, self._job.model.card, self._serving.dataset
        after_overrides = finished.forecast if finished.overridden else None
        weight = present_weights(screened.panel, self._run.pipeline)
        watched, actuals = watch(screened.panel, finished.reconciled, card, dataset.series, after_overrides, weight)
        summary = summarise_forecast(screened, finished.draft.by_model, finished.forecast, self._run.pipeline)
        plans = self._plans(finished, weight)
        if plans and finished.overridden:
            summary["overridden"] = plans.overridden
        tables: dict[ShardTable, pd.DataFrame] = {"watched": watched, "actuals": actuals, "summary": summary}
        if not self._serving.replayed:
            keep_series(self._run, dataset, shard, screened.as_delivered, statuses(screened, finished.forecast), plans)
        self._store.write(self._keys.card, to_json(card))
        for name, table in tables.items():
            write_table(self._store, self._keys.shard_table(name, shard), pa.Table.from_pandas(table))

    def upper_rows(self) -> pa.Table:
        """Stage 4 of a hierarchy: the upper levels' rows of `totals`."""
        return stages.upper_rows(self._job, self.reconcile(), self._of_all_shards("final-sums"), self._panel(0))
