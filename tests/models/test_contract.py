"""What every family guarantees. A new line in FAMILIES is picked up here."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from forecasting.errors import ForecastingError, Unavailable
from forecasting.models.candidates import missing_extra
from forecasting.models.contract import LEVELS, MEDIAN, Candidate, Problem
from forecasting.models.device import resolve_device
from forecasting.models.families import FAMILIES
from forecasting.models.member import Member
from forecasting.models.problem.choices import choose_problem
from tests.panels import panel_of, pipeline_of, seasonal

SMALL = {
    "chronos": {"model": "amazon/chronos-bolt-tiny"},
    "sklearn": {"estimator": "RandomForestRegressor", "n_estimators": 5},
    "gru": {"layers": 2},
}
CUTOFF = 113
every_family = pytest.mark.parametrize("family", FAMILIES)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def whole_panel():
    random = np.random.default_rng(1)
    target = seasonal(series=4)
    target[1, 30:35] = target[2, :50] = np.nan
    return panel_of(
        target,
        static={"region": list("aabb"), "size": [1.5, 2.0, np.nan, 4.0]},
        future={"price": random.random((4, 127)), "kind": random.choice([70.0, 81234.0], (4, 127))},
        past={"heat": random.random((4, 120))},
        categorical=frozenset({"kind"}),
    )


def fit_and_predict(family, panel, device="cpu"):
    if advice := missing_extra(family):
        pytest.skip(advice)
    known = panel.known_at(CUTOFF)
    candidate = Candidate(name=family, family=family, parameters=SMALL.get(family, {}))
    model = Member.fit(candidate, known, choose_problem(known, pipeline_of(), 1), device)
    try:
        return model, model.predict(known, device)[0]
    except Unavailable as error:
        pytest.skip(str(error))


@cache
def fitted(family):
    return fit_and_predict(family, whole_panel())


@every_family
def test_quantiles_are_complete_ordered_and_near_the_truth(family):
    quantiles = fitted(family)[1]
    assert quantiles.shape == (4, 7, len(LEVELS))
    assert (np.diff(quantiles) >= 0).all()
    assert (quantiles[..., -1] > quantiles[..., 0]).all()
    # The noise has a size of 1, and ignoring the season would miss by 6.
    assert np.abs(quantiles[..., MEDIAN] - whole_panel().target[:, CUTOFF:]).mean() < 2


@every_family
def test_a_second_fit_is_identical_whatever_follows_the_cutoff(family):
    panel = whole_panel()
    panel.target[:, CUTOFF:] = -1e6
    panel.past["heat"][:, CUTOFF:] = 1e6
    panel.future["price"][:, CUTOFF + 7 :] = 1e6
    torch.manual_seed(99)
    np.testing.assert_array_equal(fit_and_predict(family, panel)[1], fitted(family)[1])


@every_family
def test_a_saved_model_gives_the_same_forecast(family, tmp_path):
    model, quantiles = fitted(family)
    model.save(tmp_path / "model")
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    again, _ = Member.load(tmp_path / "model").predict(whole_panel().known_at(CUTOFF), "cpu")
    np.testing.assert_array_equal(again, quantiles)


@every_family
def test_a_series_gets_the_same_forecast_alone(family):
    model, quantiles = fitted(family)
    alone, _ = model.predict(whole_panel().known_at(CUTOFF).select(np.array([2])), "cpu")
    np.testing.assert_allclose(alone, quantiles[2:3], rtol=1e-5 if family == "chronos" else 1e-12)


@every_family
def test_odd_series_and_unseen_labels_are_forecast(family):
    panel = whole_panel().select(np.zeros(6, int))
    panel.target[0, :-1] = np.nan
    panel.target[1], panel.target[2], panel.target[3] = 5, 0, np.nan
    panel.target[4, -11:] = np.nan
    panel.future["price"][5] = np.nan
    panel = replace(panel, static=panel.static.assign(region=["new", None, "a", "a", "a", "a"]))
    quantiles, failed = fitted(family)[0].predict(panel, "cpu")
    assert np.isfinite(quantiles).all()
    assert not failed[1:].any()
    medians = quantiles[..., MEDIAN]
    np.testing.assert_allclose(medians[:3].mean(1), [panel.target[0, -1], 5, 0], rtol=0.1, atol=0.1)
    assert ((medians[3:] > 25) & (medians[3:] < 95)).all()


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


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_requiring_cuda_fails_loudly_without_it():
    assert resolve_device("auto") == "cpu"
    with pytest.raises(ForecastingError, match="nvidia-smi"):
        resolve_device("cuda")


@needs_cuda
@every_family
def test_a_model_trained_on_one_device_predicts_the_same_on_the_other(family, tmp_path):
    known = whole_panel().known_at(CUTOFF)
    for trained, loaded in (("cuda", "cpu"), ("cpu", "cuda")):
        model, quantiles = fit_and_predict(family, whole_panel(), trained)
        model.save(tmp_path / trained)
        np.testing.assert_allclose(Member.load(tmp_path / trained).predict(known, loaded)[0], quantiles, rtol=1e-3)


@needs_cuda
@every_family
def test_training_on_cuda_agrees_with_the_cpu(family):
    on_cuda = fit_and_predict(family, whole_panel(), "cuda")[1]
    assert np.abs(on_cuda - fitted(family)[1])[..., MEDIAN].mean() < 1
