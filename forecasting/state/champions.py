"""Who serves a pipeline and why. MLflow's aliases have no compare-and-set, so each change commits here first."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from forecasting.records import Record, Stored, digest
from forecasting.services.store import Store, read_if_valid, read_record, to_json
from forecasting.state.keys import Keys

if TYPE_CHECKING:
    from forecasting.services.mlflow.model_versions import Version
    from forecasting.services.mlflow.registry import Registry

log = logging.getLogger(__name__)

Outcome = Literal["promoted", "refreshed", "kept", "rolled_back"]

_MOST_EVENTS, _RECENT = 40, 10
"""Every run reads the record. So when it has more events than the first number, only the second stay in it."""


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
    rejected_by: str | None = Field(None, exclude_if=lambda name: name is None)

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
            "rolled_back": f"{subject} is the champion by a rollback, and pinned.",
        }[self.outcome] + f" {self.reason}"


class EarlierDecisions(Record):
    """What every run needs to know of the events that have been moved out of the record, and where they are."""

    page: str
    """A digest of the record in which they lie. That one may have earlier decisions in turn."""
    appointments: int
    appointment: Event | None
    newest_training: str | None
    continues_lineage: bool = True
    """False once the versions belong to another registry."""


class Champions(Stored):
    format_version: Literal[1, 2] = 1  # type: ignore[assignment]
    """2 once it has `earlier`, which release 0.1.0 would drop."""
    lineage: tuple[int, ...] = ()
    """The versions that were champion and not rolled back from, oldest first."""
    pinned: bool = False
    events: tuple[Event, ...] = ()
    earlier: EarlierDecisions | None = Field(None, exclude_if=lambda earlier: earlier is None)
    """Where set, `lineage` and `events` hold only the latest. `read_history` gives them whole."""

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def appointment(self) -> Event | None:
        """The decision that put the champion in place."""
        before = self.earlier.appointment if self.earlier else None
        return next((event for event in reversed(self.events) if event.made_champion), before) if self.lineage else None

    @property
    def appointments(self) -> int:
        """How often a version has been made champion."""
        return sum(event.made_champion for event in self.events) + (self.earlier.appointments if self.earlier else 0)

    @property
    def newest_training(self) -> str | None:
        """That of the last retrain, whether or not it was promoted."""
        before = self.earlier.newest_training if self.earlier else None
        return next((event.training for event in reversed(self.events) if event.outcome != "rolled_back"), before)

    def about(self, version: int, training: str) -> list[Event]:
        """The decisions about one version. Another registry may have used its number for another training."""
        return [event for event in self.events if (event.version, event.training) == (version, training)]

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


def _with_earlier(store: Store, name: str, champions: Champions) -> Champions:
    while earlier := champions.earlier:
        key = Keys(name).earlier_champions(earlier.page)
        if (page := read_if_valid(store, key, Champions)) is None:
            log.warning("%s is corrupt or missing, so the promotion history lacks its start", store.address(key))
            return champions
        # A rollback may since have gone back beyond some of the page's versions.
        first = champions.lineage[0] if earlier.continues_lineage else 0
        lineage = (*(number for number in page.lineage if number < first), *champions.lineage)
        before = page.earlier
        if before and not earlier.continues_lineage:
            before = before.model_copy(update={"continues_lineage": False})
        changes = {"lineage": lineage, "events": page.events + champions.events, "earlier": before}
        champions = champions.model_copy(update=changes)
    return champions


def read_history(store: Store, name: str) -> Champions:
    """The record with every decision that was ever made, and the whole lineage."""
    return _with_earlier(store, name, read_champions(store, name))


def _shortened(store: Store, name: str, champions: Champions) -> Champions:
    """If the record has grown long, its older events are stored as a page, which never changes."""
    if len(champions.events) <= _MOST_EVENTS:
        return champions
    page = champions.model_copy(update={"events": champions.events[:-_RECENT]})
    store.write(Keys(name).earlier_champions(digest(page)), to_json(page))
    earlier = EarlierDecisions(
        page=digest(page),
        appointments=page.appointments,
        appointment=page.appointment,
        newest_training=page.newest_training,
        continues_lineage=bool(champions.lineage),
    )
    recent = {"lineage": champions.lineage[-_RECENT:], "events": champions.events[-_RECENT:]}
    return champions.model_copy(update=recent | {"earlier": earlier, "format_version": 2})


def forget_versions(store: Store, name: str) -> None:
    """Start again with no champion: another registry numbers its versions anew."""
    champions = read_champions(store, name)
    earlier = champions.earlier and champions.earlier.model_copy(update={"continues_lineage": False})
    changes = {"lineage": (), "pinned": False, "earlier": earlier}
    store.write(Keys(name).champions, to_json(champions.model_copy(update=changes)))


def commit(store: Store, registry: "Registry", decide: Callable[[Champions], Event]) -> Event:
    """Record what `decide` makes of the whole history, and move the alias to match.

    If the record changes meanwhile, `decide` is asked again. It may return an event that is
    already recorded, and then only the alias is brought up to date.
    """
    while True:
        tag = store.tag(Keys(registry.name).champions)
        champions = read_champions(store, registry.name)
        event = decide(history := _with_earlier(store, registry.name, champions))
        if event in history.events:
            break
        changed = _shortened(store, registry.name, champions.after(event))
        if store.swap(Keys(registry.name).champions, to_json(changed), tag):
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
