"""The first step of every run: fix its moment, and make sure that it may write where it will."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from forecasting.errors import ForecastingError, UsageError
from forecasting.pipeline import Pipeline, parse_pipeline
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import Store, open_store
from forecasting.state.champions import current_champion, read_champions
from forecasting.state.keys import Keys
from forecasting.state.pairing import require_pairing
from forecasting.state.published import read_latest
from forecasting.state.run import Run


def resolve_as_of(given: str | datetime, pipeline: Pipeline, now: datetime) -> datetime:
    try:
        moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(pipeline.timezone or "UTC")).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"Cannot read as-of '{given}'. Write it as 2026-09-01 or 2026-09-01T05:00Z.") from None
    if moment > now:
        raise UsageError(f"as-of {moment:%Y-%m-%d %H:%M:%S} UTC is in the future. Give an earlier one, or none.")
    return moment.replace(microsecond=0)


def _require_conditional_writes(store: Store, key: str) -> None:
    store.write(key, b"probe")
    if store.swap(key, b"probe", None) or store.swap(key, b"probe", f'"{"0" * 32}"'):
        raise ForecastingError(
            f"The store {store.address('')} ignores conditional writes, so two runs could overwrite each other. "
            "Use one that honours If-Match and If-None-Match, such as Amazon S3 or SeaweedFS."
        )


def _furthest_seen(store: Store, name: str, registry: Registry | None) -> datetime | None:
    """The later `as_of` of the newest forecast and of the champion. A run that only looks opens no `registry`."""
    latest = read_latest(store, name)
    champion = registry and current_champion(read_champions(store, name), registry)
    return max((seen.as_of for seen in (latest, champion and champion.provenance) if seen), default=None)


def rechecked(run: Run) -> Run:
    """`run`, as a backfill if it was asked for a time that a forecast or a promotion has passed since it started."""
    if not (run.live and run.as_of_given):
        return run
    seen = _furthest_seen(run.store, run.pipeline.name, Registry(run.pipeline.name))
    return run.model_copy(update={"backfill": seen is not None and run.as_of < seen})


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
    rolls_back: bool = False,
    in_airflow: bool = False,
) -> Run:
    """Resolve a request. Its moment is `as_of`, else when a scheduler had it `due`, else now.

    Only a run with `as_of` can be a backfill. Any other that waited, or was cleared, while a forecast or a promotion
    overtook it catches up: a retrain to their moment, and a forecast to now.
    A naive `as_of` is in the pipeline's zone. `models` keep the parameters that the file gives them.
    """
    changes: dict[str, object] = {"preset": preset, "models": None} if preset else {}
    if models:
        changes["models"] = {name: (pipeline.models or {}).get(name, {}) for name in models}
    if changes:
        pipeline = parse_pipeline(pipeline.model_dump() | changes, "The run's parameters")
    now = datetime.now(UTC)
    moment = resolve_as_of(as_of or min(due or now, now), pipeline, now)

    store, keys = open_store(), Keys(pipeline.name)
    # The key under `index` also lists the pipeline, which a run that only looks must not do.
    _require_conditional_writes(store, keys.probe if dry else keys.index_entry)
    registry = None if dry else Registry(pipeline.name)
    if registry:
        require_pairing(store, registry, in_airflow)
    seen = _furthest_seen(store, pipeline.name, registry) or moment
    if moment < seen and not as_of:
        moment = seen if trains_only else max(seen, now.replace(microsecond=0))
    return Run(
        pipeline=pipeline,
        as_of=moment,
        as_of_given=bool(as_of),
        started=now,
        accept=accept,
        release=release,
        trains_only=trains_only,
        backfill=moment < seen,
        rolls_back=rolls_back,
        dry=dry,
    )
