"""Every key of the store is built here, and parsed here. Released homes hold these keys, so none may change."""

import re
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from forecasting.services.store import PUBLIC_FOLDER

INDEX = "index"
"""The folder that holds one key per pipeline."""

_STAMP = "%Y-%m-%dT%H%M%SZ"
_HISTORY_FILE = re.compile(r".*/as_of=(\d{4}-\d\d-\d\dT\d{6}Z)/revision-(\d+)\.parquet")
_MANIFEST_FILE = re.compile(r".*/(\d{4}-\d\d-\d\dT\d{6}Z)-\w+-(\d+)\.json")

ShardTable = Literal["summary", "watched", "actuals"]
"""What predicting a shard leaves for publishing and for live accuracy."""
ShardArrays = Literal["drafts", "draft-sums", "final-sums"]
"""What a shard of a hierarchy leaves for the next stage."""


def stamp(moment: datetime) -> str:
    """A UTC moment as it stands in keys, where it sorts by time."""
    return moment.strftime(_STAMP)


def unstamp(text: str) -> datetime:
    """The UTC moment that `stamp` wrote."""
    return datetime.strptime(text, _STAMP).replace(tzinfo=UTC)


def id_in(key: str) -> str:
    """What the last part of a key is named after: a hash, a snapshot, a run, a moment or a pipeline."""
    return key.rpartition("/")[2].partition(".")[0]


def folder_of(key: str) -> str:
    return key.rpartition("/")[0]


class Poll(NamedTuple):
    """One answer of a polled source, as format 1 stored it. Its key says when and what."""

    moment: datetime
    sha256: str

    @classmethod
    def at(cls, key: str) -> "Poll":
        moment, sha256 = id_in(key).split("_")
        return cls(unstamp(moment), sha256)


class PollPackName(NamedTuple):
    """A pack is named after its last poll, so that deleting the keys before a time drops no poll after it."""

    last: str
    """A `stamp`."""
    polls: int
    contents: str
    """A digest."""

    @classmethod
    def at(cls, key: str) -> "PollPackName | None":
        """None for the key of a single poll."""
        if not key.endswith(".pack"):
            return None
        last, polls, contents = id_in(key).split("_")
        return cls(last, int(polls), contents)

    def key_in(self, folder: str) -> str:
        return f"{folder}/{self.last}_{self.polls}_{self.contents}.pack"


class InUse(NamedTuple):
    """A run's notice to pruning that it reads a snapshot."""

    as_of: datetime
    snapshot: str
    started: datetime
    """So that no run writes the key of an old notice, which a pruning may be about to delete."""

    @classmethod
    def at(cls, key: str) -> "InUse":
        as_of, snapshot, started = id_in(key).split("_")
        return cls(unstamp(as_of), snapshot, unstamp(started))


class PublishedKeys(NamedTuple):
    """The folder that consumers read."""

    folder: str

    def file(self, path: str) -> str:
        """The key of a path as manifests give it, relative to this folder."""
        return f"{self.folder}/{path}"

    @property
    def owner(self) -> str:
        return self.file("owner.json")

    @property
    def latest(self) -> str:
        return self.file("latest.json")

    @property
    def latest_parquet(self) -> str:
        return self.file("latest/forecast.parquet")

    @property
    def latest_csv(self) -> str:
        return self.file("latest.csv")

    @property
    def manifests(self) -> str:
        return self.file("manifests")

    def manifest(self, run: str) -> str:
        return f"{self.manifests}/{run}.json"

    @staticmethod
    def place_of_manifest(key: str) -> tuple[datetime, int] | None:
        """Its forecast's `as_of` and revision. None for a file that is no manifest."""
        match = _MANIFEST_FILE.fullmatch(key)
        return (unstamp(match[1]), int(match[2])) if match else None

    @property
    def history(self) -> str:
        return self.file("history")

    @staticmethod
    def history_path(as_of: datetime, revision: int) -> str:
        return f"history/as_of={stamp(as_of)}/revision-{revision}.parquet"

    def latest_table(self, table: str) -> str:
        return self.file(f"tables/{table}/latest/{table}.parquet")

    @classmethod
    def table_path(cls, table: str, as_of: datetime, revision: int) -> str:
        return f"tables/{table}/{cls.history_path(as_of, revision)}"

    @staticmethod
    def backtest_path(training: str) -> str:
        """All the forecasts of one model share this file."""
        return f"tables/backtest/history/training={training}/backtest.parquet"

    @staticmethod
    def as_of_and_revision(key: str) -> tuple[datetime, int] | None:
        """None for a file in the history that is not a forecast."""
        match = _HISTORY_FILE.fullmatch(key)
        return (unstamp(match[1]), int(match[2])) if match else None


class DatasetKeys(NamedTuple):
    """A snapshot as it was read, cleaned and judged."""

    folder: str

    @property
    def record(self) -> str:
        return f"{self.folder}/dataset.json"

    @property
    def raw_sample(self) -> str:
        return f"{self.folder}/sample.parquet"

    @property
    def unread_rows(self) -> str:
        return f"{self.folder}/unread.parquet"

    def side_table(self, role: str) -> str:
        return f"{self.folder}/{role}.parquet"

    def raw_chunk(self, number: int) -> str:
        return f"{self.folder}/raw-{number}.parquet"

    def shard(self, shard: int) -> str:
        return f"{self.folder}/shard-{shard}"

    def cleaning(self, shard: int) -> str:
        return f"{self.folder}/summary-{shard}.zip"

    @property
    def validation(self) -> str:
        return f"{self.folder}/validation.json"

    @property
    def set_aside(self) -> str:
        return f"{self.folder}/set_aside.parquet"

    @property
    def data_docs(self) -> str:
        return f"{self.folder}/data_docs.html"

    @property
    def series_index(self) -> str:
        return f"{self.folder}/series"

    def series_names(self, shard: int) -> str:
        return f"{self.series_index}/names-{shard}.parquet"

    def series_history(self, shard: int) -> str:
        return f"{self.series_index}/history-{shard}.parquet"


class WorkKeys(NamedTuple):
    """The intermediate files of one contest, or of one forecast."""

    folder: str

    @property
    def contest(self) -> str:
        return f"{self.folder}/contest.json"

    @property
    def training_sample(self) -> str:
        return f"{self.folder}/sample.zip"

    def attempt(self, candidate: str) -> str:
        return f"{self.folder}/attempts/{candidate}.json"

    @property
    def trials(self) -> str:
        return f"{self.folder}/trials"

    def trial(self, candidate: str) -> str:
        return f"{self.trials}/{candidate}.zip"

    @property
    def model(self) -> str:
        """A contest's fitted winner, until it is registered. A backfill's stays here."""
        return f"{self.folder}/model.zip"

    @property
    def card(self) -> str:
        return f"{self.folder}/card.json"

    def shard_table(self, table: ShardTable, shard: int) -> str:
        return f"{self.folder}/{table}/{shard}.parquet"

    @property
    def unpublished(self) -> str:
        """The folder of a forecast's large files, which are of no use once it is published."""
        return f"{self.folder}/unpublished"

    def part(self, table: str, shard: int) -> str:
        """A shard's rows of the forecast, or of one of its tables."""
        return f"{self.unpublished}/{table}/{shard}.parquet"

    def shard_arrays(self, arrays: ShardArrays, shard: int) -> str:
        return f"{self.unpublished}/{arrays}/{shard}.npz"

    @property
    def reconciliation(self) -> str:
        return f"{self.unpublished}/reconciliation.npz"


class TrainingKeys(NamedTuple):
    """The lasting records of one retrain."""

    folder: str

    @property
    def record(self) -> str:
        return f"{self.folder}/training.json"

    @property
    def findings(self) -> str:
        return f"{self.folder}/findings.json"

    @property
    def backtest_rows(self) -> str:
        return f"{self.folder}/backtest.parquet"

    @property
    def report(self) -> str:
        return f"{self.folder}/report.html"


Folder = Literal[
    "objects",
    "snapshots",
    "pulled",
    "polls",
    "parsed",
    "datasets",
    "work",
    "requests",
    "watched",
    "trainings",
    "in-use",
    "trash",
]
INPUT_FOLDERS: tuple[Folder, ...] = ("objects", "snapshots", "requests")
"""What went into forecasts."""


class Keys(NamedTuple):
    """The keys of one pipeline. A `feed` is the digest of a source's address."""

    name: str

    @property
    def index_entry(self) -> str:
        return f"{INDEX}/{self.name}"

    @property
    def published(self) -> PublishedKeys:
        return PublishedKeys(f"{PUBLIC_FOLDER}/{self.name}")

    @property
    def private(self) -> str:
        """The folder of all that consumers do not read."""
        return f"pipelines/{self.name}"

    def folder(self, folder: Folder) -> str:
        return f"{self.private}/{folder}"

    def item_holding(self, key: str) -> str:
        """The file or folder directly inside a `folder` that `key` is, or lies in."""
        folder, item, *_ = key.removeprefix(f"{self.private}/").split("/")
        return f"{self.private}/{folder}/{item}"

    def pulled_bytes(self, sha256: str) -> str:
        return f"{self.folder('objects')}/{sha256}"

    def snapshot(self, snapshot: str) -> str:
        return f"{self.folder('snapshots')}/{snapshot}.json"

    def last_pull(self, feed: str) -> str:
        return f"{self.folder('pulled')}/{feed}.json"

    @property
    def last_lists(self) -> str:
        """Names the long lists of the last snapshot."""
        return self.last_pull("lists")

    def in_use(self, notice: InUse) -> str:
        return f"{self.folder('in-use')}/{stamp(notice.as_of)}_{notice.snapshot}_{stamp(notice.started)}"

    def is_irreplaceable(self, key: str) -> bool:
        """Whether a replay needs `key`, and could not make it again."""
        folder = folder_of(key)
        return folder in map(self.folder, INPUT_FOLDERS) or key == WorkKeys(folder).model

    def in_trash(self, pruning: str, key: str) -> str:
        """Where one pruning sets `key` aside."""
        return f"{self.folder('trash')}/{pruning}/{key.removeprefix(f'{self.private}/')}"

    def before_trash(self, key: str) -> str:
        """The key that `in_trash` was given."""
        return f"{self.private}/{key.removeprefix(self.folder('trash')).split('/', 2)[2]}"

    def polls(self, feed: str) -> str:
        return f"{self.folder('polls')}/{feed}"

    def poll(self, feed: str, poll: Poll) -> str:
        return f"{self.polls(feed)}/{stamp(poll.moment)}_{poll.sha256}"

    @property
    def awaited(self) -> str:
        return f"{self.private}/state/awaited.json"

    def dataset(self, dataset: str) -> DatasetKeys:
        return DatasetKeys(f"{self.folder('datasets')}/{dataset}")

    def work(self, job: str) -> WorkKeys:
        return WorkKeys(f"{self.folder('work')}/{job}")

    def training(self, training: str) -> TrainingKeys:
        return TrainingKeys(f"{self.private}/trainings/{training}")

    def request(self, run: str) -> str:
        return f"{self.folder('requests')}/{run}.json"

    def revision(self, as_of: datetime, number: int) -> str:
        return f"{self.private}/revisions/{stamp(as_of)}/{number}.json"

    def watched(self, origin: datetime) -> str:
        return f"{self.folder('watched')}/{stamp(origin)}.parquet"

    def accuracy(self, as_of: datetime) -> str:
        return f"{self.private}/accuracy/{stamp(as_of)}.json"

    @property
    def champions(self) -> str:
        return f"{self.private}/state/standing.json"

    def earlier_champions(self, contents: str) -> str:
        return f"{self.private}/decisions/{contents}.json"

    @property
    def baseline(self) -> str:
        return f"{self.private}/state/baseline.parquet"

    @property
    def schema(self) -> str:
        return f"{self.private}/state/schema.json"

    @property
    def last_validation(self) -> str:
        return f"{self.private}/state/validation.json"

    @property
    def health(self) -> str:
        return f"{self.private}/state/health.json"

    @property
    def last_accuracy(self) -> str:
        return f"{self.private}/state/accuracy.json"

    @property
    def override_ledger(self) -> str:
        return f"{self.private}/state/overrides.parquet"

    @property
    def probe(self) -> str:
        """Where a run that only looks tries the store's conditional writes."""
        return f"{self.private}/probe"

    def last_answer(self, feed: str) -> str:
        return f"{self.private}/state/answer-{feed}.json"
