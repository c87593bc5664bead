"""A pipeline's sources as feeds that are ready to be parsed: all at once, or a range of files in each of many tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from forecasting.ingest.feeds.joins import plan_feeds
from forecasting.ingest.formats.deliveries import Deliveries
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.feed_parser import FeedParser
from forecasting.ingest.parsed.heads import OpenSource, open_source
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline

_FEWEST_BATCHES, _MOST_RANGES = 2, 64
"""Starting a task takes about as long as parsing a batch. So a range has several, and there are not too many."""


class FileRange(NamedTuple):
    """Some files of one feed, by their positions in the snapshot."""

    feed: int
    start: int
    stop: int


@dataclass(frozen=True)
class OpenFeeds:
    sources: list[OpenSource]
    parsers: list[FeedParser]
    """That of the first source comes first."""

    @classmethod
    def of(cls, pipeline: Pipeline, deliveries: Sequence[Deliveries], known: Schema, cache: ParseCache) -> Self:
        """`deliveries` are those of `source` and of each `join`. A frame that holds all columns comes alone."""
        sources = [
            open_source(source, files, pipeline.columns, known.source(position), cache)
            for position, (source, files) in enumerate(zip((pipeline.source, *pipeline.join), deliveries, strict=False))
        ]
        feeds = plan_feeds(pipeline, sources)
        return cls(sources, [FeedParser(pipeline, feed, sources[feed.position], known) for feed in feeds])

    def new_ranges(self) -> list[FileRange]:
        """The files that have never been parsed, in ranges that are each worth a task."""
        ranges = []
        for feed, parser in enumerate(self.parsers):
            batches = parser.new_batches()
            count = min(len(batches) // _FEWEST_BATCHES, _MOST_RANGES)
            groups = (batches[len(batches) * n // count : len(batches) * (n + 1) // count] for n in range(count))
            ranges += [FileRange(feed, group[0][0], group[-1][-1] + 1) for group in groups]
        return ranges

    def parse(self, files: FileRange) -> None:
        self.parsers[files.feed].parse_new(range(files.start, files.stop))
