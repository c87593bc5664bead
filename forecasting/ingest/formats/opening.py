"""The format of a file, told from its first bytes, and the reader for it."""

import zipfile
from collections.abc import Collection
from dataclasses import replace

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.csv import open_delimited
from forecasting.ingest.formats.excel import open_workbook
from forecasting.ingest.formats.json import open_json
from forecasting.ingest.formats.parquet import open_parquet
from forecasting.ingest.formats.partitions import with_path_columns
from forecasting.ingest.formats.raw_file import RawFile, first_bytes, refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.formats.text_encoding import find_encoding
from forecasting.panel.schema import SourceFormat

MAX_DOCUMENT = 512 << 20
"""The most bytes of a JSON file or an unpacked workbook, which are read whole."""
_SIGNS = {"parquet": (b"PAR1",), "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "json": (b"{", b"[{", b"[]", b"[[")}


def _format_of(file: RawFile, source: Source) -> str:
    if source.format:
        return source.format
    letters = first_bytes(file.path).translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n")
    if letters.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DataRefused(f"{file.name} is a web page or XML, not a table. Check the address.")
    named = "json" if file.name.lower().endswith((".json", ".jsonl", ".ndjson")) and letters else "csv"
    return next((kind for kind, signs in _SIGNS.items() if letters.startswith(signs)), named)


def open_table(file: RawFile, source: Source, wanted: Collection[str], known: SourceFormat | None = None) -> Table:
    """The table in an unpacked file. The `wanted` column names help to find its header.

    `known` is how the earlier files of its source were written.
    """
    with refusing_damage(file.name):
        return with_path_columns(_open(file, source, wanted, known or SourceFormat()))


def _open(file: RawFile, source: Source, wanted: Collection[str], known: SourceFormat) -> Table:
    kind = _format_of(file, source)
    if kind == "parquet":
        return open_parquet(file)
    if kind != "csv" and _unpacked_size(file) > MAX_DOCUMENT:
        raise DataRefused(f"{file.name} holds over {MAX_DOCUMENT >> 20} MiB. Split it, or use CSV or Parquet.")
    if kind == "excel":
        return open_workbook(file.path, file.name, source, wanted)
    legacy = None if (known.encoding or "utf").startswith("utf") else known.encoding
    encoding = source.encoding or find_encoding(file.path, file.name, legacy)
    if kind == "csv":
        table = open_delimited(file.path, file.name, source, wanted, encoding, known.separator)
    else:
        table = open_json(file.path, file.name, source, encoding)
    return replace(table, encoding=source.encoding or legacy or encoding)


def _unpacked_size(file: RawFile) -> int:
    if not first_bytes(file.path).startswith(b"PK"):
        return file.path.stat().st_size
    with zipfile.ZipFile(file.path) as archive:
        return sum(member.file_size for member in archive.infolist())
