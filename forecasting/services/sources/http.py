"""An HTTP address with all its pages. No text from `requests` is passed on: it quotes the URL and the headers."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

import requests
import tenacity

from forecasting.checksums import checksum
from forecasting.config.secret_names import names_a_secret
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, ForecastingError, Unavailable, UsageError
from forecasting.services.credentials import Connection, expand, variables_in
from forecasting.services.sources import paging
from forecasting.services.sources.echoes import SentSecrets
from forecasting.services.sources.item import Item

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
MAX_PAGES = 5_000
EMPTY_PAGES = 10
"""This many in a row are the end: some APIs, such as CKAN, link to a next page for ever."""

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
"""Extras of an Airflow connection that are settings of its HTTP hook."""


class _Feed(NamedTuple):
    """An address, and what is sent to it."""

    url: str
    headers: dict[str, str]
    login: tuple[str, str] | None
    secrets: SentSecrets
    shown: str
    """Its name in messages."""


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


def _attempt(session: _Session, page: _Feed, path: Path, room: int) -> requests.Response:
    try:
        with session.get(page.url, headers=page.headers, auth=page.login, timeout=TIMEOUTS, stream=True) as answer:
            _save(answer, page.shown, path, room)
    except ValueError as error:
        raise UsageError(f"The address or a header of {page.shown} is malformed ({type(error).__name__}).") from None
    except requests.RequestException as error:
        raise _TransientFault(type(error).__name__) from None
    return answer


def _download_page(session: _Session, page: _Feed, path: Path, room: int) -> requests.Response:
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


def _next_url(session: _Session, feed: _Feed, answer: requests.Response, page: Path) -> str | None:
    """The address of the page after `answer`. It is on the feed's own server, since the credentials go with it."""
    try:
        links = (link["url"] for link in answer.links.values() if "next" in link.get("rel", "").lower().split())
        url = next((urljoin(answer.url, link) for link in links), None)
        if not (url := url or paging.next_in_json(page, answer.url, feed.shown)):
            return None
        first, following = urlsplit(feed.url), urlsplit(url)
        if (first.scheme, following.scheme, following.port) == ("https", "http", None):
            url = following._replace(scheme="https").geturl()  # A server behind a proxy does not know of its TLS.
        elsewhere = session.should_strip_auth(feed.url, url)
    except ValueError:
        raise DataRefused(f"{feed.shown} has more pages, but its link to the next is malformed.") from None
    if elsewhere:
        raise DataRefused(
            f"{feed.shown} has more pages, but the next is on another host or port, which is not followed. "
            "Give the source the address that its links use."
        )
    given = dict(parse_qsl(following.query))
    keys = {name: value for name, value in parse_qsl(first.query) if names_a_secret(name) and name not in given}
    return paging.with_parameters(url, keys)


def _download(feed: _Feed, records: str | None, path: Path) -> None:
    """Write all pages to `path`, as one file."""
    pages: list[Path] = []
    visited, contents, room = set(), set(), MAX_BYTES
    url, last_with_rows = feed.url, 0
    with _Session(feed.headers) as session, TemporaryDirectory(dir=path.parent) as scratch:
        for number in range(1, MAX_PAGES + 1):
            page, shown = Path(scratch, str(number)), feed.shown if number == 1 else f"page {number} of {feed.shown}"
            answer = _download_page(session, feed._replace(url=url, shown=shown), page, room)
            feed.secrets.refuse_complaint(page, shown)
            visited.add(url)
            following = _next_url(session, feed, answer, page)
            feed.secrets.blank(page)
            if number == 1 and following is None:
                page.replace(path)
                return
            room -= page.stat().st_size
            if paging.is_empty(page, records, shown):
                # A feed that goes on growing ends in an empty page that links to itself.
                if following == url or number - last_with_rows == EMPTY_PAGES:
                    following = None
            else:
                contents.add(checksum(page))
                pages.append(page)
                last_with_rows = number
            if following in visited or len(contents) < len(pages):
                raise DataRefused(f"The pages of {feed.shown} go round in a loop at page {number}. Check the address.")
            if following is None:
                paging.join_pages(pages, path)
                return
            url = following
    raise DataRefused(f"{feed.shown} has more than {MAX_PAGES:,} pages. Ask for larger pages, or for fewer rows.")


def web_item(source: Source, connection: Connection | None, shown: str) -> Item:
    """The answer at the source's `uri`, which may be relative to the connection's address."""
    uri, headers = expand(source.uri or ""), {name: expand(value) for name, value in source.headers.items()}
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
        address = urlsplit(url)
    except ValueError:
        raise UsageError(f"The address of {shown} is malformed.") from None
    if address.scheme not in ("http", "https"):
        raise UsageError(f"{shown} is not an HTTP connection. Add a 'query' for a database, or an s3:// 'uri'.")
    if address.username:  # Links to later pages come without it.
        login = login or (unquote(address.username), unquote(address.password or ""))
    variables = variables_in(source.uri or "", *source.headers.values())
    feed = _Feed(url, headers, login, SentSecrets.of(url, headers, login, variables), shown)
    return Item(shown, partial(_download, feed, source.records))
