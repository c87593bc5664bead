import pandas as pd
import pytest

import forecasting
from tests.shop import sales

ROLES = {"id": "store", "time": "date", "target": "units", "horizon": 7}


def test_the_api_gives_the_forecast_that_the_command_publishes(shop, tmp_path):
    keys = {"models": ["theta", "linear"], "ensemble": True}
    model = forecasting.fit(sales(), **ROLES, **keys)
    shop.configure(**keys).do("run")
    pd.testing.assert_frame_equal(model.predict(sales()), shop.forecast.drop(columns="revision"))
    pd.testing.assert_frame_equal(model.leaderboard, forecasting.backtest(sales(), **ROLES, **keys))

    model.save(tmp_path / "model")
    assert forecasting.Model.load(tmp_path / "model").predict(sales()).equals(model.predict(sales()))
    assert "<svg" in model.plot(sales(), "north")._repr_html_()


def test_the_api_needs_no_service_and_names_mistakes(home):
    assert forecasting.fit(sales(), **ROLES, models=["theta"], ensemble=False).name == "theta"
    assert not home.exists()
    with pytest.raises(forecasting.UsageError, match="Did you mean 'preset'"):
        forecasting.backtest(sales(), **ROLES, presett="fast")
