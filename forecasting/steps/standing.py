"""Who serves a pipeline and why. MLflow's aliases have no compare-and-set, so each change commits here first."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Self

from forecasting.records import Record, Stored
from forecasting.services.store import Store, encode, read_record
from forecasting.steps.run import working_key

if TYPE_CHECKING:
    from forecasting.services.registry import Registry, Version

Outcome = Literal["promoted", "refreshed", "kept", "rolled_back"]


class Event(Record):
    """One decision. `refreshed` is the champion's recipe on newer data; `kept` leaves the champion in place."""

    outcome: Outcome
    at: datetime
    version: int
    """The version that was judged, or rolled back to."""
    model: str
    training: str
    reason: str
    mlflow_page: str
    published: str | None = None
    """The newest forecast's run when a rollback was made."""

    @property
    def crowned(self) -> bool:
        return self.outcome != "kept"

    @property
    def sentence(self) -> str:
        subject = f"Version {self.version} ({self.model})"
        return {
            "promoted": f"{subject} is the new champion.",
            "refreshed": f"{subject} is the champion, refreshed on the new data.",
            "kept": f"{subject} is registered, but not promoted.",
            "rolled_back": f"{subject} is the champion again, and pinned.",
        }[self.outcome] + f" {self.reason}"


class Standing(Stored):
    lineage: tuple[int, ...] = ()
    """The versions that were champion and not rolled back from, oldest first."""
    pinned: bool = False
    events: tuple[Event, ...] = ()

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def crowning(self) -> Event | None:
        """The decision that put the champion in place."""
        return next(event for event in reversed(self.events) if event.crowned) if self.lineage else None

    def after(self, event: Event) -> Self:
        """The standing once `event` has happened."""
        changes: dict[str, object] = {"events": (*self.events, event)}
        if event.crowned:
            earlier = tuple(number for number in self.lineage if number < event.version)
            changes |= {"lineage": (*earlier, event.version), "pinned": event.outcome == "rolled_back"}
        return self.model_copy(update=changes)


def new_event(registry: "Registry", version: "Version", outcome: Outcome, reason: str) -> Event:
    return Event(
        outcome=outcome,
        at=datetime.now(UTC),
        version=version.number,
        model=version.provenance.recipe.name,
        training=version.provenance.training,
        reason=reason,
        mlflow_page=registry.page(version.mlflow_run),
    )


def _key(name: str) -> str:
    return working_key(name, "state/standing.json")


def read_standing(store: Store, name: str) -> Standing:
    return read_record(store, _key(name), Standing) or Standing()


def forget_versions(store: Store, name: str) -> None:
    """Start again with no champion: another registry numbers its versions anew."""
    store.write(_key(name), encode(Standing(events=read_standing(store, name).events)))


def commit(store: Store, registry: "Registry", decide: Callable[[Standing], Event]) -> Event:
    """Record what `decide` makes of the standing, and move the alias to match.

    If the standing changes meanwhile, `decide` is asked again. It may return an event that is
    already recorded, and then only the alias is brought up to date.
    """
    while True:
        tag = store.tag(_key(registry.name))
        standing = read_standing(store, registry.name)
        event = decide(standing)
        if event in standing.events or store.swap(_key(registry.name), encode(standing.after(event)), tag):
            break
    applied = None
    # A racing change may have set its alias before we set ours, so look again after each write.
    while event.crowned and (standing := read_standing(store, registry.name)) != applied and standing.champion:
        registry.crown(standing.champion, standing.pinned)
        applied = standing
    return event


def acknowledge_champion(store: Store, registry: "Registry") -> None:
    """A store that is new to a pipeline takes over the champion that the registry has."""
    if not read_standing(store, registry.name).lineage and (champion := registry.champion()):
        event = new_event(registry, champion, "promoted", "It was the champion when this store was first used.")
        commit(store, registry, lambda standing: standing.crowning or event)


def current_champion(standing: Standing, registry: "Registry") -> "Version | None":
    """The version with the alias. An alias that is missing, or that was moved off a pin, is put back first."""
    champion = registry.champion()
    astray = champion is None or (standing.pinned and champion.number != standing.champion)
    if standing.champion and astray and (champion := registry.version(standing.champion)):
        registry.crown(champion.number, standing.pinned)
    return champion
