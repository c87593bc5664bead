"""A pipeline's store and its registry belong together, so that a run with another of either leaves production alone."""

import logging
import uuid

from forecasting import settings
from forecasting.errors import ForecastingError
from forecasting.records import Stored
from forecasting.services.mlflow.failures import shown_uri
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import Store, create_record, open_store, read_record, to_json
from forecasting.state.champions import acknowledge_champion, forget_versions, read_champions
from forecasting.state.keys import Keys

log = logging.getLogger(__name__)

_ADOPT = "move the pipeline on purpose with `forecasting adopt FILE`."


class Owner(Stored):
    """The registry that publishes to a pipeline's folder."""

    registry: str
    address: str
    store: str
    """A random name, by which the registry knows this store."""


def _new_owner(registry: Registry) -> Owner:
    return Owner(registry=registry.identity(), address=shown_uri(), store=uuid.uuid4().hex)


def _serve(store: Store, registry: Registry, owner: Owner) -> None:
    """Make this store the one whose champion has the alias. A trial's versions do not come along."""
    if registry.is_trial:
        forget_versions(store, registry.name)
    registry.serve_store(owner.store)


def _serves_another(store: Store, registry: Registry) -> ForecastingError:
    return ForecastingError(
        f"The model '{registry.name}' in MLflow at {shown_uri()} serves another store than {store.address('')}. "
        f"Point FORECASTING_STORE at that one, use another registry, or {_ADOPT}"
    )


def _outgrows_the_home(name: str, served_location: str | None) -> bool:
    """Whether the pipeline has so far published to the home's own folder, and the store is now on S3."""
    own_folder = open_store(str(settings.home() / settings.HOME_STORE))
    has_run_there = own_folder.tag(Keys(name).published.owner) is not None
    return (
        settings.store_address().startswith("s3://")
        and served_location in (None, settings.HOME_STORE)
        and has_run_there
    )


def _pair_with_file(store: Store, registry: Registry, owner: Owner, first_use: bool, in_airflow: bool) -> None:
    """A SQLite registry comes with the home, so a user who sets only FORECASTING_STORE does not expect it shared.

    It knows its store by location too, since a copy of a store has the same random name.
    """
    served, location = registry.served_store()
    here = location == settings.store_location()
    if served == owner.store and here:
        if registry.is_trial:  # Of another bucket with this name, at another endpoint.
            registry.serve_store(owner.store)
        return
    emptied_folder = here and not settings.store_address().startswith("s3://")
    # Release 0.1.0 recorded no location, and then a store that has run before is taken for production.
    unclaimed = location is None and not registry.is_trial and not (first_use and registry.champion())
    if emptied_folder or unclaimed or (in_airflow and _outgrows_the_home(registry.name, location)):
        _serve(store, registry, owner)
    elif registry.is_trial or not read_champions(store, registry.name).lineage:
        registry.begin_trial()
        log.warning(
            "'%s' publishes to another store, so this one is a trial, with its own models under '%s' in MLflow. "
            "If the pipeline has moved here, say so with `forecasting adopt FILE`.",
            registry.name,
            registry.model_name,
        )
    else:
        raise _serves_another(store, registry)


def require_pairing(store: Store, registry: Registry, in_airflow: bool = False) -> None:
    """Pair the store and the registry if both are free, and refuse if either has another partner."""
    published, ours = Keys(registry.name).published, _new_owner(registry)
    owner = create_record(store, published.owner, ours)
    if owner.registry != ours.registry:
        raise ForecastingError(
            f"{store.address(published.folder)} belongs to another MLflow registry ({owner.address}). "
            f"Point MLFLOW_TRACKING_URI at that one, use another store, or {_ADOPT}"
        )
    if settings.tracking_uri().startswith("sqlite"):
        _pair_with_file(store, registry, owner, owner == ours, in_airflow)
    elif (served := registry.served_store()[0]) is None:
        _serve(store, registry, owner)
    elif served != owner.store:
        raise _serves_another(store, registry)
    acknowledge_champion(store, registry)


def adopt(name: str) -> None:
    """Pair the present store and registry. Forecasts stay; in a new registry, the next run trains a champion."""
    store, registry, key = open_store(), Registry(name), Keys(name).published.owner
    owner, ours = read_record(store, key, Owner), _new_owner(registry)
    if owner and owner.registry != ours.registry:
        forget_versions(store, name)
    store.write(key, to_json(ours))
    _serve(store, registry, ours)
