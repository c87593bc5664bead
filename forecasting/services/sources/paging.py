"""How an API says that its answer goes on, and how its pages become one file."""

import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from forecasting.errors import DataRefused
from forecasting.ingest.formats.opening import MAX_DOCUMENT

# Keys are compared by their letters alone, so `next_page`, `nextPage` and `next-page` are one.
_NEXT_LINK = re.compile(r"(odata)?next(page|records)?(url|uri|link|href|path)?")
_NEXT_PARAMETER = re.compile(r"next(page|offset|cursor|(page|continuation)?token)")
_SAYS_MORE = re.compile(r"has(more|next)(pages?|results|items)?|next(page)?(key|marker|id|start)|exceededtransferlimit")
_LAST_PAGE = ("pages", "totalpages", "pagecount", "lastpage")
_THIS_PAGE = ("page", "currentpage", "pagenumber")
_OTHER_PAGING = re.compile(r"(odata)?prev(ious)?(page)?(url|uri|link|cursor)?|links|paging|pagination|offset|cursor")
_MAY_BE_PAGED = re.compile(rb'next|has[_-]?more|pages"|page_?count|last_?page|exceeded', re.IGNORECASE)
_LOOKS_LIKE_LINK = re.compile(r"^(https?://|\.{0,2}/)|\?|^[\w-]+(/[\w-]+)*(/|/\d+|\.[a-z]{3,5})$", re.IGNORECASE)


def _letters(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())


def _document(page: Path, only_if_paged: bool = False) -> Any:
    """The page's JSON; None if it is anything else."""
    with page.open("rb") as file:
        start = file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n")
    if not start.startswith((b"{", b"[")) or page.stat().st_size > MAX_DOCUMENT:
        return None
    text = page.read_bytes()
    if only_if_paged and not _MAY_BE_PAGED.search(text):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _fields(document: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values around the rows, at any depth. A list of links counts as a mapping from their `rel`."""
    for key, value in document.items() if isinstance(document, dict) else ():
        yield key, value
        if _letters(key) in ("links", "link") and isinstance(value, list):
            links = (link for link in value if isinstance(link, dict))
            yield from ((str(link.get("rel") or link.get("relation")), link) for link in links)
        yield from _fields(value)


def _lists(document: Any) -> dict[str, list[Any]]:
    """The lists that may hold rows, by key."""
    if isinstance(document, list):
        return {"": document}
    lists = {key: value for key, value in _fields(document) if isinstance(value, list)}
    return {key: value for key, value in lists.items() if _letters(key) not in ("links", "errors")}


def _has_rows(document: Any, records: str | None = None) -> bool:
    """Rows are a list of objects, or a list for each column."""
    lists = _lists(document)
    if records and (named := lists.get(records.rpartition(".")[2])) is not None:
        return bool(named)
    return any(rows and isinstance(rows[0], dict) for rows in lists.values()) or (bool(lists) and all(lists.values()))


def is_empty(page: Path, records: str | None, shown: str) -> bool:
    """Whether a page has no rows. JSON without even an empty list, such as `{"error": "quota"}`, is refused."""
    document = _document(page)
    if document is not None and not _lists(document):
        raise DataRefused(f"There is no list of rows in {shown}, so the data is not whole. Try again.")
    return not page.stat().st_size or (document is not None and not _has_rows(document, records))


def with_parameters(url: str, parameters: dict[str, str]) -> str:
    address = urlsplit(url)
    kept = [pair for pair in parse_qsl(address.query, keep_blank_values=True) if pair[0] not in parameters]
    return address._replace(query=urlencode([*kept, *parameters.items()])).geturl() if parameters else url


def _as_link(value: Any) -> str | None:
    if isinstance(value, dict):
        return next((value[key] for key in ("href", "url", "uri", "link") if isinstance(value.get(key), str)), None)
    return value if isinstance(value, str) and _LOOKS_LIKE_LINK.search(value) else None


def _parameter_for(key: str) -> str:
    """`nextPageToken` is sent back as `pageToken`, and `next_cursor` as `cursor`."""
    name = re.sub(r"(?i)^[^a-z]*next[^a-z]*", "", key)
    # Under the name `token`, it would take the place of a login.
    return key if name.lower() == "token" else name[0].lower() + name[1:]


def next_in_json(page: Path, url: str, shown: str) -> str | None:
    """The address of the page after the one at `url`; None after the last. Refuses if there is one but no way to it."""
    document = _document(page, only_if_paged=True)
    fields = [(key, _letters(key), value) for key, value in _fields(document) if not isinstance(value, list)]
    if any(name.startswith("has") and _SAYS_MORE.fullmatch(name) and value is False for _, name, value in fields):
        return None
    fields = [(key, name, value) for key, name, value in fields if value and value != -1]  # Either means no page.
    for _, name, value in fields:
        if _NEXT_LINK.fullmatch(name) and (link := _as_link(value)):
            return urljoin(url, link)
    for key, name, value in fields:
        if _NEXT_PARAMETER.fullmatch(name) and type(value) in (str, int):
            return with_parameters(url, {_parameter_for(key): str(value)})
    numbers = {name: value for _, name, value in fields if type(value) is int}
    this, last = (next((numbers[name] for name in names if name in numbers), 0) for names in (_THIS_PAGE, _LAST_PAGE))
    if 0 < this < last and _has_rows(document):
        return with_parameters(url, {"page": str(this + 1)})
    for key, name, value in fields:
        says_more = _NEXT_LINK.fullmatch(name) or _SAYS_MORE.fullmatch(name)
        if says_more and _has_rows(document) and (not isinstance(value, dict) or any(value.values())):
            raise DataRefused(
                f"{shown} has more pages, as its '{key}' says, but gives no link to the next. "
                "Ask for all rows at once, with a larger page size in the address, or export them to files."
            )
    return None


def _without_paging(document: Any) -> Any:
    """Values beside the rows become columns, and a page's number or link must not."""
    if not isinstance(document, dict):
        return document
    kept = {}
    for key, value in document.items():
        name = _letters(key)
        patterns = (_NEXT_LINK, _NEXT_PARAMETER, _SAYS_MORE, _OTHER_PAGING)
        is_paging = any(pattern.fullmatch(name) for pattern in patterns) or (name in _THIS_PAGE and type(value) is int)
        if not is_paging or (isinstance(value, list) and name != "links"):
            kept[key] = _without_paging(value)
    return kept


def join_pages(pages: Sequence[Path], path: Path) -> None:
    """JSON pages become documents in a row, and others a zip archive. The same pages give the same bytes."""
    with path.open("w") as joined:
        for page in pages:
            if (document := _document(page)) is None:
                break
            joined.write(json.dumps(_without_paging(document)) + "\n")
        else:
            return
    with zipfile.ZipFile(path, "w") as archive:
        for number, page in enumerate(pages, 1):
            member = zipfile.ZipInfo(f"page-{number:05}")
            with page.open("rb") as content, archive.open(member, "w", force_zip64=True) as packed:
                shutil.copyfileobj(content, packed)
