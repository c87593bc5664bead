"""Which version of each model has the alias, for those who only look: `status` and the pages.

MLflow's client takes seconds to import, waits minutes for a server that hangs, and creates a database that is absent.
"""

import logging
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import requests

from forecasting import settings
from forecasting.services.mlflow.failures import shown_uri
from forecasting.services.mlflow.registry import ALIAS, trial_tag

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
_LARGEST_PAGE = 1000
"""MLflow's limit."""


class Aliases(NamedTuple):
    asked: datetime
    versions: dict[str, int]
    """By the registered model's name. Empty if the registry could not be asked."""

    def version_of(self, name: str) -> int | None:
        """That of the pipeline in the present store, which as a trial has a model of its own."""
        return self.versions.get(f"{name}.{trial_tag()}") or self.versions.get(name)


def _in_database(path: Path) -> dict[str, int]:
    if not path.exists():
        return {}
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", _PATIENCE_SECONDS, uri=True)) as database:
        return dict(database.execute("SELECT name, version FROM registered_model_aliases WHERE alias = ?", [ALIAS]))


def _on_server(address: str) -> dict[str, int]:
    user, password, token = (os.environ.get(f"MLFLOW_TRACKING_{part}") for part in ("USERNAME", "PASSWORD", "TOKEN"))
    versions: dict[str, int] = {}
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
            for alias in model.get("aliases", ()):
                if alias["alias"] == ALIAS:
                    versions[model["name"]] = int(alias["version"])
        if not page.get("next_page_token"):
            return versions
        query["page_token"] = page["next_page_token"]


def read_aliases() -> Aliases:
    """Only SQLite and a server at an http(s) address are asked."""
    asked, uri = datetime.now(UTC), settings.tracking_uri()
    try:
        if uri.startswith("sqlite:///"):
            return Aliases(asked, _in_database(Path(uri.removeprefix("sqlite:///"))))
        if uri.startswith("http"):
            return Aliases(asked, _on_server(uri))
    except (sqlite3.Error, OSError) as error:
        log.warning("MLflow at %s did not say which versions serve (%s).", shown_uri(), type(error).__name__)
    return Aliases(asked, {})
