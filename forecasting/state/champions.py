"""Who serves a pipeline and why. MLflow's aliases have no compare-and-set, so each change commits here first."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Self

from forecasting.records import Record, Stored
from forecasting.services.store import Store, read_record, to_json
from forecasting.state.keys import Keys

if TYPE_CHECKING:
    from forecasting.services.mlflow.model_versions import Version
    from forecasting.services.mlflow.registry import Registry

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
    def made_champion(self) -> bool:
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


class Champions(Stored):
    lineage: tuple[int, ...] = ()
    """The versions that were champion and not rolled back from, oldest first."""
    pinned: bool = False
    events: tuple[Event, ...] = ()

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def appointment(self) -> Event | None:
        """The decision that put the champion in place."""
        return next(event for event in reversed(self.events) if event.made_champion) if self.lineage else None

    @property
    def newest_training(self) -> str | None:
        """That of the last retrain, whether or not it was promoted."""
        return next((event.training for event in reversed(self.events) if event.outcome != "rolled_back"), None)

    def after(self, event: Event) -> Self:
        """The record once `event` has happened."""
        changes: dict[str, object] = {"events": (*self.events, event)}
        if event.made_champion:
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


def read_champions(store: Store, name: str) -> Champions:
    return read_record(store, Keys(name).champions, Champions) or Champions()


def forget_versions(store: Store, name: str) -> None:
    """Start again with no champion: another registry numbers its versions anew."""
    store.write(Keys(name).champions, to_json(Champions(events=read_champions(store, name).events)))


def commit(store: Store, registry: "Registry", decide: Callable[[Champions], Event]) -> Event:
    """Record what `decide` makes of the record, and move the alias to match.

    If the record changes meanwhile, `decide` is asked again. It may return an event that is
    already recorded, and then only the alias is brought up to date.
    """
    while True:
        tag = store.tag(Keys(registry.name).champions)
        champions = read_champions(store, registry.name)
        event = decide(champions)
        if event in champions.events or store.swap(Keys(registry.name).champions, to_json(champions.after(event)), tag):
            break
    applied = None
    # A racing change may have set its alias before we set ours, so look again after each write.
    while event.made_champion and (champions := read_champions(store, registry.name)) != applied and champions.champion:
        registry.set_champion(champions.champion, champions.pinned)
        applied = champions
    return event


def acknowledge_champion(store: Store, registry: "Registry") -> None:
    """A store that is new to a pipeline takes over the champion that the registry has, with its pin."""
    if not read_champions(store, registry.name).lineage and (champion := registry.champion()):
        outcome: Outcome = "rolled_back" if registry.is_pinned() else "promoted"
        event = new_event(registry, champion, outcome, "It was the champion when this store was first used.")
        commit(store, registry, lambda champions: champions.appointment or event)


def current_champion(champions: Champions, registry: "Registry") -> "Version | None":
    """The version with the alias. An alias that is missing, or that was moved off a pin, is put back first."""
    champion = registry.champion()
    astray = champion is None or (champions.pinned and champion.number != champions.champion)
    if champions.champion and astray and (champion := registry.version(champions.champion)):
        registry.set_champion(champion.number, champions.pinned)
    return champion
