"""The answers of an accumulated source, each kept with the time of its poll."""

import logging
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
from forecasting.state.keys import Poll, stamp
from forecasting.state.pulls import (
    PulledFile,
    accumulates,
    feed_id,
    in_parallel,
    pull_source,
)
from forecasting.state.run import Run

log = logging.getLogger(__name__)


class Answer(Stored):
    """The last answer of a polled source."""

    columns: tuple[str, ...]
    """The pipeline's columns that it held."""
    has_path_columns: bool = False
    """Whether any poll so far had them. Only then is each poll's record read."""


class PolledFile(Stored):
    folders: tuple[str, ...] = ()
    """Those in which the poll found these bytes, where they give columns: `store=a/`."""


def _has_rows(run: Run, source: Source, file: PulledFile, folder: Path) -> bool:
    """Refuses an answer that is unreadable or lacks a column that the last one had: kept, it would stop every run."""
    key = run.keys.last_answer(feed_id(source))
    role = next((role for role, side in run.pipeline.side_sources.items() if side is source), None)
    wanted = run.pipeline.side_columns(role) if role else run.pipeline.columns
    raw = unpacked([RawFile(folder / file.sha256, file.name)], folder)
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


def _poll(run: Run, source: Source, folder: Path) -> list[str]:
    """Keep the present answer, and return its keys."""
    folders: dict[str, set[str]] = {}
    for file in pull_source(run, source, {}, folder):
        if _has_rows(run, source, file, folder):
            key = run.keys.poll(feed_id(source), Poll(run.started, file.sha256))
            folders.setdefault(key, set()).add(partition_folder(file.name))
    for key, found in folders.items():
        run.store.write(key, to_json(PolledFile(folders=tuple(sorted(found)))))
    return list(folders)


def _folders_of(run: Run, source: Source, keys: list[str]) -> list[tuple[str, ...]]:
    """For each poll, the folders that its file was in; "" stands for one that gives no column."""
    last = read_if_valid(run.store, run.keys.last_answer(feed_id(source)), Answer)
    if last and not last.has_path_columns:
        return [("",)] * len(keys)
    return in_parallel(lambda key: (read_if_valid(run.store, key, PolledFile) or PolledFile()).folders or ("",), keys)


def accumulated_files(run: Run, source: Source, folder: Path) -> list[PulledFile]:
    """The answers up to `as_of`, oldest first. A run for the present also has its own, made moments later."""
    own = [] if run.as_of_given or run.backfill else _poll(run, source, folder)
    keys = [entry.key for entry in run.store.entries(run.keys.polls(feed_id(source)))]
    seen = [key for key in keys if key in own or Poll.at(key).moment <= run.as_of]
    if not seen:
        raise DataRefused(
            f"{source_label(source)} had not been polled by {stamp(run.as_of)}. Choose a later as-of time."
        )
    # Later answers overrule earlier ones. So if the feed answers A, B and then A again, the order is B, A.
    polls = zip(map(Poll.at, seen), _folders_of(run, source, seen), strict=True)
    files: dict[tuple[str, str], PulledFile] = {}
    for (sha256, places), ((first, _), *_) in groupby(polls, key=lambda poll: (poll[0].sha256, poll[1])):
        for place in places:
            files.pop((sha256, place), None)
            files[sha256, place] = PulledFile(name=f"{place}the poll of {stamp(first.moment)}", sha256=sha256)
    return list(files.values())


def poll_sources(run: Run, folder: Path) -> None:
    """Poll each accumulated source once."""
    for source in filter(accumulates, run.pipeline.sources):
        _poll(run, source, folder)
        log.info("Polled %s", source_label(source))
