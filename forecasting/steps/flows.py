"""The order of the steps: from raw data to a promotion, and to a published forecast. The DAGs run them as tasks."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

from forecasting.errors import DataRefused, ForecastingError
from forecasting.evaluation.side_by_side import as_finished
from forecasting.models.device import resolve_device
from forecasting.services.memory import return_freed_memory
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.serving.outputs import reconciles
from forecasting.state.champions import Event, current_champion, read_champions
from forecasting.state.datasets import Dataset
from forecasting.state.overview import Accuracy
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.state.verdict import Validation
from forecasting.steps.backtest import Contest, backtest_candidate, open_contest
from forecasting.steps.choose_model import Serving, serve, usable_version
from forecasting.steps.fall_back import accepted_data
from forecasting.steps.ingest import ingest
from forecasting.steps.monitor import monitor
from forecasting.steps.predict import Predictor
from forecasting.steps.promote import ON_THE_COMMAND_LINE, promote
from forecasting.steps.publish import publish
from forecasting.steps.register import register
from forecasting.steps.start import rechecked
from forecasting.steps.train import Training, train
from forecasting.steps.validate import clean_shard, validate

log = logging.getLogger(__name__)

_MOST_PREDICTIONS = 3
"""How often one run looks whether the champion has changed under it, before it gives up."""

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Goes through items of work under a label, and may show how far it is."""


def untracked(items: Sequence[Any], _label: str) -> Iterable[Any]:
    return items


def for_each_shard(dataset: Dataset, work: Callable[[int], None], track: Track, label: str) -> None:
    """Work on several shards at once, one for each core. A failure ends the work once those under way are done."""
    threads = dataset.shards_at_once()
    if threads <= 1:
        for shard in track(range(dataset.shards), label):
            work(shard)
        return
    return_freed_memory()
    pool = ThreadPoolExecutor(threads)
    try:
        for future in track([pool.submit(work, shard) for shard in range(dataset.shards)], label):
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


class Retrained(NamedTuple):
    training: Training
    version: Version | None
    """None in a backfill, as is `event`."""
    event: Event | None


def prepare(run: Run, track: Track = untracked) -> tuple[Dataset, Validation]:
    """Pull, clean and validate. Where that fails, a rollback gets the last accepted data."""
    try:
        dataset = ingest(run)
        for_each_shard(dataset, partial(clean_shard, run, dataset), track, "Cleaning")
        return dataset, validate(run, dataset)
    except ForecastingError as cause:
        if run.rolls_back and (accepted := next(accepted_data(run, cause), None)):
            return accepted
        raise


def hold_contest(run: Run, dataset: Dataset, track: Track = untracked) -> Contest:
    """Backtest every candidate."""
    contest, device = open_contest(run, dataset), resolve_device(run.pipeline.device)
    finished = as_finished(lambda each: backtest_candidate(run, contest, each.name), contest.plan.candidates, device)
    with closing(finished):
        for _ in track(contest.candidates, "Backtesting"):
            next(finished)
    return_freed_memory()
    return contest


def retrain(run: Run, dataset: Dataset, track: Track = untracked, approved: bool = False) -> Retrained:
    """Backtest, fit, register and promote. A backfill stops after the fit."""
    contest = hold_contest(run, dataset, track)
    training = train(run, contest)
    if not run.live:
        return Retrained(training, None, None)
    version = register(run, contest, training)
    answer = ON_THE_COMMAND_LINE if approved else None
    return Retrained(training, version, promote(run, contest, training, version, answer))


class Forecasted(NamedTuple):
    manifest: Manifest
    accuracy: Accuracy | None


def forecast(run: Run, dataset: Dataset, validation: Validation, track: Track = untracked) -> Forecasted:
    """Predict with the champion, check, publish, and score earlier forecasts."""
    serving, manifest = publish_forecast(run, _predict(run, dataset, track), validation.stale, track)
    return Forecasted(manifest, monitor(run, serving, manifest))


def _champion(run: Run) -> Version | None:
    return current_champion(read_champions(run.store, run.pipeline.name), Registry(run.pipeline.name))


def choose_model(run: Run, dataset: Dataset, track: Track = untracked) -> Serving:
    """The champion, or in a backfill the version of its time. Where there is none, one is trained first."""
    run = rechecked(run)
    if version := usable_version(run, dataset):
        return serve(run, dataset, version.provenance.training, version)
    if run.live and (champion := _champion(run)) and champion.provenance.as_of > run.as_of:
        raise ForecastingError(
            f"Since this run began, version {champion.number} has become the champion, for a changed pipeline file or "
            "changed data. Start a new run, or clear this one from its first task."
        )
    log.info("No model fits this run yet, so one is trained first")
    training, version, event = retrain(run, dataset, track)
    return serve(run, dataset, training.id, version, event)


def predict_all(run: Run, serving: Serving, track: Track = untracked) -> None:
    """Predict every shard. Those of a hierarchy are drafted and reconciled first."""
    predictor = Predictor(run, serving)
    predictor.load()
    if reconciles(run.pipeline):
        for_each_shard(serving.dataset, predictor.draft_shard, track, "Drafting")
        predictor.reconcile()
    for_each_shard(serving.dataset, predictor.predict_shard, track, "Predicting")


def _predict(run: Run, dataset: Dataset, track: Track) -> Serving:
    serving = choose_model(run, dataset, track)
    predict_all(run, serving, track)
    return serving


def _by_champion(run: Run, serving: Serving, track: Track) -> Serving:
    """`serving`, or the champion's prediction in its place if the alias has moved since it was chosen."""
    for _ in range(_MOST_PREDICTIONS):
        champion = _champion(run)
        if champion and serving.version and champion.number == serving.version.number:
            return serving
        log.warning("The champion has changed since the model was chosen, so the forecast is made again")
        serving = _predict(run, serving.dataset, track)
    raise ForecastingError(
        "No version that fits this run has stayed champion, so nothing is published. "
        "See `forecasting status`, then run again."
    )


def publish_forecast(run: Run, serving: Serving, stale: bool, track: Track = untracked) -> tuple[Serving, Manifest]:
    """Publish what `serving` predicted, and return what was published. The newest forecast is always the champion's."""
    run = rechecked(run)
    if run.pipeline.device == "cuda":  # In Airflow, this step may run on a worker that has no GPU.
        run = run.model_copy(update={"pipeline": run.pipeline.model_copy(update={"device": "auto"})})
    if run.live:
        serving = _by_champion(run, serving, track)
    try:
        return serving, publish(run, serving, stale)
    except DataRefused as refusal:
        for dataset, validation in accepted_data(run, refusal) if run.rolls_back else ():
            with suppress(DataRefused):
                serving = _by_champion(run, _predict(run, dataset, track), track)
                return serving, publish(run, serving, validation.stale)
        raise
