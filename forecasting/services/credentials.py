"""Secrets from the environment or from Airflow connections, and addresses that are safe to show."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from forecasting.errors import UsageError

_WEB = ("http", "https")
_SLACK = "hooks.slack.com/services"
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def expand(text: str) -> str:
    """`text` with each ${VARIABLE} replaced by its value. The result may be a secret."""

    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1], "").strip()):
            raise UsageError(f"The pipeline file needs the environment variable {match[1]}. Set it.")
        return found

    return _VARIABLE.sub(value, text)


def variables_in(*texts: str) -> dict[str, str]:
    """The value of each ${VARIABLE} in `texts`, by its name."""
    return {match[1]: expand(match[0]) for text in texts for match in _VARIABLE.finditer(text)}


def public_address(uri: str) -> str:
    """An address as the pipeline file has it, less the places of a URL where secrets go: login and query."""
    scheme, separator, rest = uri.partition("://")
    if not separator or scheme == "s3":
        return uri
    # A colon with no port after it starts a password, which may hold a bare slash.
    place = re.sub(r"^[^/?]*@|^[^/?]*:(?!\d+[/?])[^@]*@", "", rest)
    return f"{scheme}://{place.partition('?')[0]}"


@dataclass(frozen=True, repr=False)
class Connection:
    """The fields of an Airflow connection."""

    kind: str = ""
    host: str = ""
    port: int | None = None
    login: str = ""
    password: str = ""
    schema: str = ""
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def extra_is_headers(self) -> bool:
        """Airflow keeps an HTTP connection's protocol in `schema`, and headers in `extra`.

        A plain URL, given as a connection, has its path and its query there.
        """
        return self.kind in (*_WEB, "", "generic") and self.schema in (*_WEB, "")

    @property
    def url(self) -> str:
        """The whole address of a web server, with the login."""
        if self.kind == "slackwebhook":  # Its password is the address, or the end of it.
            start = self.host if "://" in self.host else f"{self.schema or 'https'}://{self.host or _SLACK}"
            return self.password if "://" in self.password else f"{start.rstrip('/')}/{self.password.lstrip('/')}"
        protocol, _, place = self.host.rpartition("://")
        host, slash, path = place.partition("/")
        login = f"{quote(self.login, safe='')}:{quote(self.password, safe='')}@" if self.login else ""
        address = f"{login}{host}{f':{self.port}' if self.port else ''}{slash}{path}"
        if self.extra_is_headers:
            return f"{protocol or self.schema or ('https' if self.kind == 'https' else 'http')}://{address}"
        query = f"?{urlencode(self.extra)}" if self.extra else ""
        return f"{protocol or self.kind}://{address}/{self.schema}{query}"


def _from_fields(fields: dict[str, Any]) -> Connection:
    extra = fields.get("extra") or {}
    return Connection(
        kind=fields.get("conn_type") or "",
        port=fields.get("port"),
        extra=json.loads(extra) if isinstance(extra, str) else extra,
        **{name: str(fields.get(name) or "") for name in ("host", "login", "password", "schema")},
    )


def _decoded(value: str) -> Any:
    """Airflow reads objects and flags in a URI's query as JSON."""
    with suppress(ValueError):
        if isinstance(found := json.loads(value), dict | bool):
            return found
    return value


def _from_uri(uri: str) -> Connection:
    kind, rest = uri.split("://", 1)
    protocol = re.match(r"https?://", rest)
    parts = urlsplit(rest if protocol else f"//{rest}")
    # Unlike `hostname`, this keeps the letter case, which matters in a host that holds an encoded path.
    host = unquote(re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]))
    extra: dict[str, Any] = dict(parse_qsl(parts.query))
    schema = parts.path.removeprefix("/")
    if kind not in _WEB:  # A web address keeps its path and query as they are written.
        schema, extra = unquote(schema), {name: _decoded(value) for name, value in extra.items()}
    nested = extra.get("__extra__", extra)
    return Connection(
        kind=kind,
        host=f"{protocol[0]}{host}" if protocol else host,
        port=parts.port,
        login=unquote(parts.username or ""),
        password=unquote(parts.password or ""),
        schema=schema,
        extra=json.loads(nested) if isinstance(nested, str) else nested,
    )


def find_connection(connection_id: str) -> Connection:
    """The connection in AIRFLOW_CONN_<ID>, or else, inside a task, the one that Airflow holds."""
    variable = f"AIRFLOW_CONN_{connection_id.upper()}"
    if text := os.environ.get(variable, "").strip():
        try:
            return _from_fields(json.loads(text)) if text.startswith("{") else _from_uri(text)
        except ValueError:
            raise UsageError(
                f"{variable} is neither a URI nor JSON. In a URI, percent-encode the login and the password."
            ) from None
    # The command line never imports Airflow, which would take over logging and write to AIRFLOW_HOME.
    if "airflow.sdk" in sys.modules:
        from airflow import sdk
        from airflow.sdk.exceptions import AirflowNotFoundException

        try:
            found = sdk.Connection.get(connection_id)
        except AirflowNotFoundException:
            pass
        else:
            names = ("conn_type", "host", "port", "login", "password", "schema", "extra")
            return _from_fields({name: getattr(found, name) for name in names})
    raise UsageError(f"There is no connection '{connection_id}'. Add it in Airflow, or set {variable}.")


def connection_url(connection_id: str) -> str:
    """The address that a connection holds. It is a secret."""
    return find_connection(connection_id).url
