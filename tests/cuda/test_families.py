"""Every family on CUDA, real or emulated, beside the CPU. A new line in FAMILIES is picked up here."""

import numpy as np
import pytest
import torch
import xgboost

from forecasting.errors import Unavailable
from forecasting.models.candidates import missing_extra
from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.device import as_array
from forecasting.models.families import FAMILIES
from forecasting.models.family_checks import CUTOFF, contract_panel, fit_example
from forecasting.models.features.sampler import Sampler
from forecasting.models.features.windows import GROUPS
from forecasting.models.member import Member
from forecasting.models.parameters import TableParameters
from forecasting.models.tabular import sklearn, trees
from tests.cuda.emulation import emulated_cuda
from tests.panels import panel_of, seasonal

SMALL = {
    "chronos": {"model": "amazon/chronos-bolt-tiny"},
    "sklearn": {"estimator": "DecisionTreeRegressor", "min_samples_leaf": 10},
    "gru": {"layers": 2, "steps": 10},
    "lstm": {"steps": 10},
    "generalist": {"steps": 3},
}
KNOWN = contract_panel().known_at(CUTOFF)
DEVICES = ("cuda", "cpu")
TREES = ("xgboost", "random_forest", "sklearn")


def disagreement(member, panel):
    """Between the devices, for the series where it is largest, as a share of its standard deviation."""
    (on_cuda, failed), (on_cpu, _) = (member.predict(panel, device) for device in DEVICES)
    assert not failed.any()
    return (np.abs(on_cuda - on_cpu).mean(axis=(1, 2)) / np.nanstd(panel.target, axis=1)).max()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_trained_on_cuda_is_accurate_and_predicts_the_same_on_a_cpu(cuda, family, tmp_path):
    if advice := missing_extra(family):
        pytest.skip(advice)
    try:
        first = fit_example(family, SMALL.get(family), "cuda")
    except Unavailable as error:
        pytest.skip(str(error))
    # As the final fit does, this one goes on from an earlier one, with later data.
    member = Member.fit(first.candidate, contract_panel(), first.problem, "cuda", first)
    member.save(tmp_path)
    assert disagreement(Member.load(tmp_path), KNOWN) < FAMILIES[family].rounding
    # The noise has a size of 1, and ignoring the season would miss by 6.
    assert np.abs(first.predict(KNOWN, "cuda")[0][..., MEDIAN] - contract_panel().target[:, CUTOFF:]).mean() < 2


def test_chronos_2_predicts_the_same_on_both_devices(cuda):
    hub = pytest.importorskip("huggingface_hub")
    if missing_extra("chronos") or not hub.try_to_load_from_cache("amazon/chronos-2", "model.safetensors"):
        pytest.skip("amazon/chronos-2 is not in the Hugging Face cache, and is too large to fetch for a test")
    panel = panel_of(seasonal(series=2, length=40), future={"price": np.random.default_rng(0).random((2, 47))})
    member = Member.fit(Candidate(name="chronos", family="chronos"), panel, Problem(reach=7), "cuda")
    assert disagreement(member, panel) < FAMILIES["chronos"].rounding


def prices(weekend):
    """Flat but for a few steps, so that many features are zero but for rounding errors."""
    random = np.random.default_rng(0)
    moves = (random.random((40, 140)) < 0.02) * random.normal(0, 0.1, (40, 140))
    moves[:, 10] = 0.1  # A constant series has no standard deviation to measure by.
    levels = random.uniform(2, 50, (40, 1)) * np.exp(moves.cumsum(axis=1))
    return panel_of((levels * np.tile([1] * 5 + [weekend] * 2, 20)).round(2))


def test_no_feature_depends_on_rounding_errors(cuda):
    problem = Problem(reach=7, season=7, long_seasons=(28,), context=20)
    on_cuda, on_cpu = (
        Sampler(prices(weekend=0.8), problem, TableParameters(), device, None).draw(1000, 3).windows
        for device in DEVICES
    )
    for group in GROUPS:
        for name in getattr(on_cpu.names, group):
            found = on_cuda.feature(group, name).cpu()
            np.testing.assert_allclose(found, on_cpu.feature(group, name), atol=1e-5, err_msg=name)


def disagreement_on_prices(family, weekend=1.0):
    panel, candidate = prices(weekend), Candidate(name=family, family=family, parameters=SMALL.get(family, {}))
    problem = Problem(reach=7, season=1 if weekend == 1 else 7, context=20, effort=0.05)
    return disagreement(Member.fit(candidate, panel, problem, "cuda"), panel)


@pytest.mark.parametrize("weekend", [1.0, 0.8])
@pytest.mark.parametrize("family", TREES)
def test_trees_do_not_split_on_rounding_errors(cuda, family, weekend):
    assert disagreement_on_prices(family, weekend) < FAMILIES[family].rounding


@pytest.mark.parametrize("family", TREES)
def test_without_the_grid_they_would(family, monkeypatch):
    monkeypatch.setattr(trees, "_GRID", 0)
    for module in (trees, sklearn):
        monkeypatch.setattr(module, "on_grid", torch.clone)
    with emulated_cuda():
        assert disagreement_on_prices(family) > FAMILIES[family].rounding


@pytest.mark.parametrize("trained_on", DEVICES)
@pytest.mark.parametrize("device", DEVICES)
def test_leaves_are_found_as_xgboost_itself_finds_them(cuda, trained_on, device):
    features = torch.randn(500, 4, generator=torch.Generator().manual_seed(0)).to(trained_on)
    rows = trees.TrainingRows(features, features[:, 0] * features[:, 1], torch.ones(500, device=trained_on))
    forest = trees.fit_leaves(rows, trees=8, depth=4, leaf=5, seed=0, centred=False)["forest"]
    expected = trees.load_booster(forest, "cpu").predict(xgboost.DMatrix(as_array(features.cpu())), pred_leaf=True)
    found = trees._leaf_finder(forest.tobytes(), device)(features.to(device))
    assert len(np.unique(expected)) > 8
    np.testing.assert_array_equal(found.cpu(), expected)
