"""An Airflow connection as SQLAlchemy needs it. Its fields mean what they do to Airflow's provider of that kind."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from forecasting.errors import UsageError
from forecasting.services.credentials import Connection

_MYSQL_DRIVERS = {"mysql-connector-python": "mysql+mysqlconnector", "pymysql": "mysql+pymysql"}
_FOR_HOOKS = ("client", "cursor", "iam", "redshift", "sqlalchemy_scheme", "sqlalchemy_query")
"""Extras that Airflow's hooks keep to themselves. A driver would refuse them."""
_FETCHED_LOGINS = ("iam", "azure_conn_id", "refresh_token", "grant_type")
"""Extras that have a hook fetch a token to log in with."""

_SNOWFLAKE_PARAMETERS = ("warehouse", "role", "authenticator")
_SNOWFLAKE_ARGUMENTS = (
    *("session_parameters", "insecure_mode", "ocsp_fail_open"),
    *("token", "token_file_path", "workload_identity_provider"),
    *("proxy_host", "proxy_port", "proxy_user", "proxy_password"),
)


class DatabaseLogin(NamedTuple):
    url: sa.URL
    arguments: dict[str, Any]
    """What the driver needs, and a URL cannot hold."""


def _as_query(extra: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in extra.items() if value not in (None, "")}


def _sqlite(connection: Connection) -> sa.URL:
    """The path is the host. In a URI, it goes on in the place of the schema."""
    path = f"{connection.host}/{connection.schema}" if connection.schema else connection.host
    if not path:
        raise UsageError("The SQLite connection names no file. Put its path in the field 'host'.")
    return sa.URL.create("sqlite", database=path.replace("//", "/"), query=_as_query(connection.extra))


def _private_key(extra: dict[str, Any], passphrase: str) -> bytes:
    """In the form that Snowflake's driver takes. Airflow holds a PEM file's path, its text, or that text in base64."""
    from cryptography.hazmat.primitives import serialization

    try:
        text = extra.get("private_key_content") or Path(extra["private_key_file"]).read_text()
        pem = text.encode() if "-----BEGIN" in text else base64.b64decode(text)
        key = serialization.load_pem_private_key(pem, passphrase.strip().encode() or None)
    except OSError as error:
        raise UsageError(f"The Snowflake connection's private_key_file cannot be read: {error.strerror}.") from None
    except (TypeError, ValueError):
        raise UsageError(
            "The Snowflake connection's private key cannot be opened. It must be in PEM form, and the password must "
            "be its passphrase, or empty if it has none."
        ) from None
    return key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _snowflake(connection: Connection) -> DatabaseLogin:
    """The account and the database are extras, and the field `schema` is a schema within that database.

    A URL of SQLAlchemy's, given as a connection, has the account as its host, and both names in `schema`.
    """
    extra = {name.removeprefix("extra__snowflake__"): v for name, v in connection.extra.items() if v not in (None, "")}
    account = ".".join(extra[name] for name in ("account", "region") if name in extra)
    if not (host := account if "account" in extra else connection.host):
        raise UsageError("The Snowflake connection names no account. Add the extra 'account'.")
    if "account" in extra and connection.schema and "database" not in extra:
        raise UsageError("The Snowflake connection names a schema, but no database. Add the extra 'database'.")
    arguments = {name: extra[name] for name in (*_SNOWFLAKE_ARGUMENTS, "host", "port") if name in extra}
    password = connection.password
    if "private_key_content" in extra or "private_key_file" in extra:
        arguments["private_key"], password = _private_key(extra, password), ""
    elif str(extra.get("authenticator")).lower() == "programmatic_access_token":
        arguments.setdefault("token", password)
    url = sa.URL.create(
        "snowflake",
        connection.login or None,
        password or None,
        host,
        database="/".join(filter(None, (extra.get("database"), connection.schema))) or None,
        query={name: extra[name] for name in _SNOWFLAKE_PARAMETERS if name in extra},
    )
    return DatabaseLogin(url, arguments)


def _server(connection: Connection) -> sa.URL:
    """The field `schema` is the database."""
    extra, (protocol, _, host) = connection.extra, connection.host.rpartition("://")
    driver = extra.get("sqlalchemy_scheme") or _MYSQL_DRIVERS.get(extra.get("client", "")) or protocol
    options = {name: value for name, value in extra.items() if name not in _FOR_HOOKS}
    return sa.URL.create(
        driver or connection.kind,
        connection.login or None,
        connection.password or None,
        host.strip("[]") or None,
        connection.port,
        connection.schema or None,
        _as_query(options | extra.get("sqlalchemy_query", {})),
    )


def database_login(connection: Connection) -> DatabaseLogin:
    if fetched := [name for name in _FETCHED_LOGINS if connection.extra.get(name)]:
        raise UsageError(f"The connection's way to log in, '{fetched[0]}', is not supported. Use a password or a key.")
    if connection.kind == "snowflake":
        return _snowflake(connection)
    return DatabaseLogin(_sqlite(connection) if connection.kind == "sqlite" else _server(connection), {})
