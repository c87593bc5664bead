"""An S3 client for an Airflow connection, whose fields mean what they do to Airflow's Amazon provider."""

from functools import partial
from typing import Any

import boto3
import botocore.session
from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import (
    AssumeRoleCredentialFetcher,
    CredentialProvider,
    CredentialResolver,
    RefreshableCredentials,
)
from botocore.exceptions import NoCredentialsError

from forecasting.errors import UsageError
from forecasting.services.credentials import Connection
from forecasting.services.store.bucket import client_config, s3_client
from forecasting.services.store.s3_failures import s3_errors

_SESSION_SETTINGS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region_name", "profile_name")
_DEFAULT_REGION = "us-east-1"
"""S3's client assumes it where no region is set, but that of STS may not."""


class _Role(CredentialProvider):
    """A role's temporary keys, which botocore fetches again before they expire."""

    METHOD = "assume-role"

    def __init__(self, fetcher: AssumeRoleCredentialFetcher) -> None:
        self._fetcher = fetcher

    def _fetch(self) -> dict[str, str]:
        with s3_errors("STS (for the connection's role_arn)"):
            return dict(self._fetcher.fetch_credentials())

    def load(self) -> RefreshableCredentials:
        return RefreshableCredentials.create_from_metadata(self._fetch(), self._fetch, self.METHOD)


def _endpoint(extra: dict[str, Any], service: str) -> str | None:
    return extra.get("service_config", {}).get(service, {}).get("endpoint_url")


def _in_role(session: boto3.Session, extra: dict[str, Any]) -> boto3.Session:
    """A session of the role `role_arn`, assumed with the keys of `session`."""
    if (method := extra.get("assume_role_method") or "assume_role") != "assume_role":
        raise UsageError(
            f"The connection's assume_role_method, {method}, is not supported. Remove it, and give the worker an "
            "identity that may assume the role, such as through AWS_WEB_IDENTITY_TOKEN_FILE or 'profile_name'."
        )
    if (keys := session.get_credentials()) is None:
        raise NoCredentialsError
    sts = partial(
        session.client,
        region_name=session.region_name or _DEFAULT_REGION,
        endpoint_url=_endpoint(extra, "sts"),
        verify=extra.get("verify"),
        config=client_config(),
    )
    arguments = {"RoleSessionName": "forecasting"} | extra.get("assume_role_kwargs", {})
    role = _Role(AssumeRoleCredentialFetcher(sts, keys, extra["role_arn"], arguments))
    assumed = botocore.session.Session()
    assumed.register_component("credential_provider", CredentialResolver([role]))
    return boto3.Session(botocore_session=assumed, region_name=session.region_name)


def _config(settings: dict[str, Any]) -> Config:
    anonymous = {"signature_version": UNSIGNED} if settings.get("signature_version") == "unsigned" else {}
    try:
        return Config(**settings | anonymous)
    except TypeError as error:
        raise UsageError(f"The connection's config_kwargs are not botocore's: {error}. Correct them.") from None


def connection_client(connection: Connection) -> Any:
    """What the connection leaves out comes from the usual AWS settings, and never from the store's own."""
    extra = connection.extra
    for name in ("assume_role_kwargs", "config_kwargs", "service_config"):
        if not isinstance(extra.get(name, {}), dict):
            raise UsageError(f"The connection's extra '{name}' must be a JSON object.")
    login = {"aws_access_key_id": connection.login, "aws_secret_access_key": connection.password}
    given = {name: value for name in _SESSION_SETTINGS if (value := login.get(name) or extra.get(name))}
    if len(given.keys() & login.keys()) == 1:  # boto3 would quietly go on with the worker's own keys.
        raise UsageError("The connection has only one of its two keys. Give both, as login and password, or neither.")
    session = boto3.Session(**given)
    return s3_client(
        _in_role(session, extra) if extra.get("role_arn") else session,
        _config(extra.get("config_kwargs", {})),
        endpoint_url=_endpoint(extra, "s3") or extra.get("endpoint_url") or None,
        verify=extra.get("verify"),
    )
