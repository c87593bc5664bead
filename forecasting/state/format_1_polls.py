"""Polls as format 1 stored them, a key and an object for each, and their move into packs."""

import logging
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from forecasting.records import Stored
from forecasting.services.store import read_if_valid
from forecasting.state.keys import Poll, id_in, stamp
from forecasting.state.objects import Objects
from forecasting.state.poll_log import PollLog
from forecasting.state.poll_pack import PolledAnswer, answer_in
from forecasting.state.pulls import in_parallel

log = logging.getLogger(__name__)

_DAY = len("2026-03-14")


class _SinglePoll(Stored):
    folders: tuple[str, ...] = ()


def single_poll(polls: PollLog, has_folders: bool, key: str) -> PolledAnswer:
    """Unless the source `has_folders` that give columns, the key says all."""
    record = read_if_valid(polls.store, key, _SinglePoll) if has_folders else None
    poll = Poll.at(key)
    return stamp(poll.moment), poll.sha256, record.folders if record and record.folders else ("",), 0


def _pack(polls: PollLog, objects: Objects, found: dict[str, PolledAnswer]) -> dict[str, PolledAnswer]:
    """Store a pack of the polls `found`, by key, and return those that are now safe in it."""
    with TemporaryDirectory() as scratch:
        folder, hashes = Path(scratch), list(dict.fromkeys(sha256 for _, sha256, *_ in found.values()))
        restored = dict(zip(hashes, in_parallel(partial(objects.restore, folder=folder), hashes), strict=True))
        # An earlier attempt, or another source with the same answer, may have moved an object into a pack.
        lacking = {sha256 for sha256 in hashes if not restored[sha256]}
        lost, _ = PollLog(polls.store, objects.keys.folder("polls")).restore(lacking, folder)
        if not (whole := {key: poll for key, poll in found.items() if poll[1] not in lost}):
            return {}
        answers = (answer_in(folder / sha256) for sha256 in hashes if sha256 not in lost)
        key = polls.add(whole.values(), answers, max(whole.values())[0])
    return whole if polls.is_sound(key) else {}


def take_over(polls: PollLog, objects: Objects, keys: list[str], has_folders: bool) -> None:
    """Move the single polls at `keys` into a pack a day. One whose object is lost stays, so that a run can name it.

    Earlier snapshots stay whole, since a file that is not among the objects is looked for in the packs.
    """
    log.info("Packing %s polls of an earlier release. This happens once", f"{len(keys):,}")
    last_key_of = {id_in(key).rpartition("_")[2]: key for key in keys}
    for _, group in groupby(keys, key=lambda key: id_in(key)[:_DAY]):
        day = list(group)
        found = dict(zip(day, in_parallel(partial(single_poll, polls, has_folders), day), strict=True))
        if polls.store.tag(day[0]) is None or polls.store.tag(day[-1]) is None:
            continue  # Another run has packed this day.
        packed = _pack(polls, objects, found)
        unused = [sha256 for key, (_, sha256, *_) in packed.items() if last_key_of[sha256] == key]
        in_parallel(polls.store.delete, [objects.keys.pulled_bytes(sha256) for sha256 in unused])
        in_parallel(polls.store.delete, list(packed))
