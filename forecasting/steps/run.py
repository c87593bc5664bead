"""What was asked of one run, resolved once and handed to every step."""

from datetime import datetime
from functools import cached_property

from forecasting.pipeline import Pipeline
from forecasting.records import Record
from forecasting.services.store import Store, open_store

_STAMP = "%Y-%m-%dT%H%M%SZ"

INDEX = "index"
"""The folder of the store that holds one key per pipeline."""


class Run(Record):
    pipeline: Pipeline
    """With the run's `models` and `preset` applied."""
    as_of: datetime
    """In UTC, in whole seconds. Nothing later is seen."""
    as_of_given: bool = False
    """`as_of` was asked for, and is not simply the moment at which the run was due."""
    started: datetime
    accept: bool = False
    """A real change in the data is accepted."""
    release: bool = False
    """A pinned champion may be replaced."""
    trains_only: bool = False
    """No forecast follows, so `future` columns need no values beyond the origin."""
    backfill: bool = False
    """A later forecast is already published."""
    dry: bool = False
    """The run only looks: `check`, `backtest` and `replay`."""

    @cached_property
    def store(self) -> Store:
        return open_store()

    @property
    def live(self) -> bool:
        """Whether the run may move the pipeline's state: the alias, and the baseline for validation."""
        return not (self.backfill or self.dry)

    def key(self, path: str) -> str:
        """The key of `path` in the pipeline's working folder."""
        return working_key(self.pipeline.name, path)


def working_key(name: str, path: str) -> str:
    """A key in the folder of a pipeline's snapshots, runs and state, which consumers do not read."""
    return f"pipelines/{name}/{path}"


def training_key(name: str, training: str, file: str = "training.json") -> str:
    """A key among the lasting records of a retrain."""
    return working_key(name, f"trainings/{training}/{file}")


def stamp(moment: datetime) -> str:
    """A UTC moment as it stands in keys, where it sorts by time."""
    return moment.strftime(_STAMP)


def unstamp(text: str) -> datetime:
    """The naive UTC moment that `stamp` wrote."""
    return datetime.strptime(text, _STAMP)
