"""Files out of their gzip and zip archives, within limits. A file delivered twice counts once."""

import gzip
import tempfile
import zipfile
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from forecasting.checksums import checksum
from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile, first_bytes, refusing_damage
from forecasting.ingest.formats.redelivery import delivery_keys

MAX_UNPACKED, MAX_RATIO = 256 << 20, 200
"""An archive may unpack to this many bytes, or to this many times its own size if that is more."""

_DOCUMENTATION = (".md", ".pdf", ".html", ".xml")


def unpacked(files: Sequence[RawFile], folder: Path, wanted: Collection[str] | None = None) -> list[RawFile]:
    """The files without their redeliveries, out of their archives. What is unpacked goes into `folder`."""
    plain = [member for file in files for member in members_of(file, folder)]
    sizes = Counter(file.path.stat().st_size for file in plain)
    contents = [size if sizes[size := file.path.stat().st_size] == 1 else checksum(file.path) for file in plain]
    kept = [plain[position] for position in without_redeliveries([file.name for file in plain], contents, wanted)]
    # A day without rows may be exported as no bytes.
    return [file for file in kept if file.path.stat().st_size or len(kept) == 1]


def without_redeliveries(
    names: Sequence[str], contents: Sequence[Hashable], wanted: Collection[str] | None
) -> list[int]:
    """The positions of the files that count. Of equal polls, the latest keeps its place."""
    return sorted({key: position for position, key in enumerate(delivery_keys(names, contents, wanted))}.values())


def members_of(file: RawFile, folder: Path) -> list[RawFile]:
    """The data files of an archive, unpacked into `folder`; or else `file` itself."""
    with refusing_damage(file.name):
        return _members(file, folder)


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

    start = first_bytes(file.path)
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
