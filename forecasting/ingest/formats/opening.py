"""The format of a file, told from its first bytes, and the reader for it."""

import json
import zipfile
from collections.abc import Collection
from dataclasses import replace

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.csv import open_delimited
from forecasting.ingest.formats.excel import open_workbook
from forecasting.ingest.formats.json import open_json
from forecasting.ingest.formats.parquet import open_parquet
from forecasting.ingest.formats.partitions import partition_folder, with_path_columns
from forecasting.ingest.formats.raw_file import RawFile, first_bytes, refusing_damage
from forecasting.ingest.formats.table import Table
from forecasting.ingest.formats.text_encoding import find_encoding
from forecasting.panel.schema import SourceFormat

MAX_DOCUMENT = 512 << 20
"""The most bytes of a JSON file or an unpacked workbook, which are read whole."""
_SIGNS = {"parquet": (b"PAR1",), "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "json": (b"{", b"[{", b"[]", b"[[")}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def _format_of(file: RawFile, source: Source) -> str:
    if source.format:
        return source.format
    letters = first_bytes(file.path).translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n")
    if letters.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DataRefused(f"{file.name} is a web page or XML, not a table. Check the address.")
    named = "json" if file.name.lower().endswith(_JSON_SUFFIXES) and letters else "csv"
    return next((kind for kind, signs in _SIGNS.items() if letters.startswith(signs)), named)


def open_table(file: RawFile, source: Source, wanted: Collection[str], known: SourceFormat | None = None) -> Table:
    """The table in an unpacked file. The `wanted` column names help to find its header.

    `known` is how the earlier files of its source were written.
    """
    with refusing_damage(file.name):
        return with_path_columns(_open(file, source, wanted, known or SourceFormat()))


def name_traits(name: str) -> str:
    """All that a file's name changes in how it, or a member of it, is opened. Mostly that is nothing."""
    traits = " json" if name.lower().endswith(_JSON_SUFFIXES) else ""
    if "?" in name or "://" in name:
        return f"{traits} web"
    return f"{traits} {partition_folder(name)} {partition_folder(name + '/')}" if "=" in name else traits


def _unless_unicode(encoding: str | None) -> str | None:
    return None if (encoding or "utf").startswith("utf") else encoding


def opened_by(known: SourceFormat, table: Table) -> str:
    """For `opens_alike`: the encoding and the separator, each as it was `known` and as it was found."""
    return json.dumps([[_unless_unicode(known.encoding), table.encoding], [known.separator, table.separator]])


def opens_alike(opened: str, known: SourceFormat) -> bool:
    """Whether a file would give the same table now. It does if all that has become `known` is what it had itself."""
    now = _unless_unicode(known.encoding), known.separator
    pairs = zip(now, json.loads(opened), strict=True)
    return all(found is None or each in (then, found) for each, (then, found) in pairs)


def _open(file: RawFile, source: Source, wanted: Collection[str], known: SourceFormat) -> Table:
    kind = _format_of(file, source)
    if kind == "parquet":
        return open_parquet(file)
    if kind != "csv" and _unpacked_size(file) > MAX_DOCUMENT:
        raise DataRefused(f"{file.name} holds over {MAX_DOCUMENT >> 20} MiB. Split it, or use CSV or Parquet.")
    if kind == "excel":
        return open_workbook(file.path, file.name, source, wanted)
    legacy = _unless_unicode(known.encoding)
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
