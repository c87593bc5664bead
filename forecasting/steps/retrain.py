"""The steps from raw data to a promotion, in turn. The retrain DAG runs the same ones as tasks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from forecasting.services.registry import Version
from forecasting.steps.backtest import Contest, backtest_candidate, open_contest
from forecasting.steps.ingest import Dataset, ingest
from forecasting.steps.promote import promote
from forecasting.steps.register import register
from forecasting.steps.run import Run
from forecasting.steps.standing import Event
from forecasting.steps.train import Training, train
from forecasting.steps.validate import clean_shard, validate
from forecasting.steps.verdict import Validation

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
