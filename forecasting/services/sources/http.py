"""An HTTP address with all its pages."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

import requests

from forecasting.checksums import checksum
from forecasting.config.secret_names import names_a_secret
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, UsageError
from forecasting.services.credentials import Connection, expand, variables_in
from forecasting.services.sources import paging, web_request
from forecasting.services.sources.echoes import SentSecrets
from forecasting.services.sources.item import Item
from forecasting.services.sources.next_page import Progress, next_in_json, with_parameters
from forecasting.services.sources.web_request import Address, PrivateSession, download_page

MAX_PAGES = 5_000
EMPTY_PAGES = 10
"""This many in a row are the end: some APIs, such as CKAN, link to a next page for ever."""
_TOTAL_HEADER = "X-Total-Count"

_NOT_HEADERS = (
    "timeout",
    "proxy",
    "proxies",
    "stream",
    "verify",
    "verify_ssl",
    "cert",
    "allow_redirects",
    "max_redirects",
    "check_response",
    "srv_lookup",
    "trust_env",
)
"""Extras of an Airflow connection that are settings of its HTTP hook."""


def _next_url(
    session: PrivateSession, feed: Address, answer: requests.Response, document: Any, progress: Progress
) -> str | None:
    """The address of the page after `answer`. It is on the feed's own server, since the credentials go with it."""
    try:
        links = (link["url"] for link in answer.links.values() if "next" in link.get("rel", "").lower().split())
        url = next((urljoin(answer.url, link) for link in links), None)
        # With a Link header, the lack of a next link is the end.
        total = "" if answer.links else answer.headers.get(_TOTAL_HEADER, "")
        if not (url := url or next_in_json(document, answer.url, feed.shown, progress, total)):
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
    return with_parameters(url, keys)


def _download(feed: Address, records: str | None, path: Path) -> None:
    """Write all pages to `path`, as one file."""
    pages: list[Path] = []
    visited, contents, room = set(), set(), web_request.MAX_BYTES
    url, last_with_rows, rows = feed.url, 0, 0
    with PrivateSession(feed.headers) as session, TemporaryDirectory(dir=path.parent) as scratch:
        for number in range(1, MAX_PAGES + 1):
            page, shown = Path(scratch, str(number)), feed.shown if number == 1 else f"page {number} of {feed.shown}"
            answer = download_page(session, feed._replace(url=url, shown=shown), page, room)
            feed.secrets.refuse_complaint(page, shown)
            visited.add(url)
            document = paging.read_json(page, only_if_paged=number == 1 and _TOTAL_HEADER not in answer.headers)
            rows += paging.count_rows(document)
            following = _next_url(session, feed, answer, document, Progress(number, rows))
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
                raise DataRefused(
                    f"{feed.shown} says that it has more rows, but its pages go round in a loop at page {number}. "
                    "Check the address, or ask for all rows at once with a larger page size."
                )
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
    feed = Address(url, headers, login, SentSecrets.of(url, headers, login, variables), shown)
    return Item(shown, partial(_download, feed, source.records))
