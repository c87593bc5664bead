"""What Chronos-2 is given, and what it costs. Only the tests that take `chronos_2` run it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from forecasting.ingest.shards.split import split
from forecasting.models.candidates import missing_extra
from forecasting.models.contract import MEDIAN, Candidate, Problem
from forecasting.models.member import Member
from forecasting.models.neural.chronos_budget import GROUP_TOKENS, choose_budget
from forecasting.models.neural.chronos_inputs import group_input
from forecasting.models.series_groups import groups_state, rows_by_group
from forecasting.steps import ingest, predict
from tests.panels import panel_of, seasonal
from tests.shop import sales

WHOLE = Problem(reach=7, all_series=True)


@pytest.fixture
def chronos_2():
    hub = pytest.importorskip("huggingface_hub")
    if missing_extra("chronos") or not hub.try_to_load_from_cache("amazon/chronos-2", "model.safetensors"):
        pytest.skip("amazon/chronos-2 is not in the Hugging Face cache, and is too large to fetch for a test")

    def fit(panel, **parameters):
        candidate = Candidate(name="chronos", family="chronos", parameters={"bfloat16": False} | parameters)
        return Member.fit(candidate, panel, WHOLE, "cpu")

    return fit


def medians(member, panel):
    return member.predict(panel, "cpu")[0][..., MEDIAN]


def test_the_context_is_full_until_the_series_are_too_many():
    assert choose_budget(panel_of(seasonal(7, 9000)), WHOLE).context == 8192
    many = choose_budget(panel_of(seasonal(400, 4000)), WHOLE)
    assert 2000 < many.context < 4000 and many.tokens <= 64_000
    assert choose_budget(panel_of(seasonal(7, 9000)), WHOLE, context=100).context == 100


def test_groups_hold_each_series_once_and_are_bounded():
    target = seasonal(300, 1600)
    target[np.arange(300) % 10 > 0, :-32] = np.nan
    groups = choose_budget(panel_of(target), WHOLE).groups
    assert sorted(np.concatenate(groups)) == list(range(300)) and len(groups) < 8
    for rows in groups:
        given = group_input(panel_of(target).select(rows), 8192, [])
        assert given.rows <= 100 and given.target.size / 16 <= GROUP_TOKENS


def test_the_series_of_a_training_sample_are_not_grouped():
    assert len(choose_budget(panel_of(seasonal(6)), Problem(reach=7)).groups) == 6


def test_groups_follow_the_ids_and_a_new_series_is_alone():
    panel = panel_of(seasonal(6))
    state = groups_state(panel.select(np.arange(5)), [np.array([0, 3]), np.array([1, 2, 4])])
    assert [rows.tolist() for rows in rows_by_group(state, panel.select(np.array([5, 4, 3, 1])))] == [[2], [1, 3], [0]]


def test_of_many_covariates_the_closest_are_read():
    target, random = seasonal(2), np.random.default_rng(0)
    past = {f"noise {number}": random.normal(size=target.shape) for number in range(40)} | {"echo": -target}
    covariates = choose_budget(panel_of(target, past=past), WHOLE).covariates
    assert len(covariates) == 16 and "echo" in covariates


def test_a_shared_covariate_is_read_once_and_a_constant_one_never():
    random = np.random.default_rng(0)
    future = {"heat": np.tile(random.random(127), (3, 1)), "price": random.random((3, 127)), "tax": np.ones((3, 127))}
    panel = panel_of(seasonal(3), future=future)
    assert group_input(panel, 512, future).rows == 3 + 1 + 3
    assert choose_budget(panel, WHOLE).tokens == 7 * (8 + 1 + 1)


def test_labels_are_read_by_their_effect_whatever_their_codes():
    labels = np.random.default_rng(0).integers(3, size=(1, 127))
    labels[0, -1] = 3
    target = np.array([10.0, 30, 20])[labels[:, :120]]

    def row(codes):
        panel = panel_of(target, future={"kind": np.array(codes)[labels]}, categorical=frozenset({"kind"}))
        return group_input(panel, 512, ["kind"]).future[0]

    np.testing.assert_array_equal(row([1.0, 2, 3, 4]), row([9e14, 5, 9e14 + 1, 0]))
    assert np.corrcoef(row([1.0, 2, 3, 4])[:120], target[0])[0, 1] > 0.99
    assert abs(row([1.0, 2, 3, 4])[-1]) < 0.05, "A new label has no effect."


def test_only_a_series_of_mostly_zeros_is_held_to_its_record():
    target = np.zeros((3, 60))
    target[0, [10, 59]], target[1, 30:] = (3, 2), np.arange(30)
    given = group_input(panel_of(target), 512, [])
    highest = given.restored(np.full((3, 7, 1), 100.0)).max(axis=(1, 2))
    assert highest[0] == 3 and highest[1] > 29 and highest[2] > 0


def test_small_changes_of_a_large_level_keep_their_digits(chronos_2):
    small = panel_of(seasonal(1))
    large = replace(small, target=small.target + 1e12)
    np.testing.assert_allclose(medians(chronos_2(large), large) - 1e12, medians(chronos_2(small), small), atol=0.01)


def test_series_inform_each_other_unless_that_is_turned_off(chronos_2):
    panel, first = panel_of(seasonal(3, 40)), np.array([0])
    together, apart = chronos_2(panel), chronos_2(panel, cross_learning=False)
    assert np.abs(medians(together, panel)[0] - medians(apart, panel)[0]).max() > 0.01
    np.testing.assert_allclose(medians(apart, panel.select(first)), medians(apart, panel)[first], rtol=1e-5)


def test_a_model_of_the_first_release_reads_each_series_as_it_is(chronos_2):
    from forecasting.models.neural.chronos import _pretrained

    panel = panel_of(seasonal(2, 530), future={"price": np.random.default_rng(0).random((2, 537))})
    member = chronos_2(panel)
    added = ("context", "covariates", "group_members", "group_numbers")
    old = replace(member, state={key: value for key, value in member.state.items() if key not in added})
    price = panel.future["price"][1]
    given = {
        "target": panel.target[1, 18:],
        "past_covariates": {"p": price[18:530]},
        "future_covariates": {"p": price[530:]},
    }
    library = _pretrained("amazon/chronos-2", member.state["revision"].tobytes().decode(), "cpu")
    expected = library.predict_quantiles([given], 7, quantile_levels=[0.5])[0][0][0, :, 0]
    np.testing.assert_allclose(medians(old, panel)[1], expected, rtol=1e-5)


def test_shards_do_not_change_the_forecast_of_a_group(chronos_2, shop, monkeypatch):
    shop.deliver(sales(60)).configure(models=["chronos"], backtest={"windows": 2}).do("run", at=60)
    whole = shop.forecast
    assert set(whole["model"]) == {"chronos"}
    monkeypatch.setattr(ingest, "split", partial(split, shard_cells=70))
    shards, load = set(), predict.load_shard
    monkeypatch.setattr(predict, "load_shard", lambda *given: shards.add(given[2]) or load(*given))
    shop.deliver(sales(60)[::-1]).do("forecast", "--as-of", "2024-03-01T06:00")
    assert len(shards) > 1
    pd.testing.assert_frame_equal(
        shop.forecast[["store", "mean", "p10"]], whole[["store", "mean", "p10"]], check_exact=True
    )
