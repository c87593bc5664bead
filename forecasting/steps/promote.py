"""Move the alias to a new version, or back to an earlier one."""

import logging

from forecasting.config.key_effects import changed_keys, task_of
from forecasting.errors import UsageError
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.services.webhook import announce
from forecasting.state.champions import Champions, Event, commit, current_champion, new_event, read_champions
from forecasting.state.published import read_latest
from forecasting.state.run import Run
from forecasting.steps.backtest import Contest
from forecasting.steps.register import load_version
from forecasting.steps.report import write_report
from forecasting.steps.train import Training, optional_report

log = logging.getLogger(__name__)


def _obstacle(run: Run, contest: Contest, training: Training, champions: Champions, champion: Version | None) -> str:
    """Why the training's version may not take the alias; empty if it may."""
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


def awaits_approval(run: Run, contest: Contest, training: Training) -> bool:
    """Whether a person must be asked: the pipeline says so, and a champion would be replaced."""
    if not run.pipeline.approval:
        return False
    champions = read_champions(run.store, run.pipeline.name)
    champion = current_champion(champions, Registry(run.pipeline.name))
    return champion is not None and not _obstacle(run, contest, training, champions, champion)


def promote(run: Run, contest: Contest, training: Training, version: Version, approved: bool = False) -> Event:
    """Give `version` the alias unless something speaks against it, and record the decision either way."""
    registry = Registry(run.pipeline.name)
    load_version(registry, version, "cpu")  # The registry's copy must reproduce its reference forecast on a CPU.
    reason = training.leaderboard.decision.reason

    def decide(champions: Champions) -> Event:
        earlier = [e for e in champions.events if (e.training, e.version) == (training.id, version.number)]
        if appointment := next((event for event in earlier if event.made_champion), None):
            return appointment
        champion = current_champion(champions, registry)
        obstacle = _obstacle(run, contest, training, champions, champion)
        if not obstacle and run.pipeline.approval and champion and not approved:
            obstacle = "Nobody approved it. Approve in the Airflow UI, or run `retrain --approve`."
        if obstacle:
            event = new_event(registry, version, "kept", f"{obstacle} {reason}")
            return next((old for old in earlier if old.reason == event.reason), event)
        ours = version.provenance
        if champion and (changed := champion.provenance.differences(ours.task, ours.text_columns)):
            why = f"Version {champion.number} was trained for another {', '.join(changed)}. {reason}"
            return new_event(registry, version, "promoted", why)
        return new_event(registry, version, "refreshed" if training.recipe == contest.champion else "promoted", reason)

    event = commit(run.store, registry, decide)
    registry.set_description(version.number, event.sentence)
    registry.log_run(training.id, note=event.sentence)
    log.info("%s", event.sentence)
    with optional_report():
        write_report(run, training, version, event)
    if event.outcome == "promoted":
        announce(run.pipeline, "promotion", event.sentence)
    elif not (event.made_champion or training.fair):
        announce(run.pipeline, "failure", event.sentence)
    return event


def _rollback_target(run: Run, champions: Champions, registry: Registry, published: str | None) -> int:
    champion = current_champion(champions, registry)
    if champions.pinned and champions.appointment and champions.appointment.published == published:
        return champions.appointment.version  # Its forecast never went out: finish that rollback, and go no further.
    earlier = [number for number in champions.lineage if champion and number < champion.number]
    if not earlier:
        raise UsageError(f"'{run.pipeline.name}' has no earlier champion. Name a version with --to, or retrain.")
    return earlier[-1]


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
        event = new_event(registry, version, "rolled_back", "Retrains will not replace it until `retrain --release`.")
        return event.model_copy(update={"published": published})

    event = commit(run.store, registry, decide)
    registry.set_description(event.version, event.sentence)
    log.info("%s", event.sentence)
    announce(run.pipeline, "rollback", event.sentence)
    return event
