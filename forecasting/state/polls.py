"""The answers of an accumulated source, each kept with the time of its poll."""

import logging
from functools import cache
from itertools import groupby
from pathlib import Path

from forecasting.config.sections import Source
from forecasting.errors import DataRefused
from forecasting.ingest.formats.archives import unpacked
from forecasting.ingest.formats.opening import open_table
from forecasting.ingest.formats.partitions import partition_folder
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.records import Stored
from forecasting.services.sources import source_label
from forecasting.services.store import read_if_valid, to_json
from forecasting.state.accepted_schema import read_schema
from forecasting.state.format_1_polls import single_poll, take_over
from forecasting.state.keys import stamp
from forecasting.state.objects import Objects
from forecasting.state.poll_log import PollLog
from forecasting.state.poll_pack import PolledAnswer, answer_in
from forecasting.state.pulls import LastPull, PulledFile, feed_id, fetch_changed, read_last_pull, remember_pull
from forecasting.state.run import Run

log = logging.getLogger(__name__)

_SMALL_POLL_BYTES = 64 << 10
"""Storing so little again is cheaper than finding out whether it is stored. Merging drops the copy."""


class Answer(Stored):
    """The last answer of a polled source."""

    columns: tuple[str, ...]
    """The pipeline's columns that it held."""
    has_path_columns: bool = False
    """Whether any poll so far had them. Only then are the records of polls in format 1 read."""


def poll_log(run: Run, source: Source) -> PollLog:
    return PollLog(run.store, run.keys.polls(feed_id(source)))


def _has_rows(run: Run, source: Source, file: RawFile, folder: Path) -> bool:
    """Refuses an answer that is unreadable or lacks a column that the last one had: kept, it would stop every run."""
    key = run.keys.last_answer(feed_id(source))
    role = next((role for role, side in run.pipeline.side_sources.items() if side is source), None)
    wanted = run.pipeline.side_columns(role) if role else run.pipeline.columns
    raw = unpacked([file], folder)
    known = read_schema(run).source(run.pipeline.sources.index(source))
    tables = [table for member in raw if (table := open_table(member, source, wanted, known)).columns]
    last = read_if_valid(run.store, key, Answer)
    for table in tables:
        for column in set(last.columns if last else ()) & set(wanted):
            table.position(column)
        partitioned = bool(table.from_path or (last and last.has_path_columns))
        if not (answer := Answer(columns=tuple(filter(table.has, wanted)), has_path_columns=partitioned)).columns:
            raise DataRefused(f"{file.name} has none of the pipeline's columns. Check the address and 'records'.")
        if answer != last:
            run.store.write(key, to_json(answer))
    return bool(tables)


def _poll(run: Run, source: Source, folder: Path) -> set[PolledAnswer]:
    """Keep the present answer, and return it."""
    polls, now, key = poll_log(run, source), stamp(run.started), run.keys.last_pull(feed_id(source))
    stored_already = cache(lambda: polls.answers_of_month(now))
    last = read_last_pull(run, key)
    files = fetch_changed(run, source, last, lambda seen: seen.sha256 in stored_already(), folder)
    positions: dict[tuple[str, str], int] = {}
    for position, (name, seen) in enumerate(files.items()):
        path = folder / seen.sha256
        if not path.exists() or _has_rows(run, source, RawFile(path, name), folder):  # Unfetched, it had rows before.
            positions[seen.sha256, partition_folder(name)] = position
    hashes = dict.fromkeys(sha256 for sha256, _ in positions)
    answers = [path for sha256 in hashes if (path := folder / sha256).exists()]
    if sum(path.stat().st_size for path in answers) > _SMALL_POLL_BYTES:
        answers = [path for path in answers if path.name not in stored_already()]
    polled: set[PolledAnswer] = {(now, sha256, (place,), position) for (sha256, place), position in positions.items()}
    if polled:
        polls.add(polled, map(answer_in, answers), now)
    remember_pull(run, key, LastPull(files={name: seen for name, seen in files.items() if seen.version}), last)
    return polled


def _all_polls(run: Run, source: Source) -> set[PolledAnswer]:
    """Those of format 1 are packed on the way."""
    polls = poll_log(run, source)
    packed, single = polls.read()
    if not single:
        return packed
    last = read_if_valid(run.store, run.keys.last_answer(feed_id(source)), Answer)
    has_folders = last is None or last.has_path_columns
    take_over(polls, Objects(run.store, run.keys), single, has_folders)
    polls.compact(stamp(run.started))
    # A single poll is deleted only once it is packed. So whichever is gone by now is in the packs that are read next.
    left = {key: single_poll(polls, has_folders, key) for key in polls.read()[1]}
    packed, single = polls.read()
    return packed | {left[key] for key in single if key in left}


def _by_time_and_name(poll: PolledAnswer) -> tuple[str, int, str, tuple[str, ...]]:
    moment, sha256, places, position = poll
    return moment, position, sha256, places


def accumulated_files(run: Run, source: Source, folder: Path) -> list[PulledFile]:
    """The answers up to `as_of`, oldest first. A run for the present also has its own, made moments later."""
    own: set[PolledAnswer] = set()
    if not (run.as_of_given or run.backfill):
        own = _poll(run, source, folder)
        poll_log(run, source).compact(stamp(run.started))
    until = stamp(run.as_of)
    seen = sorted(own.union(poll for poll in _all_polls(run, source) if poll[0] <= until), key=_by_time_and_name)
    if not seen:
        raise DataRefused(f"{source_label(source)} had not been polled by {until}. Choose a later as-of time.")
    # Later answers overrule earlier ones. So if the feed answers A, B and then A again, the order is B, A.
    first_given: dict[tuple[str, str], str] = {}
    for (sha256, places), repeats in groupby(seen, key=lambda poll: poll[1:3]):
        moment = next(repeats)[0]
        for place in places:
            first_given.pop((sha256, place), None)
            first_given[sha256, place] = moment
    return [
        PulledFile(name=f"{place}the poll of {moment}", sha256=sha256)
        for (sha256, place), moment in first_given.items()
    ]


def poll_sources(run: Run, folder: Path) -> None:
    """Poll each accumulated source once."""
    sources = [source for source in run.pipeline.sources if source.accumulates]
    for source in sources:
        _poll(run, source, folder)
        log.info("Polled %s", source_label(source))
    for source in sources:  # Only now, since the answers will not wait.
        poll_log(run, source).compact(stamp(run.started))
