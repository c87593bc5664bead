from dataclasses import replace

import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter

from forecasting.evaluation.plan import make_plan
from forecasting.forecaster.forecaster import Forecaster
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.effects.date_keys import DateKey, Days
from forecasting.panel.spans import spans_of
from forecasting.report.found_effects import title_of
from tests.panels import leaderboard, panel_of, pipeline_of, train


def dated(truth, times, frequency, reach, noise=0.04, seed=0, **fields):
    """A panel of the noisy `truth` (series, times) without its last `reach` periods."""
    truth = np.atleast_2d(np.array(truth, float))
    noisy = truth * (1 + noise * np.random.default_rng(seed).normal(size=truth.shape))
    return replace(panel_of(noisy[:, :-reach], reach), times=times, frequency=frequency, **fields)


def put_back(panel, ordinary):
    """(series, reach): the ordinary values with the learned effects."""
    quantiles = np.zeros((panel.series, len(panel.times) - panel.length, 1)) + np.asarray(ordinary)[..., None]
    return DateEffects.learn(panel).adjustment(panel).put_back(quantiles, panel.length)[..., 0]


def days_from_easter(times):
    return (times - pd.DatetimeIndex([easter(year) for year in times.year])).days


def business_days_left(times):
    days = times.to_numpy().astype("M8[D]")
    return np.busday_count(days, (days.astype("M8[M]") + np.timedelta64(1, "M")).astype("M8[D]"))


def holds(times, days):
    return np.isin(np.arange(len(times)), times.searchsorted(pd.DatetimeIndex(days), "right") - 1)


DATES = {
    "a date": ("D", lambda t: (t.month == 2) & (t.day == 14)),
    "the last of the month": ("D", lambda t: t.is_month_end),
    "the 15th": ("D", lambda t: t.day == 15),
    "the last business day": ("B", lambda t: business_days_left(t) == 1),
    "the 25th or the Friday before": ("B", lambda t: (t.day == 25) | ((t.day_of_week == 4) & t.day.isin([23, 24]))),
    "the first Friday": ("D", lambda t: (t.day_of_week == 4) & (t.day <= 7)),
    "Black Friday": ("D", lambda t: (t.month == 11) & (t.day_of_week == 4) & (t.day >= 23) & (t.day <= 29)),
    "Ascension": ("D", lambda t: days_from_easter(t) == 39),
    "three days on end": ("D", lambda t: (t.month == 12) & (t.day >= 24) & (t.day <= 26)),
    "the week of Easter": ("W-MON", lambda t: days_from_easter(t) == -6),
    "the week of the 1st": ("W-MON", lambda t: holds(t, pd.date_range(t[0], t[-1] + pd.Timedelta(days=6), freq="MS"))),
    "a date, by the hour": ("h", lambda t: (t.month == 7) & (t.day == 4)),
}  # fmt: skip


@pytest.mark.parametrize("factor", [3, 0.5, 0])
@pytest.mark.parametrize("name", DATES)
def test_a_date_is_forecast_as_it_was_in_earlier_years(name, factor):
    frequency, marks = DATES[name]
    times = pd.date_range("2017-01-01", "2024-12-31", freq=frequency)
    reach, usual = (times.year == 2024).sum(), 100 * np.array([1, 1, 1, 1.1, 1.3, 0.7, 0.5])[times.day_of_week]
    truth = usual * np.where(marks(times), factor, 1)
    found = put_back(dated(truth, times, frequency, reach), usual[-reach:])
    np.testing.assert_allclose(found[0], truth[-reach:], rtol=0.1, atol=5)


def test_months_are_told_their_length_their_saturdays_and_easter():
    times = pd.date_range("2006-01-01", "2024-12-01", freq="MS")
    every_day = pd.date_range(times[0], "2024-12-31")
    daily = pd.Series(10 + 10 * (every_day.day_of_week == 5) + 60 * (days_from_easter(every_day) == -2), every_day)
    truth = daily.resample("MS").sum().to_numpy() * (1.5 + np.sin(times.month))
    panel = dated(truth, times, "MS", 12, noise=0.003)
    ordinary = DateEffects.learn(panel).adjustment(panel).take_out(panel).target[0, -60:].reshape(-1, 12).mean(axis=0)
    np.testing.assert_allclose(put_back(panel, ordinary)[0], truth[-12:], rtol=0.02)


def test_each_holiday_has_its_own_effect_in_each_country():
    times = pd.date_range("2020-01-01", "2025-12-31")
    truths = []
    for country, shut in {"US": "Thanksgiving", "FR": "National Day"}.items():
        names = holidays.country_holidays(country, years=range(2020, 2026), observed=False, language="en_US")
        names = pd.Series(dict(names)).reindex(times.date).fillna("")
        truths.append(np.select([names.str.contains(shut), names != ""], [0, 140], 100))
    panel = dated(truths, times, "D", 365, places=np.array(["US", "FR"]))
    np.testing.assert_allclose(put_back(panel, 100), np.array(truths)[:, -365:], atol=8)


def test_a_holiday_changes_the_shape_of_its_day():
    times = pd.date_range("2021-01-01", "2024-12-31 23:00", freq="h", tz="Europe/Paris")
    usual = np.where(np.isin(times.hour, (8, 17)), 300, 100)
    truth = np.where((times.month == 5) & (times.day == 1), np.where(times.hour > 12, 150, 80), usual)
    found = put_back(dated(truth, times, "h", 8784), usual[-8784:])
    np.testing.assert_allclose(found[0], truth[-8784:], rtol=0.1)


def test_effects_differ_by_series_and_do_not_depend_on_the_others_in_the_panel():
    times = pd.date_range("2020-01-01", "2024-12-31")
    truth = np.full((60, len(times)), 100.0)
    truth[0, (times.month == 2) & (times.day == 14)] = 500
    truth[:, (times.month == 12) & (times.day == 24)] = np.linspace(20, 300, 60)[:, None]
    truth[1] *= -1
    panel = dated(truth, times, "D", 366)
    np.testing.assert_allclose(put_back(panel, truth[:, [-1]]), truth[:, -366:], rtol=0.1, atol=6)
    effects = DateEffects.learn(panel)
    alone = effects.adjustment(panel.select(np.array([0, 7])))
    np.testing.assert_array_equal(alone.factor, effects.adjustment(panel).factor[[0, 7]])


def test_effects_add_to_a_series_that_crosses_zero():
    times = pd.date_range("2021-01-01", "2024-12-31")
    usual = 10 * np.sin(2 * np.pi * times.day_of_year.to_numpy() / 365)
    truth = usual - 40 * times.is_month_end
    panel = dated(truth + np.random.default_rng(0).normal(size=len(times)), times, "D", 366, noise=0)
    np.testing.assert_allclose(put_back(panel, usual[-366:])[0], truth[-366:], atol=2)


def test_a_peak_is_found_in_small_counts():
    times = pd.date_range("2021-01-01", "2024-12-31")
    rates = np.where(times.day == 1, 0.9, 0.3)
    panel = dated(np.random.default_rng(0).poisson(rates, (100, len(times))), times, "D", 366, noise=0)
    np.testing.assert_allclose(put_back(panel, 0.3).mean(axis=0), rates[-366:], rtol=0.12)


NO_DATES = {
    "noise": lambda random, t: random.normal(100, 25, (1, len(t))),
    "spikes in many series": lambda random, t: random.lognormal(0, 1, (100, len(t))),
    "a random walk": lambda random, t: 500 + random.normal(size=(3, len(t))).cumsum(axis=1),
    "summers only": lambda random, t: t.month.isin([6, 7, 8]) * random.normal(100, 10, len(t)),
    "one accident": lambda random, t: random.normal(100, 4, len(t)) * np.where(np.arange(len(t)) == 100, 10, 1),
    "a peak every five periods": lambda random, t: random.normal(100, 4, len(t)) + 150 * (np.arange(len(t)) % 5 == 0),
    "zeros": lambda random, t: np.zeros(len(t)),
    "no values": lambda random, t: np.full(len(t), np.nan),
}


@pytest.mark.parametrize("frequency, periods", [("D", 1100), ("W-MON", 300), ("MS", 200)])
@pytest.mark.parametrize("name", NO_DATES)
def test_what_belongs_to_no_date_is_left_alone(name, frequency, periods):
    times = pd.date_range("2021-01-01", periods=periods, freq=frequency)
    panel = dated(NO_DATES[name](np.random.default_rng(0), times), times, frequency, 7, noise=0)
    assert DateEffects.learn(replace(panel, places=np.full(panel.series, "US"))).effects == ()


@pytest.mark.parametrize("frequency, periods, lasts", [("D", 200, 20), ("h", 500, 3), ("min", 600, 30), ("MS", 60, 1)])
def test_an_event_that_was_seen_once_is_repeated_where_it_is_declared(frequency, periods, lasts):
    times = pd.date_range("2021-01-01", periods=periods, freq=frequency)
    starts = np.array([periods // 2, periods - lasts - 2])
    truth = np.full((2, periods), 100.0)
    truth[0, np.add.outer(starts, np.arange(lasts))] = 200
    micros = times.as_unit("us").asi8
    spans = {"sale": spans_of(np.zeros(2), micros[starts], micros[starts + lasts])}
    panel = dated(truth, times, frequency, lasts + 5, noise=0.02, spans=spans)
    np.testing.assert_allclose(put_back(panel, 100), truth[:, -lasts - 5 :], rtol=0.08)


@pytest.mark.parametrize("refit", [False, True])
def test_every_family_gains_in_the_backtest_and_in_the_stored_model(refit, tmp_path):
    times = pd.date_range("2023-01-01", "2025-04-03")
    truth = np.where(times.is_month_end, 300, 100)
    panel = dated(truth, times, "D", 35)
    pipeline = pipeline_of(35, models=["theta", "linear"], backtest={"refit": refit, "windows": 2})
    entries = leaderboard(panel, pipeline)[0]
    assert all(entry.scores["rmse"] < 10 for entry in entries.values())
    train(panel, pipeline).save(tmp_path)
    np.testing.assert_allclose(Forecaster.load(tmp_path).forecast(panel).mean[0], truth[-35:], rtol=0.08)


def test_a_backtest_learns_no_effect_from_after_its_cutoff():
    times = pd.date_range("2023-01-01", "2025-04-03")
    panel = dated(np.where(times.is_month_end, 300, 100), times, "D", 35)
    pipeline = pipeline_of(35, models=["theta"])
    _, trials, plan = leaderboard(panel, pipeline)
    changed = panel.target * np.where(np.arange(panel.length) >= plan.cutoffs[0], 1 + times.day[:-35] % 30, 1)
    _, other_trials, other_plan = leaderboard(replace(panel, target=changed), pipeline)
    assert plan.effects == other_plan.effects != DateEffects()
    np.testing.assert_array_equal(trials[1].quantiles[:, 0], other_trials[1].quantiles[:, 0])


def test_counts_with_effects_are_still_forecast_as_counts():
    times = pd.date_range("2023-01-01", "2024-12-31")
    counts = np.random.default_rng(0).poisson(np.where(times.day == 1, 6, 2), (20, len(times)))
    plan = make_plan(dated(counts, times, "D", 7, noise=0), pipeline_of())
    assert plan.effects.effects and plan.problem.whole


def test_a_key_is_named_as_people_would_name_it():
    titles = {
        "14 February": DateKey(kind="date", code=214),
        "1 day after the 4th Thursday of November": DateKey(kind="weekday_of_year", code=1133, offset=1),
        "The last Friday of the month": DateKey(kind="weekday_of_month", code=44),
        "The 2nd last business day of the month": DateKey(kind="business_days_to_month_end", code=1),
        "The 25th of the month, or the Friday before": DateKey(kind="day_of_month", code=25, weekend="friday_before"),
    }
    days = Days(*np.array(["2025-01-01", "2026-01-01"], "M8[D]").astype(int))
    for (title, key), day in zip(titles.items(), ["02-14", "11-28", "01-31", "05-29", "10-24"], strict=True):
        assert title_of(key) == title
        assert np.datetime64(f"2025-{day}").astype(int) in days.of(key)


@pytest.mark.filterwarnings("error")
def test_a_series_that_is_always_zero_gets_an_effect_without_a_warning():
    times = pd.date_range("2023-01-01", "2025-01-05")
    truth = np.array([[100], [100], [0]]) * np.where(times.day == 1, 3, 1)
    truth[2, 40] = 5
    forecast = put_back(dated(truth, times, "D", 7), [[100], [100], [0]])
    np.testing.assert_allclose(forecast, truth[:, -7:], rtol=0.05)


def test_spare_parts_beside_steady_sellers_get_no_effect_of_the_length_of_months():
    months, random = pd.date_range("2008-01-01", periods=204, freq="MS"), np.random.default_rng(0)
    steady = 1000 * np.tile(months.days_in_month, (20, 1))
    sparse = (random.random((200, 204)) < 0.3) * random.integers(1, 5, (200, 204))
    panel = dated(np.vstack([steady, sparse]), months, "MS", 12, noise=0.002)
    panel = replace(panel, target=np.vstack([panel.target[:20], sparse[:, :-12]]))
    effects = DateEffects.learn(panel.select(np.arange(20)))
    ordinary = np.zeros((220, 12, 1))
    ordinary[:20] = 1
    ahead = effects.adjustment(panel).put_back(ordinary, panel.length)[..., 0]
    assert np.ptp(ahead[:20], axis=1).min() > 0.005
    assert not ahead[20:].any()


@pytest.fixture(scope="module")
def visits_and_sales():
    """Sales follow the expected visits, which Christmas Day halves. The wind has nothing to do with either."""
    times, rng = pd.date_range("2018-01-01", "2023-12-28"), np.random.default_rng(0)
    visits = (
        1000 * rng.uniform(0.4, 1.6, len(times)) ** 0.25 * np.where((times.month == 12) & (times.day == 25), 0.5, 1)
    )
    future = {"visits": visits[None], "wind": rng.gamma(2, size=(1, len(times)))}
    return dated(visits / 10, times, "D", 7, noise=0.01, future=future), visits[-7:] / 10


def test_a_date_is_taken_out_of_the_covariates_that_it_moves_and_of_no_other(visits_and_sales):
    panel = visits_and_sales[0]
    ordinary = DateEffects.learn(panel).adjustment(panel).take_out(panel)
    christmas = (panel.times.month == 12) & (panel.times.day == 25)
    assert ordinary.future["visits"][0, christmas].mean() == pytest.approx(1000, rel=0.12)
    np.testing.assert_array_equal(ordinary.future["visits"][0, ~christmas], panel.future["visits"][0, ~christmas])
    np.testing.assert_array_equal(ordinary.future["wind"], panel.future["wind"])


def test_a_date_that_a_covariate_carries_is_not_counted_twice(visits_and_sales):
    panel, truth = visits_and_sales
    model = train(panel, pipeline_of(horizon=7, future=["visits", "wind"], models=["linear"]))
    np.testing.assert_allclose(model.forecast(panel).mean[0], truth, rtol=0.06)
