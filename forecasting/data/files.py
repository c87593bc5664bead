"""Raw files as tables: unpacked within limits, counted once, and told apart by their bytes."""

import csv
import gzip
import hashlib
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.parquet

from forecasting.data.delimited import open_delimited
from forecasting.data.documents import open_json, open_workbook
from forecasting.data.ledger import Ledger
from forecasting.data.table import BATCH_CELLS, Table
from forecasting.errors import DataRefused
from forecasting.sections import Source

MAX_UNPACKED, MAX_RATIO = 256 << 20, 200
"""An archive may unpack to this many bytes, or to this many times its own size if that is more."""
MAX_DOCUMENT = 512 << 20
"""The most bytes of a JSON file or an unpacked workbook, which are read whole."""

_SIGNS = {"parquet": (b"PAR1",), "excel": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "json": (b"{", b"[{", b"[]", b"[[")}
_DOCUMENTATION = (".md", ".pdf", ".html", ".xml")


@dataclass(frozen=True)
class RawFile:
    path: Path
    name: str
    """The original name, for messages."""


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Turns a library's complaint about a file into a refusal."""
    try:
        yield
    except (ValueError, EOFError, RecursionError, NotImplementedError, pa.ArrowException, csv.Error,
            gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, OSError) as error:  # fmt: skip
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:200]
        text = isinstance(error, UnicodeError) or "UTF8" in cause
        cure = "Under 'source', set 'encoding'." if text else "Check that it is whole, or set 'format' under 'source'."
        raise DataRefused(f"Cannot read {name}: {cause}. {cure}") from None


def unpacked(files: Sequence[RawFile], folder: Path) -> list[RawFile]:
    """The files with distinct contents, out of their archives. What is unpacked goes into `folder`."""
    plain = []
    for file in files:
        with refusing_damage(file.name):
            plain += _members(file, folder)
    sizes = Counter(file.path.stat().st_size for file in plain)
    distinct: dict[int | bytes, RawFile] = {}
    for file in reversed(plain):  # Of equal polls, the latest keeps its place.
        size = file.path.stat().st_size
        with file.path.open("rb") as stream:
            distinct.setdefault(size if sizes[size] == 1 else hashlib.file_digest(stream, "sha256").digest(), file)
    # A day without rows may be exported as no bytes.
    return [file for file in reversed(distinct.values()) if file.path.stat().st_size or len(distinct) == 1]


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)


def _members(file: RawFile, folder: Path) -> list[RawFile]:
    limit = room = max(MAX_UNPACKED, MAX_RATIO * file.path.stat().st_size)

    def extract(stream: IO[bytes] | gzip.GzipFile, name: str) -> RawFile:
        nonlocal room
        with stream, tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
            while block := stream.read(1 << 20):
                room -= copy.write(block)
                if room < 0:
                    raise DataRefused(f"{file.name} unpacks to over {limit >> 20} MiB. Deliver it unpacked.")
        return RawFile(Path(copy.name), name)

    start = _start(file.path)
    if start.startswith(b"\x1f\x8b"):
        return [extract(gzip.open(file.path), file.name)]
    if not start.startswith(b"PK\x03\x04"):
        return [file]
    with zipfile.ZipFile(file.path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return [file]
        members = [member for member in archive.infolist() if not member.is_dir() and _is_data(member.filename)]
        if any(member.flag_bits & 1 for member in members):
            raise DataRefused(f"{file.name} is locked with a password. Deliver it without one.")
        return [extract(archive.open(member), f"{file.name}/{member.filename}") for member in members]


def _is_data(member: str) -> bool:
    path = PurePosixPath(member.lower())
    aside = path.name.startswith((".", "readme", "license", "licence", "metadata")) or "__macosx" in path.parts
    return not aside and path.suffix not in _DOCUMENTATION


def _format_of(name: str, start: bytes) -> str:
    letters = start.translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n")
    if letters.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise DataRefused(f"{name} is a web page or XML, not a table. Check the address.")
    named = "json" if name.lower().endswith((".json", ".jsonl", ".ndjson")) and letters else "csv"
    return next((kind for kind, signs in _SIGNS.items() if letters.startswith(signs)), named)


def open_table(file: RawFile, source: Source, wanted: Collection[str]) -> Table:
    """The table in an unpacked file. The `wanted` column names help to find its header."""
    start = _start(file.path)
    kind = source.format or _format_of(file.name, start)
    with refusing_damage(file.name):
        if kind == "csv":
            return open_delimited(file.path, file.name, source, wanted)
        if kind == "parquet":
            return _open_parquet(file)
        size = file.path.stat().st_size
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_DOCUMENT:
            raise DataRefused(f"{file.name} holds over {MAX_DOCUMENT >> 20} MiB. Split it, or use CSV or Parquet.")
        if kind == "excel":
            return open_workbook(file.path, file.name, source, wanted)
        return open_json(file.path, file.name, source)


def _open_parquet(file: RawFile) -> Table:
    schema = pyarrow.parquet.read_schema(file.path)

    def read(positions: Sequence[int], ledger: Ledger) -> Iterator[list[pa.Array]]:
        names = [schema.names[position] for position in positions]
        text = [name for name in names if schema.field(name).type in (pa.string(), pa.large_string())]
        with pyarrow.parquet.ParquetFile(file.path, read_dictionary=text, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(max(BATCH_CELLS // len(names), 1), columns=names):
                yield [batch.column(name) for name in names]

    return Table(file.name, schema.names, read)
