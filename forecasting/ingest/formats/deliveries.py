"""The files of one source, known by name and hash. Their bytes are fetched only where they must be read."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple, Protocol

from forecasting.checksums import checksum
from forecasting.config.sections import Source
from forecasting.ingest.formats.archives import members_of, unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.formats.table import Table
from forecasting.panel.schema import SourceFormat

Fetch = Callable[[Collection[str], Path], None]
"""Puts the files with these hashes in a folder, each under its hash."""


class Delivery(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def sha256(self) -> str: ...


class _Named(NamedTuple):
    name: str
    sha256: str


class MemberFile(NamedTuple):
    """A plain file, or one file in an archive."""

    suffix: str
    """What its name adds to that of the delivery."""
    sha256: str
    size: int
    open: Callable[[Source, Collection[str], SourceFormat], Table]
    """Takes the arguments of `open_table`."""


@dataclass(frozen=True)
class Deliveries:
    files: Sequence[Delivery]
    fetch: Fetch

    @classmethod
    def on_disk(cls, files: Sequence[RawFile]) -> "Deliveries":
        named = [_Named(file.name, checksum(file.path)) for file in files]
        paths = {delivery.sha256: file.path.resolve() for delivery, file in zip(named, files, strict=True)}

        def link(hashes: Collection[str], folder: Path) -> None:
            for sha256 in hashes:
                (folder / sha256).symlink_to(paths[sha256])

        return cls(named, link)

    def raw_files(self, folder: Path, positions: Sequence[int] | None = None) -> list[RawFile]:
        """All files, or those at `positions`, fetched to a place within `folder`."""
        files = self.files if positions is None else [self.files[position] for position in positions]
        place = Path(mkdtemp(dir=folder))
        self.fetch({file.sha256 for file in files}, place)
        return [RawFile(place / file.sha256, file.name) for file in files]

    def members(self, positions: Sequence[int], folder: Path) -> Iterator[list[MemberFile]]:
        """What each of the files at `positions` holds. Its members can be opened until the next file is asked for."""
        with TemporaryDirectory(dir=folder) as place:
            for position, file in zip(positions, self.raw_files(Path(place), positions), strict=True):
                members = members_of(file, Path(place))
                yield [
                    MemberFile(
                        member.name.removeprefix(file.name),
                        self.files[position].sha256 if member is file else checksum(member.path),
                        member.path.stat().st_size,
                        partial(open_table, member),
                    )
                    for member in members
                ]
                for member in members:
                    if member is not file:
                        member.path.unlink()

    def tables(self, source: Source, wanted: Collection[str], known: SourceFormat, folder: Path) -> Iterator[Table]:
        """All tables that have columns, for a source that is read whole on every run."""
        with TemporaryDirectory(dir=folder) as place:
            files = unpacked(self.raw_files(Path(place)), Path(place), wanted)
            yield from (table for file in files if (table := open_table(file, source, wanted, known)).columns)


class OpenTables(Deliveries):
    """A source whose tables are open already, as a DataFrame is. It suits only a cache that is not kept."""

    def __init__(self, tables: Sequence[Table]) -> None:
        super().__init__([_Named(table.name, str(position)) for position, table in enumerate(tables)], lambda *_: None)
        self._members = [MemberFile("", str(n), 1, partial(_as_it_is, table)) for n, table in enumerate(tables)]

    def members(self, positions: Sequence[int], folder: Path) -> Iterator[list[MemberFile]]:
        return ([self._members[position]] for position in positions)


def _as_it_is(table: Table, *_: object) -> Table:
    return table
