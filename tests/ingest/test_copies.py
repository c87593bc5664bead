import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import DataRefused
from forecasting.ingest.shards import file_pairs
from tests.ingest.reading import bytes_of, days, read, same, series, shops

KEYS = {"id": "shop", "frequency": "D", "aggregate": "sum"}
REPLACE = {"uri": "x", "overlap": "replace"}
KINDS = ["timed", "dated", "units", "totals"]


def sales(kind, seed=0, count=30):
    """Events with times, events with dates and prices, events with dates and small counts, or one total a day."""
    random = np.random.default_rng(seed)
    if kind == "totals":
        rows = shops("abcdefgh", days(count)).assign(y=random.integers(50, 150, 8 * count))
        return rows.sort_values("date", kind="stable", ignore_index=True)
    times = days(1)[0] + pd.to_timedelta(np.sort(random.integers(0, count * 86_400, 40 * count)), "s")
    values = random.integers(100, 9999, len(times)) / 100 if kind == "dated" else random.integers(1, 4, len(times))
    return series(times if kind == "timed" else times.floor("D"), values, shop=random.choice(list("abc"), len(times)))


def assert_read_as(files, rows, **keys):
    keys = KEYS | keys
    same(read(files, **keys).panel.target, read(rows, **keys).panel.target)


@pytest.mark.parametrize("how", ["sum", "count", "mean"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_that_comes_again_with_one_row_more_counts_once(kind, how):
    rows = sales(kind)
    assert_read_as([rows[:-1], rows.drop(100), rows], rows, aggregate=how)


@pytest.mark.parametrize("kind", KINDS)
def test_rolling_exports_count_once_wherever_they_are_cut(kind):
    rows = sales(kind)
    step = len(rows) // 7
    files = [rows[start : start + 2 * step + 3] for start in range(0, len(rows) - step, step)]
    assert_read_as(files, rows)
    assert_read_as(files[::-1], rows)
    found, sharded = read(files, **KEYS), read(files, shard_cells=50, **KEYS)
    assert len(sharded.split.shards) > 1
    assert (bytes_of(found.panel), found.repairs) == (bytes_of(sharded.panel), sharded.repairs)
    assert found.repairs["duplicates"] == sum(map(len, files)) - len(rows)


@pytest.mark.parametrize("kind", ["timed", "dated", "totals"])
def test_days_and_shops_that_are_sent_again_count_once(kind):
    rows = sales(kind)
    daily = [part for _, part in rows.groupby(rows.date.dt.day)]
    assert_read_as([*daily, daily[9][1:]], rows)
    assert_read_as([rows, rows[rows.shop == "a"]], rows)
    assert_read_as([rows, *daily], rows)


@pytest.mark.parametrize("values", [[100] * 20, range(1, 21)])
def test_one_whole_period_in_two_files_of_a_zip_counts_once(values):
    rows = series(days(20), values)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("first.csv", rows[:10].to_csv(index=False))
        archive.writestr("second.csv", rows[9:].to_csv(index=False))
    same(read(content.getvalue(), aggregate="sum").values, values)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", [100, -1])
def test_a_near_copy_is_refused_until_a_key_settles_it(kind, place):
    rows = sales(kind)
    corrected = rows.copy()
    corrected.loc[rows.index[place], "y"] += 7
    with pytest.raises(DataRefused, match=r"file0-0 and file0-1 are near copies.*shop=.*'overlap: replace'"):
        read([rows, corrected], **KEYS)
    assert_read_as([rows, corrected[50:]] if kind == "timed" else [rows, corrected], corrected, source=REPLACE)
    assert_read_as([rows, corrected], pd.concat([rows, corrected]), source={"uri": "x", "overlap": "add"})


@pytest.mark.parametrize("how", ["mean", "last", "max", "min"])
def test_a_correction_is_neither_averaged_nor_outvoted(how):
    rows = sales("totals")
    corrected = rows.assign(y=rows.y.mask(rows.index == 100, 7))
    with pytest.raises(DataRefused, match="near copies"):
        read([rows, corrected], **KEYS | {"aggregate": how})
    assert_read_as([rows, corrected], corrected, aggregate=how, source=REPLACE)


def test_a_later_file_can_replace_values_that_are_not_aggregated():
    same(read([series(days(3)), series(days(3, "2024-01-03"), 9)], source=REPLACE).values, [1, 2, 9, 9, 9])


@pytest.mark.parametrize("how", ["sum", "count"])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_events_that_only_look_alike_add_up(kind, how):
    tills = [sales(kind, seed) for seed in range(3)]
    rows = pd.concat(tills).sort_values("date", kind="stable")
    shuffled = rows.sample(frac=1, random_state=0)
    expected = read(rows, **KEYS | {"aggregate": how}).panel.target
    for files in (
        tills,
        [part for till in tills for _, part in till.groupby(till.date.dt.day)],
        [rows[start : start + 170] for start in range(0, len(rows), 170)],
        [shuffled[start::20] for start in range(20)],
    ):
        same(read(files, **KEYS | {"aggregate": how}).panel.target, expected)


def test_channels_of_slow_sellers_add_up():
    random = np.random.default_rng(0)
    channels = [shops("abcdef", days(60)).assign(y=random.poisson(0.1, 360)) for _ in range(2)]
    assert_read_as(channels, pd.concat(channels))


def test_each_till_may_have_its_own_overlapping_exports():
    tills = [sales("units", seed) for seed in range(2)]
    files = [till[till.date.dt.day.between(first, first + 15)] for first in (1, 8, 15) for till in tills]
    assert_read_as(files, pd.concat(tills))


def test_a_column_without_a_role_tells_files_apart_unless_it_is_a_time():
    flat, rows = series(days(20), 1), sales("totals")
    same(read([flat.assign(till=1), flat.assign(till=2)], aggregate="sum").values, [2] * 20)
    assert_read_as([rows.assign(exported="2024-02-01"), rows.assign(exported="2024-02-02")], rows)
    with pytest.raises(DataRefused, match="with another 'batch'"):
        read([rows.assign(batch=1), rows.assign(batch=2)], **KEYS)


def test_comparisons_grow_with_the_files_and_not_with_their_pairs(monkeypatch):
    compared, find_repeat = [], file_pairs.find_repeat
    monkeypatch.setattr(file_pairs, "find_repeat", lambda *files: compared.append(1) or find_repeat(*files))
    monkeypatch.setattr(file_pairs, "_ROWS_AT_ONCE", 10_000)
    rows = sales("totals", count=60)
    assert_read_as([rows[: 8 * day] for day in range(1, 61)], rows)
    assert len(compared) == 59


def test_one_shop_s_history_beside_daily_files_of_totals_counts_once():
    rows = sales("totals")
    daily, history = [part for _, part in rows.groupby("date")], rows[rows.shop == "b"]
    assert_read_as([*daily, history], rows)
    assert_read_as([history, *daily, rows[rows.shop == "c"][5:20]], rows)
    with pytest.raises(DataRefused, match=r"file0-12 and file0-30 are near copies.*shop=b at 2024-01-13"):
        read([*daily, history.assign(y=history.y.mask(history.date == "2024-01-13", 7))], **KEYS)


@pytest.mark.parametrize("seed", range(3))
def test_another_channel_beside_daily_files_adds_up(seed):
    random = np.random.default_rng(seed)
    rows, online = (shops(names, days(60)).assign(y=random.poisson(1, 60 * len(names))) for names in ("abc", "b"))
    assert_read_as([*(part for _, part in rows.groupby("date")), online], pd.concat([rows, online]))


@pytest.mark.parametrize(
    ("kind", "restate"),
    [
        ("totals", lambda rows: rows.assign(y=(rows.y * 1.19).round())),
        ("totals", lambda rows: rows.assign(y=rows.y + 0.004)),
        ("timed", lambda rows: rows.assign(y=rows.y * 7 + 1)),
        ("timed", lambda rows: rows.assign(date=rows.date.dt.floor("D")).groupby(["shop", "date"]).sum().reset_index()),
    ],
)
def test_an_export_that_restates_all_values_is_refused(kind, restate):
    rows = sales(kind)
    with pytest.raises(DataRefused, match=r"file0-0 and file0-1 are near copies.*'overlap: replace'"):
        read([rows, restate(rows)], **KEYS)


def test_files_that_only_move_together_add_up():
    random = np.random.default_rng(0)
    week, weather = np.tile([1, 1, 1, 1, 2, 4, 3], 10) * 10_000, random.uniform(0.5, 1.5, 70)
    regions = [series(days(70), random.poisson(week)) for _ in range(2)]
    same(read(regions, aggregate="sum").values, regions[0].y + regions[1].y)
    panels = [series(days(70), random.poisson(week * weather), panel=name) for name in "ab"]
    same(read(panels, aggregate="sum").values, panels[0].y + panels[1].y)


def test_sensors_that_agree_are_averaged():
    rows = sales("totals")
    assert_read_as([rows.assign(sensor=1), rows.assign(sensor=2)], rows, aggregate="mean")


@pytest.mark.parametrize(("kind", "frequency"), [("timed", "D"), ("dated", "D"), ("dated", "W")])
def test_subtotals_that_carry_a_date_are_passed_over(kind, frequency):
    rows = sales(kind, count=60)
    subtotals = rows.groupby(["shop", rows.date.dt.floor("D")]).y.sum().reset_index()
    keys = KEYS | {"frequency": frequency}
    found = read(pd.concat([rows, subtotals]), **keys)
    same(found.panel.target, read(rows, **keys).panel.target)
    assert 0.9 * len(subtotals) < found.repairs["subtotals"] <= len(subtotals)


def test_a_row_that_happens_to_equal_the_others_is_no_subtotal():
    plans = pd.concat([series(days(40), price, plan=plan) for plan, price in enumerate([10, 20, 30])])
    same(read(plans, aggregate="sum").values, [60] * 40)
    assert "subtotals" not in read(sales("units", count=200)[::4], **KEYS).repairs


def test_small_daily_files_of_two_tills_add_up_on_the_days_on_which_they_agree():
    random = np.random.default_rng(0)
    tills = [shops("ab", days(60)).assign(y=random.poisson(0.7, 120)) for _ in range(2)]
    # The second till lists its shops the other way round, so no two files have the same bytes.
    files = [part for till in (tills[0], tills[1][::-1]) for _, part in till.groupby("date")]
    assert_read_as(files, pd.concat(tills))
