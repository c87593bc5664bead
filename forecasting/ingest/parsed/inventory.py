"""Which files a feed is made of, and which pack holds each."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from forecasting.ingest.formats.archives import without_redeliveries
from forecasting.ingest.formats.deliveries import Delivery
from forecasting.ingest.formats.opening import name_traits
from forecasting.ingest.parsed.packs import Pack

Listed = tuple[str, str, int]
"""A member of a delivered file: its suffix, its hash and its size."""


class FeedFiles(NamedTuple):
    """The plain files and the members of archives whose rows count, in order. A file's number is its position here."""

    names: list[str]
    identities: list[str]
    places: list[tuple[int, int]]
    """The position of its delivery, and its own among that one's members."""


class Holding(NamedTuple):
    pack: Pack
    numbers: np.ndarray
    """The feed's number for each of the pack's files; -1 for those that are not taken from this pack."""

    @property
    def first_file(self) -> int:
        return int(min(self.numbers[self.numbers >= 0].tolist(), default=-1))


def identity_of(sha256: str, name: str) -> str:
    """All that a file itself adds to how it is read. So a file that is merely renamed is not read again."""
    return sha256 + name_traits(name)


def listed_members(packs: Iterable[Pack]) -> dict[str, list[Listed]]:
    """By the hash of each delivered file that has been opened."""
    listed: dict[str, list[Listed]] = {}
    for pack in packs:
        own: dict[str, list[Listed]] = {}
        columns = (column.to_pylist() for column in pack.contents.deliveries.columns)
        for sha256, suffix, member, size in zip(*columns, strict=True):
            own.setdefault(sha256, []).append((suffix, member or sha256, size))
        listed |= own
    return listed


def feed_files(deliveries: Sequence[Delivery], listed: dict[str, list[Listed]], wanted: Collection[str]) -> FeedFiles:
    """Deliveries that are not `listed` yet are left out."""
    names, hashes, places = [], [], []
    for position, delivery in enumerate(deliveries):
        for index, (suffix, sha256, size) in enumerate(listed.get(delivery.sha256, ())):
            if size:  # A day without rows may be exported as no bytes.
                names.append(delivery.name + suffix)
                hashes.append(sha256)
                places.append((position, index))
    kept = without_redeliveries(names, hashes, wanted)
    identities = [identity_of(hashes[file], names[file]) for file in kept]
    if len(set(identities)) < len(identities):  # Two senders' files may be equal by luck. Then both count.
        seen: Counter[str] = Counter()
        for number, identity in enumerate(identities):
            identities[number] += f" again {seen[identity]}" if seen[identity] else ""
            seen[identity] += 1
    return FeedFiles([names[file] for file in kept], identities, [places[file] for file in kept])


def choose_holdings(files: FeedFiles, usable: dict[Pack, np.ndarray]) -> tuple[list[Holding], list[int]]:
    """Take each file from the fullest pack that has a `usable` reading of it. Also returns the files that none has."""
    number_of = {identity: number for number, identity in enumerate(files.identities)}
    offers = [
        Holding(pack, np.where(sound, np.array([number_of.get(each, -1) for each in pack.identities], np.int32), -1))
        for pack, sound in usable.items()
    ]
    offers.sort(key=lambda offer: (-np.count_nonzero(offer.numbers >= 0), len(offer.numbers), offer.pack.name))
    # The place after the last file stands for -1.
    missing, holdings = np.append(np.ones(len(number_of), bool), False), []
    for pack, numbers in offers:
        holdings.append(Holding(pack, np.where(missing[numbers], numbers, -1)))
        missing[numbers] = False
    return holdings, np.flatnonzero(missing).tolist()
