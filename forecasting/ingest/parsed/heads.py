"""The head of a source: the columns of its first table, which decide how all its files are read."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from forecasting.checksums import sealed, unsealed
from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.deliveries import Deliveries
from forecasting.ingest.formats.opening import name_traits, opened_by, opens_alike
from forecasting.ingest.formats.table import Table
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.panel.schema import SourceFormat
from forecasting.records import Record, digest


class _Head(Record):
    position: int
    """Of its file. Those before it have no columns, as an empty JSON list has none."""
    files: str
    """A digest of the files up to there."""
    suffix: str
    size: int
    columns: tuple[str, ...]
    from_path: tuple[str, ...]
    encoding: str | None
    separator: str | None
    opened_by: str


@dataclass(frozen=True)
class OpenSource:
    source: Source
    deliveries: Deliveries
    wanted: tuple[str, ...]
    known: SourceFormat
    head: Table
    """Its rows cannot be read."""
    file_size: int
    """That of the first table, as a guess at the others'."""
    cache: ParseCache

    def tables(self) -> Iterator[Table]:
        return self.deliveries.tables(self.source, self.wanted, self.known, self.cache.scratch)


def _files_up_to(deliveries: Deliveries, position: int) -> str:
    return digest([file.sha256 + name_traits(file.name) for file in deliveries.files[: position + 1]])


def _find_head(
    source: Source, files: Deliveries, wanted: tuple[str, ...], known: SourceFormat, cache: ParseCache
) -> _Head:
    for position in range(len(files.files)):
        for members in files.members([position], cache.scratch):
            for member in members:
                if member.size and (table := member.open(source, wanted, known)).columns:
                    return _Head(
                        position=position,
                        files=_files_up_to(files, position),
                        suffix=member.suffix,
                        size=member.size,
                        columns=tuple(table.columns),
                        from_path=table.from_path,
                        encoding=table.encoding,
                        separator=table.separator,
                        opened_by=opened_by(known, table),
                    )
    raise DataRefused("The source is empty: it holds no data file with rows. Check it.")


def _no_rows(*_: object) -> NoReturn:
    raise NotImplementedError("A head has only columns.")


def open_source(
    source: Source, deliveries: Deliveries, wanted: tuple[str, ...], known: SourceFormat, cache: ParseCache
) -> OpenSource:
    """The head is kept too, since a first file may be very large."""
    name = f"{cache.folder('head', source, wanted)}/{_files_up_to(deliveries, 0)}"
    stored = unsealed(cache.shelf.read(name, 0, cache.sizes[name]) or b"") if name in cache.sizes else None
    head = _Head(**json.loads(stored)) if stored else None
    if not (head and head.files == _files_up_to(deliveries, head.position) and opens_alike(head.opened_by, known)):
        head = _find_head(source, deliveries, wanted, known, cache)
        (path := cache.scratch / "head").write_bytes(sealed(head.model_dump_json().encode()))
        cache.add(name, path)
    cache.used.add(name)
    file = deliveries.files[head.position].name + head.suffix
    table = Table(file, head.columns, _no_rows, head.encoding, head.separator, from_path=head.from_path)
    return OpenSource(source, deliveries, wanted, known, table, head.size, cache)
