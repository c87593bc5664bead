"""Data that was accepted earlier, for a rollback that cannot use the present data."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from forecasting.errors import ForecastingError
from forecasting.panel.schema import Schema
from forecasting.services.expectations.suites import check_suites
from forecasting.services.store import read_if_valid
from forecasting.services.webhook import announce
from forecasting.state.champions import read_champions
from forecasting.state.datasets import Dataset
from forecasting.state.published import read_latest
from forecasting.state.run import Run
from forecasting.state.verdict import Validation
from forecasting.steps.ingest import ingest
from forecasting.steps.publish import Request
from forecasting.steps.record_health import FailedRun, record_failure
from forecasting.steps.train import Training
from forecasting.steps.validate import cleaning_of_all
from forecasting.validation.freshness_rules import freshness_suite

log = logging.getLogger(__name__)


class _AcceptedPull(NamedTuple):
    as_of: datetime
    snapshot: str
    schema: Schema | None


def _accepted_pulls(run: Run) -> list[_AcceptedPull]:
    """Those of the newest forecast and of the newest retrain, the later first. Pruning keeps both."""
    pulls = []
    latest = read_latest(run.store, run.pipeline.name)
    if latest and (request := read_if_valid(run.store, run.keys.request(latest.run), Request)):
        pulls.append(
            _AcceptedPull(latest.data_as_of or latest.as_of, latest.snapshot, request.serving.dataset.data_schema)
        )
    newest = read_champions(run.store, run.pipeline.name).newest_training
    if newest and (training := read_if_valid(run.store, run.keys.training(newest).record, Training)):
        pulls.append(_AcceptedPull(training.as_of, training.snapshot, None))
    return sorted(pulls, key=lambda pull: pull.as_of, reverse=True)


def _is_stale(run: Run, dataset: Dataset) -> bool:
    suite = freshness_suite(run.pipeline, dataset.grid, cleaning_of_all(run, dataset).summary, run.as_of)
    return not all(outcome.passed for outcome in check_suites([suite]))


def accepted_data(run: Run, cause: ForecastingError) -> Iterator[tuple[Dataset, Validation]]:
    """The last accepted data, then that before it. Each is read as of its own time, by the present pipeline file."""
    log.warning("The rollback cannot use the present data. %s", cause)
    for pull in _accepted_pulls(run):
        try:
            dataset = ingest(run.model_copy(update={"as_of": pull.as_of, "dry": True}), pull.snapshot, pull.schema)
        except ForecastingError as error:
            log.warning("Nor can it use the data of %s. %s", f"{pull.as_of:%Y-%m-%d %H:%M} UTC", error)
            continue
        news = f"The rollback forecasts from the last accepted data, that of {pull.as_of:%Y-%m-%d %H:%M} UTC."
        log.warning("%s", news)
        record_failure(FailedRun.of(run, ("forecast",), type(cause)(f"{cause}\n{news}")))
        announce(run.pipeline, "rollback", news)
        yield dataset, Validation(dataset=dataset.key, as_of=pull.as_of, passed=True, stale=_is_stale(run, dataset))
