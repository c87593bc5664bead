import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.forecaster.forecaster import Forecaster
from forecasting.planning.explanations.attribution import with_interplay
from tests.planning.promoted_sales import DATES, DAYS, FAIRS, HORIZON, KEYS, ahead, promoted_sales, replanned

SALES = promoted_sales()
CHEAP = {"models": ["linear", "ets"], "backtest": {"windows": 1}}
CAUSES = ["base", "calendar", "price", "promo", "noise", "fair"]


@pytest.fixture(scope="module")
def model():
    return forecasting.fit(SALES, **KEYS, **CHEAP, future=["price", "promo", "noise"], events=FAIRS, explain=True)


def explained(model, rows, **arguments):
    """The table, which must add up to the forecast row by row."""
    forecast, table = model.predict(rows, **arguments), model.predict(rows, table="explanations", **arguments)
    keys = list(table.select_dtypes(exclude=float))
    assert table[keys].equals(forecast[keys])
    np.testing.assert_allclose(table.drop(columns=keys).sum(axis=1, skipna=False), forecast["mean"], atol=1e-9)
    return table


def test_effects_are_the_true_ones(model):
    table, truth = explained(model, SALES), ahead(SALES).assign(true_noise=0)
    assert list(table) == ["shop", "date", *CAUSES]
    for cause in CAUSES:
        assert (table[cause] - truth[f"true_{cause}"]).abs().mean() < 1.5, cause
    assert table["fair"][truth["true_fair"] > 0].mean() == pytest.approx(40, rel=0.1)
    assert (table["fair"][truth["true_fair"] == 0] == 0).all()


def test_only_unusual_covariates_cost_a_prediction(model, monkeypatch):
    predicted, forecast = [], Forecaster.forecast
    monkeypatch.setattr(
        Forecaster, "forecast", lambda self, rows: predicted.append(rows.series) or forecast(self, rows)
    )
    usual = replanned(SALES, SALES["shop"] != "000", price=lambda _: 5.0, promo=lambda _: 0.0)
    model.predict(usual, table="explanations")
    assert sorted(predicted) == [1, 1, 8, 8, 8]


def test_a_series_is_explained_alike_without_the_others(model):
    together = explained(model, SALES).query("shop == '003'").reset_index(drop=True)
    pd.testing.assert_frame_equal(explained(model, SALES[SALES["shop"] == "003"]), together, atol=1e-3)


def test_overrides_fallbacks_and_new_series_add_up(model, monkeypatch):
    monkeypatch.setattr(
        "forecasting.forecaster.forecaster.find_far", lambda panel, *_: panel.ids["shop"].values == "001"
    )
    rows = pd.concat([SALES, ahead(SALES).query("shop == '000'").assign(shop="new")])
    overrides = pd.DataFrame(
        [{"shop": "000", "start": DATES[DAYS], "value": 500, "reason": "a match", "author": "ada"}]
    )
    table, forecast = explained(model, rows, overrides=overrides), model.predict(rows, overrides=overrides)
    assert {"failed", "new", "overridden"} <= set(forecast["status"])
    assert table["override"].equals(forecast["mean"] - forecast["model_mean"])
    assert (table.loc[forecast["status"] == "failed", ["price", "promo", "fair"]] == 0).all(axis=None)


def test_closed_days_are_zero_and_leave_the_base_alone_and_names_do_not_clash():
    rows = SALES.assign(shut=SALES["date"].isin(DATES[[100, DAYS + 2]]), base=SALES["price"])
    events = FAIRS.assign(name="Promo")
    model = forecasting.fit(rows, **KEYS, **CHEAP, future=["base", "promo"], closed="shut", events=events)
    table, truth = explained(model, rows), ahead(rows)
    assert list(table)[2:] == ["base", "calendar", "base_covariate", "promo", "Promo_event"]
    assert (table[truth["shut"]].iloc[:, 2:] == 0).all(axis=None)
    assert (table["base"] - truth["true_base"])[~truth["shut"]].abs().mean() < 2.5


def test_a_season_longer_than_the_horizon_is_told_from_a_covariate_that_comes_every_year():
    random, months = np.random.default_rng(0), pd.date_range("2014-01-01", periods=120, freq="MS")
    season, festival = 20 * np.sin(2 * np.pi * months.month.values / 12), 1.0 * (months.month.values == 10)
    shops = []
    for shop in "abcdef":
        held = np.maximum(festival, random.random(120) < 0.1)
        units = 200 + season + 50 * held + random.normal(0, 2, 120)
        units[-5:] = np.nan
        shops.append(pd.DataFrame({"shop": shop, "date": months, "units": units, "festival": held, "season": season}))
    rows = pd.concat(shops)
    model = forecasting.fit(rows, id="shop", time="date", target="units", horizon=4, gap=1, future="festival", **CHEAP)
    table, truth = explained(model, rows), rows.groupby("shop").tail(4).reset_index()
    assert (table["calendar"] - truth["season"]).abs().mean() < 3
    assert (table["festival"] - 50 * truth["festival"]).abs().mean() < 3
    assert (table["base"] - 200).abs().max() < 10


def test_a_past_covariate_has_its_effect_on_the_steps_that_it_leads():
    visits = np.random.default_rng(1).normal(0, 1, len(SALES))
    rows = SALES.assign(visits=np.where(SALES["units"].isna(), np.nan, visits))
    rows["true_visits"] = 10 * rows.groupby("shop")["visits"].shift(5).fillna(0)
    rows["units"] += rows["true_visits"] - rows[["true_price", "true_promo", "true_fair"]].sum(axis=1)
    # ETS reads no covariate, so in an ensemble with it the forecast holds only a share of the true effect.
    table = explained(forecasting.fit(rows, **KEYS, **CHEAP, past="visits", ensemble=False), rows)
    led = np.arange(len(table)) % HORIZON < 5
    assert (table["visits"] - ahead(rows)["true_visits"])[led].abs().mean() < 2


def test_interplay_is_shared_by_size():
    alone = {"a": np.array([30.0, 0.0]), "b": np.array([-10.0, 0.0])}
    effects = with_interplay(alone, np.array([24.0, 5.0]))
    assert (effects["a"].tolist(), effects["b"].tolist()) == ([33, 0], [-9, 0])
