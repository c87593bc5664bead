"""Expected failures. Each message names the cause and the cure, and is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ForecastingError(Exception):
    """A failure that running again will not mend."""

    exit_status = 1


class UsageError(ForecastingError):
    """The command or the pipeline file is wrong."""

    exit_status = 2


class DataRefused(ForecastingError):
    """The data is absent, unreadable or not to be trusted."""

    exit_status = 3

    def __init__(self, cause: str, dataset: str | None = None, data_docs: str | None = None) -> None:
        """Where the rules refused a `dataset`, `data_docs` is the address of their findings."""
        super().__init__(f"{cause}\nData Docs: {data_docs}" if data_docs else cause)
        self.cause, self.dataset = cause, dataset


class InTrouble(ForecastingError):
    """What `status --check` finds when a pipeline does not do its work."""

    exit_status = 4


class NotFound(ForecastingError):
    """What was asked for does not exist."""


class Unavailable(ForecastingError):
    """An outside system did not answer. The only expected failure that is worth a retry."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or lists the choices."""
    choices = {choice.lower(): choice for choice in valid}
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean '{choices[nearest[0]]}'?"
    listed = list(choices.values())
    return f"Choose from: {', '.join(listed[:40])}{', …' if len(listed) > 40 else ''}."
