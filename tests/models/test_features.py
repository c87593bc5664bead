"""Features see nothing after their origin, and a stored model gets its own whatever is added or moved."""

import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from forecasting import Model
from forecasting.errors import ForecastingError
from forecasting.models.contract import Problem
from forecasting.models.families import FAMILIES
from forecasting.models.family_checks import contract_panel, fit_example
from forecasting.models.features import inputs, sampler
from forecasting.models.features.encoding import Encoding
from forecasting.models.features.features import build_features
from forecasting.models.features.history import History, RunningMeans
from forecasting.models.features.windows import GROUPS, FeatureGroup, FeatureNames
from forecasting.models.member import Member
from forecasting.models.parameters import RecurrentParameters, WindowParameters

PROBLEMS = [
    Problem(reach=7, season=7, long_seasons=(28, 30), calendar=("week", "month"), context=21, whole=True),
    Problem(reach=7, season=1, long_seasons=(5,), context=10, log_offset=2.0),
]
LEARNED = {
    "linear": {"rows": 900},
    "random_forest": {"rows": 900},
    "xgboost": {"rows": 900, "rounds": 5},
    "sklearn": {"rows": 900, "estimator": "Ridge"},
    "lstm": {"steps": 10},
}


def leaking(problem):
    """What changes in the windows of some origins when all that they may not know is changed."""
    encoding, found = Encoding.learn(contract_panel(), WindowParameters()), set()
    rows, steps = torch.arange(4), torch.arange(7).expand(4, -1)
    for origin in (2, 33, 60, 113):
        changed = contract_panel()
        changed.target[:, origin:] = changed.past["heat"][:, origin:] = 1e4
        changed.future["price"][:, origin + 7 :] = changed.future["kind"][:, origin + 7 :] = 9
        one, other = (
            build_features(History(panel, problem, encoding, "cpu"), rows, torch.full((4,), origin), steps)
            for panel in (contract_panel(), changed)
        )
        for part in ("level", "scale", "noise", "context"):
            if not np.array_equal(getattr(one, part), getattr(other, part), equal_nan=True):
                found.add(part)
        for group in GROUPS:
            names = getattr(one.names, group)
            found |= {name for name in names if not one.feature(group, name).equal(other.feature(group, name))}
    return found


@pytest.mark.parametrize("problem", PROBLEMS)
def test_no_feature_sees_past_its_origin(problem):
    assert leaking(problem) == set()


@pytest.mark.parametrize(
    ("owner", "method", "leak", "feature"),
    [
        (History, "context", lambda right, self, x, rows, origins: right(self, x, rows, origins + 1), "last_value"),
        (RunningMeans, "mean", lambda right, self, rows, start, end: right(self, rows, start, end + 1), "level"),
        (History, "_responses", lambda right, self: right(self).roll(-1, 2), 'future_effect:"price"'),
    ],
)
def test_a_leak_of_one_period_would_be_found(monkeypatch, owner, method, leak, feature):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: leak(right, *arguments))
    assert feature in leaking(PROBLEMS[0])


def assert_targets_follow_their_windows(first_origin=None):
    """Each value is its period's number, so the end of a context tells the origin."""
    panel = replace(contract_panel(), target=np.where(np.isnan(contract_panel().target), np.nan, np.arange(120.0)))
    panel.target[1, 30:35], panel.target[3, 110:] = np.arange(30, 35), np.nan
    drawn = sampler.Sampler(panel, PROBLEMS[0], WindowParameters(), "cpu", None)
    start = {"length": np.array([first_origin])}
    windows, target, weight = drawn.later_than(start, 3) if first_origin else drawn.draw(500, 3)

    def periods(scaled):
        return (scaled * windows.scale[:, None] + windows.level[:, None]).round()

    origins, scored = periods(windows.context[:, -1:]) + 1, weight > 0
    assert periods(target)[scored].equal((origins + windows.steps)[scored])
    assert 0.5 < scored.float().mean() < 1 and periods(target)[scored].max() == 119
    assert windows.steps.unique().tolist() == list(range(7)) and origins.min() >= (first_origin or 1)


@pytest.mark.parametrize("first_origin", [None, 100])
def test_the_sampler_pairs_each_window_with_the_values_after_it(first_origin):
    assert_targets_follow_their_windows(first_origin)


def test_a_sampler_that_showed_a_window_its_first_target_would_be_found(monkeypatch):
    def late(history, rows, origins, steps):
        return build_features(history, rows, origins + 1, steps)

    monkeypatch.setattr(sampler, "build_features", late)
    with pytest.raises(AssertionError):
        assert_targets_follow_their_windows()


def rearrange(monkeypatch, change):
    """Stand in for a later version, whose features are `change(names)`. New ones hold a number that would show."""

    def rearranged(*arguments):
        windows, names, parts = build_features(*arguments), {}, {}
        for group in GROUPS:
            old = getattr(windows.names, group)
            names[group] = change(old)
            new = torch.full_like(windows.feature(group, old[0]), 7)
            parts[group] = torch.stack([windows.feature(group, n) if n in old else new for n in names[group]], -1)
        return replace(windows, names=FeatureNames(**names), **parts)

    for module in (inputs, sampler):
        monkeypatch.setattr(module, "build_features", rearranged)


def reversed_and_added(names):
    return ("new", *names[::-1], "newer")


@pytest.mark.parametrize("family", LEARNED)
def test_swapping_and_adding_features_changes_no_stored_model(family, monkeypatch, tmp_path):
    panel, member = contract_panel(), fit_example(family, LEARNED[family])
    member.save(tmp_path)
    before = member.predict(panel, "cpu")[0]
    rearrange(monkeypatch, reversed_and_added)
    np.testing.assert_array_equal(Member.load(tmp_path).predict(panel, "cpu")[0], before)
    # A new model takes the new features, and one that goes on from the old does not fail on them.
    assert "newer" in inputs.Inputs.from_state(fit_example(family, LEARNED[family]).state, member.problem).names.guides
    assert not Member.fit(member.candidate, panel, member.problem, "cpu", member).predict(panel, "cpu")[1].any()


def test_swapping_and_adding_features_changes_no_model_of_format_1(monkeypatch, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rearrange(monkeypatch, reversed_and_added)
    for name in ("sales", "visits"):
        cards = (tmp_path / "team/.forecasting/artifacts" / name).rglob("fitted/card.json")
        history = pd.read_csv(tmp_path / f"team/{name}.csv", dtype={"store": str}, keep_default_na=False)
        released = pd.read_parquet(tmp_path / f"team/{name}-by-version-1.parquet")["p90"]
        forecasts = [Model.load(card.parent, "cpu").predict(history)["p90"] for card in cards]
        assert any(np.allclose(forecast, released, rtol=1e-4) for forecast in forecasts)


def test_a_feature_that_is_gone_is_an_error_with_a_cure(monkeypatch):
    member = fit_example("linear", LEARNED["linear"])
    rearrange(monkeypatch, lambda names: tuple(name for name in names if name != "momentum"))
    with pytest.raises(ForecastingError, match=r"does not compute: momentum\. Retrain"):
        member.predict(contract_panel(), "cpu")


def test_a_changed_default_changes_no_stored_model(monkeypatch, tmp_path):
    class Wider(RecurrentParameters):
        hidden: int = 64

    member = fit_example("lstm", LEARNED["lstm"])
    member.save(tmp_path)
    before = member.predict(contract_panel(), "cpu")[0]
    monkeypatch.setitem(FAMILIES, "lstm", FAMILIES["lstm"]._replace(parameters=Wider))
    np.testing.assert_array_equal(Member.load(tmp_path).predict(contract_panel(), "cpu")[0], before)


@pytest.mark.parametrize("names", [["a"], ["b", "c"]])
def test_a_feature_needs_exactly_one_name_of_its_own(names):
    group = FeatureGroup(axis=1)
    group.add("a", torch.zeros(3))
    with pytest.raises(ValueError, match="one new name each"):
        group.add_block(names, torch.zeros(3, 1))
