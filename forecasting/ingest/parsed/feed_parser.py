"""Parse those files of a feed that no pack holds. Reading afresh is the same, with nothing on the shelf."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event

import numpy as np
import pyarrow as pa

from forecasting.config.key_effects import Effect, settings_with
from forecasting.errors import DataRefused
from forecasting.ingest.feeds.joins import Feed
from forecasting.ingest.feeds.typed_rows import WHOLE_FILE, DoubleTime, FileFindings, RowTyper
from forecasting.ingest.formats.deliveries import MemberFile
from forecasting.ingest.formats.opening import opened_by, opens_alike
from forecasting.ingest.parsed.compaction import compact
from forecasting.ingest.parsed.feed_findings import second_turns, summed_evidence, summed_repairs
from forecasting.ingest.parsed.feed_rows import FeedRows
from forecasting.ingest.parsed.heads import OpenSource
from forecasting.ingest.parsed.inventory import Holding, choose_holdings, feed_files, identity_of, listed_members
from forecasting.ingest.parsed.packs import Pack, PackWriter, stored_packs
from forecasting.ingest.values.column_evidence import ColumnEvidence
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline

BATCH_BYTES = 128 << 20
"""The raw bytes that are fetched and parsed together, into one pack."""
_BYTES_FOR_A_FILE = 64 << 10
"""Opening a file takes about as long as parsing so many bytes."""
_MOST_THREADS = 4
"""Each holds a chunk in memory."""
_MOST_ROUNDS = 16
"""Twice what the longest chain of guesses needs: one round to find each mistake, and one to mend it."""
_OPENED_BY = "opened by"


@dataclass(frozen=True)
class _Job:
    """One delivered file to be parsed."""

    position: int
    members: Mapping[int, tuple[str, Collection[DoubleTime]]] | None = None
    """The identity and the `second_turn` of each member that is wanted. None for a file that is new."""


@dataclass
class FeedParser:
    pipeline: Pipeline
    feed: Feed
    source: OpenSource
    known: Schema
    _usable: dict[Pack, np.ndarray] = field(default_factory=dict)
    """For each pack, the files whose reading has not turned out to be mistaken."""
    _settled: RowTyper | None = None

    def __post_init__(self) -> None:
        keys = settings_with(Effect.PARSING, self.pipeline)
        self._folder = self.source.cache.folder(keys, self.source.wanted, self.feed.reading())
        for pack in stored_packs(self.source.cache, self._folder):
            self._take(pack)

    def new_batches(self, among: range | None = None) -> list[list[int]]:
        """The positions of the delivered files that have never been opened, in batches of about BATCH_BYTES."""
        files, first = self.source.deliveries.files, dict[str, int]()
        opened = {sha256 for pack in self._usable for sha256 in pack.contents.deliveries["sha256"].to_pylist()}
        for position in range(len(files)) if among is None else among:
            if files[position].sha256 not in opened:
                first.setdefault(files[position].sha256, position)
        new = list(first.values())
        return [new[part] for part in self._batches(len(new))]

    def parse_new(self, among: range | None = None) -> None:
        self._parse([[_Job(position) for position in batch] for batch in self.new_batches(among)])

    def rows(self) -> FeedRows:
        """Parse what is new, and parse again what relied on a guess that all files together contradict."""
        self.parse_new()
        deliveries, cache = self.source.deliveries.files, self.source.cache
        files = feed_files(deliveries, listed_members(self._usable), self.source.wanted)
        turns: dict[int, set[DoubleTime]] = {}
        # This ends, since the answer to each question rests only on those before it: the order of dates, then
        # whether there are times of day, then the turns at the times that come twice.
        for _ in range(_MOST_ROUNDS):
            holdings, missing = choose_holdings(files, self._usable)
            if missing:
                members: dict[int, dict[int, tuple[str, Collection[DoubleTime]]]] = {}
                for number in missing:
                    position, member = files.places[number]
                    members.setdefault(position, {})[member] = files.identities[number], turns.get(number, ())
                jobs = [_Job(*job) for job in members.items()]
                self._parse([jobs[part] for part in self._batches(len(jobs))])
                continue
            evidence = summed_evidence(holdings, files.names)
            typer = self._settled = self._settle(evidence)
            turns, out_of_turn = second_turns(holdings)
            if not self._reject_mistaken(holdings, typer, out_of_turn):
                break
        else:
            raise DataRefused(
                f"The files of {self.source.head.name}'s source contradict each other in how they are written."
            )
        repairs = summed_repairs(holdings, files.names, evidence)
        holdings = compact(holdings, {file.sha256 for file in deliveries}, self._folder, cache)
        return FeedRows(self.feed, self.source, files, holdings, typer, repairs)

    def _take(self, pack: Pack) -> None:
        usable = np.ones(len(pack.identities), bool)
        otherwise = [kind == _OPENED_BY and not opens_alike(text, self.source.known) for _, kind, text in pack.facts[0]]
        usable[pack.files_with(otherwise)] = False
        self._usable = {other: kept for other, kept in self._usable.items() if other.name != pack.name} | {pack: usable}

    def _settle(self, evidence: dict[str, ColumnEvidence]) -> RowTyper:
        for number, lookup in enumerate(self.feed.row_lookups):
            if str(number) not in evidence[WHOLE_FILE].counts("matched"):
                raise lookup.refusal()
        typer = RowTyper(self.pipeline, self.feed, self.known)
        for column, reader in typer.readers.items():
            reader.evidence = evidence[column]
            reader.settle()
        return typer

    def _reject_mistaken(self, holdings: Sequence[Holding], typer: RowTyper, out_of_turn: list[int]) -> bool:
        """Whether any file was read by a wrong guess."""
        readers, found = typer.readers, False
        for pack, numbers in holdings:
            facts = [column in readers and readers[column].is_mistaken(*fact) for column, *fact in pack.facts[0]]
            mistaken = np.isin(numbers, out_of_turn)
            mistaken[pack.files_with(facts)] = True
            mistaken &= numbers >= 0
            self._usable[pack] &= ~mistaken
            found |= bool(mistaken.any())
        return found

    def _batches(self, files: int) -> list[slice]:
        count = min(-(-files * (self.source.file_size + _BYTES_FOR_A_FILE) // BATCH_BYTES), files)
        return [slice(files * n // count, files * (n + 1) // count) for n in range(count)]

    def _parse(self, batches: list[list[_Job]]) -> None:
        """Arrow does the work on large files, and lets other threads run meanwhile. Small ones gain nothing."""
        stop = Event()
        threads = min(len(batches), pa.cpu_count(), _MOST_THREADS, self.source.file_size // (4 * _BYTES_FOR_A_FILE))
        with ThreadPoolExecutor(max(threads, 1)) as pool:
            try:
                for pack in (pool.map if threads > 1 else map)(lambda jobs: self._pack(jobs, stop), batches):
                    self._take(pack)
            finally:
                stop.set()

    def _pack(self, jobs: Sequence[_Job], stop: Event) -> Pack:
        source, typer = self.source, RowTyper(self.pipeline, self.feed, self.known)
        listed, parsed = set[str](), set[str]()
        for column, reader in self._settled.readers.items() if self._settled else ():
            typer.readers[column].choices = dict(reader.choices)
        with PackWriter(source.cache.scratch) as writer:
            opened = source.deliveries.members([job.position for job in jobs], source.cache.scratch)
            for members, job in zip(opened, jobs, strict=True):
                delivery = source.deliveries.files[job.position]
                if delivery.sha256 not in listed:
                    writer.list_delivery(delivery.sha256, members)
                    listed.add(delivery.sha256)
                wanted = job.members or {
                    index: (identity_of(member.sha256, delivery.name + member.suffix), ())
                    for index, member in enumerate(members)
                    if member.size
                }
                for index, (identity, second_turn) in wanted.items():
                    if identity not in parsed:
                        findings = FileFindings(second_turn)
                        writer.add_file(identity, self._typed(members[index], typer, findings, stop), findings)
                        parsed.add(identity)
            return writer.finish(source.cache, self._folder)

    def _typed(
        self, member: MemberFile, typer: RowTyper, findings: FileFindings, stop: Event
    ) -> Iterator[pa.RecordBatch]:
        table = member.open(self.source.source, self.source.wanted, self.source.known)
        findings.evidence[WHOLE_FILE].note(_OPENED_BY, opened_by(self.source.known, table))
        for batch in typer.read(table, findings) if table.columns else ():
            if stop.is_set():  # Another batch has failed, or the run was interrupted.
                raise InterruptedError
            yield batch
