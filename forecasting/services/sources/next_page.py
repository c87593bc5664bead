"""How an API says that its answer goes on, and where."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from forecasting.errors import DataRefused
from forecasting.ingest.values.times import are_times
from forecasting.services.sources.paging import (
    NEXT_LINK,
    NEXT_PARAMETER,
    OTHER_PAGING,
    SAYS_MORE,
    THIS_PAGE,
    count_rows,
    fields_of,
    letters,
)

_LAST_PAGE = ("totalpages", "pagecount", "lastpage", "pages")
_OFFSET = {"offset": "offset", "skip": "skip", "startat": "startAt"}
"""Fields that give the place of a page's first row, and the parameter that asks for one."""
_PAGE_SIZE = ("limit", "perpage", "pagesize", "maxresults")
_ALL_ROWS = re.compile(r"total(count|results|elements|records|rows|items|size|hits)|odatacount")
_USUAL_PAGE_SIZES = (50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000)
"""A `total` may be any sum. It is taken to count rows only where the answer is as long as a page."""
_TOKEN = re.compile(r"(?=.*([0-9=_]|[a-z][A-Z]))(?=.*[A-Za-z])\S{4,}")
"""Unlike a word or a number, it mixes letters with digits, signs or capitals."""
_LOOKS_LIKE_LINK = re.compile(r"^(https?://|\.{0,2}/)|\?|^[\w-]+(/[\w-]+)*(/|/\d+|\.[a-z]{3,5})$", re.IGNORECASE)


class Progress(NamedTuple):
    """What has been read, up to and with the present page."""

    pages: int
    rows: int


def with_parameters(url: str, parameters: dict[str, str]) -> str:
    address = urlsplit(url)
    kept = [pair for pair in parse_qsl(address.query, keep_blank_values=True) if pair[0] not in parameters]
    return address._replace(query=urlencode([*kept, *parameters.items()])).geturl() if parameters else url


def _as_link(value: Any) -> str | None:
    if isinstance(value, dict):
        return next((value[key] for key in ("href", "url", "uri", "link") if isinstance(value.get(key), str)), None)
    return value if isinstance(value, str) and _LOOKS_LIKE_LINK.search(value) and not _is_time(value) else None


def _is_time(text: str) -> bool:
    return not text.isdecimal() and bool(are_times([text])[0])


def _is_token(value: Any) -> bool:
    if isinstance(value, dict):
        return any(
            letters(key) in (*_OFFSET, "page", "cursor", "after") or _is_token(one) for key, one in value.items()
        )
    return isinstance(value, str) and bool(_TOKEN.fullmatch(value)) and not _is_time(value)


def _parameter_for(key: str) -> str:
    """`nextPageToken` is sent back as `pageToken`, and `next_cursor` as `cursor`."""
    name = re.sub(r"(?i)^[^a-z]*next[^a-z]*", "", key)
    # Under the name `token`, it would take the place of a login.
    return key if name.lower() == "token" else name[0].lower() + name[1:]


def _more_than_given(shown: str, sign: str) -> DataRefused:
    return DataRefused(
        f"{shown} has more pages, as its '{sign}' says, but gives no link to the next. "
        "Ask for all rows at once, with a larger page size in the address, or export them to files."
    )


def next_in_json(document: Any, url: str, shown: str, progress: Progress, total_header: str = "") -> str | None:
    """The address of the page after the one at `url`; None after the last. Refuses if there is one but no way to it."""
    present = [(key, letters(key), value) for key, value in fields_of(document) if not isinstance(value, list)]
    if any(name.startswith("has") and SAYS_MORE.fullmatch(name) and value is False for _, name, value in present):
        return None
    fields = [(key, name, value) for key, name, value in present if value and value not in (-1, "0")]  # No page.
    for _, name, value in fields:
        if NEXT_LINK.fullmatch(name) and (link := _as_link(value)):
            return urljoin(url, link)
    for key, name, value in fields:
        if (NEXT_PARAMETER.fullmatch(name) and type(value) in (str, int)) or (name == "offset" and _is_token(value)):
            return with_parameters(url, {_parameter_for(key): str(value)})
    if not (rows := count_rows(document)):
        return None

    numbers = {name: int(value) for _, name, value in present if re.fullmatch(r"[0-9]{1,18}", str(value))}
    last = next((numbers[name] for name in _LAST_PAGE if name in numbers), None)
    this = next((numbers[name] for name in (*THIS_PAGE, *(["number"] if last else [])) if name in numbers), None)
    if this is not None and (numbers.get("next") == this + 1 or max(this, progress.pages) < (last or 0)):
        return with_parameters(url, {"page": str(this + 1)})
    is_paged = this is not None or any(OTHER_PAGING.fullmatch(name) or name in _PAGE_SIZE for _, name, _ in present)
    for key, name, value in fields:
        if (NEXT_LINK.fullmatch(name) or SAYS_MORE.fullmatch(name)) and (
            type(value) is not dict or any(value.values())
        ):
            # A plain `next` may well be the time of the next update.
            leads_on = is_paged or _is_token(value) or value in (progress.pages + 1, progress.rows, progress.rows + 1)
            if name != "next" or leads_on or value is True:
                raise _more_than_given(shown, key)
    if last is not None or any(value is None and name.startswith("next") for _, name, value in present):
        return None  # It has said that this page is the last.
    if total_header.isdecimal():
        numbers["totalcount"] = int(total_header)
    return _by_count(url, progress, rows, this, numbers)


def _by_count(url: str, progress: Progress, rows: int, page: int | None, numbers: dict[str, int]) -> str | None:
    """The page after one of `rows` rows, if the `numbers` beside them only say how many there are in all."""
    query = {key: int(value) for key, value in parse_qsl(urlsplit(url).query) if value.isdecimal()}
    asked = [key for key in query if letters(key) in _OFFSET]
    answered = [key for name, key in _OFFSET.items() if numbers.get(name) == 0]
    offset = next(iter(asked + answered), None)
    sizes = [value for key, value in (*query.items(), *numbers.items()) if letters(key) in _PAGE_SIZE]
    looks_cut = offset or rows in (*sizes, *_USUAL_PAGE_SIZES)
    totals = [value for name, value in numbers.items() if _ALL_ROWS.fullmatch(name) or (name == "total" and looks_cut)]
    given = max(progress.rows, query.get(offset or "", 0) + rows)
    if not totals or totals[0] <= given:
        return None
    if (page := query.get("page", page)) is not None:
        return with_parameters(url, {"page": str(page + 1)})
    if progress.pages > 1 and not asked:
        return None  # Its links have come to their end.
    return with_parameters(url, {offset or "offset": str(given)})
