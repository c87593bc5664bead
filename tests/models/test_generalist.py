import numpy as np
import pytest
import torch

from forecasting.models.contract import LEVELS, MEDIAN, Candidate, Problem
from forecasting.models.generalist import fine_tuning
from forecasting.models.generalist.generated import SeriesGenerator
from forecasting.models.generalist.window_views import view_windows
from forecasting.models.levels import normal_scores, pinball
from forecasting.models.member import Member
from tests.panels import panel_of

LOW, HIGH = LEVELS.index(0.1), LEVELS.index(0.9)


def fitted(target, reach, season=1, **parameters):
    candidate = Candidate(name="generalist", family="generalist", parameters=parameters)
    return Member.fit(candidate, panel_of(target, reach), Problem(reach=reach, season=season), "cpu")


def forecast(member, target):
    quantiles, failed = member.predict(panel_of(target, member.problem.reach), "cpu")
    assert not failed.any()
    return quantiles


def untuned(target, reach, season=1):
    return forecast(fitted(target, reach, season, steps=0), target)


@pytest.mark.parametrize("seasons", [(), (2,), (4,), (12,), (52,), (7, 365), (24, 168), (5, 6)])
def test_a_view_reads_nothing_from_its_origin_on(seasons):
    torch.manual_seed(0)
    values, rows = SeriesGenerator(30, 900, seasons).observed().double(), torch.arange(30)
    origins, steps = torch.randint(3, 900, (30,)), torch.arange(0, 400, 3).expand(30, -1)
    changed = torch.where(torch.arange(900) < origins[:, None], values, 1000 * torch.rand(30, 900))
    views = (view_windows(each, rows, origins, steps, seasons) for each in (values, changed))
    for before, after in zip(*views, strict=True):
        np.testing.assert_array_equal(before, after)


def test_untuned_it_tells_noise_from_a_random_walk_and_nearly_matches_the_true_model_of_each():
    noise = np.random.default_rng(0).normal(size=(300, 68))
    walk, scores = noise.cumsum(1), normal_scores(LEVELS)
    for target, ideal in ((noise, scores), (walk, walk[:, 59, None, None] + np.arange(1, 9)[:, None] ** 0.5 * scores)):
        truth, quantiles = target[:, 60:], untuned(100 + target[:, :60], 8) - 100
        assert pinball(truth, quantiles, LEVELS).mean() < 1.1 * pinball(truth, ideal, LEVELS).mean()
        assert 0.72 < ((quantiles[..., LOW] < truth) & (truth < quantiles[..., HIGH])).mean() < 0.88


@pytest.mark.parametrize("season", [4, 12, 30])
def test_untuned_it_continues_a_season_on_a_trend_from_four_cycles(season):
    random, periods = np.random.default_rng(season), np.arange(5 * season)
    truth = 100 + 10 * periods / season + np.tile(random.uniform(-20, 20, (20, season)), 5)
    target = (truth + random.normal(size=truth.shape))[:, :-season]
    assert np.abs(untuned(target, season, season)[..., MEDIAN] - truth[:, -season:]).mean() < 2.5


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_unit_of_measurement_plays_no_part(factor):
    target = 50 + np.random.default_rng(0).normal(size=(3, 40)).cumsum(1)
    np.testing.assert_allclose(untuned(factor * target, 5, 4), factor * untuned(target, 5, 4), rtol=1e-5)


def test_fine_tuning_learns_what_the_series_share():
    """Series that swing back after every move are not among the generated ones."""
    target = np.random.default_rng(0).normal(size=(200, 61))
    for period in range(1, 61):
        target[:, period] -= 0.8 * target[:, period - 1]
    history, truth = 100 + target[:, :60], 100 + target[:, 60:]
    tuned, plain = forecast(fitted(history, 1), history), untuned(history, 1)
    assert pinball(truth, tuned, LEVELS).mean() < 0.9 * pinball(truth, plain, LEVELS).mean()


@pytest.mark.parametrize("target", [np.full((2, 50), 7.0), np.zeros((2, 50)), np.array([[7.0, 7.0, 7.0]])])
def test_data_with_nothing_to_learn_is_forecast_as_it_stands(target):
    np.testing.assert_allclose(forecast(fitted(target, 3), target), target[0, 0], atol=1e-6)


def test_a_fitted_model_does_not_need_the_weights_of_the_package(monkeypatch, tmp_path):
    target = 50 + np.random.default_rng(0).normal(size=(2, 40))
    member = fitted(target, 3, steps=0)
    before = forecast(member, target)
    monkeypatch.setattr(fine_tuning, "WEIGHTS", tmp_path / "absent")
    np.testing.assert_array_equal(forecast(member, target), before)


def test_pretraining_gives_weights_of_the_shipped_shape(monkeypatch):
    from forecasting.models.generalist import pretrain

    monkeypatch.setattr(pretrain, "_WINDOWS_PER_KIND", 100)
    weights = pretrain.pretrain(pools=1)
    assert weights.isfinite().all()
    assert weights.shape == fitted(np.ones((1, 9)), 1).state["weights"].shape


def test_a_first_sale_after_years_of_none_gets_no_vast_interval():
    target = np.r_[np.zeros(47), 2.0][None]
    assert untuned(target, 6, 12)[..., HIGH].max() < 5
