import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.formats import archives, csv
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.from_frame import read_frame
from forecasting.ingest.shards.split import split
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from tests.ingest.reading import NAN, bytes_of, days, pipeline_of, read, same, series, shops


def events(seed):
    """Amounts of very different sizes, so that any change in the order of adding them shows."""
    random, count = np.random.default_rng(seed), 3000
    rows = pd.DataFrame(
        {
            "shop": random.choice(list("abcdefg"), count),
            "item": random.integers(8, 11, count),
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 22 * 4, count) * 6, "h"),
            "y": random.normal(size=count) * 10.0 ** random.integers(-5, 9, count),
            "price": random.random(count),
            "kind": random.choice(["x", "y", "z"], count),
            "doubt": random.random(count) < 0.01,
        }
    )
    known = rows.date - pd.Timedelta(days=3) + pd.to_timedelta(random.permutation(count) * 3, "min")
    return rows.assign(y=rows.y.mask(rows.date >= "2024-01-21"), region=rows.shop < "d", known=known)


KEYS = {
    "id": ["shop", "item"],
    "frequency": "D",
    "static": "region",
    "future": "price",
    "past": "kind",
    "mask": "doubt",
    "holidays": "FR",
}


@pytest.mark.parametrize("available_at", [None, "known"])
@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_order_files_and_shards_change_no_bit(how, available_at, monkeypatch):
    rows, keys = events(1), KEYS | {"aggregate": how, "available_at": available_at}
    whole = read(rows, **keys)
    expected = bytes_of(whole.panel)
    shuffled = rows.sample(frac=1, random_state=0)
    parts = [shuffled[:700], shuffled[700:], gzip.compress(shuffled[:700].to_csv(index=False).encode())]
    monkeypatch.setattr(csv, "_BLOCK", 20_000)
    sharded = read(parts, shard_cells=500, **keys)
    assert len(sharded.split.shards) == 6
    assert bytes_of(sharded.panel) == expected
    assert (sharded.split.grid, sharded.repairs) == (whole.split.grid, whole.repairs)
    assert bytes_of(read_frame(shuffled, pipeline_of(**keys))[0]) == expected


def test_a_panel_comes_back_from_its_file(tmp_path):
    panel = read(events(2), aggregate="mean", available_at="known", fill="forward", timezone="Asia/Tokyo", **KEYS).panel
    save_panel(panel, tmp_path / "panel")
    loaded = load_panel(tmp_path / "panel")
    pd.testing.assert_frame_equal(loaded.ids, panel.ids)
    pd.testing.assert_frame_equal(loaded.static, panel.static)
    pd.testing.assert_index_equal(loaded.times, panel.times)
    same(loaded.masked, panel.masked)
    same(loaded.known_at(9).future["price"], panel.known_at(9).future["price"])
    assert bytes_of(loaded) == (tmp_path / "panel").read_bytes()


def test_selected_series_keep_their_revisions():
    panel = read(events(3), aggregate="mean", available_at="known", **KEYS).panel
    rows = np.array([7, 2, 2, 20])
    joined = Panel.concat([panel.select(rows[:1]), panel.select(rows[1:])])
    same(joined.known_at(9).target, panel.known_at(9).target[rows])
    assert not np.array_equal(joined.known_at(9).target, joined.target[:, :9], equal_nan=True)


def test_a_single_series_has_one_row_of_ids_and_no_column(tmp_path):
    save_panel(read(series(days(3))).panel, tmp_path / "panel")
    assert load_panel(tmp_path / "panel").ids.shape == (1, 0)


@pytest.mark.parametrize("index", [days(3, freq="MS"), pd.period_range("2024-01", periods=3, freq="M")])
def test_a_frame_may_keep_its_time_in_the_index(index):
    frame = pd.DataFrame({"y": pd.array([1, None, 3], "Int64"), "shop": pd.Categorical([7] * 3)}, index.rename("date"))
    panel, _ = read_frame(frame, pipeline_of(id="shop"))
    same(panel.target, [[1, NAN, 3]])
    assert (panel.ids["shop"][0], str(panel.times[-1].date())) == ("7", "2024-05-01")


def test_a_frame_of_one_row_needs_only_the_frequency():
    panel, _ = read_frame(
        series(["2024-01-06"], price=1), pipeline_of(frequency="W-SAT", future="price"), require_future=False
    )
    assert panel.times.equals(days(3, freq="W-SAT"))


def test_the_sample_is_spread_over_all_rows(tmp_path):
    shops("abcd", days(250)).to_csv(tmp_path / "rows", index=False)
    found = split(
        pipeline_of(id="shop"), [[RawFile(tmp_path / "rows", "rows")]], datetime.now(UTC), tmp_path, sample_rows=100
    )
    assert found.sample["shop"].value_counts().tolist() == [25] * 4


def test_a_grid_far_larger_than_its_rows_is_refused():
    rows = pd.concat([series(days(50, start, "s")) for start in ("1990-01-01", "2024-01-01")])
    with pytest.raises(DataRefused, match=r"1,072,915,250 periods of s from 1990"):
        read(rows)


def test_an_archive_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 1 << 20)
    with pytest.raises(DataRefused, match="unpacks to over 1 MiB"):
        read(gzip.compress(b"0" * (4 << 20)))
