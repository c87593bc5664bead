import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import UsageError
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.trial import run_trial
from forecasting.planning.monotone.response_learning import learn_responses
from tests.panels import panel_of, pipeline_of
from tests.planning.promoted_sales import DATES, DAYS, FAIRS, KEYS, ahead, promoted_sales, replanned

VALUES = ["mean", *(f"p{n}0" for n in range(1, 10))]
SALES = promoted_sales()
MONOTONE = {"future": ["price", "promo"], "monotone": {"price": "down", "promo": "up"}, "backtest": {"windows": 1}}


def awkward(kind):
    """Sales in which the first shop seems to sell more when it is dearer, and the last is new."""
    random, first = np.random.default_rng(0), SALES["shop"] == "000"
    units = SALES["units"] - 2 * SALES["true_price"] * first
    units = {
        "amounts": units,
        "counts": random.poisson(units.fillna(0) ** 2 / 10_000) + 0 * units,
        "signed": units - 110,
        "capped": units.clip(upper=130),
    }[kind]
    return SALES.assign(units=units.mask(SALES["shop"] == "007"))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("amounts", {"hierarchy": [[], ["region"]], "totals": [7], "models": ["xgboost", "ets"]}),
        ("counts", {"models": ["linear", "ets"], "gap": 2, "horizon": 12}),
        ("signed", {"models": ["linear", "ets"], "hierarchy": [[]]}),
        ("capped", {"models": ["linear"], "bounds": {"min": 10, "max": 130}}),
    ],
)
def test_no_value_falls_when_prices_fall_or_promotions_are_added(kind, keys):
    rows, random = awkward(kind), np.random.default_rng(1)
    model = forecasting.fit(rows, **KEYS | MONOTONE | keys)
    before = base = model.predict(rows)
    for _ in range(3):
        cuts, added = random.uniform(0.85, 1, len(rows)), random.random(len(rows)) < 0.3
        some = random.random(len(rows)) < 0.5
        rows = replanned(
            rows, some, price=lambda price, cuts=cuts: price * cuts, promo=lambda on, new=added: on.mask(new, 1)
        )
        after = model.predict(rows)
        assert (after[VALUES] >= before[VALUES]).all(axis=None)
        assert (np.diff(after[VALUES[1:]]) >= 0).all()
        before = after
    rise = (after["mean"] - base["mean"]).groupby(base["shop"]).mean()
    assert (rise > 0).all()
    if kind == "capped":
        assert after[VALUES].max(axis=None) == 130
    if kind == "counts":
        assert (after["p90"] % 1 == 0).all()


@pytest.fixture(scope="module")
def model():
    return forecasting.fit(SALES, **KEYS, **MONOTONE, models=["linear", "ets"], events=FAIRS, hierarchy=[[]])


def test_the_response_is_the_true_one_and_survives_saving(model, tmp_path):
    model.save(tmp_path)
    table, truth = forecasting.Model.load(tmp_path).predict(SALES, table="explanations"), ahead(SALES)
    np.testing.assert_allclose(table.iloc[:, 2:].sum(axis=1), model.predict(SALES)["mean"])
    for cause in ("base", "calendar", "price", "promo", "fair"):
        assert (table[cause] - truth[f"true_{cause}"]).abs().mean() < 1.5, cause


def test_a_scenario_is_the_same_as_a_second_prediction_also_under_a_hierarchy(model):
    cut = {"price": {"factor": 0.8}, "where": {"region": "north"}}
    table = model.predict(SALES, table="scenarios", scenarios={"cut": cut})
    again = model.predict(replanned(SALES, SALES["region"] == "north", price=lambda price: 0.8 * price))
    pd.testing.assert_frame_equal(table[VALUES], again[VALUES])
    assert ((table["change"] > 0) == (ahead(SALES)["region"] == "north")).all()


def test_a_scenario_leaves_a_history_without_prices_as_it_is(model):
    rows = SALES.assign(price=SALES["price"].mask(SALES["units"].notna() & (SALES["shop"] < "004")))
    table = model.predict(rows, table="scenarios", scenarios={"same": {"price": {"factor": 1}}})
    assert (table["change"] == 0).all()


def test_a_fallback_answers_to_the_price_too(model, monkeypatch):
    monkeypatch.setattr("forecasting.forecaster.forecaster.find_far", lambda panel, *_: np.ones(panel.series, bool))
    table = model.predict(SALES, table="scenarios", scenarios={"cut": {"price": {"add": -1}}})
    assert set(table["status"]) == {"failed"}
    assert table["change"].mean() == pytest.approx(15, rel=0.2)


def elastic(elasticities, length=120, seed=0):
    random, shape = np.random.default_rng(seed), (len(elasticities), length + 4)
    price = 3 * random.lognormal(0, 0.15, shape)
    units = 100 * (price / 3) ** np.array(elasticities)[:, None] * random.lognormal(0, 0.1, shape)
    return panel_of(units[:, :length], reach=4, frequency="W", future={"price": price})


def test_each_series_has_its_own_elasticity_and_one_without_evidence_that_of_the_others():
    truth = np.linspace(-3, -1, 21)
    panel = elastic(truth)
    panel.future["price"][0] = 3
    panel.target[0] = 100
    responses, factors = learn_responses(panel, 120, {"price": "down"}), []
    for price in (3, 3 / np.e**0.2):
        panel.future["price"][:, 120:] = price
        factors.append(responses.separate(panel, 120)[1].factor[:, 0])
    found = np.log(factors[0] / factors[1]) / 0.2
    np.testing.assert_allclose(found[1:], truth[1:], atol=0.25)
    assert found[0] == pytest.approx(-2, abs=0.2)


@pytest.mark.parametrize(("wobble", "largest"), [(0, 1), (1e-4, 1.05), (np.nan, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_no_response_is_made_up_for_a_price_that_has_hardly_moved(wobble, largest, seed):
    panel, random = elastic([0] * 5, seed=seed), np.random.default_rng(seed)
    panel.future["price"][:, :120] = 3 + wobble * random.normal(size=(5, 120))
    panel.future["price"][:, 120:] = 2.7
    effect = learn_responses(panel, 120, {"price": "down"}).separate(panel, 120)[1]
    found = effect.applied(np.full((5, 4), 100.0)) / 100
    assert found.min() > 0.999 and found.max() <= largest


def test_a_promotion_multiplies_small_counts_so_that_their_zeros_stay():
    random = np.random.default_rng(0)
    promo = 1.0 * (random.random((30, 404)) < 0.2)
    units = random.poisson(random.uniform(0.2, 1, (30, 400)) + 4 * promo[:, :400])
    assert learn_responses(panel_of(units, reach=4, future={"promo": promo}), 400, {"promo": "up"}).multiplies


@pytest.mark.parametrize("refit", [False, True])
def test_a_backtest_has_the_response_and_sees_no_later_value(refit):
    keys = {"future": "price", "models": "ets", "backtest": {"windows": 2, "refit": refit}}
    pipeline, panel, other = pipeline_of(4, **keys, monotone={"price": "down"}), elastic([-2] * 6), elastic([-2] * 6)
    plan = make_plan(panel, pipeline)
    other.target[:, plan.cutoffs[-1] :] *= 5
    one, two = (
        run_trial(plan.candidates[-1], each, pipeline, make_plan(each, pipeline), "cpu") for each in (panel, other)
    )
    np.testing.assert_array_equal(one.quantiles, two.quantiles)
    assert np.abs(one.quantiles[:, -1, :, 6] / panel.target[:, -4:] - 1).mean() < 0.12


def test_a_flag_that_closes_a_shop_still_gives_zero():
    closed = SALES["date"].isin(DATES[[*range(5, DAYS, 11), DAYS + 3]])
    rows = SALES.assign(open=1.0 * ~closed, units=SALES["units"] * ~closed)
    model = forecasting.fit(rows, **KEYS, future="open", monotone={"open": "up"}, models="ets", backtest={"windows": 1})
    assert ((model.predict(rows)[VALUES] == 0).all(axis=1) == (ahead(rows)["open"] == 0)).all()


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ({"prize": "down"}, "monotone: 'prize' is not under 'future'.*Did you mean 'price'"),
        ({"price": "lower"}, "monotone.price: unknown value 'lower'"),
        ({"advert": "up"}, "monotone: 'advert' holds text"),
    ],
)
def test_an_impossible_direction_is_refused_by_name(monotone, message):
    with pytest.raises(UsageError, match=message):
        forecasting.fit(SALES.assign(advert="leaflet"), **KEYS, future=["price", "advert"], monotone=monotone)
