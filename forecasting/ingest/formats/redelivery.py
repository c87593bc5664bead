"""Which files with the same bytes are one delivery that came twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

from forecasting.ingest.formats.partitions import partition_of

_DATE_IN_NAME = re.compile(r"((?:19|20)\d\d[-_/]?[01]\d(?:[-_/]?[0-3]\d)?)(?:[-_T]?\d{4,6})?")
_FEWEST_DATES = 5
"""On so many dates must a sender's file differ from the others' to show that it has data of its own."""


def delivery_keys(
    names: Sequence[str], contents: Sequence[Hashable], wanted: Collection[str] | None = None
) -> list[Hashable]:
    """A key for each file, which it shares with its redeliveries: files of equal `contents` in the same partition.

    But `web/2026-03-01.csv` and `shop/2026-03-01.csv` may be equal by luck, if those two senders differ on other days.
    """
    if len(set(contents)) == len(contents):
        return list(contents)
    keys = [(content, partition_of(name, wanted)) for name, content in zip(names, contents, strict=True)]
    senders = [_DATE_IN_NAME.sub("*", name) for name in names]
    dates = [found[1] if (found := _DATE_IN_NAME.search(name)) else None for name in names]
    senders_on = defaultdict(set)
    for sender, date in zip(senders, dates, strict=True):
        senders_on[date].add(sender)
    copies = Counter(keys)
    differing = Counter(
        sender
        for sender, date, key in zip(senders, dates, keys, strict=True)
        if date and len(senders_on[date]) > 1 and copies[key] == 1
    )
    independent = {sender for sender, count in differing.items() if count >= _FEWEST_DATES}
    # Any other file, such as `web/2026-03-01 (1).csv`, repeats one of theirs.
    origin = {key: sender for key, sender in zip(keys, senders, strict=True) if sender in independent}
    return [
        (key, sender if sender in independent else origin.get(key)) for key, sender in zip(keys, senders, strict=True)
    ]
