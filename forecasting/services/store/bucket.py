"""An S3 bucket as the store, through boto3 and the usual AWS settings."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import boto3
import tenacity
from botocore.config import Config
from botocore.exceptions import ClientError

from forecasting import settings
from forecasting.services.store import MissingSource, StoredObject, s3_transfers
from forecasting.services.store.s3_failures import CONFLICT, error_code, http_status, s3_errors
from forecasting.services.store.s3_transfers import Condition, Location

_CONDITION_FAILED = ("PreconditionFailed", "NoSuchKey")
_CONFLICT_ATTEMPTS = 6


def client_config() -> Config:
    """A new one for each client, since botocore writes the client's number of attempts into its `retries`."""
    return Config(
        connect_timeout=5,
        retries={"mode": "standard"},
        # The default checksums corrupt objects on some S3-compatible stores.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )


def s3_client(session: boto3.Session | None = None, config: Config | None = None, **arguments: Any) -> Any:
    """A client that retries passing faults, and is safe on S3-compatible stores. The `arguments` are boto3's."""
    return (session or boto3.Session()).client("s3", config=client_config().merge(config or Config()), **arguments)


def store_client(timeout: float | None = None) -> Any:
    """A client with the store's own server, keys and KMS key, where it has any."""
    impatient = Config(read_timeout=timeout, retries={"mode": "standard", "total_max_attempts": 2})
    client = s3_client(config=impatient if timeout else None, **settings.store_access())
    if kms_key := settings.store_kms_key():

        def name_the_key(params: dict[str, Any], **_: Any) -> None:
            params.update(ServerSideEncryption="aws:kms", SSEKMSKeyId=kms_key)

        for operation in ("PutObject", "CreateMultipartUpload"):
            client.meta.events.register(f"provide-client-params.s3.{operation}", name_the_key)
    return client


@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: isinstance(error, ClientError) and http_status(error) == CONFLICT),
    stop=tenacity.stop_after_attempt(_CONFLICT_ATTEMPTS),
    wait=tenacity.wait_random_exponential(multiplier=0.1),
    reraise=True,
)
def _despite_conflicts(transfer: Callable[[Condition], None], condition: Condition) -> None:
    """After a conflict, S3 wants an upload in parts to start again from the first."""
    transfer(condition)


class S3Store:
    """S3 makes an object visible whole or not at all, whether it goes up at once or in parts."""

    def __init__(self, address: str, timeout: float | None = None) -> None:
        self.bucket, _, prefix = address.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        with self._errors():
            self.client = store_client(timeout)

    def address(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}"

    def _location(self, key: str) -> Location:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def _errors(self) -> AbstractContextManager[None]:
        return s3_errors(f"the store {self.address('')}")

    def _unless(self, tolerated: tuple[str, ...], request: Callable[[], Any]) -> Any:
        """The answer to a request, or None where it fails with a tolerated code."""
        with self._errors():
            try:
                return request()
            except ClientError as error:
                if error_code(error) in tolerated:
                    return None
                raise

    def _stream(self, key: str, file: io.BufferedIOBase) -> bool:
        download = partial(s3_transfers.download_object, self.client, self._location(key), file)
        return self._unless(("NoSuchKey",), download) is not None

    def read(self, key: str) -> bytes | None:
        content = io.BytesIO()
        return content.getvalue() if self._stream(key, content) else None

    def read_range(self, key: str, start: int, size: int) -> bytes:
        request = partial(self.client.get_object, **self._location(key), Range=f"bytes={start}-{start + size - 1}")
        return self._unless(("NoSuchKey", "InvalidRange"), lambda: request()["Body"].read()) or b""

    def download(self, key: str, path: Path) -> bool:
        with path.open("wb") as file:
            return self._stream(key, file)

    def _head(self, key: str) -> Any:
        with self._errors():
            return s3_transfers.describe_object(self.client, self._location(key))

    def tag(self, key: str) -> str | None:
        answer = self._head(key)
        return answer and answer["ETag"]

    def write(self, key: str, content: bytes | Path) -> None:
        with self._errors():
            _despite_conflicts(partial(s3_transfers.upload_object, self.client, self._location(key), content), {})

    def _transfer_if(self, key: str, tag: str | None, size: int, transfer: Callable[[Condition], None]) -> bool:
        # The server tests the condition only after the last part, so a look first may spare the whole upload.
        if size > s3_transfers.PART_BYTES and self.tag(key) != tag:
            return False

        def request() -> bool:
            _despite_conflicts(transfer, {"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag})
            return True

        return bool(self._unless(_CONDITION_FAILED, request))

    def swap(self, key: str, content: bytes | Path, tag: str | None) -> bool:
        upload = partial(s3_transfers.upload_object, self.client, self._location(key), content)
        return self._transfer_if(key, tag, s3_transfers.size_of(content), upload)

    def copy(self, source: str, key: str, tag: str | None) -> bool:
        if (head := self._head(source)) is None:
            raise MissingSource(self, source)
        size = head["ContentLength"]
        copy = partial(s3_transfers.copy_object, self.client, self._location(source), self._location(key), size)
        if not (copied := self._transfer_if(key, tag, size, copy)) and self.tag(source) is None:
            raise MissingSource(self, source)
        return copied

    def _pages(self, operation: str, prefix: str) -> Any:
        folder = f"{self.prefix}{prefix.rstrip('/')}/"
        return self.client.get_paginator(operation).paginate(Bucket=self.bucket, Prefix=folder)

    def entries(self, prefix: str) -> list[StoredObject]:
        with self._errors():
            return sorted(
                StoredObject(item["Key"].removeprefix(self.prefix), item["Size"], item["LastModified"].timestamp())
                for page in self._pages("list_objects_v2", prefix)
                for item in page.get("Contents", ())
            )

    def delete(self, key: str) -> None:
        with self._errors():
            self.client.delete_object(**self._location(key))

    def discard_unfinished(self, prefix: str, before: datetime) -> None:
        with self._errors():
            uploads = [
                item for page in self._pages("list_multipart_uploads", prefix) for item in page.get("Uploads", ())
            ]
        for upload in uploads:
            named = {"Bucket": self.bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            if (started := upload.get("Initiated") or self._first_part_sent(named)) and started < before:
                self._unless(("NoSuchUpload",), partial(self.client.abort_multipart_upload, **named))

    def _first_part_sent(self, upload: dict[str, str]) -> datetime | None:
        """SeaweedFS does not say when an upload began."""
        answer = self._unless(("NoSuchUpload",), partial(self.client.list_parts, **upload)) or {}
        return min((part["LastModified"] for part in answer.get("Parts", ())), default=None)
