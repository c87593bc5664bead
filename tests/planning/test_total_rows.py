"""The table `totals` and the sample paths, as the Python API gives them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import forecasting
from forecasting.errors import UsageError
from forecasting.serving.in_memory import finish_panel, read_history
from forecasting.serving.stages import Job, part_of
from tests.shop import day, sales
from tests.test_docs import blocks

KEYS = {"id": "store", "time": "date", "target": "units", "horizon": 21, "models": ["theta"], "ensemble": False}
KNOWN = 200
"""So the origin is Thursday 18 July 2024."""


@pytest.fixture(scope="module")
def rows():
    """`gone` retires in July, `gappy` misses a day of it, and `shut` has no Sundays."""
    rows = sales(KNOWN, ("a", "gappy", "gone", "shut", "z"))
    store, date = rows["store"], rows["date"]
    absent = (store == "gone") & (date > "2024-07-03") | (store == "gappy") & (date == "2024-07-09")
    return rows[~absent & ~((store == "shut") & (date.dt.day_of_week == 6))]


@pytest.fixture(scope="module")
def model(rows):
    return forecasting.fit(rows, **KEYS, totals=[14, "week", "month"], retire_after=7, quantiles=[0.1, 0.5, 0.9])


def between(rows, total, column):
    return rows.loc[(rows["store"] == total.store) & rows["date"].between(total.date, total.end), column].sum()


def test_a_total_is_what_has_happened_and_the_means_of_its_steps(model, rows):
    totals, forecast = model.predict(rows, table="totals"), model.predict(rows)
    assert " ".join(totals) == "level store span date end mean p10 p50 p90 actual estimated status"
    assert list(totals.query("store == 'a'")["span"]) == ["14", "week", "week", "week", "month"]
    assert totals["store"].is_monotonic_increasing
    for total in totals.itertuples():
        assert total.actual == pytest.approx(between(rows, total, "units"))
        assert total.mean == pytest.approx(total.actual + total.estimated + between(forecast, total, "mean"))
        assert total.actual <= total.p10 + 1e-9 and total.p10 <= total.mean <= total.p90


def test_a_total_says_when_it_is_not_plain(model, rows):
    totals = model.predict(rows, table="totals")
    noted = totals[totals["status"] != "ok"]
    assert noted[["store", "span", "status"]].to_numpy().tolist() == [
        ["gappy", "month", "estimated"],
        ["gone", "month", "retired"],
    ]
    assert list(totals["store"]).count("gone") == 1

    young = pd.concat([rows, sales(KNOWN, ["young"]).query(f"date >= '{day(KNOWN - 3)}'")])
    assert set(model.predict(young, table="totals").query("store == 'young'")["status"]) == {"short"}


def test_the_interval_of_a_total_is_narrower_than_the_sum_of_its_steps_intervals(model, rows):
    totals = model.predict(rows, table="totals").query("span == '14'").set_index("store")
    summed = model.predict(rows).query("step <= 14").groupby("store")[["p10", "p90"]].sum()
    assert ((totals["p90"] - totals["p10"]) / (summed["p90"] - summed["p10"])).between(0.15, 0.6).all()


def test_a_declared_closure_adds_nothing_to_any_quantile():
    rows = sales(KNOWN + 21, ["a", "b"]).assign(shut=lambda rows: (rows["store"] == "a") & (rows["date"] >= day(KNOWN)))
    rows.loc[rows["date"] >= day(KNOWN), "units"] = np.nan
    totals = forecasting.fit(rows, **KEYS, totals=14, closed="shut").predict(rows, table="totals").set_index("store")
    assert list(totals.loc["a", ["mean", "p10", "p90"]]) == [0, 0, 0]
    assert totals.loc["b", "p10"] > 1000


def test_goods_sold_by_weight_that_join_a_model_of_counts_have_fractions_in_their_totals_and_paths():
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=120)

    def sold(store, aisle, units):
        return pd.DataFrame({"store": store, "aisle": aisle, "date": days, "units": units})

    counts = pd.concat([sold(str(store), f"aisle {store % 2}", random.poisson(2, len(days))) for store in range(8)])
    model = forecasting.fit(counts, **KEYS, totals=7, static="aisle", hierarchy=[["aisle"]])
    rows = pd.concat([counts, *(sold(name, "spices", random.uniform(0.02, 0.03, len(days))) for name in "xy")])

    totals = model.predict(rows, table="totals").query("span == '7'")
    weighed = totals[totals["aisle"] == "spices"]
    assert len(weighed) == 3 and (weighed["p50"] / weighed["mean"]).between(0.7, 1.3).all()
    assert (totals.loc[totals["aisle"].isin(["aisle 0", "aisle 1"]), "p90"] % 1 == 0).all()
    paths = model.sample_paths(rows, 50)
    assert 0.02 < np.median(paths.loc["x"]) < 0.03 and (paths.loc["0"] % 1 == 0).all(axis=None)


def test_a_saved_model_gives_the_same_totals(model, rows, tmp_path):
    model.save(tmp_path)
    loaded = forecasting.Model.load(tmp_path, "cpu")
    pd.testing.assert_frame_equal(loaded.predict(rows, table="totals"), model.predict(rows, table="totals"))


def test_a_run_in_which_no_period_ends_has_a_table_without_rows(rows):
    totals = forecasting.fit(rows, **KEYS, totals="year").predict(rows, table="totals")
    assert totals.empty and totals["mean"].dtype == float


def doubled(store, start, end):
    return pd.DataFrame({"store": [store], "start": start, "end": end, "factor": 2, "reason": "fair", "author": "Ann"})


def test_overrides_flow_into_the_totals_that_hold_their_steps(model, rows):
    overrides = doubled("z", "2024-07-23", "2024-07-25")
    before, after = (model.predict(rows, table="totals", overrides=given) for given in (None, overrides))
    forecast = model.predict(rows, overrides=overrides)
    for total in after.itertuples():
        assert total.mean == pytest.approx(total.actual + total.estimated + between(forecast, total, "mean"))
    changed = after["status"] == "overridden"
    assert after.loc[changed, ["store", "span"]].to_numpy().tolist() == [["z", "14"], ["z", "week"], ["z", "month"]]
    pd.testing.assert_frame_equal(after[~changed], before[~changed])
    moves = after.loc[changed, ["mean", "p10", "p90"]] - before.loc[changed, ["mean", "p10", "p90"]]
    assert moves["p10"].to_numpy() == pytest.approx(moves["mean"], rel=0.05)
    assert (moves["p90"] > moves["p10"]).all()


def test_sample_paths_have_the_quantiles_of_the_steps_and_of_the_totals(model, rows):
    overrides = doubled("z", "2024-07-23", "2024-07-25")
    paths, forecast = model.sample_paths(rows, 2000, overrides=overrides), model.predict(rows, overrides=overrides)
    forecast = forecast.set_index(["store", "date"])
    assert paths.index.equals(forecast.index) and paths.shape[1] == 2000
    assert paths.le(forecast["p90"], axis=0).mean(axis=1).to_numpy() == pytest.approx(0.9, abs=0.01)
    totals = model.predict(rows, table="totals", overrides=overrides).query("span == '14'").set_index("store")
    sums = paths[forecast["step"] <= 14].groupby("store").sum()
    for name, level in {"p10": 0.1, "p50": 0.5, "p90": 0.9}.items():
        assert sums.le(totals[name], axis=0).mean(axis=1).to_numpy() == pytest.approx(level, abs=0.035)


def test_sample_paths_repeat_with_their_seed(model, rows):
    paths = model.sample_paths(rows, 3)
    assert paths.equals(model.sample_paths(rows, 3)) and not paths.equals(model.sample_paths(rows, 3, seed=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"count": 0}, "'count' must"), ({"count": 2.5}, "'count' must"), ({"seed": -1}, "'seed' must")],
)
def test_paths_that_cannot_be_drawn_are_refused(model, rows, arguments, message):
    with pytest.raises(UsageError, match=message):
        model.sample_paths(rows, **arguments)


def test_a_model_without_totals_keeps_nothing_for_them_and_says_what_paths_need():
    rows = sales(KNOWN, ["a"])
    model = forecasting.fit(rows, **KEYS)
    assert model.totals_coverage.empty and not model.forecaster.blend.output.keeps_distribution
    with pytest.raises(UsageError, match="totals=21"):
        model.sample_paths(rows)


def test_the_model_tells_how_its_totals_held(model):
    coverage = model.totals_coverage
    assert " ".join(coverage) == "level span count coverage p10 p50 p90 p95"
    assert list(coverage["span"]) == ["14", "week", "month"]
    assert coverage.loc[1, "count"] > 20 and 0.65 < coverage.loc[1, "coverage"] < 1


def test_the_manuals_example_of_sample_paths_runs():
    (example,) = (block for block in blocks("docs/planning.md", "python") if "sample_paths" in block)
    names = {"forecasting": forecasting, "sales": sales(KNOWN, ["a"])}
    exec(example.replace('preset="fast"', 'models=["theta"]'), names)
    chance = names["chance_of_running_out"]  # 100 are sold in a day.
    assert chance.is_monotonic_increasing and (chance.iloc[12], chance.iloc[17]) == (0, 1)


def test_totals_of_a_series_do_not_depend_on_its_shard(model, rows):
    """One of these shards holds only the retired series."""
    job, panel = read_history(Job(model.forecaster, model.forecaster.card.pipeline), rows)

    def totals(shard):
        return part_of("totals", job, finish_panel(job, shard)[0])

    shards = (panel.select(np.array(series)) for series in ([0, 1], [2], [3, 4]))
    assert pa.concat_tables(map(totals, shards)).equals(totals(panel))


def test_a_single_series_with_a_gap_has_totals_and_paths_of_the_steps_after_it():
    rows = sales(KNOWN, ["a"]).drop(columns="store")
    model = forecasting.fit(rows, **KEYS | {"id": (), "gap": 2, "totals": 21})
    (total,), paths = model.predict(rows, table="totals").itertuples(), model.sample_paths(rows, 500)
    assert (total.date, total.end) == (paths.index[0], paths.index[-1]) and total.date == pd.Timestamp(day(KNOWN + 2))
    assert paths.sum().mean() == pytest.approx(total.mean, rel=0.005)
