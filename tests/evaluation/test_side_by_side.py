import threading

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.evaluation.side_by_side import side_by_side
from forecasting.models.contract import Candidate
from tests.shop import sales

CANDIDATES = [Candidate(name=name, family=name) for name in ("theta", "lstm", "ets", "sklearn", "linear")]


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_families_with_global_state_stay_in_the_callers_thread_while_another_works(two_cores):
    both_at_work = threading.Barrier(2, timeout=30)

    def work(candidate):
        if candidate.name in ("theta", "lstm"):
            both_at_work.wait()
        return candidate.name, threading.current_thread()

    names, threads = zip(*side_by_side(work, CANDIDATES, "cpu"), strict=True)
    assert names == tuple(candidate.name for candidate in CANDIDATES)
    assert threads[1] is threads[3] is threading.current_thread() is not threads[0]


def test_a_gpu_takes_one_fit_at_a_time(two_cores):
    assert set(side_by_side(lambda _: threading.current_thread(), CANDIDATES, "cuda")) == {threading.current_thread()}


def test_an_error_in_the_second_thread_reaches_the_caller(two_cores):
    with pytest.raises(ZeroDivisionError):
        side_by_side(lambda candidate: 1 / (candidate.name != "theta"), CANDIDATES, "cpu")


def test_the_forecast_is_that_of_candidates_which_take_turns(monkeypatch):
    rows, results = sales(), []
    for cores in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        model = forecasting.fit(
            rows, id="store", time="date", target="units", horizon=7, models=["lstm", "xgboost", "ets", "generalist"]
        )
        results.append((model.leaderboard, model.predict(rows)))
    assert np.isfinite(results[0][0]["sql"]).all()
    for alone, together in zip(*results, strict=True):
        pd.testing.assert_frame_equal(alone, together, check_exact=True)
