"""The pages of an API: what in them is rows and what is paging, and how they become one file."""

import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from forecasting.errors import DataRefused
from forecasting.ingest.formats.opening import MAX_DOCUMENT

# Keys are compared by their letters alone, so `next_page`, `nextPage` and `next-page` are one.
NEXT_LINK = re.compile(r"(odata)?next(page|records)?(url|uri|link|href|path)?")
NEXT_PARAMETER = re.compile(r"next(page|offset|cursor|(page|continuation)?token)")
SAYS_MORE = re.compile(r"has(more|next)(pages?|results|items)?|next(page)?(key|marker|id|start)|exceededtransferlimit")
THIS_PAGE = ("page", "currentpage", "pagenumber")
OTHER_PAGING = re.compile(r"(odata)?prev(ious)?(page)?(url|uri|link|cursor)?|links|paging|pagination|offset|cursor")
_MAY_BE_PAGED = re.compile(
    rb'next|has[_-]?more|pages"|page_?count|last_?page|exceeded|total|count"|offset"', re.IGNORECASE
)


def letters(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())


def read_json(page: Path, only_if_paged: bool = False) -> Any:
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


def fields_of(document: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values around the rows, at any depth. A list of links counts as a mapping from their `rel`."""
    for key, value in document.items() if isinstance(document, dict) else ():
        yield key, value
        if letters(key) in ("links", "link") and isinstance(value, list):
            links = (link for link in value if isinstance(link, dict))
            yield from ((str(link.get("rel") or link.get("relation")), link) for link in links)
        yield from fields_of(value)


def _lists(document: Any) -> dict[str, list[Any]]:
    """The lists that may hold rows, by key."""
    if isinstance(document, list):
        return {"": document}
    lists = {key: value for key, value in fields_of(document) if isinstance(value, list)}
    return {key: value for key, value in lists.items() if letters(key) not in ("links", "errors")}


def _has_rows(document: Any, records: str | None = None) -> bool:
    """Rows are a list of objects, or a list for each column."""
    lists = _lists(document)
    if records and (named := lists.get(records.rpartition(".")[2])) is not None:
        return bool(named)
    return any(rows and isinstance(rows[0], dict) for rows in lists.values()) or (bool(lists) and all(lists.values()))


def count_rows(document: Any) -> int:
    """The length of the longest list, if the page has rows."""
    return max(map(len, _lists(document).values())) if _has_rows(document) else 0


def is_empty(page: Path, records: str | None, shown: str) -> bool:
    """Whether a page has no rows. JSON without even an empty list, such as `{"error": "quota"}`, is refused."""
    document = read_json(page)
    if document is not None and not _lists(document):
        raise DataRefused(f"There is no list of rows in {shown}, so the data is not whole. Try again.")
    return not page.stat().st_size or (document is not None and not _has_rows(document, records))


def _without_paging(document: Any) -> Any:
    """Values beside the rows become columns, and a page's number or link must not."""
    if not isinstance(document, dict):
        return document
    kept = {}
    for key, value in document.items():
        name = letters(key)
        patterns = (NEXT_LINK, NEXT_PARAMETER, SAYS_MORE, OTHER_PAGING)
        is_paging = any(pattern.fullmatch(name) for pattern in patterns) or (name in THIS_PAGE and type(value) is int)
        if not is_paging or (isinstance(value, list) and name != "links"):
            kept[key] = _without_paging(value)
    return kept


def join_pages(pages: Sequence[Path], path: Path) -> None:
    """JSON pages become documents in a row, and others a zip archive. The same pages give the same bytes."""
    with path.open("w") as joined:
        for page in pages:
            if (document := read_json(page)) is None:
                break
            joined.write(json.dumps(_without_paging(document)) + "\n")
        else:
            return
    with zipfile.ZipFile(path, "w") as archive:
        for number, page in enumerate(pages, 1):
            member = zipfile.ZipInfo(f"page-{number:05}")
            with page.open("rb") as content, archive.open(member, "w", force_zip64=True) as packed:
                shutil.copyfileobj(content, packed)
