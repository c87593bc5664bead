"""Move the alias to a new version, or back to an earlier one."""

import logging

from forecasting.config.key_effects import changed_keys, task_of
from forecasting.errors import ForecastingError, UsageError
from forecasting.records import Record
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.services.webhook import announce
from forecasting.state.champions import Champions, Event, commit, current_champion, new_event, read_history
from forecasting.state.published import read_latest
from forecasting.state.run import Run
from forecasting.steps.backtest import Contest
from forecasting.steps.record_health import FailedRun, record_failure, record_success
from forecasting.steps.register import load_version
from forecasting.steps.report import write_report
from forecasting.steps.train import Training, optional_report
from forecasting.wording import for_this_run

log = logging.getLogger(__name__)


class ApprovalAnswer(Record):
    """What came of asking for approval."""

    approves: bool
    by: str | None = None
    """None on the command line, and where nobody answered in time."""

    @property
    def rejected_by(self) -> str | None:
        return None if self.approves else self.by


ON_THE_COMMAND_LINE = ApprovalAnswer(approves=True)
"""What the flag for approval gives."""


def obstacle(run: Run, contest: Contest, training: Training, champions: Champions, champion: Version | None) -> str:
    """Why the training's version may not take the alias; empty if it may."""
    if champions.pinned and champions.appointment and champions.appointment.at > run.started:
        # Whoever asked this run to release a pin did not know of this one.
        return (
            f"A rollback pinned version {champions.champion} while this retrain was under way, and the pin overtook "
            "it. Release the pin with `retrain --release`."
        )
    if champions.pinned and not run.release:
        return f"Version {champions.champion} is pinned by a rollback. Release it with `retrain --release`."
    if champions.champion != contest.against:
        return f"Version {champions.champion} became champion while this one was being compared."
    if champion and champion.provenance.as_of > training.as_of:
        return f"Version {champion.number} was trained on later data."
    if not training.fair and not run.release:
        return (
            "The champion's recipe could not be refitted, so there was no fair comparison. "
            "Mend its candidates, or give it up with `retrain --release`."
        )
    return ""


def _why_kept(answer: ApprovalAnswer | None, hindrance: str, needs_approval: bool) -> str:
    """Why the champion stays; empty if it does not. A rejection counts even if something else is in the way too."""
    if answer and answer.rejected_by:
        return f"Rejected by {answer.rejected_by}."
    if answer and answer.approves:
        return f"Approved by {answer.by}, but too late. {hindrance}" if hindrance and answer.by else hindrance
    if hindrance or not needs_approval:
        return hindrance
    cause = "Nobody answered in time." if answer else "Nobody approved it."
    return f"{cause} Replace the champion with `retrain --approve`."


def _description(run: Run, event: Event) -> str:
    """All decisions about the version of `event`. The newest is first, since MLflow cuts a long text."""
    decisions = read_history(run.store, run.pipeline.name).about(event.version, event.training)
    return for_this_run("\n\n".join(f"{old.at:%Y-%m-%d %H:%M} UTC: {old.sentence}" for old in reversed(decisions)))


def promote(
    run: Run, contest: Contest, training: Training, version: Version, answer: ApprovalAnswer | None = None
) -> Event:
    """Give `version` the alias unless something speaks against it, and record the decision either way."""
    registry = Registry(run.pipeline.name)
    load_version(registry, version, "cpu")  # The registry's copy must reproduce its reference forecast on a CPU.
    reason = training.leaderboard.decision.reason

    def decide(champions: Champions) -> Event:
        earlier = champions.about(version.number, training.id)
        if appointment := next((event for event in earlier if event.made_champion), None):
            return appointment
        champion = current_champion(champions, registry)
        hindrance = obstacle(run, contest, training, champions, champion)
        if why_kept := _why_kept(answer, hindrance, run.pipeline.approval and champion is not None):
            event = new_event(registry, version, "kept", f"{why_kept} {reason}")
            event = event.model_copy(update={"rejected_by": answer and answer.rejected_by})
            return next((old for old in earlier if old.reason == event.reason), event)
        ours, why = version.provenance, f"Approved by {answer.by}. {reason}" if answer and answer.by else reason
        if champion and (changed := champion.provenance.differences(ours.task, ours.text_columns)):
            why = f"Version {champion.number} was trained for another {', '.join(changed)}. {why}"
            return new_event(registry, version, "promoted", why)
        return new_event(registry, version, "refreshed" if training.recipe == contest.champion else "promoted", why)

    event = commit(run.store, registry, decide)
    registry.set_description(version.number, description := _description(run, event))
    registry.log_run(training.id, note=description)
    log.info("%s", event.sentence)
    with optional_report():
        write_report(run, training, version, event)
    if event.outcome == "promoted":
        announce(run.pipeline, "promotion", event.sentence)
    elif answer and answer != ON_THE_COMMAND_LINE:
        announce(run.pipeline, "answer", event.sentence)
    if event.made_champion or training.fair:
        record_success(run, "retrain")
    else:
        record_failure(FailedRun.of(run, ("retrain",), ForecastingError(event.sentence)))
    return event


def _rollback_target(run: Run, champions: Champions, registry: Registry, published: str | None) -> int:
    champion = current_champion(champions, registry)
    if champions.pinned and champions.appointment and champions.appointment.published == published:
        return champions.appointment.version  # Its forecast never went out: finish that rollback, and go no further.
    earlier = [number for number in champions.lineage if champion and number < champion.number]
    if not earlier:
        raise UsageError(f"'{run.pipeline.name}' has no earlier champion. Name a version with --to, or retrain.")
    return earlier[-1]


def _warning(champions: Champions, version: Version) -> str:
    """For a rollback to a version that no retrain has promoted."""
    decisions = champions.about(version.number, version.provenance.training)
    if any(old.outcome in ("promoted", "refreshed") for old in decisions):
        return ""
    if rejection := next((old for old in reversed(decisions) if old.rejected_by), None):
        return f"Warning: {rejection.rejected_by} rejected it on {rejection.at:%Y-%m-%d}."
    return "Warning: no promotion of it is on record."


def roll_back(run: Run, to: int | None = None) -> Event:
    """Return to the previous champion, or to version `to`, and pin it."""
    registry, latest = Registry(run.pipeline.name), read_latest(run.store, run.pipeline.name)
    published = latest.run if latest else None

    def decide(champions: Champions) -> Event:
        number = _rollback_target(run, champions, registry, published) if to is None else to
        if (version := registry.version(number)) is None:
            raise UsageError(f"'{run.pipeline.name}' has no version {number}. See `forecasting status`.")
        # The data's frequency is not known yet. The forecast checks it.
        if changed := changed_keys(
            version.provenance.task, task_of(run.pipeline, version.provenance.task["frequency"])
        ):
            raise UsageError(
                f"Version {number} was trained for another {', '.join(changed)}. "
                "Put the pipeline file back as it was, or choose a later version with --to."
            )
        load_version(registry, version, "cpu")
        if champions.pinned and champions.appointment and champions.champion == number:
            return champions.appointment
        why = f"{_warning(champions, version)} Retrains will not replace it until `retrain --release`."
        event = new_event(registry, version, "rolled_back", why.strip())
        return event.model_copy(update={"published": published})

    event = commit(run.store, registry, decide)
    registry.set_description(event.version, _description(run, event))
    log.info("%s", event.sentence)
    announce(run.pipeline, "rollback", event.sentence)
    return event
