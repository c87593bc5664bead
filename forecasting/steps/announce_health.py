"""Tell the webhook of each concern once, and of its end."""

from typing import NamedTuple

from forecasting.config.sections import Notify
from forecasting.services.mlflow.aliases import Aliases, read_aliases
from forecasting.services.store import Store
from forecasting.services.webhook import News, post
from forecasting.state.health import Health
from forecasting.state.health_record import HealthRecord, update_health_record
from forecasting.state.pipeline_status import status_from, status_or_unknown

_EVENTS: dict[str, News] = {
    "unknown": "failure",
    "broken": "failure",
    "failed": "failure",
    "refused": "refusal",
    "overdue": "overdue",
    "removed": "removed",
    "waiting": "approval",
    "warning": "warning",
}
_ANNOUNCED_ELSEWHERE = {"decay", "earlier refusal"}
"""Decay is announced with each call for a retrain."""
_ENDS_QUIETLY = {"waiting", "warning"}
_HIDES_THE_REST = {"removed", "unknown"}


class _Announcement(NamedTuple):
    subjects: tuple[str, ...]
    event: News
    message: str


def _to_be_known(health: Health, known: dict[str, str]) -> dict[str, str]:
    """By subject, the states that the webhook should know. A concern that is hidden is not mended."""
    states = {subject: str(concern.state) for concern in health.concerns for subject in concern.subjects}
    kept = known if health.state in _HIDES_THE_REST else {}
    return kept | {subject: state for subject, state in states.items() if subject not in _ANNOUNCED_ELSEWHERE}


def _announcements(health: Health, before: dict[str, str], after: dict[str, str]) -> list[_Announcement]:
    found = []
    if ended := tuple(
        subject for subject, state in before.items() if subject not in after and state not in _ENDS_QUIETLY
    ):
        mended = f"The {' and the '.join(ended)} {'is' if len(ended) == 1 else 'are'} in order again."
        found.append(_Announcement(ended, "recovery", f"{mended} The state is now '{health.state}'. {health.reason}"))
    for concern in health.concerns:
        if changed := tuple(subject for subject in concern.subjects if after.get(subject) != before.get(subject)):
            message = f"{concern.reason}\n{concern.link}" if concern.link else concern.reason
            found.append(_Announcement(changed, _EVENTS[concern.state], message))
    return found


def announce_changes(store: Store, name: str, notify: Notify, aliases: Aliases | None = None) -> None:
    """Post what has changed since the last announcement.

    It is marked as announced first, so that of several runs only one posts it. What the webhook does not take is
    unmarked, and is posted by whoever looks next.
    """
    if not (notify.webhook or notify.connection):
        return
    assessed: list[Health] = []

    def mark(record: HealthRecord) -> HealthRecord:
        status = status_or_unknown(name, lambda: status_from(store, name, record, aliases or read_aliases()))
        assessed.append(health := status.health)
        return record.model_copy(update={"announced": _to_be_known(health, record.announced)})

    before, after = (record.announced for record in update_health_record(store, name, mark))
    health, untold = assessed[-1], set[str]()
    for announcement in _announcements(health, before, after):
        if not post(name, notify, announcement.event, announcement.message, state=health.state):
            untold.update(announcement.subjects)

    def unmark(record: HealthRecord) -> HealthRecord:
        told = {subject: state for subject, state in record.announced.items() if subject not in untold}
        return record.model_copy(update={"announced": told | {key: before[key] for key in untold & before.keys()}})

    if untold:
        update_health_record(store, name, unmark)
