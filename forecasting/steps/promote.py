"""Move the alias to a new version, or back to an earlier one."""

import logging

import numpy as np

from forecasting.errors import ForecastingError, UsageError
from forecasting.services.archive import reading_folder
from forecasting.services.published import read_latest
from forecasting.services.registry import Registry, Version
from forecasting.services.webhook import announce
from forecasting.steps.backtest import Contest, load_sample, model_key
from forecasting.steps.register import load_version
from forecasting.steps.report import write_report
from forecasting.steps.run import Run
from forecasting.steps.standing import Event, Standing, commit, current_champion, new_event, read_standing
from forecasting.steps.task import changed_keys, task_of
from forecasting.steps.train import Training, optional_report, proof

log = logging.getLogger(__name__)

_ROUNDING = 1e-2
"""Of a series' largest forecast value: room for the arithmetic of another device."""


def _verify(run: Run, contest: Contest, registry: Registry, version: Version) -> None:
    """The registry's copy must load on a CPU and give the forecast that the trained model gave."""
    found = proof(load_version(registry, version, "cpu"), load_sample(run, contest))
    with reading_folder(run.store, model_key(run, contest.id)) as folder:
        expected = np.load(folder / "proof.npy")
    room = _ROUNDING * np.abs(expected).max(axis=(1, 2), keepdims=True) + 1e-9
    if not (np.abs(found - expected) <= room).all():
        raise ForecastingError(
            f"Version {version.number} does not reproduce its forecast on a CPU, so the champion stays. "
            "Check that all workers have the same packages, and retrain."
        )


def _obstacle(run: Run, contest: Contest, training: Training, standing: Standing, champion: Version | None) -> str:
    """Why the training's version may not take the alias; empty if it may."""
    if standing.pinned and not run.release:
        return f"Version {standing.champion} is pinned by a rollback. Release it with `retrain --release`."
    if standing.champion != contest.against:
        return f"Version {standing.champion} became champion while this one was being compared."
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
    standing = read_standing(run.store, run.pipeline.name)
    champion = current_champion(standing, Registry(run.pipeline.name))
    return champion is not None and not _obstacle(run, contest, training, standing, champion)


def promote(run: Run, contest: Contest, training: Training, version: Version, approved: bool = False) -> Event:
    """Give `version` the alias unless something speaks against it, and record the decision either way."""
    registry = Registry(run.pipeline.name)
    _verify(run, contest, registry, version)
    reason = training.leaderboard.decision.reason

    def decide(standing: Standing) -> Event:
        earlier = [e for e in standing.events if (e.training, e.version) == (training.id, version.number)]
        if crowning := next((event for event in earlier if event.crowned), None):
            return crowning
        champion = current_champion(standing, registry)
        obstacle = _obstacle(run, contest, training, standing, champion)
        if not obstacle and run.pipeline.approval and champion and not approved:
            obstacle = "Nobody approved it. Approve in the Airflow UI, or run `retrain --approve`."
        if obstacle:
            event = new_event(registry, version, "kept", f"{obstacle} {reason}")
            return next((old for old in earlier if old.reason == event.reason), event)
        if champion and (changed := changed_keys(champion, version.provenance.task)):
            why = f"Version {champion.number} was trained for another {', '.join(changed)}. {reason}"
            return new_event(registry, version, "promoted", why)
        return new_event(registry, version, "refreshed" if training.recipe == contest.champion else "promoted", reason)

    event = commit(run.store, registry, decide)
    registry.describe(version.number, event.sentence)
    registry.log_run(training.id, note=event.sentence)
    log.info("%s", event.sentence)
    with optional_report():
        write_report(run, training, version, event)
    if event.outcome == "promoted":
        announce(run.pipeline, "promotion", event.sentence)
    elif not (event.crowned or training.fair):
        announce(run.pipeline, "failure", event.sentence)
    return event


def _rollback_target(run: Run, standing: Standing, registry: Registry, published: str | None) -> int:
    champion = current_champion(standing, registry)
    if standing.pinned and standing.crowning and standing.crowning.published == published:
        return standing.crowning.version  # Its forecast never went out: finish that rollback, and go no further.
    earlier = [number for number in standing.lineage if champion and number < champion.number]
    if not earlier:
        raise UsageError(f"'{run.pipeline.name}' has no earlier champion. Name a version with --to, or retrain.")
    return earlier[-1]


def roll_back(run: Run, to: int | None = None) -> Event:
    """Return to the previous champion, or to version `to`, and pin it."""
    registry, latest = Registry(run.pipeline.name), read_latest(run.store, run.pipeline.name)
    published = latest.run if latest else None

    def decide(standing: Standing) -> Event:
        number = _rollback_target(run, standing, registry, published) if to is None else to
        if (version := registry.version(number)) is None:
            raise UsageError(f"'{run.pipeline.name}' has no version {number}. See `forecasting status`.")
        # The data's frequency is not known yet. The forecast checks it.
        if changed := changed_keys(version, task_of(run.pipeline, version.provenance.task["frequency"])):
            raise UsageError(
                f"Version {number} was trained for another {', '.join(changed)}. "
                "Put the pipeline file back as it was, or choose a later version with --to."
            )
        load_version(registry, version, "cpu")
        if standing.pinned and standing.crowning and standing.champion == number:
            return standing.crowning
        event = new_event(registry, version, "rolled_back", "Retrains will not replace it until `retrain --release`.")
        return event.model_copy(update={"published": published})

    event = commit(run.store, registry, decide)
    registry.describe(event.version, event.sentence)
    log.info("%s", event.sentence)
    announce(run.pipeline, "rollback", event.sentence)
    return event
