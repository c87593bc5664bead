"""Keeps a secret that a server repeats in its answer out of the store and of every message."""

import base64
import html
import json
import mmap
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

from forecasting.config.secret_names import names_a_secret
from forecasting.errors import DataRefused

_LONGEST_COMPLAINT = 1024
"""In bytes. A longer answer is taken for data."""
_COMPLAINT = re.compile(
    rb"\b(invalid|not valid|unauthori[sz]ed|denied|expired|forbidden|rejected|revoked|wrong|incorrect|bad)\b"
    rb'|\bunknown (token|key|user)|\berror("\s*:\s*["{]|: )',
    re.IGNORECASE,
)
_UNLIKE_DATA = re.compile(r".{12,}|(?=.*[A-Za-z])(?=.*[^A-Za-z]).{6,}", re.DOTALL)
"""Long, or letters mixed with other signs. Blanking a password such as `1234` or `north` could change the data."""
_SHORTEST_SECRET = 4
_BINARY_STARTS = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
"""Parquet, zip, gzip and old Excel files, which blanking would damage."""


def _spellings(secrets: Iterable[str]) -> list[bytes]:
    """Each secret as it is, and as URLs, JSON and HTML write it. The longest come first, since one may hold another."""
    spellings = set()
    for secret in secrets:
        in_json = json.dumps(secret)[1:-1]
        in_urls = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
        in_urls |= {re.sub("%..", lambda escape: escape[0].lower(), spelling) for spelling in in_urls}
        spellings |= {secret, in_json, in_json.replace("/", r"\/"), html.escape(secret), *in_urls}
    return sorted((spelling.encode() for spelling in spellings), key=len, reverse=True)


def _parts_of_header(value: str) -> set[str]:
    """A header's value, the token after `Bearer`, each cookie, and the password inside a basic login."""
    scheme, _, token = value.partition(" ")
    parts = {value, token, *re.findall(r"=([^;=]+)", value)}
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            parts.add(password or user)
    return parts


class SentSecrets(NamedTuple):
    """What a request told the server, in every spelling that an answer might use."""

    certain: list[bytes]
    """Passwords, and values under a name such as `token`. They are blanked wherever they come back."""
    possible: list[bytes]
    """Also any other variable's value. That may be a region or an account, which the data holds too."""

    @classmethod
    def of(
        cls, url: str, headers: Mapping[str, str], login: tuple[str, str] | None, variables: Mapping[str, str]
    ) -> Self:
        address = urlsplit(url)
        parameters = parse_qsl(address.query)
        certain = {value for name, value in (*parameters, *variables.items()) if names_a_secret(name)}
        for value in (value for name, value in headers.items() if names_a_secret(name)):
            certain |= _parts_of_header(value)
        if login:
            certain |= _parts_of_header(f"Basic {base64.b64encode(':'.join(login).encode()).decode()}")
        parts_of_url = (*address.path.split("/"), *(value for _, value in parameters))
        possible = {*certain, *variables.values()}
        possible |= {part for part in parts_of_url if any(part in value for value in variables.values())}
        return cls(
            certain=_spellings(filter(_UNLIKE_DATA.fullmatch, certain)),
            possible=_spellings(secret for secret in possible if len(secret) >= _SHORTEST_SECRET),
        )

    def refuse_complaint(self, answer: Path, shown: str) -> None:
        """Refuse a short answer such as `Invalid token: …`, without quoting it."""
        if answer.stat().st_size > _LONGEST_COMPLAINT:
            return
        text = answer.read_bytes()
        if _COMPLAINT.search(text) and any(secret in text for secret in self.possible):
            raise DataRefused(
                f"{shown} answers with an error message instead of data. The message repeats a secret, so it is "
                "neither shown nor kept. Check the credentials."
            )

    def blank(self, answer: Path) -> None:
        """Overwrite the secrets in a text file with asterisks. Some APIs repeat the request beside good data."""
        if not (self.certain and answer.stat().st_size):
            return
        with answer.open("r+b") as file, mmap.mmap(file.fileno(), 0) as text:
            if text[:4].startswith(_BINARY_STARTS):
                return
            for secret in self.certain:
                end = 0
                while (start := text.find(secret, end)) >= 0:
                    end = start + len(secret)
                    text[start:end] = b"*" * len(secret)
