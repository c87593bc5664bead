"""An S3 bucket as the store, through boto3 and the usual AWS settings."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
import tenacity
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.services.store import StoredObject

_CONDITION_FAILED = ("PreconditionFailed", "NoSuchKey")
_CONFLICT = 409
"""S3's answer while another request works on the same key. It says nothing of the condition, and means "try again"."""
_CONFLICT_ATTEMPTS = 6


def _is_conflict(error: BaseException) -> bool:
    return isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] == _CONFLICT


def s3_client(**credentials: str | None) -> Any:
    """A client that retries passing faults, and is safe on S3-compatible stores."""
    config = Config(
        connect_timeout=5,
        retries={"mode": "standard"},
        # The default checksums corrupt objects on some S3-compatible stores.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config, **credentials)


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
        code, status = (
            error.response["Error"].get("Code"),
            error.response["ResponseMetadata"]["HTTPStatusCode"],
        )
        if status >= 500 or status in (408, _CONFLICT, 429):
            raise Unavailable(f"{address} answers {status} ({code}). Try again when it is back.") from None
        raise ForecastingError(
            f"{address} answers {status} ({code}). Check the bucket's name and the AWS credentials."
        ) from None
    except BotoCoreError as error:
        raise Unavailable(
            f"Cannot reach {address} ({type(error).__name__}). Check AWS_ENDPOINT_URL and the network."
        ) from None


class S3Store:
    """Every object goes up in one PUT, which S3 makes visible whole or not at all."""

    def __init__(self, address: str) -> None:
        self.bucket, _, prefix = address.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        with s3_errors(self.address("")):
            self.client = s3_client()

    def address(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def _call(self, operation: str, key: str, tolerated: tuple[str, ...] = (), **arguments: object) -> Any:
        """The operation's answer, or None where it fails with a tolerated code."""
        with s3_errors(f"the store {self.address('')}"):
            try:
                return getattr(self.client, operation)(Bucket=self.bucket, Key=self.prefix + key, **arguments)
            except ClientError as error:
                if error.response["Error"].get("Code") in tolerated:
                    return None
                raise

    def _stream(self, key: str, file: io.BufferedIOBase, **arguments: str) -> bool:
        if (answer := self._call("get_object", key, ("NoSuchKey",), **arguments)) is None:
            return False
        with s3_errors(self.address(key)):
            file.writelines(answer["Body"].iter_chunks(1 << 20))
        return True

    def read(self, key: str) -> bytes | None:
        content = io.BytesIO()
        return content.getvalue() if self._stream(key, content) else None

    def read_range(self, key: str, start: int, size: int) -> bytes:
        content = io.BytesIO()
        self._stream(key, content, Range=f"bytes={start}-{start + size - 1}")
        return content.getvalue()

    def download(self, key: str, path: Path) -> bool:
        with path.open("wb") as file:
            return self._stream(key, file)

    def tag(self, key: str) -> str | None:
        answer = self._call("head_object", key, ("404",))
        return answer and answer["ETag"]

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_is_conflict),
        stop=tenacity.stop_after_attempt(_CONFLICT_ATTEMPTS),
        wait=tenacity.wait_random_exponential(multiplier=0.1),
        reraise=True,
    )
    def _upload(self, key: str, content: bytes | Path, condition: dict[str, str]) -> None:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as body:
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=body, **condition)

    def _put(self, key: str, content: bytes | Path, **condition: str) -> bool:
        """False if the condition does not hold."""
        with s3_errors(f"the store {self.address('')}"):
            try:
                self._upload(key, content, condition)
            except ClientError as error:
                if condition and error.response["Error"].get("Code") in _CONDITION_FAILED:
                    return False
                raise
        return True

    def write(self, key: str, content: bytes | Path) -> None:
        self._put(key, content)

    def swap(self, key: str, content: bytes | Path, tag: str | None) -> bool:
        return self._put(key, content, **({"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag}))

    def entries(self, prefix: str) -> list[StoredObject]:
        with s3_errors(f"the store {self.address('')}"):
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=f"{self.prefix}{prefix.rstrip('/')}/"
            )
            return sorted(
                StoredObject(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"].timestamp())
                for page in pages
                for item in page.get("Contents", ())
            )

    def delete(self, key: str) -> None:
        self._call("delete_object", key)
