"""What a failure of S3 means, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from forecasting.errors import ForecastingError, Unavailable, UsageError

CONFLICT = 409
"""S3's answer while another request works on the same key. It says nothing of the condition, and means "try again"."""

_PASSING_STATUSES = (408, CONFLICT, 429)
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "NoSuchUpload", "InternalError", "SlowDown")
_NO_ROOM = 507

_CURES = {
    "NoSuchBucket": "Check the bucket's name.",
    **dict.fromkeys(("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"), "Check the AWS credentials."),
    "ExpiredToken": "The AWS credentials have expired. Renew them.",
    "RequestTimeTooSkewed": "This machine's clock is wrong. Set it.",
    **dict.fromkeys(
        ("PermanentRedirect", "AuthorizationHeaderMalformed", "301"),
        "The bucket is in another region. Check AWS_DEFAULT_REGION.",
    ),
    **dict.fromkeys(
        ("EntityTooLarge", "413"),
        "The request is too large for the server, or for a proxy in front of it. Raise that limit.",
    ),
    "InvalidObjectState": "The object is in an archive. Restore it, and exempt it from the bucket's lifecycle rules.",
}


def error_code(error: ClientError) -> str:
    """S3's name for the failure. An answer without a body, as to HEAD, has its status in that place."""
    return str(error.response["Error"].get("Code") or http_status(error))


def http_status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _explained(error: ClientError, address: str) -> ForecastingError:
    code, status = error_code(error), http_status(error)
    answer = f"{address} answers {status} ({code})"
    if status == _NO_ROOM or "Quota" in code:
        return ForecastingError(f"{answer}. It is full: make room, or raise its quota.")
    if status >= 500 or status in _PASSING_STATUSES or code in _PASSING_CODES:
        return Unavailable(f"{answer}. Try again when it is back.")
    if code in _CURES:
        return ForecastingError(f"{answer}. {_CURES[code]}")
    if status in (401, 403):
        return ForecastingError(
            f"{answer} to {error.operation_name}. Check the AWS credentials, and that their policy allows this."
        )
    return ForecastingError(f"{answer} to {error.operation_name}: {error.response['Error'].get('Message')}")


@contextmanager
def s3_errors(address: str) -> Iterator[None]:
    """Turn boto3's failures into messages about `address`."""
    try:
        yield
    except NoCredentialsError:
        raise ForecastingError(
            f"No credentials for {address}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
        ) from None
    except ParamValidationError:
        raise UsageError(f"{address} is not an S3 address. Write s3://bucket/path.") from None
    except ClientError as error:
        raise _explained(error, address) from None
    except BotoCoreError as error:
        raise Unavailable(
            f"Cannot reach {address} ({type(error).__name__}). Check AWS_ENDPOINT_URL and the network."
        ) from None
