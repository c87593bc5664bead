"""A saved model checks itself when it is loaded."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from forecasting import versions
from forecasting.errors import ForecastingError
from forecasting.forecaster import calibration
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.reference import reproduces
from forecasting.models.family_checks import contract_panel
from forecasting.models.features import inputs, seasonal
from forecasting.models.statistical import theta
from forecasting.models.tabular import trees
from tests.panels import forecaster_of, leaderboard, panel_of, pipeline_of, train

MODELS = {"theta": {}, "linear": {"rows": 900}, "xgboost": {"rows": 900, "rounds": 9}, "lstm": {"steps": 20}}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Theta has next to no weight, so the forecast alone would not show a change to it."""
    panel, pipeline, folder = contract_panel(), pipeline_of(models=MODELS), tmp_path_factory.mktemp("model")
    entries, trials, plan = leaderboard(panel, pipeline)
    entry = replace(entries["ensemble"], weights={"theta": 1e-9, "linear": 0.3, "xgboost": 0.3, "lstm": 0.4})
    forecaster_of(entry, trials, panel, pipeline, plan, "cpu").save(folder)
    return folder


def test_the_card_names_the_format_and_the_code(saved):
    card = json.loads((saved / "card.json").read_text())
    assert (card["format_version"], card["versions"]) == (2, versions.code_versions())


def test_the_case_has_the_models_covariates_and_none_of_the_data(saved):
    case, real = Forecaster.load(saved).reference, contract_panel()
    assert (set(case.future), set(case.past), list(case.static)) == ({"price", "kind"}, {"heat"}, ["region", "size"])
    assert set(case.future["kind"].flat) == set(real.future["kind"].flat)
    for part in (lambda p: p.target, lambda p: p.future["price"], lambda p: p.past["heat"], lambda p: p.static["size"]):
        assert not np.isin(part(case), part(real)).any()
    assert not np.isin(case.ids, real.ids).any()


@pytest.mark.parametrize(
    ("module", "name", "value", "changed"),
    [
        (theta, "_ALPHAS", (0.5,), "theta differ"),
        (seasonal, "_CYCLE_FADING", 0.3, "linear and xgboost and lstm and the forecast differ"),
        (calibration, "expectation", lambda quantiles: quantiles[..., 0], "of the forecast differ"),
        (trees, "load_booster", None, "TypeError"),
    ],
)
def test_an_upgrade_that_changes_any_part_is_an_error_that_names_it(saved, monkeypatch, module, name, value, changed):
    now = versions.code_versions()
    monkeypatch.setattr(versions, "code_versions", lambda: now | {"torch": "99.0"})
    Forecaster.load(saved)  # An upgrade that changes no number is no obstacle.
    monkeypatch.setattr(module, name, value)
    trees._leaf_finder.cache_clear()  # An upgrade takes a new process, which holds no forest yet.
    with pytest.raises(ForecastingError, match=f"{changed}.* torch .* to 99.0. Install the earlier versions, or retr"):
        Forecaster.load(saved)


def test_another_processors_rounding_passes(saved, monkeypatch):
    """Every feature that is not a round number moves by a few units in its last place."""
    build, random = inputs.build_features, torch.Generator().manual_seed(0)

    def rounded_otherwise(*arguments):
        windows = build(*arguments)
        for values in (windows.recent, windows.guides, windows.noise):
            values *= 1 + 3e-7 * torch.randn(values.shape, generator=random)
        return windows

    monkeypatch.setattr(inputs, "build_features", rounded_otherwise)
    for _ in range(5):
        assert Forecaster.load(saved).reference.series == 4


@pytest.mark.parametrize(
    ("shifts", "passes"), [([0.05, 0, 0, 0], True), ([0.5, 0, 0, 0], False), ([0.01, 0.01, 0, 0], False)]
)
def test_one_series_may_fall_into_another_leaf(shifts, passes):
    panel, expected = panel_of(np.tile([-1.0, 1.0], (4, 10))), np.zeros((4, 7, 13))
    assert reproduces(expected + np.reshape(shifts, (4, 1, 1)), expected, panel, 1e-3) is passes


@pytest.mark.parametrize(
    ("length", "frequency", "bounds"),
    [(1, "MS", {}), (3, "15min", {"min": 0.2, "max": 0.8}), (40, "W", {"max": -5}), (40, "B", {"min": 1e9})],
)
def test_short_histories_and_bounds_get_a_case_that_varies(length, frequency, bounds, tmp_path):
    panel = panel_of(np.full(length, next(iter(bounds.values()), 1)), frequency=frequency)
    train(panel, pipeline_of(models=[], bounds=bounds)).save(tmp_path)
    model = Forecaster.load(tmp_path)
    assert np.ptp(model.forecast(model.reference).mean) > 0
