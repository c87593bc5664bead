"""Hierarchies through the Python API."""

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import DataRefused, UsageError
from tests.chain import HIERARCHY, KEYS, assert_adds_up, chain, level_rows
from tests.shop import day

CHEAP = {"models": ["theta", "seasonal_median"], "backtest": {"windows": 3}}


def fit(rows, **keys):
    return forecasting.fit(rows, **KEYS | CHEAP | {"hierarchy": HIERARCHY} | keys)


def both(model, rows, **keys):
    return model.predict(rows, **keys), model.predict(rows, table="totals", **keys)


def is_series(rows, store, item):
    return (rows["store"] == store) & (rows["item"] == item)


@pytest.fixture(scope="module")
def model():
    return fit(chain(), totals=[7, "week"], retire_after=20)


def test_means_add_up_over_series_and_over_time(model):
    forecast, totals = both(model, chain())
    assert_adds_up(forecast, totals)
    assert list(totals["level"].unique()) == ["total", "region", "store", "region/item", "series"]
    assert level_rows(totals, "region")[["store", "item"]].isna().all(axis=None)
    assert set(level_rows(totals, "store")["store"]) == {"007", "7", "c", "d", "e"}
    by_level = totals.groupby(["span", "date", "level"])["mean"].sum().unstack().drop("step")
    np.testing.assert_allclose(by_level, by_level[["series"] * 5])
    assert level_rows(totals, "total", "7")["mean"].item() == pytest.approx(forecast["mean"].sum())


def test_a_node_is_surer_than_its_series_and_less_sure_than_if_they_were_independent(model):
    forecast, totals = both(model, chain())
    total = level_rows(totals, "total")
    widths = (forecast["p90"] - forecast["p10"]).to_numpy().reshape(15, 7)
    assert np.sqrt((widths**2).sum(0)).mean() < (total["p90"] - total["p10"]).mean() < 0.7 * widths.sum(0).mean()


def test_a_node_of_one_series_has_its_quantiles(model):
    forecast, totals = both(model, chain())
    node = level_rows(totals, "region/item").query("region == 'west'")
    np.testing.assert_allclose(node[["p10", "p50", "p90"]], forecast.query("store == 'e'")[["p10", "p50", "p90"]])


def test_every_level_holds_its_interval_on_later_data(model):
    rows, inside = chain(days=330), []
    for origin in range(150, 320, 14):
        totals = model.predict(rows[rows["date"] < day(origin)], table="totals")
        for grouping in HIERARCHY:
            truth = rows.groupby([*grouping, "date"], as_index=False)["units"].sum()
            inside.append(level_rows(totals, "/".join(grouping) or "total").merge(truth))
    inside = pd.concat(inside).eval("inside = p10 <= units <= p90").groupby("level")["inside"].mean()
    assert inside.between(0.7, 0.9).all(), inside


def test_overrides_flow_into_every_level(model):
    plan = pd.DataFrame({"store": ["c"], "start": day(150), "end": day(151), "factor": 3, "reason": "fair"})
    before = level_rows(model.predict(chain(), table="totals"), "region").set_index(["region", "date"])
    forecast, totals = both(model, chain(), overrides=plan.assign(author="Ann"))
    assert_adds_up(forecast, totals)
    after = level_rows(totals, "region").set_index(["region", "date"])
    changed = after["status"] == "overridden"
    assert list(after.index[changed]) == [("south", pd.Timestamp(day(n))) for n in (150, 151)]
    assert (after["p10"] > before["p90"])[changed].all() and after[~changed].equals(before[~changed])


@pytest.mark.parametrize("amount, widening", [({"value": 5000}, 1), ({"factor": 10}, 10), ({"value": 0}, 0)])
def test_an_override_widens_a_node_as_it_widens_its_series(model, amount, widening):
    def width(**keys):
        node = level_rows(model.predict(chain(), table="totals", **keys), "store").query("store == 'c'").iloc[0]
        return node["p90"] - node["p10"]

    plan = pd.DataFrame({"store": ["c"], "start": day(150)} | amount)
    assert width(overrides=plan) == pytest.approx(widening * width())


def test_a_late_series_makes_no_drop_in_its_nodes(model):
    rows = chain()
    whole = level_rows(model.predict(rows, table="totals"), "region", "7")["mean"]
    forecast, totals = both(model, rows[~((rows["store"] == "c") & (rows["date"] >= day(144)))])
    assert_adds_up(forecast, totals)
    np.testing.assert_allclose(level_rows(totals, "region", "7")["mean"], whole, rtol=0.02)
    assert set(level_rows(totals, "store").query("store == 'c'")["status"]) == {"late"}


def test_a_retired_series_is_not_made_up_for_by_its_siblings(model):
    rows = chain()
    forecast, totals = both(model, rows[~((rows["store"] == "c") & (rows["date"] >= day(125)))])
    assert_adds_up(forecast, totals)
    assert "c" not in set(totals["store"])
    np.testing.assert_allclose(forecast["mean"], model.predict(rows[rows["store"] != "c"])["mean"])


def test_new_series_add_to_their_nodes_and_take_nothing_from_their_siblings(model):
    rows = chain()
    young = rows[is_series(rows, "c", "milk") & (rows["date"] >= day(146))].assign(item="tea")
    unsold = young.assign(item="jam", units=np.nan)
    forecast, totals = both(model, pd.concat([rows, young, unsold]))
    assert_adds_up(forecast, totals)
    old = forecast[~forecast["item"].isin(["tea", "jam"])]
    np.testing.assert_allclose(old["mean"], model.predict(rows)["mean"], rtol=0.04)
    assert set(level_rows(totals, "region/item").query("item == 'jam'")["status"]) == {"new"}


def test_one_series_alone_can_be_forecast(model):
    rows = chain()
    assert_adds_up(*both(model, rows[is_series(rows, "c", "milk")]))


def test_a_saved_model_gives_the_same_tables(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = forecasting.Model.load(tmp_path / "model")
    assert loaded.predict(chain(), table="totals").equals(model.predict(chain(), table="totals"))


def test_the_leaderboard_is_the_mean_of_the_levels(model):
    levels = model.levels
    assert list(levels.query("model == 'theta'")["nodes"]) == [1, 3, 5, 9, 15]
    means = levels.groupby("model")["sql"].mean()
    np.testing.assert_allclose(model.leaderboard["sql"], means[model.leaderboard.index])


def test_closed_rows_stay_zero_and_their_siblings_do_not_make_up_for_them():
    rows = chain(days=157)
    rows["shut"] = ((rows["store"] == "c") & rows["date"].isin(pd.to_datetime([day(60), day(152)]))).astype(int)
    rows["units"] = rows["units"].where(rows["shut"] == 0, 0).where(rows["date"] < day(150))
    model = fit(rows, closed="shut")
    forecast, totals = both(model, rows)
    assert_adds_up(forecast, totals)
    store = level_rows(totals, "store").query("store == 'c'")
    closed = pd.concat([forecast.query("status == 'closed'"), store[store["date"] == day(152)]])
    assert len(closed) == 4 and (closed.filter(regex=r"^(mean|p\d)") == 0).all(axis=None)
    others = forecast["store"] != "c"
    as_usual = model.predict(rows.assign(shut=rows["shut"].where(rows["date"] < day(150), 0)))
    np.testing.assert_allclose(forecast["mean"][others], as_usual["mean"][others], rtol=0.03)


def test_a_series_that_was_never_negative_stays_so_among_negative_ones():
    rows = chain()
    small = rows["item"] == "salt"
    rows["units"] = np.where(small, rows["units"] * (rows.index % 11 == 0), rows["units"] - rows.index % 150)
    forecast, totals = both(fit(rows), rows)
    assert_adds_up(forecast, totals)
    salt = pd.concat([forecast, totals]).query("item == 'salt'")
    assert (salt.filter(regex=r"^(mean|p\d)") >= 0).all(axis=None) and forecast["mean"].min() < 0


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"hierarchy": [["regoin"]]}, "'regoin' is neither under 'id' nor under 'static'.*Did you mean 'region'"),
        ({"hierarchy": [["date"]]}, "'date' is neither"),
        ({"hierarchy": ["total"]}, r"write the total as \[\]"),
        ({"hierarchy": [["store", "store"]]}, "names a column twice"),
        ({"hierarchy": [["store", "region"], ["region", "store"]]}, "same columns as an earlier grouping"),
        ({"hierarchy": [[], []]}, "same columns as an earlier grouping"),
        ({"hierarchy": [[["store"]]]}, "a list of groupings"),
        ({"hierarchy": {"store": "region"}}, "a list of groupings"),
        ({"hierarchy": [["level"]], "static": ["level"]}, "has its own column 'level'"),
        ({"hierarchy": [["series"]], "static": ["series"]}, "name of another level"),
        ({"hierarchy": [[]], "id": []}, "nothing to add up"),
    ],
)
def test_a_bad_grouping_is_refused_by_name(keys, message):
    with pytest.raises(UsageError, match=message):
        fit(chain(), **keys)


@pytest.mark.parametrize("labels", [{}, {"north": 1, "south": 2, "west": 3}])
def test_series_without_a_label_make_a_node_of_their_own(labels, caplog):
    rows = chain()
    rows["region"] = rows["region"].map(lambda name: labels.get(name, name)).mask(is_series(rows, "d", "milk"))
    forecast, totals = both(fit(rows), rows)
    assert "'region', but 1 of 15 series have no value in it, such as store=d, item=milk" in caplog.text
    regions = level_rows(totals, "region").groupby("region")["mean"].sum()
    assert len(regions) == 4 and regions.sum() == pytest.approx(forecast["mean"].sum())
    assert regions[""] == pytest.approx(forecast.loc[is_series(forecast, "d", "milk"), "mean"].sum())


def test_a_label_that_most_series_lack_or_that_changes_is_refused_by_name():
    rows = chain()
    chosen = is_series(rows, "d", "milk")
    with pytest.raises(DataRefused, match=r"'region', but 14 of 15 series have no value.*store=007, item=bread"):
        fit(rows.assign(region=rows["region"].where(chosen)))
    with pytest.raises(DataRefused, match=r"'region' changes within store=d, item=milk.*For 'hierarchy'"):
        fit(rows.assign(region=rows["region"].mask(chosen & (rows["date"] > day(99)), "west")))


def test_covariates_scenarios_and_explanations_go_with_a_hierarchy():
    rows = chain(days=159)
    random = np.random.default_rng(1)
    rows["price"], rows["display"] = random.choice([1.0, 0.8], len(rows)), random.choice(["aisle", "end"], len(rows))
    rows["units"] = (rows["units"] / rows["price"] ** 2).where(rows["date"] < day(150))
    model = fit(rows, future=["price", "display"], models=["linear", "ets"], gap=2, holidays="US")
    forecast, totals = both(model, rows)
    assert_adds_up(forecast, totals)
    scenarios = {"same": {"price": {"factor": 1}}, "cut": {"price": {"value": 0.8}}}
    changes = model.predict(rows, table="scenarios", scenarios=scenarios).groupby("scenario")["change"]
    assert changes.agg(lambda change: change.abs().max())["same"] < 1e-9 and changes.mean()["cut"] > 5
    effects = model.predict(rows, table="explanations").select_dtypes(float).drop(columns="mean", errors="ignore")
    np.testing.assert_allclose(effects.sum(axis=1), forecast["mean"])


def test_a_day_that_never_has_rows_needs_no_plan():
    rows = chain(days=157).assign(price=2.0).query("date.dt.day_of_week != 6")
    rows["units"] = rows["units"].where(rows["date"] < day(150))
    rows.loc[is_series(rows, "d", "milk") & (rows["date"] == rows["date"].max()), "price"] = np.nan
    forecast, totals = both(fit(rows, future="price"), rows)
    assert ((forecast["status"] == "filled") == is_series(forecast, "d", "milk")).all()
    assert set(level_rows(totals, "total")["status"]) == {"ok"}
