"""How each pipeline stands, from a few small records in the store."""

from datetime import datetime

from forecasting.evaluation.live import LiveScores
from forecasting.records import Record, Stored
from forecasting.services.published import Manifest, read_latest
from forecasting.services.store import Store, read_record
from forecasting.steps.run import INDEX, working_key
from forecasting.steps.standing import Event, Standing, read_standing
from forecasting.steps.verdict import Validation


class Accuracy(Stored):
    """The scores of recently published forecasts."""

    as_of: datetime
    forecasts: int
    overall: LiveScores
    by_step: dict[int, LiveScores]
    decay: float | None
    """How many times the promised error the serving model has lately had, if that has lasted."""
    retrain_called: datetime | None
    """The `as_of` of the last call for a retrain."""

    @property
    def calls_for_retrain(self) -> bool:
        return self.retrain_called == self.as_of


class Overview(Record):
    name: str
    latest: Manifest | None
    standing: Standing
    validation: Validation | None
    accuracy: Accuracy | None

    @property
    def champion(self) -> Event | None:
        return self.standing.crowning


def read_accuracy(store: Store, name: str) -> Accuracy | None:
    return read_record(store, working_key(name, "state/accuracy.json"), Accuracy)


def pipeline_names(store: Store) -> list[str]:
    """The pipelines that have run against this store."""
    return [entry.key.removeprefix(f"{INDEX}/") for entry in store.entries(INDEX)]


def overview(store: Store, name: str) -> Overview:
    return Overview(
        name=name,
        latest=read_latest(store, name),
        standing=read_standing(store, name),
        validation=read_record(store, working_key(name, "state/validation.json"), Validation),
        accuracy=read_accuracy(store, name),
    )
