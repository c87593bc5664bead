"""Messages name their cure as a command or a flag. In Airflow, people have DAGs and trigger forms instead.

A message is reworded where it is shown, since one that a command stored may be read on a page.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

FIELD_TITLES = {
    "as_of": "As of",
    "accept": "Accept a change in the data",
    "release": "Release a pinned champion",
    "to": "To version",
    "preset": "Preset",
    "models": "Models",
}
"""By the name of the DAG's parameter, which is that of the flag too."""

_PHRASES = {
    r"`(forecasting )?retrain --release`": "a retrain that has '{release}' ticked",
    r"`(forecasting )?retrain --approve`": "a retrain that a person approves",
    r"`forecasting retrain`": "a retrain",
    r"`forecasting rollback --to VERSION`": "a rollback that has '{to}' filled in",
    r"`forecasting rollback`": "a rollback",
    r"`forecasting (run|forecast)`": "the forecast DAG",
    r"`forecasting status`": "the Forecasts page",
    # Stored messages may go on in this way.
    r"with --accept\b(, or tick \S+ in Airflow\S+ trigger form)?": "with '{accept}' ticked",
    r"--accept believes": "ticking '{accept}' believes",
    r"with --to\b": "in '{to}'",
    r"with --as-of\b": "with '{as_of}' set to",
    r"\bas-of(?= ['\d])": "'{as_of}'",
}
"""Whole phrases, so that a user's own text in a message stays as it is. None adds a character that HTML must escape."""

_in_airflow = ContextVar("in_airflow", default=False)


def in_form_words(message: str) -> str:
    """`message` with DAGs and the fields of their forms in place of commands and flags."""
    for phrase, words in _PHRASES.items():
        message = re.sub(phrase, words.format_map(FIELD_TITLES), message)
    return message


def for_this_run(message: str) -> str:
    """`message` in the words of whoever runs this pipeline: in a task those of the forms, and else as it is."""
    return in_form_words(message) if _in_airflow.get() else message


def _reword(record: logging.LogRecord) -> bool:
    if record.name.startswith("forecasting."):
        record.msg, record.args = in_form_words(record.getMessage()), ()
    return True


@contextmanager
def speaking_of_forms() -> Iterator[None]:
    """Reword all that is logged or announced meanwhile."""
    handlers, token = list(logging.getLogger().handlers), _in_airflow.set(True)
    for handler in handlers:
        handler.addFilter(_reword)
    try:
        yield
    finally:
        _in_airflow.reset(token)
        for handler in handlers:
            handler.removeFilter(_reword)
