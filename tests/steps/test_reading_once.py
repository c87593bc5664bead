"""A run parses only the files that are new, and its working files follow them."""

from pathlib import Path

import numpy as np
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats import deliveries
from forecasting.ingest.parsed import compaction, feed_parser
from forecasting.steps.ingest import Unread, ingest, ingest_or_divide, ingest_read, read_files
from forecasting.steps.validate import load_shard
from tests.feeds import make_run, sales

ROWS = sales(40, 3)
KEYS = {"source": "daily"}


def deliver(folder, days, rows=ROWS):
    (folder / "daily").mkdir(exist_ok=True)
    for day, (_, of_day) in enumerate(rows.groupby("date")):
        if day in days:
            of_day.to_csv(folder / f"daily/{day:02}.csv", index=False)


def expected(days, rows=ROWS):
    return rows.pivot(index="shop", columns="date", values="units").to_numpy()[:, :days]


def target(run, dataset=None):
    return load_shard(run, dataset or ingest(run), 0).target


def parsed(run):
    return [Path(run.store.address(entry.key)) for entry in run.store.entries(run.keys.folder("parsed"))]


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that have been opened."""
    names, open_table = [], deliveries.open_table

    def noting(file, *arguments):
        names.append(file.name)
        return open_table(file, *arguments)

    monkeypatch.setattr(deliveries, "open_table", noting)
    return names


def test_only_new_and_corrected_files_are_opened_by_a_forecast_or_a_retrain(tmp_path, opened):
    deliver(tmp_path, range(20))
    ingest(make_run(tmp_path, 20, KEYS))
    opened.clear()
    corrected = ROWS.assign(units=ROWS["units"] + (ROWS["date"] == "2026-01-08"))
    deliver(tmp_path, [7, 20], corrected)
    for run in (make_run(tmp_path, 21, KEYS, trains_only=True), make_run(tmp_path, 22, KEYS | {"horizon": 3})):
        np.testing.assert_array_equal(target(run), expected(21, corrected))
    assert opened == ["07.csv", "20.csv"]
    assert len(parsed(run)) == 2  # One pack, and the source's columns.


@pytest.mark.parametrize(
    "change",
    [{"hierarchy": [[]]}, {"bounds": {"min": 0}}, {"scenarios": {"cut": {"price": {"factor": 0.9}}}}, {"gap": 1}],
    ids=str,
)
def test_a_key_that_changes_no_typed_row_has_no_file_opened_again(tmp_path, opened, change):
    deliver(tmp_path, range(10), ROWS.assign(price=2.0))
    keys = KEYS | {"future": "price"}
    ingest(make_run(tmp_path, 10, keys, trains_only=True))
    assert len(opened) >= 10
    opened.clear()
    np.testing.assert_array_equal(target(make_run(tmp_path, 10, keys | change, trains_only=True)), expected(10))
    assert opened == []


def test_a_changed_option_has_the_files_read_again_and_only_a_live_run_removes_the_old_reading(tmp_path):
    deliver(tmp_path, range(10))
    ingest(run := make_run(tmp_path, 10, KEYS))
    before, keys = set(parsed(run)), KEYS | {"missing_values": [f"{ROWS['units'][4]:g}"]}
    assert np.isnan(target(make_run(tmp_path, 10, keys, dry=True))[1, 1])
    assert before < set(parsed(run))
    ingest(make_run(tmp_path, 11, keys))
    assert len(parsed(run)) == len(before) and set(parsed(run)) != before


def flip(share):
    def damage(path):
        content = bytearray(path.read_bytes())
        content[int(len(content) * share)] ^= 1
        path.write_bytes(content)

    return damage


@pytest.mark.parametrize("damage", [flip(0.05), flip(0.95), Path.unlink, lambda path: path.write_bytes(b"")])
def test_damaged_packs_are_parsed_again_for_a_new_dataset_and_for_an_old_one(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(feed_parser, "BATCH_BYTES", 200_000)
    monkeypatch.setattr(compaction, "FEW_ROWS", 1)
    monkeypatch.setattr(compaction, "FULL_ROWS", 1)
    deliver(tmp_path, range(12))
    dataset = ingest(run := make_run(tmp_path, 12, KEYS))
    assert len(parsed(run)) > 4
    for later, its_dataset in ((run, dataset), (make_run(tmp_path, 13, KEYS), None)):
        for path in parsed(run):
            damage(path)
        np.testing.assert_array_equal(target(later, its_dataset), expected(12))


def test_a_run_keeps_its_data_when_a_later_one_replaces_the_packs(tmp_path):
    deliver(tmp_path, range(10))
    dataset = ingest(earlier := make_run(tmp_path, 10, KEYS))
    deliver(tmp_path, range(11), doubled := ROWS.assign(units=2 * ROWS["units"]))
    newer = ingest(later := make_run(tmp_path, 11, KEYS))
    packs = set(parsed(later))
    np.testing.assert_array_equal(target(earlier, dataset), expected(10))
    assert packs <= set(parsed(later))
    np.testing.assert_array_equal(target(later, newer), expected(11, doubled))


def test_tasks_share_out_many_new_files_and_each_is_parsed_once(tmp_path, monkeypatch, opened):
    monkeypatch.setattr(feed_parser, "BATCH_BYTES", 200_000)
    deliver(tmp_path, range(20))
    unread = ingest_or_divide(run := make_run(tmp_path, 20, KEYS))
    assert isinstance(unread, Unread) and len(unread.ranges) == 3
    opened.clear()
    for files in (*reversed(unread.ranges), unread.ranges[0]):
        read_files(run, unread.snapshot, files)
    assert sorted(opened) == [f"{day:02}.csv" for day in range(20)]
    np.testing.assert_array_equal(target(run, dataset := ingest_read(run, unread.snapshot)), expected(20))
    assert len(opened) == 20
    assert ingest_or_divide(run) == dataset == ingest(run)


def test_a_task_that_meets_a_bad_file_records_the_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(feed_parser, "BATCH_BYTES", 200_000)
    deliver(tmp_path, range(20))
    (tmp_path / "daily/19.csv").write_text("date,shop,sold\n2026-01-20,shop0,1\n")
    unread = ingest_or_divide(run := make_run(tmp_path, 20, KEYS))
    with pytest.raises(DataRefused, match=r"19\.csv has no column 'units'"):
        read_files(run, unread.snapshot, unread.ranges[-1])
    assert b"19.csv" in run.store.read(run.keys.last_validation)
