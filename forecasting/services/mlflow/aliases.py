"""Which version of each model has the alias, for those who only look: `status` and the pages.

MLflow's client takes seconds to import, waits minutes for a server that hangs, and creates a database that is absent.
"""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import requests

from forecasting import settings
from forecasting.services.mlflow.failures import shown_uri
from forecasting.services.mlflow.registry import ALIAS, trial_tag

log = logging.getLogger(__name__)

_SQLITE = "sqlite:///"
_PATIENCE_SECONDS = 3
_LARGEST_PAGE = 1000
"""MLflow's limit."""


class Aliases(NamedTuple):
    asked: datetime
    versions: dict[str, int | None]
    """By pipeline; None where its model has lost the alias. Empty if the registry could not be asked."""


def _select(query: str, *parameters: str) -> list[Any]:
    """Rows of the registry, if it is an SQLite file that exists."""
    uri = settings.tracking_uri()
    if not uri.startswith(_SQLITE) or not (path := Path(uri.removeprefix(_SQLITE))).exists():
        return []
    with closing(
        sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout=_PATIENCE_SECONDS, uri=True)
    ) as database:
        return database.execute(query, parameters).fetchall()


def _trials() -> set[str]:
    query = "SELECT name FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?"
    return {name for (name,) in _select(query, trial_tag())}


def is_trial(name: str) -> bool:
    """Whether the present store is a trial of the pipeline. A registry that cannot be read makes none."""
    with suppress(sqlite3.Error, OSError):
        return name in _trials()
    return False


def _in_database() -> dict[str, int | None]:
    """A trial has a model of its own. That model stays behind, with its alias, when the store is adopted."""
    query = (
        "SELECT models.name, version FROM registered_models AS models "
        "LEFT JOIN registered_model_aliases AS aliases ON aliases.name = models.name AND alias = ?"
    )
    versions = dict(_select(query, ALIAS))
    return versions | {name: versions.get(f"{name}.{trial_tag()}") for name in _trials()}


def _on_server(address: str) -> dict[str, int | None]:
    user, password, token = (os.environ.get(f"MLFLOW_TRACKING_{part}") for part in ("USERNAME", "PASSWORD", "TOKEN"))
    versions: dict[str, int | None] = {}
    query: dict[str, str | int] = {"max_results": _LARGEST_PAGE}
    while True:
        answer = requests.get(
            f"{address.rstrip('/')}/api/2.0/mlflow/registered-models/search",
            query,
            auth=(user, password) if user and password else None,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_PATIENCE_SECONDS,
        )
        answer.raise_for_status()
        page = answer.json()
        for model in page.get("registered_models", ()):
            aliased = (int(alias["version"]) for alias in model.get("aliases", ()) if alias["alias"] == ALIAS)
            versions[model["name"]] = next(aliased, None)
        if not page.get("next_page_token"):
            return versions
        query["page_token"] = page["next_page_token"]


def read_aliases() -> Aliases:
    """Only SQLite and a server at an http(s) address are asked."""
    asked, uri = datetime.now(UTC), settings.tracking_uri()
    try:
        return Aliases(asked, _on_server(uri) if uri.startswith("http") else _in_database())
    except (sqlite3.Error, OSError) as error:
        log.warning("MLflow at %s did not say which versions serve (%s).", shown_uri(), type(error).__name__)
    return Aliases(asked, {})
