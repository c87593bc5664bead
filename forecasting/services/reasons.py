"""What is kept and announced of an error. It is read by more people than the log, so it must hold no secret."""

import os
import re
from urllib.parse import quote

from forecasting.config.secret_names import names_a_secret
from forecasting.errors import ForecastingError

_LONGEST = 3000
"""In characters. Chat programs refuse much longer messages."""
_SHORTEST_SECRET = 6
"""A shorter value is too likely to be part of an ordinary word."""
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_HIDDEN = "***"


def _secrets_of_the_environment() -> list[str]:
    """The longest come first, since one may hold another. PWD is the working folder."""
    values = {
        value.strip()
        for name, value in os.environ.items()
        if (names_a_secret(name) and name != "PWD") or name.startswith("AIRFLOW_CONN_")
    }
    spellings = {spelling for value in values for spelling in (value, quote(value, safe=""))}
    return sorted((secret for secret in spellings if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)


def reason_of(error: BaseException) -> str:
    """Of an unexpected error only the type, since a library's message may quote anything.

    Our own messages leave secrets out, but some quote a library or the data, so known ones are hidden again.
    """
    if not isinstance(error, ForecastingError):
        return f"{type(error).__name__}. See the run's log."
    text = _LOGIN_IN_URL.sub(f"{_HIDDEN}@", str(error))
    for secret in _secrets_of_the_environment():
        text = text.replace(secret, _HIDDEN)
    text = text.encode(errors="replace").decode()  # A file's name need not be valid Unicode.
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} …"
