"""One HTTP request with its retries. No text from `requests` is passed on: it quotes the URL and the headers."""

import logging
from pathlib import Path
from typing import NamedTuple

import requests
import tenacity

from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.services.sources.echoes import SentSecrets

log = logging.getLogger(__name__)
# Its warnings and debug lines quote whole URLs.
logging.getLogger("urllib3").setLevel(logging.ERROR)

TIMEOUTS = (10, 60)
"""Seconds to connect, and of silence while reading."""
PAUSES = (1, 2, 4)
"""Seconds before each retry."""
LONGEST_PAUSE = 30
"""The most seconds that a server's Retry-After is granted."""
MAX_BYTES = 20 << 30
"""Of all pages together."""


class Address(NamedTuple):
    """An address, and what is sent to it."""

    url: str
    headers: dict[str, str]
    login: tuple[str, str] | None
    secrets: SentSecrets
    shown: str
    """Its name in messages."""


class PrivateSession(requests.Session):
    """On a redirect to another host, drops all the source's headers, and not only Authorization."""

    def __init__(self, private: dict[str, str]) -> None:
        super().__init__()
        self.private = private

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            for name in self.private:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)


class _TransientFault(Exception):
    """A fault that a later attempt may not meet."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.pause = min(int(retry_after), LONGEST_PAUSE) if retry_after.isdecimal() else 0


def _save(answer: requests.Response, shown: str, path: Path, room: int) -> None:
    status = answer.status_code
    if status >= 500 or status in (408, 425, 429):
        raise _TransientFault(f"it answers {status}", answer.headers.get("Retry-After", ""))
    if status in (401, 403, 407):
        raise ForecastingError(f"{shown} answers {status}. Check the credentials in 'headers' or the connection.")
    if status == 206:
        raise DataRefused(f"{shown} answers 206: it sends only a part of its rows. Ask for all, or export them.")
    if status >= 300:
        raise DataRefused(f"{shown} answers {status}. Check the address.")
    with path.open("wb") as file:
        for chunk in answer.iter_content(1 << 20):
            file.write(chunk)
            if file.tell() > room:
                raise DataRefused(f"{shown} sends more than {MAX_BYTES >> 30} GiB. Deliver it as files on S3.")


def _attempt(session: PrivateSession, page: Address, path: Path, room: int) -> requests.Response:
    try:
        with session.get(page.url, headers=page.headers, auth=page.login, timeout=TIMEOUTS, stream=True) as answer:
            _save(answer, page.shown, path, room)
    except ValueError as error:
        raise UsageError(f"The address or a header of {page.shown} is malformed ({type(error).__name__}).") from None
    except requests.RequestException as error:
        raise _TransientFault(type(error).__name__) from None
    return answer


def download_page(session: PrivateSession, page: Address, path: Path, room: int) -> requests.Response:
    """Write at most `room` bytes to `path`, and return the answer for its headers."""

    def pause(attempt: tenacity.RetryCallState) -> float:
        fault = attempt.outcome and attempt.outcome.exception()
        planned = PAUSES[min(attempt.attempt_number, len(PAUSES)) - 1]
        return max(planned, fault.pause if isinstance(fault, _TransientFault) else 0)

    def tell(attempt: tenacity.RetryCallState) -> None:
        log.info("Cannot pull %s (%s); trying again", page.shown, attempt.outcome and attempt.outcome.exception())

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TransientFault),
        stop=tenacity.stop_after_attempt(1 + len(PAUSES)),
        wait=pause,
        before_sleep=tell,
        reraise=True,
    )
    try:
        return retrying(_attempt, session, page, path, room)
    except _TransientFault as fault:
        raise Unavailable(f"Cannot pull {page.shown} ({fault}). Try again when it is back.") from None
