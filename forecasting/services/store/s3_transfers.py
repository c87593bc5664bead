"""Objects of any size, to, within and from S3. A large one goes in parts, and appears only once it is whole."""

import base64
import hashlib
import io
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from forecasting.services.store.s3_failures import http_status

PART_BYTES = 32 << 20
"""Up to this size, an object goes in one request. Amazon takes parts of 5 MiB to 5 GiB."""
_MOST_PARTS = 10_000
"""Amazon's limit. The parts of an object over 312 GiB are made larger to stay within it."""
_PARALLEL_PARTS = 4
_CHUNK_BYTES = 1 << 20
_MOST_BREAKS = 5
"""How often a download may break off and be resumed."""

Location = dict[str, str]
"""An object's `Bucket` and `Key`."""
Condition = dict[str, str]
"""`IfMatch` or `IfNoneMatch` for the object that is written; empty if any may be replaced."""


def _in_parts(
    client: Any, target: Location, size: int, condition: Condition, send: Callable[[int, int, dict[str, Any]], str]
) -> None:
    """`send` gets a part's first byte, its length and the arguments that name it, and returns its ETag."""
    length = max(PART_BYTES, math.ceil(size / _MOST_PARTS))
    upload = target | {"UploadId": client.create_multipart_upload(**target)["UploadId"]}

    def send_part(start: int) -> dict[str, Any]:
        number = {"PartNumber": start // length + 1}
        return number | {"ETag": send(start, min(length, size - start), upload | number)}

    try:
        with ThreadPoolExecutor(_PARALLEL_PARTS) as pool:
            parts = list(pool.map(send_part, range(0, size, length)))
        client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, **condition)
    except BaseException:
        with suppress(BotoCoreError, ClientError):  # Pruning removes the parts that stay behind.
            client.abort_multipart_upload(**upload)
        raise


def size_of(content: bytes | Path) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _body(content: bytes) -> dict[str, Any]:
    """Object Lock refuses bytes without a checksum, and Content-MD5 is the one that every S3 server knows."""
    md5 = hashlib.md5(content, usedforsecurity=False)
    return {"Body": content, "ContentMD5": base64.b64encode(md5.digest()).decode()}


def upload_object(client: Any, target: Location, content: bytes | Path, condition: Condition) -> None:
    def opened() -> io.BufferedIOBase:
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def send(start: int, length: int, part: dict[str, Any]) -> str:
        with opened() as file:
            file.seek(start)
            return str(client.upload_part(**part, **_body(file.read(length)))["ETag"])

    if (size := size_of(content)) > PART_BYTES:
        _in_parts(client, target, size, condition, send)
    else:
        with opened() as file:
            client.put_object(**target, **_body(file.read()), **condition)


def copy_object(client: Any, source: Location, target: Location, size: int, condition: Condition) -> None:
    """The server copies a large object itself. `source` must not change meanwhile."""

    def send(start: int, length: int, part: dict[str, Any]) -> str:
        answer = client.upload_part_copy(
            **part, CopySource=source, CopySourceRange=f"bytes={start}-{start + length - 1}"
        )
        return str(answer["CopyPartResult"]["ETag"])

    if size > PART_BYTES:
        _in_parts(client, target, size, condition, send)
    else:
        # Not CopyObject: servers that honour the condition on a PUT may ignore it there.
        download_object(client, source, content := io.BytesIO())
        upload_object(client, target, content.getvalue(), condition)


def describe_object(client: Any, source: Location) -> dict[str, Any] | None:
    """The answer to HEAD, or None if the object is absent."""
    try:
        return dict(client.head_object(**source))
    except ClientError as error:
        if http_status(error) == 404:
            return None
        if http_status(error) in (400, 403):
            # A refusal of HEAD has no body, so it does not say why. That of GET does.
            client.get_object(**source)["Body"].close()
        raise


def download_object(client: Any, source: Location, file: io.BufferedIOBase) -> str:
    """Stream an object into an empty `file`, and return its ETag. A transfer that breaks off goes on where it was."""
    answer = client.get_object(**source)
    tag, breaks = str(answer["ETag"]), 0
    while True:
        try:
            file.writelines(answer["Body"].iter_chunks(_CHUNK_BYTES))
            return tag
        except BotoCoreError:
            breaks += 1
            if breaks > _MOST_BREAKS:
                raise
            answer = client.get_object(**source, Range=f"bytes={file.tell()}-")
            if answer["ETag"] != tag:
                raise  # The object has been replaced, so the rest does not belong to the start.
