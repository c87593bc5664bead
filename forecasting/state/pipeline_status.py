"""How pipelines stand now: their records in the store, their files and their aliases. Nothing is written."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from forecasting.errors import ForecastingError, Unavailable
from forecasting.services.mlflow.aliases import Aliases, read_aliases
from forecasting.services.mlflow.failures import shown_uri
from forecasting.services.store import Store, read_if_valid
from forecasting.state.champions import Event, read_history
from forecasting.state.file_condition import files_in_folder, look_at_file
from forecasting.state.health import STATES, Health, assess, missed_time, unknown_health
from forecasting.state.health_record import HealthRecord, Wait, read_health_record
from forecasting.state.keys import Keys
from forecasting.state.overview import Overview, overview, pipeline_names
from forecasting.state.pairing import Owner

_THREADS = 8


class PipelineStatus(NamedTuple):
    name: str
    health: Health
    overview: Overview | None = None
    """None if its records cannot be read."""
    champion: Event | None = None
    """The version that serves, and why."""
    overdue: datetime | None = None
    """When the forecast that has not come was due."""
    wait: Wait | None = None

    def as_json(self) -> dict[str, object]:
        stored = self.overview.model_dump() if self.overview else {}
        return {"name": self.name, "health": self.health, **stored, "champion": self.champion}


def known_pipelines(store: Store) -> dict[str, Path | None]:
    """Those that have run or have a file in the folder of pipelines, with that file."""
    return dict.fromkeys(pipeline_names(store)) | files_in_folder()


def _aliased_version(store: Store, view: Overview, aliases: Aliases) -> int | None:
    """None if no version has the alias.

    Where the registry does not say, the newest forecast does, if it is later than the last decision.
    """
    decided, latest = view.champion, view.latest
    if decided is None or decided.at >= aliases.asked:
        return view.champions.champion
    if (aliased := aliases.versions.get(view.name)) == decided.version:
        return aliased
    owner = read_if_valid(store, Keys(view.name).published.owner, Owner) if view.name in aliases.versions else None
    if owner and owner.address == shown_uri():  # Another registry may have a model of the same name.
        return aliased
    return latest.model.version if latest and latest.model.version and latest.as_of > decided.at else decided.version


def _champion(store: Store, view: Overview, aliased: int | None) -> Event | None:
    if view.champion is None or view.champions.pinned or aliased in (None, view.champion.version):
        return view.champion
    judged = [event for event in read_history(store, view.name).events if event.version == aliased]
    known = judged[-1] if judged else view.champion.model_copy(update={"model": "unknown", "mlflow_page": ""})
    reason = "The alias was moved to it in MLflow."
    return known.model_copy(update={"version": aliased, "outcome": "promoted", "reason": reason})


def _lost_file(store: Store, view: Overview, record: HealthRecord) -> str | None:
    """The address of a file that readers of the newest forecast need, and that is gone or empty.

    No checksum is compared, since that would download every forecast at each look.
    """
    published, outcome = Keys(view.name).published, record.jobs.get("forecast")
    needed = [published.file(file.key) for file in view.latest.files] if view.latest else []
    if outcome and outcome.result == "succeeded":  # Until then, a first run may be about to write these.
        needed.append(published.latest_parquet if view.latest else published.latest)
    return next((store.address(key) for key in needed if not store.read_range(key, 0, 1)), None)


def status_from(
    store: Store, name: str, record: HealthRecord, aliases: Aliases, whole_history: bool = False
) -> PipelineStatus:
    """The status of a pipeline whose `record` has its file as it is now."""
    view, now = overview(store, name, whole_history), datetime.now(UTC)
    aliased = _aliased_version(store, view, aliases)
    return PipelineStatus(
        name=name,
        health=assess(record, view, aliased, now, _lost_file(store, view, record)),
        overview=view,
        champion=_champion(store, view, aliased),
        overdue=missed_time("forecast", record, view, now),
        wait=record.wait,
    )


def status_or_unknown(name: str, read: Callable[[], PipelineStatus]) -> PipelineStatus:
    """A record that is damaged or forbidden gives a state. A store that does not answer is still an error."""
    try:
        return read()
    except Unavailable:
        raise
    except ForecastingError as error:
        return PipelineStatus(name, unknown_health(str(error)))


def read_statuses(store: Store, files: Mapping[str, Path | None], whole_history: bool = False) -> list[PipelineStatus]:
    """Those of the pipelines in `files`, the most urgent first. One damaged record spoils only its own."""
    aliases = read_aliases()

    def status(name: str) -> PipelineStatus:
        record = read_health_record(store, name)
        present = record.model_copy(update={"file": look_at_file(name, files[name], record.file)})
        return status_from(store, name, present, aliases, whole_history)

    with ThreadPoolExecutor(_THREADS) as threads:
        found = threads.map(lambda name: status_or_unknown(name, partial(status, name)), files)
        return sorted(found, key=lambda one: (STATES.index(one.health.state), one.name))
