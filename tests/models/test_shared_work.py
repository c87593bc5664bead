"""Shortcuts give what the plain computation does."""

import numpy as np
import pytest
import torch

from forecasting.models.features.encoding import Encoding, Regression, Term
from forecasting.models.features.history import History
from forecasting.models.features.quick_statistics import phase_medians, row_medians
from forecasting.models.features.regression import CovariateEffects, shared_effects
from forecasting.models.parameters import WindowParameters
from forecasting.models.preparation.prepared import Prepared
from forecasting.models.problem.choices import choose_problem
from forecasting.models.recent_results import RecentResults, fingerprint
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
