"""The gate's verdict on the data, as it is stored. Cheap to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from forecasting.errors import DataRefused
from forecasting.forecaster.named_series import Departures, NamedSeries
from forecasting.records import Stored
from forecasting.services.store import read_if_valid, to_json
from forecasting.state.run import Run


class Validation(Stored):
    dataset: str | None = None
    """None where the data was refused before the rules could run; there are no Data Docs then."""
    as_of: datetime
    passed: bool
    stale: bool = False
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """The failures of rules that only warn."""
    accepted: tuple[str, ...] = ()
    """The failures that a person accepted."""
    repairs: dict[str, int] = {}
    set_aside: int = 0
    left: Departures = Departures()
    suspect: NamedSeries = NamedSeries()
    trusted: tuple[str, ...] = ()
    """The periods in which a person has accepted a change, so that a stretch that starts there is not suspect."""
    rescaled: tuple[str, ...] = ()
    """The series that are suspect because their whole history has changed its scale, by their joined ids."""


def read_verdict(run: Run, dataset: str) -> Validation | None:
    """The verdict on one dataset, if it has been judged."""
    return read_if_valid(run.store, run.keys.dataset(dataset).validation, Validation)


def record_verdict(run: Run, validation: Validation) -> None:
    """Make this the pipeline's last validation, if the run may."""
    if run.live:
        run.store.write(run.keys.last_validation, to_json(validation))


@contextmanager
def refusal_recorded(run: Run) -> Iterator[None]:
    """Data that is absent or unreadable shows as the last validation too."""
    try:
        yield
    except DataRefused as refusal:
        record_verdict(run, Validation(as_of=run.as_of, passed=False, failures=(str(refusal),)))
        raise
