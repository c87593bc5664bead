"""One HTTP address. No text from `requests` is passed on, since it quotes the URL and the headers."""

import logging
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import requests

from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.services.credentials import Connection
from forecasting.services.sources.item import Item

log = logging.getLogger(__name__)
# Its warnings and debug lines quote whole URLs.
logging.getLogger("urllib3").setLevel(logging.ERROR)

TIMEOUTS = (10, 60)
"""Seconds to connect, and of silence while reading."""
PAUSES = (1, 2, 4)
"""Seconds before each retry."""
LONGEST_PAUSE = 30
MAX_BYTES = 20 << 30

_NOT_HEADERS = (
    "timeout",
    "proxy",
    "proxies",
    "stream",
    "verify",
    "verify_ssl",
    "cert",
    "max_redirects",
    "trust_env",
)


class _Session(requests.Session):
    """On a redirect to another host, drops all the source's headers, and not only Authorization."""

    def __init__(self, private: dict[str, str]) -> None:
        super().__init__()
        self.private = private

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            for name in self.private:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)


class _Passing(Exception):
    """A fault that a later attempt may not meet."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.pause = min(int(retry_after), LONGEST_PAUSE) if retry_after.isdecimal() else 0


def _save(answer: requests.Response, shown: str, path: Path) -> None:
    status = answer.status_code
    if status >= 500 or status in (408, 425, 429):
        raise _Passing(f"it answers {status}", answer.headers.get("Retry-After", ""))
    if status in (401, 403, 407):
        raise ForecastingError(f"{shown} answers {status}. Check the credentials in 'headers' or the connection.")
    if status >= 300:
        raise DataRefused(f"{shown} answers {status}. Check the address.")
    with path.open("wb") as file:
        for chunk in answer.iter_content(1 << 20):
            file.write(chunk)
            if file.tell() > MAX_BYTES:
                raise DataRefused(f"{shown} sends more than {MAX_BYTES >> 30} GiB. Deliver it as files on S3.")


def _attempt(url: str, headers: dict[str, str], login: tuple[str, str] | None, shown: str, path: Path) -> None:
    try:
        with (
            _Session(headers) as session,
            session.get(url, headers=headers, auth=login, timeout=TIMEOUTS, stream=True) as answer,
        ):
            _save(answer, shown, path)
    except ValueError as error:
        raise UsageError(f"The address or a header of {shown} is malformed ({type(error).__name__}).") from None
    except requests.RequestException as error:
        raise _Passing(type(error).__name__) from None


def _download(url: str, headers: dict[str, str], login: tuple[str, str] | None, shown: str, path: Path) -> None:
    for pause in (*PAUSES, None):
        try:
            return _attempt(url, headers, login, shown, path)
        except _Passing as fault:
            if pause is None:
                raise Unavailable(f"Cannot pull {shown} ({fault}). Try again when it is back.") from None
            log.info("Cannot pull %s (%s); trying again", shown, fault)
            time.sleep(max(pause, fault.pause))
    return None


def web_item(uri: str, connection: Connection | None, headers: dict[str, str], shown: str) -> Item:
    """The answer at `uri`, which may be relative to the connection's address."""
    url, login = uri, None
    if connection:
        if "://" not in uri:
            base, mark, query = connection.url.partition("?")
            url = f"{base.rstrip('/')}/{uri.lstrip('/')}" if uri else base
            url += f"{'&' if query and '?' in url else mark}{query}"
        if connection.login:
            login = (connection.login, connection.password)
        if connection.extra_is_headers:
            extra = connection.extra.items()
            headers = {name: str(value) for name, value in extra if name not in _NOT_HEADERS} | headers
    try:
        scheme = urlsplit(url).scheme
    except ValueError:
        raise UsageError(f"The address of {shown} is malformed.") from None
    if scheme not in ("http", "https"):
        raise UsageError(f"{shown} is not an HTTP connection. Add a 'query' for a database, or an s3:// 'uri'.")
    return Item(shown, partial(_download, url, headers, login, shown))
