"""What was asked of one run, resolved once and handed to every step."""

from datetime import datetime
from functools import cached_property

from forecasting.pipeline import Pipeline
from forecasting.records import Record
from forecasting.services.store import Store, open_store
from forecasting.state.keys import Keys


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
    """`as_of` was asked for, and the newest forecast or the champion has seen later data."""
    rolls_back: bool = False
    """The forecast of a rollback, which falls back on the last accepted data if the present data fails."""
    dry: bool = False
    """The run only looks: `check`, `backtest` and `replay`."""

    @cached_property
    def store(self) -> Store:
        return open_store()

    @property
    def live(self) -> bool:
        """Whether the run may move the pipeline's state: the alias, and the baseline for validation."""
        return not (self.backfill or self.dry)

    @property
    def keys(self) -> Keys:
        return Keys(self.pipeline.name)
