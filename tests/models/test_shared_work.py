"""Shortcuts give what the plain computation does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost

from forecasting.models.effects.surroundings import around, sides
from forecasting.models.features.encoding import Encoding, Regression, Term
from forecasting.models.features.history import History
from forecasting.models.features.inputs import _shared_last_windows
from forecasting.models.features.quick_statistics import phase_medians, row_medians
from forecasting.models.features.regression import CovariateEffects, shared_effects
from forecasting.models.parameters import WindowParameters
from forecasting.models.preparation.prepared import Prepared
from forecasting.models.problem.choices import choose_problem
from forecasting.models.recent_results import RecentResults, fingerprint, one_forecast
from forecasting.models.tabular.trees import Leaves, TrainingRows, fit_leaves, load_booster
from tests.panels import panel_of, pipeline_of


@pytest.mark.parametrize("cycles", range(1, 12))
def test_medians_are_those_of_torch(cycles):
    random = np.random.default_rng(cycles)
    values = torch.tensor(random.normal(size=(50, cycles, 7)).round(1))
    values[torch.tensor(random.random(values.shape) < random.random((50, 1, 1)))] = torch.nan
    values[0] = torch.nan

    torch.testing.assert_close(phase_medians(values), values.nanmedian(1).values, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(row_medians(values), values.nanmedian(2).values, rtol=0, atol=0, equal_nan=True)


def test_a_fingerprint_follows_changes_in_place_and_of_shape():
    values = np.zeros((2, 6))
    before = fingerprint("a", [values])

    assert fingerprint("a", [values.copy()]) == before
    assert fingerprint("b", [values]) != before
    assert fingerprint("a", [values.reshape(3, 4)]) != before
    values[1, 3] = 1
    assert fingerprint("a", [values]) != before


def test_the_results_used_longest_ago_make_room():
    results = RecentResults(capacity=6, size_of=len)
    results.get(b"a", lambda: "old")
    results.get(b"b", lambda: "old")
    results.get(b"a", lambda: "new")
    results.get(b"c", lambda: "old")

    assert results.get(b"a", lambda: "new") == "old"
    assert results.get(b"b", lambda: "new") == "new"
    assert results.get(b"d", lambda: "too large") == "too large"
    assert results.get(b"d", lambda: "new") == "new"


def priced_panel():
    random = np.random.default_rng(0)
    panel = panel_of(random.normal(100, 4, 600), frequency="D")
    panel.future["price"] = random.uniform(1, 2, (1, len(panel.times)))
    return panel, choose_problem(panel, pipeline_of(), 1)


def test_a_history_that_is_changed_in_place_is_prepared_anew():
    panel, problem = priced_panel()

    def hidden():
        return np.flatnonzero(np.isnan(Prepared.of(panel, problem).panel.target)).tolist()

    Prepared.of(panel, problem).panel.target[:] = np.nan
    assert hidden() == []
    panel.target[0, 400] *= 4
    assert hidden() == [400]
    panel.future["price"][0, 400] = 0.1
    assert hidden() == []


def test_effects_are_shared_only_while_the_data_is_the_same():
    panel, problem = priced_panel()
    regression = Regression(terms=(Term(channel=0),), by_phase=False, stride=14)

    def arguments():
        return History(panel, problem, Encoding.learn(panel, WindowParameters()), "cpu"), regression, 600, 56

    assert shared_effects(*arguments()) is shared_effects(*arguments())
    for values in (panel.target, panel.future["price"]):
        values[0, 590] *= 2
        assert shared_effects(*arguments()).values.equal(CovariateEffects(*arguments()).values)


def test_features_are_shared_only_while_all_that_they_read_is_the_same():
    panel, problem = priced_panel()
    encoding = Encoding.learn(panel, WindowParameters())
    dearer = panel.future["price"].copy()
    dearer[0, -1] += 1
    others = [
        (replace(panel, target=panel.target + 1), problem, encoding),
        (replace(panel, future={"price": dearer}), problem, encoding),
        (replace(panel, times=panel.times + pd.Timedelta(days=1)), problem, encoding),
        (replace(panel, times=panel.times.tz_localize("UTC").tz_convert("Asia/Tokyo")), problem, encoding),
        (panel, problem.model_copy(update={"log_offset": 7.0}), encoding),
        (panel, problem, encoding.model_copy(update={"future": ()})),
    ]
    with one_forecast():
        first = _shared_last_windows(panel, problem, encoding, "cpu")
        assert _shared_last_windows(replace(panel, target=panel.target.copy()), problem, encoding, "cpu") is first
        assert not any(_shared_last_windows(*arguments, "cpu") is first for arguments in others)
    assert _shared_last_windows(panel, problem, encoding, "cpu") is not first


@pytest.mark.parametrize(("trees", "centred"), [(1, True), (8, True), (12, False)])
def test_leaves_are_those_that_xgboost_names(trees, centred):
    features = torch.tensor(np.random.default_rng(trees).normal(size=(2000, 6)).round(1), dtype=torch.float32)
    rows = TrainingRows(features, features[:, 0] * features[:, 1], torch.ones(len(features)))
    state = fit_leaves(rows, trees, depth=9, leaf=5, seed=0, centred=centred)
    features[::7, 0] = torch.nan

    named = load_booster(state["forest"], "cpu").predict(xgboost.DMatrix(features.numpy()), pred_leaf=True)
    assert len(np.unique(named)) > 20
    np.testing.assert_array_equal(Leaves(state, "cpu").find_leaves(features), named.reshape(len(features), -1))


def test_the_level_around_each_value_is_the_same_in_parts():
    values = np.random.default_rng(0).normal(size=(333, 400))
    values[values > 1] = np.nan
    np.testing.assert_array_equal(around(values, 7), sum(sides(values, 7)) / 2)
