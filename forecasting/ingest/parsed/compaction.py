"""Keeping packs few, and free of files that have changed or gone."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.chunks import read_blocks
from forecasting.ingest.parsed.inventory import Holding
from forecasting.ingest.parsed.packs import Contents, PackWriter

FULL_ROWS = 4_000_000
"""A pack of so many rows is merged no further, so that no run has to rewrite much more than this for one new file."""
FEW_ROWS = 50_000
"""Packs with fewer are merged at once: that costs no more than a request."""
_FAN_IN = 4
"""Larger packs wait until there are about this many of their size. So each row is rewritten only a few times."""
_ROWS_FOR_A_FILE = 10
"""Listing a file costs about as much as this many rows."""


class _Share(NamedTuple):
    """What is still wanted of a pack."""

    holding: Holding
    deliveries: np.ndarray

    @property
    def is_whole(self) -> bool:
        return bool((self.holding.numbers >= 0).all() and self.deliveries.all())

    @property
    def weight(self) -> int:
        rows = self.holding.pack.contents.files["rows"].to_numpy()[self.holding.numbers >= 0]
        return int(rows.sum()) + _ROWS_FOR_A_FILE * int(self.deliveries.sum() + len(rows))


def groups_to_merge(weights: Sequence[int]) -> list[list[int]]:
    """The positions of all packs, in groups that each become one pack. Most stay alone."""
    order = sorted(range(len(weights)), key=lambda pack: -weights[pack])
    groups, lighter = list[list[int]](), sum(weights)
    merging, room = False, 0
    for pack in order:
        weight = weights[pack]
        lighter -= weight
        merging = merging or weight < FEW_ROWS or (weight < FULL_ROWS and lighter >= (_FAN_IN - 1.5) * weight)
        if merging and room > 0:
            groups[-1].append(pack)
            room -= weight
        else:
            groups.append([pack])
            room = FULL_ROWS - weight if merging else 0
    return groups


def _merged(shares: Sequence[_Share], folder: str, cache: ParseCache) -> Holding:
    contents, numbers = [], np.empty(0, np.int32)
    with PackWriter(cache.scratch) as writer:
        for (pack, own_numbers), deliveries in sorted(shares, key=lambda share: share.holding.first_file):
            kept = own_numbers >= 0
            new = np.where(kept, len(numbers) + np.cumsum(kept) - 1, -1).astype(np.int32)
            numbers = np.append(numbers, own_numbers[kept])
            contents.append(pack.contents.renumbered(new, deliveries))
            for chunk in pack.chunks if kept.any() else ():
                rows = read_blocks(cache.shelf, pack.name, [block.part for block in chunk.blocks], None).as_batch()
                files = new[rows["file"].to_numpy()]
                rows = rows.set_column(rows.column_names.index("file"), "file", pa.array(files))
                writer.add_rows(rows if kept.all() else rows.filter(files >= 0))
        return Holding(writer.finish(cache, folder, Contents.concat(contents)), numbers)


def compact(holdings: Sequence[Holding], delivered: Collection[str], folder: str, cache: ParseCache) -> list[Holding]:
    """The same files in few packs, of which each is wanted whole. `delivered` are the hashes of the source's files."""
    shares, unlisted = [], pa.array(list(delivered), pa.string())
    for holding in holdings:
        listed = holding.pack.contents.deliveries["sha256"].combine_chunks()
        share = _Share(holding, pc.is_in(listed, unlisted).to_numpy(zero_copy_only=False))
        unlisted = unlisted.filter(pc.invert(pc.is_in(unlisted, listed)))
        shares += [share] if share.weight else []
    groups = [[shares[pack] for pack in group] for group in groups_to_merge([share.weight for share in shares])]
    compacted = [
        group[0].holding if len(group) == 1 and group[0].is_whole else _merged(group, folder, cache) for group in groups
    ]
    cache.used.update(holding.pack.name for holding in compacted)
    return compacted
