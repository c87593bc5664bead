"""Our ETS, Theta and ARIMA beside statsmodels', on its own data sets.

Ours average over a grid, or use regressions where statsmodels maximises a likelihood, so they agree only within a
share of the forecast's own uncertainty.
"""

import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels import datasets
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

from forecasting.models.contract import LEVELS, MEDIAN, Candidate, Problem
from forecasting.models.levels import normal_scores
from forecasting.models.member import Member
from forecasting.models.statistical.smoothing import smooth
from tests.panels import panel_of

pytestmark = pytest.mark.filterwarnings("ignore")

REACH = 8
MACRO = datasets.macrodata.load_pandas().data
SERIES = {
    "nile": datasets.nile.load_pandas().data["volume"],
    "sunspots": datasets.sunspots.load_pandas().data["SUNACTIVITY"],
    "consumption": MACRO["realcons"][:180],
    "inflation": MACRO["infl"][:180],
    "sea temperature": datasets.elnino.load_pandas().data.drop(columns="YEAR").stack(),
}
SERIES = {name: pd.Series(values.to_numpy(float)[-156:]) for name, values in SERIES.items()}


def ours(family, name, season=1, **parameters):
    """The median and the standard deviation of each step."""
    panel, candidate = panel_of(SERIES[name], REACH), Candidate(name=family, family=family, parameters=parameters)
    quantiles = Member.fit(candidate, panel, Problem(reach=REACH, season=season), "cpu").predict(panel, "cpu")[0][0]
    return quantiles[:, MEDIAN], (quantiles[:, -1] - quantiles[:, MEDIAN]) / normal_scores(LEVELS)[-1]


def assert_agree(found, mean, deviation, distance, widths):
    assert (np.abs(found[0] - mean) / deviation).max() < distance
    assert np.abs(np.log(found[1] / deviation)).max() < np.log(widths)


@pytest.mark.parametrize(
    ("name", "form", "distance"),
    [
        ("nile", {}, 0.25),
        ("inflation", {}, 0.25),
        ("sea temperature", {"seasonal": "add", "seasonal_periods": 12}, 0.5),
        # Its growth speeds up. The trends of our grid are slow or damped, so ours falls short of theirs.
        ("consumption", {"trend": "add"}, 1),
    ],
)
def test_ets(name, form, distance):
    theirs = (
        ETSModel(SERIES[name], **form).fit(disp=False).get_prediction(len(SERIES[name]), len(SERIES[name]) + REACH - 1)
    )
    found = ours("ets", name, form.get("seasonal_periods", 1))
    assert_agree(found, theirs.predicted_mean, np.sqrt(theirs.forecast_variance), distance, widths=1.5)


@pytest.mark.parametrize(
    ("name", "season"), [("nile", 1), ("inflation", 1), ("consumption", 1), ("sea temperature", 12)]
)
def test_theta(name, season):
    """Only the medians: statsmodels takes Theta's intervals from another model."""
    theirs = ThetaModel(SERIES[name], period=season, deseasonalize=season > 1).fit(use_mle=True).forecast(REACH)
    median, deviation = ours("theta", name, season)
    assert (np.abs(median - theirs) / deviation).max() < 0.5


@pytest.mark.parametrize(
    ("name", "order"),
    [("sunspots", (2, 0, 0)), ("nile", (1, 0, 1)), ("consumption", (1, 1, 0)), ("inflation", (0, 1, 1))],
)
def test_arima(name, order):
    theirs = ARIMA(SERIES[name], order=order, trend="t" if order[1] else "c").fit().get_forecast(REACH)
    found = ours("arima", name, **dict(zip("pdq", order, strict=True)))
    assert_agree(found, theirs.predicted_mean, theirs.se_mean, distance=0.25, widths=1.15)


@pytest.mark.parametrize("name", ["nile", "consumption"])
def test_under_the_same_settings_the_smoothing_is_the_same(name):
    """The initial states differ, and are forgotten by the end."""
    settings, values = (0.5, 0.1, 0.9), SERIES[name]
    theirs = ETSModel(values, trend="add", damped_trend=True).smooth([*settings, values[0], 0])
    found = smooth(torch.tensor(values.to_numpy())[None], *torch.tensor(settings, dtype=torch.float64)[:, None])
    np.testing.assert_allclose([found.level.item(), found.trend.item()], theirs.states.iloc[-1], rtol=1e-6)
