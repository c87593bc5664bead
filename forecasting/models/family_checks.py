"""What every family must guarantee, as checks that a plug-in's tests can import. Each raises AssertionError.

@pytest.mark.parametrize("check", CHECKS)
def test_my_family(check):
    check(fit_example("my_family"))
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less, assert_equal

from forecasting.models.candidates import check_candidate
from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.member import Member
from forecasting.panel.panel import Panel

_SERIES, _LENGTH, _REACH, _SEASON = 4, 120, 7, 7
CUTOFF = _LENGTH - _REACH
"""Families are shown this many periods of `contract_panel`."""
_BATCH_ROUNDING = 1e-5
"""Room for float32 sums whose order depends on the size of the batch."""


def contract_panel() -> Panel:
    """Daily series between 30 and 90, with a weekly wave of size 10, noise of size 1, gaps, and every covariate."""
    random, periods = np.random.default_rng(0), _LENGTH + _REACH
    wave = np.sin(2 * np.pi * (np.arange(_LENGTH) / _SEASON + random.random((_SERIES, 1))))
    target = random.uniform(40, 80, (_SERIES, 1)) + 10 * wave + random.normal(size=wave.shape)
    target[1, 30:35] = target[2, :50] = np.nan
    return Panel(
        ids=pd.DataFrame({"id": [f"series {row}" for row in range(_SERIES)]}),
        times=pd.date_range("1990-01-01", periods=periods),
        frequency="D",
        target=target,
        static=pd.DataFrame({"region": list("aabb"), "size": [1.5, 2.0, np.nan, 4.0]}),
        future={"price": random.random((_SERIES, periods)), "kind": random.choice([70.0, 81234.0], (_SERIES, periods))},
        past={"heat": random.random((_SERIES, _LENGTH))},
        categorical=frozenset({"kind"}),
    )


def _known() -> Panel:
    return contract_panel().known_at(CUTOFF)


def fit_example(family: str, parameters: dict[str, Any] | None = None, device: str = "cpu") -> Member:
    """A built-in or installed family, fitted on `contract_panel` up to CUTOFF."""
    candidate = Candidate(name=family, family=family, parameters=parameters or {})
    check_candidate(candidate)
    problem = Problem(reach=_REACH, season=_SEASON, calendar=("week",), context=8 * _SEASON, nonnegative=True)
    return Member.fit(candidate, _known(), problem, device)


def _quantiles(member: Member) -> np.ndarray:
    return member.predict(_known(), "cpu")[0]


def check_every_series_gets_finite_quantiles_with_a_spread(member: Member) -> None:
    quantiles, failed = member.predict(_known(), "cpu")
    assert_array_equal(failed, False, "Some quantiles are not finite.")
    assert_array_less(quantiles[..., 0], quantiles[..., -1], "An interval has no width.")


def check_a_second_fit_is_identical(member: Member) -> None:
    again = Member.fit(member.candidate, _known(), member.problem, "cpu")
    assert_array_equal(_quantiles(again), _quantiles(member), "Seed all that is random, from the parameters.")


def check_the_panel_is_left_as_it_was(member: Member) -> None:
    """All candidates of a backtest may be handed the same arrays. This fit also goes on from an earlier one."""
    panel, untouched = _known(), _known()
    Member.fit(member.candidate, panel, member.problem, "cpu", member).predict(panel, "cpu")
    assert_equal((panel.target, panel.future, panel.past), (untouched.target, untouched.future, untouched.past))
    pd.testing.assert_frame_equal(panel.static, untouched.static)


def check_a_saved_model_gives_the_same_forecast(member: Member) -> None:
    with TemporaryDirectory() as folder:
        member.save(Path(folder))
        assert_array_equal(_quantiles(Member.load(Path(folder))), _quantiles(member))


def check_a_series_gets_the_same_forecast_alone(member: Member) -> None:
    """Series are forecast shard by shard, so what is learned across them belongs in `fit`."""
    alone, _ = member.predict(_known().select(np.array([2])), "cpu")
    assert_allclose(alone[0], _quantiles(member)[2], rtol=_BATCH_ROUNDING)


def check_odd_series_and_unseen_labels_are_forecast(member: Member) -> None:
    """One value, a constant, zeros, no value, a silent end and a missing covariate. Only the first may fall back."""
    panel = contract_panel().select(np.zeros(6, int))
    panel.target[0, :-1] = np.nan
    panel.target[1], panel.target[2], panel.target[3] = 5, 0, np.nan
    panel.target[4, -11:] = np.nan
    panel.future["price"][5] = np.nan
    panel = replace(panel, static=panel.static.assign(region=["new", None, "a", "a", "a", "a"]))
    quantiles, failed = member.predict(panel, "cpu")
    assert_array_equal(failed[1:], False, "Some quantiles are not finite.")
    medians = quantiles[..., MEDIAN]
    assert_allclose(medians[:3].mean(axis=1), [panel.target[0, -1], 5, 0], rtol=0.1, atol=0.1)
    assert_allclose(medians[3:], 60, atol=35, err_msg="A median lies outside the range of the data.")


CHECKS = (
    check_every_series_gets_finite_quantiles_with_a_spread,
    check_a_second_fit_is_identical,
    check_the_panel_is_left_as_it_was,
    check_a_saved_model_gives_the_same_forecast,
    check_a_series_gets_the_same_forecast_alone,
    check_odd_series_and_unseen_labels_are_forecast,
)
