import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.forecaster.suspects import screen
from forecasting.panel.spans import spans_of
from forecasting.pipeline import HOLIDAYS
from forecasting.steps.backtest import load_sample, open_contest
from forecasting.steps.ingest import ingest
from tests import feeds
from tests.panels import panel_of, seasonal
from tests.shop import sales


def suspects(panel, trusted=()):
    return np.flatnonzero(screen(panel, trusted).suspect).tolist()


@pytest.mark.parametrize("factor", [10, 0.1, 1000])
@pytest.mark.parametrize(
    ("frequency", "length", "season", "wrong"),
    [("D", 120, 7, 4), ("D", 30, 7, 1), ("B", 90, 5, 4), ("h", 1500, 24, 96), ("W-MON", 104, 52, 4), ("MS", 48, 12, 3)],
)
def test_a_stretch_in_another_unit_is_taken_out_of_its_series_alone(frequency, length, season, wrong, factor):
    target = seasonal(12, length, season, noise=3)
    target[5, -wrong:] *= factor
    screened = screen(panel_of(target, frequency=frequency))
    assert np.flatnonzero(screened.suspect).tolist() == [5]
    assert np.argwhere(np.isnan(screened.panel.target)).tolist() == [[5, n] for n in range(length - wrong, length)]
    assert set(screened.panel.status()) == {"ok"}


def test_a_stretch_that_has_ended_is_suspect_despite_an_old_spike():
    target = seasonal(2, 200)
    target[:, 50] *= 12
    target[0, -8:-4] *= 10
    assert suspects(panel_of(target)) == [0]


def test_a_new_level_is_believed_once_it_is_accepted_or_has_lasted_two_weeks():
    def since(days):
        return panel_of(seasonal(1, 200) * np.where(np.arange(200) < 200 - days, 1, 10))

    assert [suspects(since(days)) for days in (1, 14, 15, 16, 30)] == [[0], [0], [], [], []]
    assert suspects(since(4), [str(since(4).times[196])]) == []


def test_first_zeros_are_suspect_for_two_days_and_then_a_closure():
    target = seasonal(3, 100)
    target[0, -2:], target[1, -3:] = 0, 0
    assert suspects(panel_of(target)) == [0]


ORDINARY = {
    "spiky": lambda random: random.lognormal(3, 1, (300, 270)),
    "regular spikes": lambda random: (
        random.normal(100, 5, (300, 270)) * np.where(random.random((300, 270)) < 0.05, 10, 1)
    ),
    "intermittent": lambda random: random.poisson(6, (300, 270)) * (random.random((300, 270)) < 0.15),
    "small counts": lambda random: random.poisson(random.uniform(0.1, 6, (300, 1)), (300, 270)),
    "around zero": lambda random: random.normal(0, 5, (300, 270)),
    "an epidemic": lambda random: random.normal(50, 2, (9, 270)) * 1.5 ** np.arange(-259, 11).clip(min=0),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_series_are_not_suspect(kind):
    assert suspects(panel_of(ORDINARY[kind](np.random.default_rng(0)))) == []


@pytest.mark.parametrize(("name", "usual", "marked"), [("promo", 0, 1), ("price", 2, 1.4), (HOLIDAYS, 0, 1)])
def test_a_peak_that_a_covariate_marks_is_not_suspect_unless_it_is_absurd(name, usual, marked):
    target, covariate = seasonal(2, 120), np.full((2, 127), float(usual))
    target[:, -3:] *= [[10], [1000]]
    covariate[:, 117:120] = marked
    assert suspects(panel_of(target, future={name: covariate})) == [1]


def test_a_declared_event_excuses_its_own_series():
    target = seasonal(2, 120)
    target[:, -3:] *= 10
    times = panel_of(target).times.as_unit("us").asi8
    assert suspects(panel_of(target, spans={"fair": spans_of(np.array([0]), times[117], times[120])})) == [1]


def with_future(history, future):
    values = np.concatenate([np.broadcast_to(history, 120), np.broadcast_to(future, 7)])
    return panel_of(seasonal(1, 120), future={"x": values[None].astype(float)})


PRICES = np.random.default_rng(0).choice([2.0, 2.0, 1.5], 120)
HEAT = np.random.default_rng(0).normal(12, 3, 120)


@pytest.mark.parametrize(
    "future", [200, 20, 0.02, 0, [2, 2, 2, 2, 2, 2, 200], [2, 2, 2, 2, 0, 0, 0], [2, 0, 2, 2, 2, 2, 2]]
)
def test_future_prices_in_another_unit_or_as_zeros_give_way_to_the_last_sound_one(future):
    screened = screen(with_future(PRICES, future))
    assert screened.suspect.all()
    assert set(screened.panel.known_at(120).future["x"][0]) == {1.5, 2.0}


@pytest.mark.parametrize(
    ("history", "future"),
    [
        (0, 30),
        (1, 0),
        (np.arange(120) % 9 == 0, 1),
        (PRICES, 0.6),
        (HEAT, 42),
        (HEAT, [5, 1, 0, -2, -4, -6, -3]),
        (1.1 ** np.arange(120), 1.1 ** np.arange(120, 127)),
        (np.arange(126, 6, -1), np.arange(6, -1, -1)),
        (HEAT * (np.arange(120) % 5 == 0), [0, 0, 0, 0, 150, 200, 120]),
    ],
    ids=["first promotion", "first closure", "flag", "sale", "heat", "frost", "trend", "countdown", "storm"],
)
def test_ordinary_covariates_are_not_suspect(history, future):
    assert suspects(with_future(history, future)) == []


def test_a_suspect_series_is_named_and_forecast_from_before_in_runs_and_in_python(shop):
    rows = sales(stores=list("abcdefghijkl"))
    wrong = (rows["store"] == "c") & (rows["date"] > rows["date"].max() - pd.Timedelta(days=4))
    bad = rows.assign(units=rows["units"] * np.where(wrong, 10, 1))
    shop.configure(aggregate="sum").deliver(bad).do("run", at=200)
    assert shop.manifest["suspect"] == {"count": 1, "names": ["c"]}
    assert (shop.manifest["status"]["suspect"], shop.manifest["status"]["ok"]) == (1, 11)
    model = forecasting.fit(rows, id="store", time="date", target="units", horizon=7, models=["theta"], ensemble=False)
    for forecast in (shop.forecast, model.predict(bad)):
        assert set(forecast.loc[forecast["status"] == "suspect", "store"]) == {"c"}
        assert forecast.loc[forecast["store"] == "c", "mean"].mean() == pytest.approx(120, rel=0.05)
    shop.do("forecast", "--accept", at=200)
    assert shop.manifest["status"]["suspect"] == 0
    assert shop.attempt("replay").status == 0
    shop.deliver(bad[bad["store"] != "a"]).do("retrain", at=201)
    shop.do("forecast", at=202)
    assert shop.manifest["status"]["suspect"] == 0
    assert shop.manifest["left"]["gone"] == {"count": 1, "names": ["a"]}


def test_suspect_values_are_neither_learned_from_nor_scored_until_they_are_accepted(tmp_path):
    rows = feeds.sales()
    rows.loc[(rows["shop"] == "shop3") & (rows["date"] > "2026-04-26"), "units"] *= 10
    for accept, left_out in ((False, 4), (True, 0)):
        feeds.deliver(tmp_path, rows, accept=accept)
        run = feeds.make_run(tmp_path, dry=True)
        assert np.isnan(load_sample(run, open_contest(run, ingest(run))).truth_at(120)).sum() == left_out
    keys = {"id": "shop", "time": "date", "target": "units", "horizon": 7, "models": ["theta"], "ensemble": False}
    assert forecasting.backtest(rows, **keys)["mase"].max() < 1.5


def test_a_small_series_whose_whole_history_is_rescaled_is_suspect_until_mended_or_accepted(shop):
    rows = sales(stores=list("abcdefghijklmnop"))
    bad = rows.assign(units=rows["units"] * np.where(rows["store"] == "c", 0.01, 1))
    shop.deliver(rows).do("run", at=150)
    for at, feed, flags, suspect in [
        (151, bad, [], ["c"]),
        (152, bad, [], ["c"]),
        (153, rows, [], []),
        (154, bad, ["--accept"], []),
        (155, bad, [], []),
    ]:
        shop.deliver(feed).do("forecast", *flags, at=at)
        assert shop.manifest["suspect"]["names"] == suspect
