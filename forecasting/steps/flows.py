"""The order of the steps: from raw data to a promotion, and to a published forecast. The DAGs run them as tasks."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from forecasting.services.mlflow.registry import Registry, Version
from forecasting.state.champions import Event
from forecasting.state.datasets import Dataset
from forecasting.state.overview import Accuracy
from forecasting.state.published import Manifest
from forecasting.state.run import Run
from forecasting.state.verdict import Validation
from forecasting.steps.backtest import Contest, backtest_candidate, open_contest
from forecasting.steps.ingest import ingest
from forecasting.steps.monitor import monitor
from forecasting.steps.predict import Serving, predict_shard, serve, usable_version
from forecasting.steps.promote import promote
from forecasting.steps.publish import publish
from forecasting.steps.register import register
from forecasting.steps.train import Training, train
from forecasting.steps.validate import clean_shard, validate

log = logging.getLogger(__name__)

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Goes through items of work under a label, and may show how far it is."""


def untracked(items: Sequence[Any], _label: str) -> Iterable[Any]:
    return items


class Retrained(NamedTuple):
    training: Training
    version: Version | None
    """None in a backfill, as is `event`."""
    event: Event | None


def prepare(run: Run, track: Track = untracked) -> tuple[Dataset, Validation]:
    """Pull, clean and validate."""
    dataset = ingest(run)
    for shard in track(range(dataset.shards), "Cleaning"):
        clean_shard(run, dataset, shard)
    return dataset, validate(run, dataset)


def hold_contest(run: Run, dataset: Dataset, track: Track = untracked) -> Contest:
    """Backtest every candidate."""
    contest = open_contest(run, dataset)
    for name in track(contest.candidates, "Backtesting"):
        backtest_candidate(run, contest, name)
    return contest


def retrain(run: Run, dataset: Dataset, track: Track = untracked, approved: bool = False) -> Retrained:
    """Backtest, fit, register and promote. A backfill stops after the fit."""
    contest = hold_contest(run, dataset, track)
    training = train(run, contest)
    if not run.live:
        return Retrained(training, None, None)
    version = register(run, contest, training)
    return Retrained(training, version, promote(run, contest, training, version, approved))


class Forecasted(NamedTuple):
    manifest: Manifest
    accuracy: Accuracy | None


def forecast(run: Run, dataset: Dataset, validation: Validation, track: Track = untracked) -> Forecasted:
    """Predict with the champion, check, publish, and score earlier forecasts."""
    serving = choose_model(run, dataset, track)
    for shard in track(range(dataset.shards), "Predicting"):
        predict_shard(run, serving, shard)
    manifest = publish(run, serving, validation.stale)
    return Forecasted(manifest, monitor(run, serving, manifest))


def choose_model(run: Run, dataset: Dataset, track: Track = untracked) -> Serving:
    """The version that serves this run. Where there is none, one is trained first."""
    if version := usable_version(run, dataset):
        return serve(run, dataset, version.provenance.training, version)
    log.info("No model fits this run yet, so one is trained first")
    # A champion that has seen later data must stay out of the contest, and keep its place.
    champion = Registry(run.pipeline.name).champion()
    past = champion is not None and champion.provenance.as_of > run.as_of
    training, version, event = retrain(run.model_copy(update={"backfill": True}) if past else run, dataset, track)
    return serve(run, dataset, training.id, version, event)
