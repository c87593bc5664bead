"""What a failure of S3 means, and what to do about it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto
from botocore.exceptions import ClientError

from forecasting.errors import ForecastingError, Unavailable, UsageError

CONFLICT = 409
"""S3's answer while another request works on the same key. It says nothing of the condition, and means "try again"."""

_PASSING_STATUSES = (408, CONFLICT, 429)
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "NoSuchUpload", "InternalError", "SlowDown")
_NOT_IMPLEMENTED = 501
_NO_ROOM = 507
_BROKEN_TRANSFERS = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, boto.FlexibleChecksumError)
_RESOURCE = re.compile(r' on resource: "?arn:aws[\w-]*:s3:::[^"]*"?')
"""Amazon quotes the object's address, which a pipeline file may keep in a variable."""

_CURES = {
    "NoSuchBucket": "Check the bucket's name.",
    **dict.fromkeys(
        ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidClientTokenId"),
        "Check the AWS credentials. Those of a connection, or in FORECASTING_STORE_*, go before those in AWS_*.",
    ),
    "ExpiredToken": "The AWS credentials have expired. Renew them.",
    "RequestTimeTooSkewed": "This machine's clock is wrong. Set it.",
    **dict.fromkeys(
        ("PermanentRedirect", "AuthorizationHeaderMalformed", "301"),
        "The bucket is in another region. Check AWS_DEFAULT_REGION, or the store's or the connection's own region.",
    ),
    **dict.fromkeys(
        ("EntityTooLarge", "413"),
        "The request is too large for the server, or for a proxy in front of it. Raise that limit.",
    ),
    "InvalidObjectState": "The object is in an archive. Restore it, and exempt it from the bucket's lifecycle rules.",
}


def error_code(error: ClientError) -> str:
    """S3's name for the failure. An answer without a body, as to HEAD, has its status in that place."""
    return str(error.response.get("Error", {}).get("Code") or http_status(error))


def http_status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _servers_words(error: ClientError) -> str:
    """Amazon says who was denied which action, and by what kind of policy."""
    words = _RESOURCE.sub("", error.response.get("Error", {}).get("Message") or "").strip().rstrip(".")
    return f": {words}." if words else "."


def _cure(error: ClientError) -> str:
    code, status, words = error_code(error), http_status(error), _servers_words(error).lower()
    if code.startswith("KMS."):
        return "Check that the KMS key is enabled, and in the bucket's region."
    if "kms:" in words:
        return "The KMS key must allow these credentials kms:Decrypt, and for writing kms:GenerateDataKey."
    if error.operation_name == "AssumeRole":
        return "Check the connection's keys and its assume_role_kwargs, and that the role's trust policy admits them."
    if error.operation_name in ("PutObject", "CreateMultipartUpload") and "deny in a resource-based policy" in words:
        return "Check the bucket's policy. If it wants each write to name a KMS key, set FORECASTING_STORE_KMS_KEY."
    if status in (401, 403):
        return "Check the AWS credentials, and that their policy allows this."
    return "This server lacks a feature of S3 that is needed." if status == _NOT_IMPLEMENTED else ""


def _explained(error: ClientError, address: str) -> ForecastingError:
    code, status = error_code(error), http_status(error)
    answer = f"{address} answers {status} ({code})"
    if status == _NO_ROOM or "Quota" in code:
        return ForecastingError(f"{answer}. It is full: make room, or raise its quota.")
    overloaded = status in _PASSING_STATUSES or code in _PASSING_CODES or "Throttling" in code
    if overloaded or (status >= 500 and status != _NOT_IMPLEMENTED):
        return Unavailable(f"{answer}. Try again when it is back.")
    if code in _CURES:
        return ForecastingError(f"{answer}. {_CURES[code]}")
    return ForecastingError(f"{answer} to {error.operation_name}{_servers_words(error)} {_cure(error)}".rstrip())


@contextmanager
def s3_errors(address: str) -> Iterator[None]:
    """Turn boto3's failures into messages about `address`."""
    try:
        yield
    except boto.NoCredentialsError:
        raise ForecastingError(
            f"No credentials for {address}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
        ) from None
    except boto.ParamValidationError as error:
        if re.search("bucket|parameter Key", fault := str(error).splitlines()[1], re.IGNORECASE):
            raise UsageError(f"{address} is not an S3 address. Write s3://bucket/path.") from None
        raise UsageError(f"A setting for {address} is wrong: {fault}.") from None
    except ClientError as error:
        raise _explained(error, address) from None
    except _BROKEN_TRANSFERS as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ForecastingError(
                f"The certificate of {address} is not trusted. Name its authority's file in AWS_CA_BUNDLE."
            ) from None
        raise Unavailable(
            f"Cannot reach {address} ({type(error).__name__}). Check its endpoint URL and the network."
        ) from None
    except boto.CredentialRetrievalError as error:
        # The rest of its text may be the output of a program that handles keys.
        raise Unavailable(f"No credentials for {address}: their provider, {error.kwargs['provider']}, fails.") from None
    except boto.BotoCoreError as error:
        raise ForecastingError(f"The AWS settings for {address} are wrong: {str(error).rstrip('.')}.") from None
    except ValueError as error:
        if not str(error).startswith("Invalid endpoint"):  # botocore has no class for this.
            raise
        raise UsageError(
            f"The endpoint URL for {address} is malformed. Write https://host or http://host:port."
        ) from None
