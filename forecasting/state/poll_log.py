"""The stored polls of a source, in packs that are merged as they age, so that a year of them is a few dozen files.

Packs are removed only after one that holds all they held has been stored and read back. So a crash, or two merges at
once, leaves some polls in two packs, and a reader counts them once.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from forecasting.errors import Unavailable
from forecasting.services.store import Store, StoredObject
from forecasting.state.keys import PollPackName
from forecasting.state.poll_pack import (
    DamagedPack,
    PackedAnswer,
    PackFile,
    PolledAnswer,
    PollIndex,
    read_index,
    write_pack,
)
from forecasting.state.pulls import in_parallel

log = logging.getLogger(__name__)

_MONTH = len("2026-03")
_PERIODS = (_MONTH, *map(len, ("2026-03-1", "2026-03-14", "2026-03-14T1", "2026-03-14T15", "2026-03-14T153")))
"""The lengths at which a stamp names a month, ten days, a day, ten hours, an hour and ten minutes."""
_LARGEST_MERGE = 128 << 20
"""In stored bytes. It bounds what one poll may have to rewrite, and what a run reads to get one answer."""

Packs = dict[StoredObject, PollPackName]


def _packs_among(entries: Iterable[StoredObject]) -> Packs:
    return {entry: name for entry in entries if (name := PollPackName.at(entry.key))}


def _to_merge(packs: Packs, now: str) -> Iterator[Packs]:
    """The packs of each longest period that has ended by `now`, in groups of a bounded size."""
    groups: dict[str, list[Packs]] = defaultdict(lambda: [{}])
    for entry, name in packs.items():
        if period := next((name.last[:length] for length in _PERIODS if name.last[:length] < now[:length]), None):
            if entry.size + sum(other.size for other in groups[period][-1]) > _LARGEST_MERGE:
                groups[period].append({})
            groups[period][-1][entry] = name
    return (group for group in chain.from_iterable(groups.values()) if len(group) > 1)


class PollLog(NamedTuple):
    store: Store
    folder: str
    """That of one source; or, only for `restore`, that of all."""

    def entries(self) -> list[StoredObject]:
        """A listing takes time, and may pass the place of a merged pack before it is there, and its parts after."""
        before = self.store.entries(self.folder)
        while _packs_among(after := self.store.entries(self.folder)) != _packs_among(before):
            before = after
        return after

    def _index(self, pack: tuple[StoredObject, PollPackName]) -> PollIndex:
        return read_index(self.store, pack[0].key, pack[1])

    def read(self) -> tuple[set[PolledAnswer], list[str]]:
        """The polls in the packs, and the keys of those that are in none yet."""
        entries = self.entries()
        while True:
            packs = _packs_among(entries)
            try:
                indexes = in_parallel(self._index, list(packs.items()))
            except DamagedPack:
                if _packs_among(entries := self.entries()) == packs:  # Otherwise it may only have been merged.
                    raise
            else:
                polls = set(chain.from_iterable(index.polls for index in indexes))
                return polls, [entry.key for entry in entries if entry not in packs]

    def answers_of_month(self, now: str) -> set[str]:
        """Hashes of answers that a poll at the stamp `now` need not store again. Each month stands alone."""
        held: set[str] = set()
        for entry, name in _packs_among(self.store.entries(self.folder)).items():
            if name.last[:_MONTH] == now[:_MONTH]:
                with suppress(DamagedPack):
                    held.update(self._index((entry, name)).answers)
        return held

    def _download(self, key: str, scratch: str) -> PackFile:
        if not self.store.download(key, path := Path(scratch, key.rpartition("/")[2])):
            raise DamagedPack(self.store.address(key))
        return PackFile(path, self.store.address(key))

    def _checked(self, key: str, scratch: str) -> PackFile:
        pack = self._download(key, scratch)
        for _ in pack.answers():
            pass
        return pack

    def add(self, polls: Iterable[PolledAnswer], answers: Iterable[PackedAnswer], last: str) -> str:
        """Store a pack whose last poll has the stamp `last`, and return its key."""
        with TemporaryDirectory() as scratch:
            key = write_pack(path := Path(scratch, "pack"), polls, answers, last).key_in(self.folder)
            self.store.write(key, path)
        return key

    def is_sound(self, key: str) -> bool:
        """Whether a pack that was just stored reads back. False if another merge has taken it up already."""
        with TemporaryDirectory() as scratch:
            try:
                self._checked(key, scratch)
            except DamagedPack:
                if self.store.tag(key) is None:
                    return False
                self.store.delete(key)
                raise Unavailable(f"{self.store.address(key)} does not read back as it was written.") from None
        return True

    def _merge(self, packs: Packs) -> None:
        with TemporaryDirectory() as scratch:
            sound: dict[StoredObject, PackFile] = {}
            for entry in packs:
                try:
                    sound[entry] = self._checked(entry.key, scratch)
                except DamagedPack as damage:
                    if self.store.tag(entry.key):
                        log.warning("%s", damage)
            if len(sound) < 2:
                return
            polls = chain.from_iterable(pack.poll_index().polls for pack in sound.values())
            answers = chain.from_iterable(pack.answers() for pack in sound.values())
            merged = self.add(polls, answers, max(packs[entry].last for entry in sound))
        if self.is_sound(merged):
            in_parallel(self.store.delete, [entry.key for entry in sound if entry.key != merged])

    def compact(self, now: str) -> None:
        """Merge the packs of the periods that have ended by the stamp `now`."""
        for packs in _to_merge(_packs_among(self.store.entries(self.folder)), now):
            self._merge(packs)

    def _unpack(self, key: str, wanted: set[str], folder: Path) -> None:
        """Move what the pack has of `wanted` from that set into `folder`."""
        with TemporaryDirectory(dir=folder) as scratch:
            for sha256, chunks in self._download(key, scratch).answers():
                if sha256 in wanted:
                    with (answer := Path(scratch, "answer")).open("wb") as file:
                        file.writelines(chunks)
                    answer.replace(folder / sha256)
                    wanted.remove(sha256)
                if not wanted:
                    return

    def restore(self, hashes: Collection[str], folder: Path) -> tuple[set[str], list[DamagedPack]]:
        """Put answers in `folder`, under their hashes. Returns those not found, and the damage that was met."""
        wanted, tried = set(hashes), set()
        damage: list[DamagedPack] = []
        while wanted and (packs := [pack for pack in _packs_among(self.entries()).items() if pack[0] not in tried]):
            # A run mostly wants what has come since the last one.
            for entry, name in sorted(packs, key=lambda pack: pack[1], reverse=True):
                tried.add(entry)
                try:
                    if wanted and not wanted.isdisjoint(self._index((entry, name)).answers):
                        self._unpack(entry.key, wanted, folder)
                except DamagedPack as error:
                    if self.store.tag(entry.key):
                        damage.append(error)
        return wanted, damage
