"""What every family guarantees. A new line in FAMILIES is picked up here."""

from functools import cache

import numpy as np
import pytest

from forecasting.errors import ForecastingError, Unavailable
from forecasting.models.candidates import missing_extra
from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.families import BASELINE, FAMILIES
from forecasting.models.family_checks import CHECKS, CUTOFF, contract_panel, fit_example
from forecasting.models.member import Member
from forecasting.models.problem.choices import choose_problem
from forecasting.models.statistical import seasonal_naive
from tests.panels import panel_of, pipeline_of, seasonal

SMALL = {
    "chronos": {"model": "amazon/chronos-bolt-tiny"},
    "sklearn": {"estimator": "RandomForestRegressor", "n_estimators": 5},
    "gru": {"layers": 2},
}
KNOWN = contract_panel().known_at(CUTOFF)
every_family = pytest.mark.parametrize("family", FAMILIES)


@cache
def fitted(family):
    if advice := missing_extra(family):
        pytest.skip(advice)
    try:
        member = fit_example(family, SMALL.get(family))
        return member, member.predict(KNOWN, "cpu")[0]
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("check", CHECKS)
@every_family
def test_the_contract_holds(family, check):
    check(fitted(family)[0])


@every_family
def test_the_median_is_near_the_truth(family):
    # The noise has a size of 1, and ignoring the season would miss by 6.
    assert np.abs(fitted(family)[1][..., MEDIAN] - contract_panel().target[:, CUTOFF:]).mean() < 2


def overwrite(panel):
    panel.past["heat"][:] = 0
    return 0


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (lambda right, panel: right.mean(axis=2, keepdims=True) + 0 * right, "with_a_spread"),
        (lambda right, panel: right + np.random.default_rng().normal(), "second_fit"),
        (lambda right, panel: right + np.random.default_rng().normal(), "saved_model"),
        (lambda right, panel: right + overwrite(panel), "left_as_it_was"),
        (lambda right, panel: right + 0.01 * np.nanmean(panel.target), "alone"),
        (lambda right, panel: right + 0 * panel.target[:, -1:, None], "odd_series"),
    ],
)
def test_each_check_finds_the_fault_that_it_is_for(fault, check, monkeypatch):
    right = seasonal_naive.predict
    monkeypatch.setattr(seasonal_naive, "predict", lambda state, panel, *rest: fault(right(state, panel, *rest), panel))
    with pytest.raises(AssertionError):
        next(each for each in CHECKS if check in each.__name__)(fit_example(BASELINE))


def test_quantiles_of_the_wrong_shape_are_not_broadcast(monkeypatch):
    monkeypatch.setattr(seasonal_naive, "predict", lambda *arguments: np.ones((4, 7, 1)))
    with pytest.raises(ForecastingError, match=r"must give \(series, reach, levels\)"):
        fit_example(BASELINE).predict(KNOWN, "cpu")


def test_chronos_keeps_the_revision_that_was_backtested(monkeypatch):
    member, quantiles = fitted("chronos")
    from forecasting.models.neural import chronos

    revision, asked = member.state["revision"].tobytes().decode(), []
    assert len(revision) == 40
    load = chronos.BaseChronosPipeline.from_pretrained

    def from_pretrained(model, **options):
        asked.append(options["revision"])
        return load(model, **options)

    monkeypatch.setattr(chronos, "_newest_revision", lambda model: "0" * 40)
    monkeypatch.setattr(chronos.BaseChronosPipeline, "from_pretrained", from_pretrained)
    chronos._pretrained.cache_clear()
    final = Member.fit(member.candidate, KNOWN, member.problem, "cpu", member)
    np.testing.assert_array_equal(final.predict(KNOWN, "cpu")[0], quantiles)
    assert asked == [revision]


def test_chronos_2_reads_covariates():
    hub = pytest.importorskip("huggingface_hub")
    if missing_extra("chronos") or not hub.try_to_load_from_cache("amazon/chronos-2", "model.safetensors"):
        pytest.skip("amazon/chronos-2 is not in the Hugging Face cache, and is too large to fetch for a test")
    promotion = (np.random.default_rng(0).random((1, 127)) < 0.15).astype(float)
    promotion[:, 120:] = [0, 0, 1, 0, 0, 0, 0]
    panel = panel_of(seasonal(series=1) + 50 * promotion[:, :120], future={"promotion": promotion})
    model = Member.fit(Candidate(name="chronos", family="chronos"), panel, Problem(reach=7), "cpu")
    medians = model.predict(panel, "cpu")[0][0, :, MEDIAN]
    assert medians[2] > np.delete(medians, 2).max() + 15


def test_a_series_that_a_family_cannot_forecast_gets_a_marked_fallback():
    target = seasonal(series=2, length=400)
    target[0, 20:] = np.nan
    panel = panel_of(target)
    model = Member.fit(Candidate(name="ets", family="ets"), panel, choose_problem(panel, pipeline_of(), 1), "cpu")
    quantiles, failed = model.predict(panel, "cpu")
    assert failed.tolist() == [True, False]
    assert set(quantiles[0, :, MEDIAN]) == set(target[0, 13:20])
