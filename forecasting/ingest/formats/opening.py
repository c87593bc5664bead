"""The format of a file, told from its first bytes, and the reader for it."""

import zipfile
from collections.abc import Collection

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.csv import open_delimited
from forecasting.ingest.formats.excel import open_workbook
from forecasting.ingest.formats.json import open_json
from forecasting.ingest.formats.parquet import open_parquet
from forecasting.ingest.formats.raw_file import RawFile, first_bytes, refusing_damage
from forecasting.ingest.formats.table import Table

MAX_DOCUMENT = 512 << 20
"""The most bytes of a JSON file or an unpacked workbook, which are read whole."""
_SIGNS = {"parquet": (b"PAR1",), "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "json": (b"{", b"[{", b"[]", b"[[")}


def _format_of(name: str, start: bytes) -> str:
    letters = start.translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n")
    if letters.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DataRefused(f"{name} is a web page or XML, not a table. Check the address.")
    named = "json" if name.lower().endswith((".json", ".jsonl", ".ndjson")) and letters else "csv"
    return next((kind for kind, signs in _SIGNS.items() if letters.startswith(signs)), named)


def open_table(file: RawFile, source: Source, wanted: Collection[str]) -> Table:
    """The table in an unpacked file. The `wanted` column names help to find its header."""
    start = first_bytes(file.path)
    kind = source.format or _format_of(file.name, start)
    with refusing_damage(file.name):
        if kind == "csv":
            return open_delimited(file.path, file.name, source, wanted)
        if kind == "parquet":
            return open_parquet(file)
        size = file.path.stat().st_size
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_DOCUMENT:
            raise DataRefused(f"{file.name} holds over {MAX_DOCUMENT >> 20} MiB. Split it, or use CSV or Parquet.")
        if kind == "excel":
            return open_workbook(file.path, file.name, source, wanted)
        return open_json(file.path, file.name, source)
