"""A short version of `benchmarks.year`, on generated shops."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from benchmarks.year.accidents import ACCIDENTS
from benchmarks.year.feeds import Feed
from benchmarks.year.runs import replay, with_great_expectations, with_pandas


@pytest.fixture(scope="module")
def shops():
    """Twelve shops with a weekly pattern, sales that follow the price, and a quiet Christmas and New Year."""
    random, dates = np.random.default_rng(0), pd.date_range("2024-11-01", "2026-01-25")
    week = np.array([0.8, 0.8, 0.9, 1, 1.3, 1.6, 0.6])[dates.day_of_week]
    holidays = np.where(dates.strftime("%m-%d").isin(["12-25", "01-01"]), 0.1, 1)
    parts = []
    for shop in range(12):
        price = (2 + shop / 4) * random.choice([1, 1, 1, 0.8], len(dates))
        units = random.poisson(random.uniform(100, 300) * week * holidays * (price / price.max()) ** -1.5)
        parts.append(pd.DataFrame({"unique_id": f"shop{shop}", "ds": dates, "y": units, "price": price}))
    return Feed.of(pd.concat(parts), {"horizon": 7, "future": ["price"], "aggregate": "sum"})


def test_healthy_runs_pass_and_the_accidents_that_matter_are_caught(shops):
    outcomes = list(replay(shops, with_pandas, runs=57))
    assert {outcome.verdict for outcome in outcomes if not outcome.accident} == {"passed"}
    assert {outcome.accident for outcome in outcomes} == {None, *ACCIDENTS}
    verdicts = Counter(outcome.verdict for outcome in outcomes if outcome.accident)
    caught = verdicts["refused"] + verdicts["repaired"]
    assert caught >= max(20, 0.95 * (caught + verdicts["missed"]))


def test_the_quick_judge_agrees_with_great_expectations(shops):
    failed = []

    def both(suites):
        rules = with_pandas(suites)
        assert rules == with_great_expectations(suites)
        failed.extend(rules)
        return rules

    list(replay(shops, both, runs=11))
    assert len({rule.name for rule in failed}) >= 4
