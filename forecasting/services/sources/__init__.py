"""Where raw bytes come from: local files, S3, HTTP and SQL. Each kind imports its library only when used."""

from pathlib import Path

from forecasting.config.destination import Destination
from forecasting.config.sections import Source
from forecasting.errors import DataRefused, UsageError
from forecasting.services.credentials import expand, find_connection, public_address
from forecasting.services.sources.item import Item


def source_label(source: Source | Destination) -> str:
    """The source in a message: as the pipeline file names it, so with no variable's value."""
    return public_address(source.uri) if source.uri else f"the connection '{source.connection}'"


def list_items(source: Source, folder: Path, since: object = None) -> list[Item]:
    """What `source` holds now, in the order of names, and never nothing. Relative paths start at `folder`.

    A source with a `window` needs `since`, the value of its query's parameter.
    """
    shown = source_label(source)
    uri = expand(source.uri or "")
    connection = find_connection(source.connection) if source.connection else None
    scheme = uri.partition("://")[0].lower() if "://" in uri else None

    if source.query:
        from forecasting.services.sources.sql import query_item

        return [query_item(source.query, connection or uri, folder, shown, since)]
    if scheme in ("http", "https") or (connection and not scheme):
        from forecasting.services.sources.http import web_item

        return [web_item(source, connection, shown)]
    if scheme == "s3":
        from forecasting.services.sources.s3 import s3_items

        items = s3_items(uri, connection, shown)
    elif scheme in (None, "file"):
        from forecasting.services.sources.files import local_items

        items = local_items(uri.removeprefix("file://"), folder, shown)
    else:
        raise UsageError(f"{shown} is not a path, s3:// or http(s):// address. For a database, add a 'query'.")
    if not items:
        start = f" (a relative path starts at {folder})" if scheme is None else ""
        raise DataRefused(f"No file found at {shown}{start}. Check the source, and that the data has arrived.")
    return items
