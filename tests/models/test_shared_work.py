"""Shortcuts give what the plain computation does."""

import numpy as np
import pytest
import torch

from forecasting.models.features.quick_statistics import phase_medians, row_medians
from forecasting.models.recent_results import RecentResults, fingerprint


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
