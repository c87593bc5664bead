"""The report of a retrain: gathered while the model is in memory, and written for the approval and the decision."""

import logging
from typing import TYPE_CHECKING

from forecasting.errors import ForecastingError, NotFound
from forecasting.records import Stored
from forecasting.services.store import Store, read_if_valid, to_json
from forecasting.state.champions import Event, read_history
from forecasting.state.keys import Keys
from forecasting.state.run import Run
from forecasting.state.verdict import Validation

if TYPE_CHECKING:
    from forecasting.evaluation.selection import Selection
    from forecasting.forecaster.forecaster import Forecaster
    from forecasting.panel.panel import Panel
    from forecasting.report.findings import Findings
    from forecasting.services.mlflow.model_versions import Version
    from forecasting.steps.backtest import Contest
    from forecasting.steps.train import Training

log = logging.getLogger(__name__)


class _Awaited(Stored):
    """The last version that a person was asked about. It has a report before it has a place in the history."""

    event: Event


def gather_findings(run: Run, contest: "Contest", selection: "Selection", model: "Forecaster", panel: "Panel") -> None:
    """Store what the report will show. A run that registers nothing has no report."""
    from forecasting.panel.by_target import targets_of
    from forecasting.report.findings import Findings
    from forecasting.report.found_effects import found_effects
    from forecasting.report.importance import importance
    from forecasting.report.patterns import patterns
    from forecasting.report.performance import performance

    if not run.live:
        return
    dataset, problem = contest.dataset, contest.plan.problem
    validation = read_if_valid(run.store, run.keys.dataset(dataset.key).validation, Validation)
    if validation is None:
        raise ForecastingError("The data's validation is no longer in the store. Run again to make it anew.")
    findings = Findings(
        rows=dataset.rows,
        series=dataset.series,
        origin=panel.origin.tz_localize(None),
        period=dataset.period,
        repairs=validation.repairs,
        set_aside=validation.set_aside,
        accepted=validation.accepted,
        performance=performance(selection, model, panel, run.pipeline),
        importance=importance(selection, model, panel, run.pipeline),
        effects=found_effects(model.blend.effects, panel),
        patterns=patterns(panel, (problem.season, *problem.long_seasons), targets_of(panel.ids, run.pipeline)),
    )
    run.store.write(run.keys.training(contest.id).findings, to_json(findings))


def _findings(run: Run, training: str) -> "Findings | None":
    from forecasting.report.findings import Findings

    return read_if_valid(run.store, run.keys.training(training).findings, Findings)


def _champion_before(run: Run, event: Event) -> Event | None:
    events = read_history(run.store, run.pipeline.name).events
    earlier = (old for old in reversed(events) if old.at < event.at and old.training != event.training)
    return next((old for old in earlier if old.made_champion), None)


def write_report(run: Run, training: "Training", version: "Version", event: Event, waits: bool = False) -> None:
    """Store the page with the training, and with its MLflow run. `waits` says that nobody has yet approved `event`."""
    from forecasting.evaluation.metrics import interval
    from forecasting.report import charts
    from forecasting.report.page import render
    from forecasting.services.mlflow.registry import Registry

    if (findings := _findings(run, training.id)) is None:
        log.warning("Version %d gets no report: its findings are no longer in the store", version.number)
        return
    before = None
    if champion := _champion_before(run, event):
        trained = read_if_valid(run.store, run.keys.training(champion.training).record, type(training))
        found = _findings(run, champion.training)
        before = (champion.version, trained, found) if trained and found else None
    low, high = interval(run.pipeline.quantiles)
    page = render(
        "report.html",
        pipeline=run.pipeline,
        # As stored, where a score that is not a number is None.
        training=training.model_validate_json(to_json(training)),
        event=event,
        waits=waits,
        findings=findings,
        champion=champion,
        before=before,
        nominal=high - low,
        charts=charts,
    )
    key = run.keys.training(training.id).report
    run.store.write(key, page.encode())
    Registry(run.pipeline.name).attach(version.mlflow_run, "report.html", page)
    log.info("Wrote the report to %s", run.store.address(key))


def write_awaited_report(run: Run, training: "Training", version: "Version", event: Event) -> None:
    """The report for the person who is asked to approve. The decision replaces it."""
    write_report(run, training, version, event, waits=True)
    run.store.write(run.keys.awaited, to_json(_Awaited(event=event)))


def read_report(store: Store, name: str, version: int | None = None) -> bytes:
    """The report of a version, by default that of the newest retrain."""
    events = [event for event in read_history(store, name).events if event.outcome != "rolled_back"]
    if awaited := read_if_valid(store, Keys(name).awaited, _Awaited):
        events = sorted([*events, awaited.event], key=lambda event: event.at)
    if not events:
        raise NotFound(f"'{name}' has no report yet. Make one with `forecasting retrain`.")
    event = next((event for event in reversed(events) if version in (None, event.version)), None)
    if event is None:
        raise NotFound(f"'{name}' has no version {version}. Its newest is {events[-1].version}.")
    if (page := store.read(Keys(name).training(event.training).report)) is None:
        raise NotFound(
            f"The report of version {event.version} is not in the store. Make a new one with `forecasting retrain`."
        )
    return page
