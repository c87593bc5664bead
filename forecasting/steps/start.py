"""The first step of every run: fix its moment, and make sure that it may write where it will."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from forecasting.errors import ForecastingError, UsageError
from forecasting.pipeline import Pipeline, parse_pipeline
from forecasting.records import Stored
from forecasting.services.mlflow.registry import Registry, shown_uri
from forecasting.services.store import Store, open_store, read_record, to_json
from forecasting.state.champions import acknowledge_champion, forget_versions
from forecasting.state.keys import Keys
from forecasting.state.published import read_latest
from forecasting.state.run import Run


class Owner(Stored):
    """The registry that publishes to a pipeline's folder."""

    registry: str
    address: str
    store: str
    """A random name, by which the registry knows this store."""


def _resolve_as_of(given: str | datetime, pipeline: Pipeline, now: datetime) -> datetime:
    try:
        moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(pipeline.timezone or "UTC")).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"Cannot read as-of '{given}'. Write it as 2026-09-01 or 2026-09-01T05:00Z.") from None
    if moment > now:
        raise UsageError(f"as-of {moment:%Y-%m-%d %H:%M:%S} UTC is in the future. Give an earlier one, or none.")
    return moment.replace(microsecond=0)


def _require_conditional_writes(store: Store, name: str) -> None:
    key = Keys(name).index_entry
    store.write(key, b"probe")
    if store.swap(key, b"probe", None) or store.swap(key, b"probe", f'"{"0" * 32}"'):
        raise ForecastingError(
            f"The store {store.address('')} ignores conditional writes, so two runs could overwrite each other. "
            "Use one that honours If-Match and If-None-Match, such as Amazon S3 or SeaweedFS."
        )


def _new_owner(registry: Registry) -> Owner:
    return Owner(registry=registry.identity(), address=shown_uri(), store=uuid.uuid4().hex)


def _claim(store: Store, name: str) -> None:
    """A store and a registry belong together: with either of its own, a laptop could replace production's champion."""
    key, registry = Keys(name).published.owner, Registry(name)
    store.swap(key, to_json(ours := _new_owner(registry)), None)
    owner = read_record(store, key, Owner) or ours
    move = "or move the pipeline on purpose with `forecasting adopt FILE`."
    if owner.registry != ours.registry:
        raise ForecastingError(
            f"{store.address(Keys(name).published.folder)} belongs to another MLflow registry ({owner.address}). "
            f"Point MLFLOW_TRACKING_URI at that one, use another store, {move}"
        )
    if not registry.bind(owner.store):
        raise ForecastingError(
            f"The model '{name}' in MLflow at {ours.address} serves another store than {store.address('')}. "
            f"Point FORECASTING_STORE at that one, use another registry, {move}"
        )
    acknowledge_champion(store, registry)


def adopt(pipeline: Pipeline) -> None:
    """Pair the present store and registry. Forecasts stay; in a new registry, the next run trains a champion."""
    store, registry, key = open_store(), Registry(pipeline.name), Keys(pipeline.name).published.owner
    owner, ours = read_record(store, key, Owner), _new_owner(registry)
    if owner and owner.registry != ours.registry:
        forget_versions(store, pipeline.name)
    store.write(key, to_json(ours))
    registry.bind(ours.store, force=True)


def start(
    pipeline: Pipeline,
    *,
    as_of: str | datetime | None = None,
    due: datetime | None = None,
    trains_only: bool = False,
    accept: bool = False,
    release: bool = False,
    models: Sequence[str] | None = None,
    preset: str | None = None,
    dry: bool = False,
) -> Run:
    """Resolve a request. Its moment is `as_of`, else when a scheduler had it `due`, else now.

    With `trains_only`, a run that was due before the newest forecast moves up to that one's moment: a
    retrain that waited in a queue must not turn into a backfill, which promotes nothing.
    A naive `as_of` is in the pipeline's zone. `models` keep the parameters that the file gives them.
    """
    changes: dict[str, object] = {"preset": preset, "models": None} if preset else {}
    if models:
        changes["models"] = {name: (pipeline.models or {}).get(name, {}) for name in models}
    if changes:
        pipeline = parse_pipeline(pipeline.model_dump() | changes, "The run's parameters")
    now = datetime.now(UTC)
    moment = _resolve_as_of(as_of or min(due or now, now), pipeline, now)

    store = open_store()
    latest = read_latest(store, pipeline.name)
    if trains_only and latest and not as_of:
        moment = max(moment, latest.as_of)
    if not dry:
        _require_conditional_writes(store, pipeline.name)
        _claim(store, pipeline.name)
    return Run(
        pipeline=pipeline,
        as_of=moment,
        as_of_given=bool(as_of),
        started=now,
        accept=accept,
        release=release,
        trains_only=trains_only,
        backfill=latest is not None and moment < latest.as_of,
        dry=dry,
    )
