"""A key, a prefix or a glob on S3."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from forecasting import settings
from forecasting.errors import DataRefused
from forecasting.services.credentials import Connection
from forecasting.services.sources.globs import path_matches, split_pattern
from forecasting.services.sources.item import Item
from forecasting.services.sources.s3_connection import connection_client
from forecasting.services.store.bucket import s3_client, store_client
from forecasting.services.store.s3_failures import error_code, s3_errors
from forecasting.services.store.s3_transfers import describe_object, download_object


@contextmanager
def _errors(shown: str) -> Iterator[None]:
    with s3_errors(shown):
        try:
            yield
        except ClientError as error:
            if (code := error_code(error)) in ("NoSuchBucket", "NoSuchKey"):
                raise DataRefused(f"Nothing found at {shown} ({code}). Check the source.") from None
            raise


def _download(client: Any, bucket: str, key: str, shown: str, path: Path) -> None:
    with _errors(shown), path.open("wb") as file:
        download_object(client, {"Bucket": bucket, "Key": key}, file)


def source_client(bucket: str, connection: Connection | None) -> Any:
    """The store's own server and keys are for its bucket, and for no other."""
    if connection:
        return connection_client(connection)
    return store_client() if f"{settings.store_address()}/".startswith(f"s3://{bucket}/") else s3_client()


def s3_items(uri: str, connection: Connection | None, shown: str) -> list[Item]:
    """The objects that `uri` names. One key needs no right to list the bucket."""
    bucket, _, path = uri[len("s3://") :].partition("/")
    with _errors(shown):
        client = source_client(bucket, connection)

        def item(name: str, key: str, tag: str, size: int) -> Item:
            return Item(name, partial(_download, client, bucket, key, shown), f"{tag} {size}")

        denial = None
        if path and not path.endswith("/") and "*" not in path:
            try:
                head = describe_object(client, {"Bucket": bucket, "Key": path})
            except ClientError as error:
                # Under a policy for one prefix, the prefix's own name may be forbidden.
                if error_code(error) != "AccessDenied":
                    raise
                denial = error
            else:
                if head and head["ContentLength"]:
                    return [item(path.rpartition("/")[2], path, head["ETag"], head["ContentLength"])]

        root, pattern = split_pattern(path) if path else ("", ["**"])
        prefix = root + re.split(r"[*?\[]", pattern[0])[0]
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        try:
            listed = [found for page in pages for found in page.get("Contents", ())]
        except ClientError as error:
            raise denial or error from None  # For one key, the right that is missing is that to read it.
        return [
            item(name, found["Key"], found["ETag"], found["Size"])
            for found in sorted(listed, key=lambda found: found["Key"])
            if found["Size"] and path_matches((name := found["Key"].removeprefix(root)).split("/"), pattern)
        ]
