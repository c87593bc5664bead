import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline, load_pipeline
from tests.planning.promoted_sales import DATES, DAYS, HORIZON, KEYS, ahead, promoted_sales, replanned

SALES = promoted_sales().assign(advert=lambda rows: np.where(rows["promo"] > 0, "leaflet", "none"))
SCENARIOS = {
    "price_cut": {"price": {"factor": 0.9}},
    "promotion": {"advert": {"value": "leaflet"}, "where": {"region": "north"}, "steps": [2, 7]},
}
FIT = KEYS | {"future": ["price", "advert"], "models": ["linear"], "backtest": {"windows": 1}}


@pytest.fixture(scope="module")
def model():
    return forecasting.fit(SALES, **FIT, scenarios=SCENARIOS)


def rows_of(table, name):
    return table[table["scenario"] == name].drop(columns="scenario").reset_index(drop=True)


def test_a_scenario_is_the_forecast_under_its_plan(model):
    base, table = model.predict(SALES), model.predict(SALES, table="scenarios")
    assert list(table) == ["scenario", *base, "change"]
    assert table.equals(table.sort_values(["shop", "scenario", "step"]))
    promoted = (SALES["region"] == "north") & SALES["date"].between(DATES[DAYS + 1], DATES[DAYS + 6])
    plans = {
        "price_cut": replanned(SALES, price=lambda price: 0.9 * price),
        "promotion": replanned(SALES, promoted, advert=lambda _: "leaflet"),
    }
    for name, plan in plans.items():
        rows = rows_of(table, name)
        pd.testing.assert_frame_equal(rows.drop(columns="change"), model.predict(plan), rtol=1e-5)
        assert rows["change"].equals(rows["mean"] - base["mean"])


def test_changes_are_the_true_ones_and_other_series_stay_as_they_are(model):
    table, plan = model.predict(SALES, table="scenarios"), ahead(SALES)
    assert rows_of(table, "price_cut")["change"].mean() == pytest.approx(1.5 * plan["price"].mean(), rel=0.15)
    rows, north = rows_of(table, "promotion"), plan["region"] == "north"
    newly = north & rows["step"].between(2, 7) & (plan["promo"] == 0)
    assert rows["change"][newly].mean() == pytest.approx(30, rel=0.15)
    assert (rows["change"][~north] == 0).all()


def test_scenarios_need_no_new_fit_and_a_series_needs_no_other(model):
    asked = {"dearer": {"price": {"add": 1}, "where": {"shop": ["001", "002"]}}, "same": {"price": {"factor": 1}}}
    table = model.predict(SALES, table="scenarios", scenarios=asked)
    assert set(table["shop"][table["change"] != 0]) == {"001", "002"}
    assert (rows_of(table, "same")["change"] == 0).all()
    alone = model.predict(SALES[SALES["shop"] == "002"], table="scenarios")
    together = model.predict(SALES, table="scenarios").query("shop == '002'").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, together, atol=1e-3)


def test_a_gap_in_the_plan_does_not_carry_a_change_beyond_its_steps(model):
    gappy = replanned(SALES, SALES["date"] > DATES[DAYS], price=lambda _: np.nan)
    table = model.predict(gappy, table="scenarios", scenarios={"a": {"price": {"add": -1}, "steps": 2}})
    change = table.groupby("step")["change"].mean()
    assert change[2] > 10 and change[5:].abs().max() < 2


def test_overrides_hold_in_every_scenario(model):
    overrides = pd.DataFrame(
        {"shop": ["000", "001"], "start": DATES[DAYS], "value": [500, None], "factor": [None, 2]}
    ).assign(reason="a match", author="ada")
    plain = rows_of(model.predict(SALES, table="scenarios"), "price_cut")
    base = model.predict(SALES, overrides=overrides)
    rows = rows_of(model.predict(SALES, table="scenarios", overrides=overrides), "price_cut")
    assert rows.loc[0, ["mean", "p10", "change", "status"]].tolist() == [500, base["p10"][0], 0, "overridden"]
    assert rows["change"][HORIZON] == pytest.approx(2 * plain["change"][HORIZON])
    assert rows["model_mean"].equals(plain["mean"])


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"prize": {"factor": 0.9}}, "'prize' is not under 'future'.*Did you mean 'price'"),
        ({"units": {"factor": 0.9}}, "'units' is not under 'future'"),
        ({"price": 0.9}, "say how the column changes"),
        ({"price": {"factor": 0.9, "value": 1}}, "exactly one of"),
        ({"price": {"factor": float("inf")}}, "finite"),
        ({"price": {"value": "cheap"}}, "'price' holds numbers, and 'cheap' is none"),
        ({"advert": {"factor": 2}}, "'advert' holds text"),
        ({"where": {"region": "north"}}, "changes nothing"),
        ({"price": {"add": 1}, "where": {"town": "a"}}, "'town' under 'where' is no id or static column"),
        ({"price": {"add": 1}, "where": {"region": ["south", "nort"]}}, "no series has 'nort'.*mean 'north'"),
        ({"price": {"add": 1}, "where": {"region": "north", "shop": "000"}}, "no series has all the values"),
        ({"price": {"add": 1}, "steps": [1, 15]}, "step 15 lies beyond the horizon of 14"),
        ({"price": {"add": 1}, "steps": [7, 1]}, r"Write them as \[1, 7\]"),
    ],
)
def test_an_impossible_scenario_is_refused_by_name(model, scenario, message):
    with pytest.raises(UsageError, match=f"scenarios.idea.*{message}"):
        forecasting.fit(SALES, **FIT, scenarios={"idea": scenario})
    with pytest.raises(UsageError, match=f"scenarios.idea.*{message}"):
        model.predict(SALES, table="scenarios", scenarios={"idea": scenario})


def test_a_label_that_the_model_has_never_seen_is_refused(model):
    with pytest.raises(UsageError, match=r"scenarios\.idea: the model has never seen 'Leaflet' in 'advert'"):
        model.predict(SALES, table="scenarios", scenarios={"idea": {"advert": {"value": "Leaflet"}}})


def test_labels_in_the_file_stay_as_they_are_written(tmp_path):
    (tmp_path / "sales.yaml").write_text(
        "{source: a.csv, id: [shop, land], time: date, target: units, horizon: 7, future: [weight], scenarios: "
        "{holidays: {weight: {value: 1.50}, where: {shop: [007, 010], land: NO}, steps: [1, 2]}}}"
    )
    pipeline = load_pipeline(tmp_path / "sales.yaml")
    scenario = pipeline.scenarios["holidays"]
    assert (scenario.where, scenario.changes["weight"].value) == ({"shop": ("007", "010"), "land": ("NO",)}, "1.50")
    assert Pipeline.model_validate_json(pipeline.model_dump_json()) == pipeline
