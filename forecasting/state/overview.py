"""How each pipeline stands, from a few small records in the store."""

from datetime import datetime

from pydantic import Field

from forecasting.evaluation.live import LiveScores
from forecasting.evaluation.override_scores import OverrideScores
from forecasting.records import Record, Stored
from forecasting.services.store import Store, read_record
from forecasting.state.champions import Champions, Event, read_champions, read_history
from forecasting.state.keys import INDEX, Keys, id_in
from forecasting.state.published import Manifest, read_latest
from forecasting.state.verdict import Validation


class Accuracy(Stored):
    """The scores of recently published forecasts."""

    as_of: datetime
    forecasts: int
    overall: LiveScores
    by_step: dict[int, LiveScores]
    decay: float | None
    """How many times the backtest's error the serving model has lately had, if that has lasted."""
    retrain_called: datetime | None
    """The `as_of` of the last call for a retrain."""
    overrides: OverrideScores | None = None
    """The planners' overrides against the model. All other scores are the model's, before any override."""

    @property
    def calls_for_retrain(self) -> bool:
        return self.retrain_called == self.as_of


class Overview(Record):
    name: str
    latest: Manifest | None
    champions: Champions = Field(alias="standing")
    validation: Validation | None
    accuracy: Accuracy | None

    @property
    def champion(self) -> Event | None:
        return self.champions.appointment


def read_accuracy(store: Store, name: str) -> Accuracy | None:
    return read_record(store, Keys(name).last_accuracy, Accuracy)


def pipeline_names(store: Store) -> list[str]:
    """The pipelines that have run against this store."""
    return [id_in(entry.key) for entry in store.entries(INDEX)]


def overview(store: Store, name: str, whole_history: bool = True) -> Overview:
    latest, accuracy = read_latest(store, name), read_accuracy(store, name)
    if accuracy and latest and latest.comparable_since and accuracy.as_of <= latest.comparable_since:
        accuracy = None  # It scored forecasts of something else.
    return Overview(
        name=name,
        latest=latest,
        champions=(read_history if whole_history else read_champions)(store, name),
        validation=read_record(store, Keys(name).last_validation, Validation),
        accuracy=accuracy,
    )
