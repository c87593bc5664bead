"""Reading with what earlier runs have parsed gives the same as reading everything afresh."""

import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.parsed import chunks, compaction, feed_parser, feed_rows, packs
from forecasting.ingest.parsed.cache import ParseCache
from forecasting.ingest.parsed.compaction import FULL_ROWS, groups_to_merge
from forecasting.ingest.parsed.shelf import FolderShelf
from forecasting.ingest.shards import shard_plan
from forecasting.ingest.shards.clean import clean
from forecasting.ingest.shards.split import split
from forecasting.steps.ingest import ingest
from forecasting.steps.validate import load_shard
from tests.feeds import make_run
from tests.ingest.reading import bytes_of, days, pipeline_of, read, same, series, shops

AS_OF = datetime(2026, 6, 1, tzinfo=UTC)


class Feed:
    """A folder of files, and the shelf that its runs share."""

    def __init__(self, folder, **keys):
        self.folder, self.pipeline, self.files, self.known = folder, pipeline_of(**keys), {}, None
        self.shelf = FolderShelf(folder / "shelf")

    def outcome(self, cache):
        """All that reading yields, or the refusal."""
        for name, content in self.files.items():
            (self.folder / name).write_bytes(content)
        files = [RawFile(self.folder / name, name) for name in sorted(self.files)]
        try:
            found = split(self.pipeline, [files], AS_OF, self.folder, 150, 40, False, self.known, cache)
            cleaned = [clean(self.pipeline, found.grid, shard) for shard in found.shards]
        except DataRefused as refusal:
            return {"refusal": str(refusal)}
        return {
            "panels": [bytes_of(shard.panel) for shard in cleaned],
            "repairs": [found.repairs, *(shard.repairs for shard in cleaned)],
            "tables": [found.sample.to_csv(), found.set_aside.to_csv(), *(s.twins.to_csv() for s in cleaned)],
            "grid": found.grid,
            "rows": found.rows,
            "schema": found.schema,
        }

    def run(self):
        """Read as a run does, and compare with reading afresh."""
        cache = ParseCache(self.shelf, self.folder)
        outcome = self.outcome(cache)
        assert outcome == self.outcome(None)
        if "refusal" not in outcome:
            cache.forget_unused()
            self.known = outcome["schema"]
        return outcome


@pytest.fixture
def small_packs(monkeypatch):
    """So that a few hundred rows make several blocks, chunks and packs, and merge them."""
    monkeypatch.setattr(chunks, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(packs, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(compaction, "FEW_ROWS", 10)
    monkeypatch.setattr(compaction, "FULL_ROWS", 150)
    monkeypatch.setattr(feed_parser, "BATCH_BYTES", 200_000)
    monkeypatch.setattr(feed_rows, "_SORTED_AT_ONCE", 100)


def a_day(random, day, keys):
    """One day's file, with a few bad cells. Its dates may be read two ways until the 13th."""
    date, events = pd.Timestamp("2024-01-01") + pd.Timedelta(days=day), "aggregate" in keys
    names = random.choice(list("abcdef"), 14) if events else random.permutation(list("abcdef"))[:5]
    times = date + pd.to_timedelta(random.integers(0, 1440, len(names)) * events, "min")
    amounts = random.normal(size=len(names)) * 10.0 ** random.integers(-3, 9, len(names))
    rows = pd.DataFrame(
        {
            "date": times.strftime("%d/%m/%Y %H:%M"),
            "shop": names,
            "y": (amounts if random.random() < 0.7 else random.integers(0, 200, len(names))).astype(object),
            "region": np.where(random.random(len(names)) < 0.1, "", np.where(names < "d", "north", "south")),
            "kind": random.choice(["0", "0", "sale", "fair"] if random.random() < 0.6 else ["0"], len(names)),
            "known": (date + pd.to_timedelta(random.permutation(len(names)) + 24, "h")).astype(str),
        }
    )
    if random.random() < 0.3:
        column = random.choice(["y", "date", "shop"])
        rows.loc[0, column] = {"y": "#REF!", "date": "99/99/2024", "shop": ""}[column]
    content = rows.to_csv(index=False, sep=random.choice([",", ";"])).encode()
    return gzip.compress(content, mtime=0) if random.random() < 0.2 else content


KINDS = [
    {"past": "kind"},
    {"aggregate": "sum", "frequency": "D", "static": "region"},
    {"aggregate": "mean", "frequency": "D", "past": "kind", "available_at": "known"},
    {"aggregate": "sum", "frequency": "D", "source": {"uri": "data", "overlap": "replace"}},
    {"aggregate": "last", "frequency": "D", "past": "kind", "source": {"uri": "data", "accumulate": True}},
]


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_after_any_changes_to_the_files_the_result_is_that_of_reading_afresh(seed, tmp_path, small_packs):
    random, keys = np.random.default_rng(seed), KINDS[seed]
    feed, last = Feed(tmp_path, id="shop", **keys), 13
    feed.files = {f"{day:02}.csv": a_day(random, day, keys) for day in range(last + 1) if day != 5}
    outcomes = [feed.run()]
    for change in random.permutation(["new", "new", "new", "late", "corrected", "removed", "renamed", "resent"]):
        name = random.choice(sorted(name for name in feed.files if name[0].isdigit() and "(" not in name)[1:])
        if change == "new":
            last += 1
            feed.files[f"{last:02}.csv"] = a_day(random, last, keys)
        elif change == "late":
            feed.files["late.csv"] = a_day(random, 5, keys)
        elif change == "corrected":
            feed.files.pop(f"{name} (1)", None)
            feed.files[name] = a_day(random, int(name[:2]), keys)
        elif change == "removed":
            del feed.files[name]
        elif change == "renamed":
            feed.files[f"moved-{name}"] = feed.files.pop(name)
        else:
            content = gzip.decompress(feed.files[name]) if feed.files[name][0] == 0x1F else feed.files[name]
            feed.files[f"{name} (1)"] = content + b"\n"
        outcomes.append(feed.run())
    assert len({tuple(outcome["panels"]) for outcome in outcomes if "panels" in outcome}) >= 5


def as_csv(rows, **options):
    return rows.to_csv(index=False, **options).encode()


def test_files_that_list_the_same_series_share_their_ids_and_any_other_order_keeps_its_own(tmp_path, small_packs):
    orders = [["Zu\u0308rich", "b", "a"]] * 3 + [["a", "Z\u00fcrich", "b"], ["Zu\u0308rich", "b", "a"], ["b", "a"]] * 3
    values = {"a": 100, "b": 200}
    for day, names in enumerate(orders):
        rows = {"date": f"2026-01-{day + 1:02}", "shop": names, "units": [values.get(n, 0) + day for n in names]}
        pd.DataFrame(rows).to_parquet(tmp_path / f"{day:02}.parquet")
    run = make_run(tmp_path, len(orders), {"source": "*.parquet"})
    panel, days = load_shard(run, ingest(run), 0), np.arange(len(orders))
    assert panel.ids["shop"].tolist() == ["Z\u00fcrich", "a", "b"]
    listed = np.array([len(names) == 3 for names in orders])
    np.testing.assert_array_equal(panel.target, [np.where(listed, days, np.nan), 100 + days, 200 + days])


def test_a_later_file_that_settles_a_doubt_has_the_earlier_ones_read_again(tmp_path):
    feed = Feed(tmp_path)
    feed.files["1.csv"] = as_csv(series(days(3), ["1,200", "1,300", "1,400"]), sep=";")
    assert "decimal mark" in feed.run()["refusal"]
    for last_value, first_value in (("1,5", 1.2), ("1,500.5", 1200)):
        feed.files["2.csv"], feed.known = as_csv(series(days(1, "2024-01-04"), [last_value]), sep=";"), None
        assert f"2024-01-01,{first_value:.1f}" in feed.run()["tables"][0]


def test_the_hour_that_comes_twice_is_told_apart_when_its_first_file_comes_late(tmp_path):
    feed = Feed(tmp_path, timezone="Europe/Berlin")
    rows = series(days(12, "2024-10-26 21:00", "h", tz="Europe/Berlin").tz_localize(None))
    feed.files["2.csv"] = as_csv(rows[6:])
    assert "02:00:00+02:00,7.0" in feed.run()["tables"][0]
    feed.files["1.csv"] = as_csv(rows[:6])
    assert "02:00:00+01:00,7.0" in feed.run()["tables"][0]


def test_numbers_keep_their_bits_in_whatever_type_they_are_stored():
    for values in ([0, 255, 3], [-1, 256, 3], [40_000, np.nan, 0.5], [0.1, 2**24 + 1, 1e300]):
        same(read(series(days(3), values)).values, values)


def test_packs_stay_few_and_each_row_is_rewritten_only_a_few_times():
    weights, rewritten, day = [], 0, 40_000
    for _ in range(1000):
        weights.append(day)
        groups = [[weights[pack] for pack in group] for group in groups_to_merge(weights)]
        rewritten += sum(sum(group) for group in groups if len(group) > 1)
        weights = list(map(sum, groups))
        assert len(weights) <= sum(weights) / FULL_ROWS + 12
    assert rewritten < 6 * 1000 * day


def test_short_series_make_shards_by_their_number(monkeypatch):
    rows = shops([f"shop{number}" for number in range(30)], days(3))
    monkeypatch.setattr(shard_plan, "SHARD_SERIES", 10)
    assert [len(shard.series) for shard in read(rows, id="shop").split.shards] == [10, 10, 10]
