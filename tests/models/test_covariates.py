"""What covariates do to a forecast: lags, closures, responses beyond the seen range, and new series."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from forecasting.models.contract import LEVELS, MEDIAN, Candidate
from forecasting.models.features.covariate_choices import choose_encoding
from forecasting.models.features.features import build_features
from forecasting.models.features.history import History
from forecasting.models.member import Member
from forecasting.models.parameters import WindowParameters
from forecasting.models.preparation.closure_flags import ClosureFlags
from forecasting.models.problem.choices import choose_problem
from tests.panels import panel_of, pipeline_of, seasonal


def problem_of(panel):
    return choose_problem(panel, pipeline_of(len(panel.times) - panel.length), 1)


def encoding_of(panel):
    return choose_encoding(panel, problem_of(panel), WindowParameters())


def fitted(family, panel, **parameters):
    return Member.fit(Candidate(name=family, family=family, parameters=parameters), panel, problem_of(panel), "cpu")


def medians(family, panel, **parameters):
    return fitted(family, panel, **parameters).predict(panel, "cpu")[0][..., MEDIAN]


def led(lag, length, reach, frequency="D", series=1, role="past", slope=2.0, seed=0):
    """A panel whose target follows `orders` after `lag` periods, and the truth over its reach."""
    random, margin = np.random.default_rng(seed), 50
    orders = random.uniform(40, 160, (series, length + reach + 2 * margin))
    truth = 500 + slope * orders[:, margin - lag : margin - lag + length + reach]
    known = orders[:, margin : margin + length + (reach if role == "future" else 0)]
    target = truth[:, :length] + random.normal(0, 5, (series, length))
    return panel_of(target, reach, frequency, **{role: {"orders": known}}), truth[:, length:]


@pytest.mark.parametrize("family", ["linear", "ets"])
@pytest.mark.parametrize(
    "case",
    [
        {"lag": 7, "length": 400, "reach": 7},
        {"lag": 3, "length": 60, "reach": 3, "frequency": "MS", "slope": -2.0},
        {"lag": 30, "length": 1000, "reach": 24, "frequency": "h"},
        {"lag": 2, "length": 100, "reach": 8, "frequency": "W", "series": 20, "role": "future"},
    ],
)
def test_a_lag_is_found_and_used(case, family):
    panel, truth = led(**case)
    assert [channel.lag for channel in encoding_of(panel).future if channel.lag] == [case["lag"]]
    assert np.abs(medians(family, panel) - truth).mean() < 0.35 * np.abs(truth - truth.mean()).mean()


@pytest.mark.parametrize(("lag", "role", "known"), [(4, "past", 4), (-1, "future", 9)])
def test_a_lag_serves_the_steps_for_which_it_is_known(lag, role, known):
    panel, truth = led(lag, 300, 10, series=5, role=role)
    forecast = medians("linear", panel)
    assert np.abs(forecast - truth)[:, :known].mean() < 15
    assert np.abs(forecast[:, known:] - 700).max() < 35


@pytest.mark.parametrize("seed", range(5))
def test_covariates_that_only_share_a_trend_and_a_season_get_no_lag_and_no_regression(seed):
    random = np.random.default_rng(seed)
    target, *others = seasonal(3, 307, seed=seed) + random.normal(0.2, 1, (3, 307)).cumsum(1)
    panel = panel_of(target[:300], future={"one": others[0][None]}, past={"other": others[1][None, :300]})
    encoding = encoding_of(panel)
    assert [channel.name for channel in encoding.future] == ['"one"'] and encoding.regression is None


def test_of_hundreds_of_covariates_only_those_that_matter_are_read():
    random = np.random.default_rng(0)
    columns = random.normal(size=(300, 1, 1007))
    truth = 100 + 5 * columns[17] + 3 * columns[250] ** 2 + 4 * np.roll(columns[99], 2)
    panel = panel_of(truth[:, :1000] + random.normal(size=1000), future={f"x{n}": x for n, x in enumerate(columns)})
    names = {channel.name for channel in encoding_of(panel).future}
    assert names >= {'"x17"', '"x250"', '"x99"@2'} and len(names) <= 6
    assert np.abs(medians("linear", panel) - truth[:, 1000:]).mean() < 1.2


def heat_wave(frequency, per_day, days, reach):
    """Load that rises in the cold and in the heat. The horizon is hotter than any earlier period."""
    random, periods = np.random.default_rng(0), np.arange(days * per_day + reach)
    turns = periods[:: 2 * per_day]
    weather = np.interp(periods, turns, random.uniform(2, 30, len(turns)))
    weather += (40 - weather) * ((periods + 1 - days * per_day) / per_day).clip(0, 1)
    heat = weather + 3 * np.sin(2 * np.pi * periods / per_day)
    truth = 1000 + 100 * np.cos(2 * np.pi * periods / per_day) + 40 * (heat - 20).clip(0) + 15 * (14 - heat).clip(0)
    target = truth[:-reach] + random.normal(0, 15, len(truth) - reach)
    return panel_of(target, reach, frequency, future={"heat": heat[None]}), truth[-reach:]


@pytest.mark.parametrize(
    ("family", "shape"),
    [("xgboost", ("h", 24, 120, 48)), ("lstm", ("D", 1, 500, 5)), ("theta", ("D", 1, 500, 5))],
)
def test_a_response_goes_on_rising_beyond_the_seen_range(family, shape):
    panel, truth = heat_wave(*shape)
    forecast = medians(family, panel, **{"rows": 6000} if family == "xgboost" else {})[0]
    assert truth.max() > 1.15 * panel.target.max()
    np.testing.assert_allclose(forecast, truth, rtol=0.07)


@pytest.mark.parametrize("driven", [True, False])
def test_the_year_stays_in_a_target_only_where_a_covariate_makes_it(driven):
    random, climate = np.random.default_rng(0), 15 - 12 * np.cos(2 * np.pi * np.arange(707) / 365.25)
    heat = climate + random.normal(0, 3, 707 // 4 + 1).repeat(4)[:707]
    target = 500 + 10 * (heat if driven else climate) + random.normal(0, 10, 707)
    problem = problem_of(panel_of(target[:700], future={"heat": heat[None]}))
    assert (problem.removed_season is None) == driven


@pytest.mark.parametrize("family", ["ets", "linear"])
def test_an_effect_that_multiplies_follows_the_season(family):
    random = np.random.default_rng(0)
    promotion = (random.random((1, 314)) < 0.2) * 1.0
    promotion[0, 300:307] = 1
    truth = np.resize([100, 120, 150, 200, 400, 600, 80], 314) * (1 + promotion)
    panel = panel_of(truth[:, :300] * random.normal(1, 0.03, 300), 14, future={"promotion": promotion})
    np.testing.assert_allclose(medians(family, panel), truth[:, 300:], rtol=0.1)


@pytest.mark.parametrize(
    "panel", [led(4, 200, 7)[0], led(9, 200, 7)[0], led(-2, 200, 7, role="future")[0], heat_wave("h", 24, 40, 7)[0]]
)
def test_lags_and_regressions_see_nothing_past_their_origin(panel):
    problem, encoding = problem_of(panel), encoding_of(panel)
    assert encoding.regression or any(channel.lag for channel in encoding.future)

    def guides(panel, origin):
        where = torch.tensor([0]), torch.tensor([origin]), torch.arange(7)[None]
        windows = build_features(History(panel, problem, encoding, "cpu"), *where)
        return torch.cat([windows.guides, windows.known], 2)

    def changed(values, first):
        return np.where(np.arange(values.shape[1]) < first, values, 1e4)

    stride = encoding.regression.stride if encoding.regression else 7
    for origin in (5, panel.length - stride - 1, panel.length - stride, panel.length - 1):
        other = replace(
            panel,
            target=changed(panel.target, origin),
            past={name: changed(values, origin) for name, values in panel.past.items()},
            future={name: changed(values, origin + 7) for name, values in panel.future.items()},
        )
        assert guides(panel, origin).equal(guides(other, origin))


@pytest.mark.parametrize("family", ["linear", "ets"])
def test_a_regression_does_not_depend_on_the_other_series(family):
    panel = led(7, 200, 7, series=5)[0]
    panel.target[1, :190], panel.target[2], panel.past["orders"][3] = np.nan, 5, np.nan
    member = fitted(family, panel)
    together, failed = member.predict(panel, "cpu")
    assert not failed.any()
    np.testing.assert_allclose(together[2, :, MEDIAN], 5, atol=0.01)
    for row in range(5):
        np.testing.assert_allclose(member.predict(panel.select(np.array([row])), "cpu")[0][0], together[row], rtol=1e-5)


@pytest.mark.parametrize(("closed", "otherwise", "text"), [(1, 0, False), (0, 9.5, False), (7312, 88, True)])
@pytest.mark.parametrize("family", ["seasonal_naive", "theta", "linear"])
def test_a_value_that_always_meant_zero_gives_zero(family, closed, otherwise, text):
    shut = np.isin(np.arange(127), [20, 21, 64, 100, 118, 119, 122])
    truth = seasonal(2, 127) * ~shut
    flag = np.tile(np.where(shut, closed, otherwise).astype(float), (2, 1))
    panel = panel_of(truth[:, :120], future={"flag": flag}, categorical=frozenset({"flag"} if text else ()))
    quantiles = fitted(family, panel).predict(panel, "cpu")[0]
    assert (quantiles[:, 2] == 0).all()
    np.testing.assert_allclose(quantiles[..., MEDIAN], truth[:, 120:], atol=5)


def test_a_flag_closes_new_series_but_not_those_that_stayed_open():
    holiday = np.tile(np.isin(np.arange(127), [20, 64, 100, 122]) * 1.0, (60, 1))
    target = (seasonal(60, 127) * (1 - holiday))[:, :120]
    target[0], target[1] = 50, np.nan
    panel = panel_of(target, future={"holiday": holiday})
    assert ClosureFlags.learn(panel).apply(panel)[1][:3, 2].tolist() == [False, True, True]
    target[:30] = 50
    panel = replace(panel, target=target)
    assert ClosureFlags.learn(panel).apply(panel)[1][:, 2].tolist() == [False] * 30 + [True] * 30


def test_zeros_by_chance_make_no_closure():
    random = np.random.default_rng(0)
    target = random.poisson(random.uniform(0, 0.5, (300, 1)), (300, 200))
    target[:50, 80:140] = 0
    flags = {f"event {n}": np.tile(np.isin(np.arange(207), random.choice(200, 4)) * 1.0, (300, 1)) for n in range(10)}
    assert not ClosureFlags.learn(panel_of(target, future=flags)).flags


def stores(sign=1, length=100, reach=4):
    """The three brands of nine stores, of which the first is new. With a `sign` of -1, values are negative."""
    random = np.random.default_rng(0)
    static = pd.DataFrame([(f"store {n}", brand) for n in range(9) for brand in "xyz"], columns=["store", "brand"])
    price = random.choice([1.0, 1.0, 0.8], (27, length + reach))
    price[:3, length:] = [1, 0.8, 1, 0.8]
    level = np.tile([40.0, 400, 4000], 9)[:, None]
    truth = level * price**-2 if sign > 0 else -level - 100 * price
    target = truth[:, :length] * random.normal(1, 0.04, (27, length))
    target[:3] = np.nan
    return panel_of(target, reach, "W", static=static, future={"price": price}), truth[:3, length:]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_new_series_follows_its_labels_and_its_price_whatever_the_shard(sign, tmp_path):
    panel, truth = stores(sign)
    fitted("seasonal_naive", panel).save(tmp_path)
    member = Member.load(tmp_path)
    quantiles = member.predict(panel, "cpu")[0][:3]
    np.testing.assert_allclose(quantiles[..., MEDIAN], truth, rtol=0.05, atol=10 * (sign < 0))
    np.testing.assert_allclose(member.predict(panel.select(np.array([1])), "cpu")[0][0], quantiles[1])


def test_a_new_series_follows_its_size_and_the_week_and_an_unknown_label_widens_its_interval():
    random, week = np.random.default_rng(0), np.resize([1, 1, 1, 1, 1.5, 2, 0.5], 77)
    area, kind = random.uniform(100, 2000, 60), np.resize([1, 3], 60)
    truth = (area * kind)[:, None] * week
    target = truth[:, :70] * random.normal(1, 0.05, (60, 70))
    target[:2] = np.nan
    panel = panel_of(target, static={"area": area, "kind": ["1", "unheard of", *kind[2:].astype(str)]})
    quantiles = fitted("seasonal_naive", panel).predict(panel, "cpu")[0]
    np.testing.assert_allclose(quantiles[0, :, MEDIAN], truth[0, 70:], rtol=0.1)
    known, unknown = quantiles[:2, 0, LEVELS.index(0.9)] / quantiles[:2, 0, LEVELS.index(0.1)]
    assert known < 1.3 and unknown > 2.5
