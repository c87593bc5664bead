from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import DataRefused, UsageError
from forecasting.evaluation.leaderboard import compare
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.selection import select_winner
from forecasting.evaluation.series_weights import check_weights, series_weights
from forecasting.evaluation.trial import Trial
from forecasting.evaluation.tuning import _error_function
from forecasting.models.contract import LEVELS
from forecasting.models.levels import normal_scores
from forecasting.panel.panel_file import load_panel, save_panel
from tests.ingest import reading
from tests.ingest.reading import bytes_of, days, read, shops
from tests.panels import leaderboard, panel_of, pipeline_of, seasonal


def weights_of(*sources, cutoff=None, check=False, **keys):
    keys = {"id": "shop", "weight": "w"} | keys
    panel, pipeline = read(*sources, **keys).panel, reading.pipeline_of(**keys)
    if check:
        check_weights(panel, pipeline, [cutoff or panel.length])
    return series_weights(panel, pipeline, [cutoff or panel.length])[:, 0].tolist()


def two_shops(a, b, count=6):
    return pd.concat([shops("a", days(count), w=a), shops("b", days(count), w=b)], ignore_index=True)


@pytest.mark.parametrize("role", [{}, {"past": "W"}, {"aggregate": "mean"}, {"shard_cells": 8}])
def test_a_varying_weight_is_its_mean_before_the_cutoff(role):
    rows = two_shops([1, 2, 3, 100, 100, 100], [4, None, 8, 0, 0, 0])
    panel = read(rows, id="shop", weight="w", **role).panel
    assert series_weights(panel, reading.pipeline_of(weight="w"), [3, 6]).tolist() == [[2, 51], [6, 2.4]]
    assert list(panel.past) == ["W"] * ("past" in role) and panel.known_at(3).weight is None


def test_only_the_last_year_counts_and_the_target_counts_by_its_size():
    rows = shops("a", days(24, freq="MS"), w=[100] * 12 + [3] * 12).assign(y=[50] * 12 + [-2, 4] * 6)
    assert (weights_of(rows), weights_of(rows, weight="Y")) == ([3], [3])


def test_amounts_add_up_with_the_target_and_constants_do_not():
    sales = pd.concat([shops("a", days(6).repeat(2), w=5), shops("b", days(6)[[0, 5]], w=6)])
    assert weights_of(sales, aggregate="sum") == weights_of(sales, aggregate="sum", static="w") == [5, 6]
    sales["w"] = [4, 6] * 6 + [9, -3]
    assert weights_of(sales, aggregate="sum") == [10, 1]


def test_a_weight_may_come_from_a_join_by_series_or_by_date():
    rows = two_shops([1, 2, 3, 4, 5, 9], 7)
    sales = rows.drop(columns="w")
    assert weights_of(sales, "shop;w\na;2,5\nb;7\n", aggregate="sum") == [2.5, 7]
    assert weights_of(sales, rows.drop(columns="y")) == [4, 7]


def test_a_later_revision_does_not_change_an_earlier_weight():
    rows = shops("a", days(6), w=[1, 2, 3, 4, 5, 6], known=days(6) + pd.Timedelta(hours=23))
    revised = pd.concat([rows, rows[:1].assign(w=601, known=rows["known"][5])])
    assert weights_of(revised, available_at="known", cutoff=3) == [2]
    assert weights_of(revised, available_at="known") == [103.5]


@pytest.mark.parametrize("a", [3, [1, 2, 3, 4, 5, 6]])
def test_weights_survive_the_panels_file_and_do_not_depend_on_the_shards(a, tmp_path):
    whole, sharded = (read(two_shops(a, 2), id="shop", weight="w", shard_cells=cells) for cells in (1000, 8))
    assert len(sharded.split.shards) == 2 and bytes_of(whole.panel) == bytes_of(sharded.panel)
    save_panel(whole.panel, tmp_path / "panel")
    np.testing.assert_array_equal(load_panel(tmp_path / "panel").weight, whole.panel.weight, strict=True)


@pytest.mark.parametrize(
    ("a", "b", "keys", "message"),
    [
        ("high", "low", {}, "'w' for 'weight' holds text"),
        ("high", "low", {"static": "w"}, "'w' for 'weight' holds text"),
        (2, -1, {}, "is negative for shop=b: -1"),
        (0, 0, {}, "is zero or negative for every series"),
        (None, None, {}, "is empty for every series"),
        (1, 1, {"weight": "revenue"}, "no column 'revenue'"),
    ],
)
def test_weights_that_cannot_choose_a_model_are_refused(a, b, keys, message):
    with pytest.raises(DataRefused, match=message):
        weights_of(two_shops(a, b), check=True, **keys)


def test_an_id_is_no_weight():
    with pytest.raises(UsageError, match="'shop' is under 'id'"):
        reading.pipeline_of(id="shop", weight="shop")


@pytest.mark.parametrize(("b", "fault"), [(None, "has no value"), ([1, -9, 1, 1, 1, 1], "is negative on average")])
def test_a_series_with_a_faulty_weight_is_named_and_does_not_count(b, fault, caplog):
    assert weights_of(two_shops(3, b), check=True) == [3, 0]
    assert f"{fault} for 1 series, such as shop=b" in caplog.text


def test_the_heavy_series_choose_the_winner_and_the_ensembles_weights():
    panel = panel_of(seasonal(series=40))
    pipeline = pipeline_of(models=["theta", "ets"], metric="mae")
    _, (_, *trials), plan = leaderboard(panel, pipeline)
    truth = panel.target[:, np.add.outer(plan.cutoffs, np.arange(7))]
    few = np.arange(40) < 10

    def wrong_on(rows, trial):
        quantiles = (truth + 5 * rows[:, None, None])[..., None] + normal_scores(LEVELS)
        return Trial(trial.member, quantiles, trial.failed)

    trials = [wrong_on(few, trials[0]), wrong_on(~few, trials[1])]
    heavy = replace(panel, weight=np.where(few, 100.0, 1.0))
    for data, weight, right in ((panel, None, "theta"), (heavy, "w", "ets")):
        weighed = pipeline.model_copy(update={"weight": weight})
        entries = {entry.name: entry for entry in compare(trials, data, weighed, plan)}
        assert entries["ensemble"].weights[right] > 0.7
        alone = weighed.model_copy(update={"ensemble": False})
        assert select_winner(trials, data, alone, plan, entries["theta"].recipe).winner.name == right
    assert entries["theta"].scores["mae"] == pytest.approx(5 * 1000 / 1030)
    assert entries["theta"].by_step["mae"].tolist() == pytest.approx([5 * 1000 / 1030] * 7)


def test_tuning_sees_the_weights():
    target = seasonal(series=2) * [[1], [100]]
    pipeline = pipeline_of(models=["theta"], metric="mae", weight="w")

    def error(weight):
        panel = panel_of(target, weight=np.array(weight))
        plan = make_plan(panel, pipeline)
        return _error_function(plan.candidates[1], (40, 47), panel, pipeline, plan, "cpu")({})

    small, large = error([1.0, 0]), error([0, 1.0])
    assert large > 20 * small and error([3.0, 1]) == pytest.approx((3 * small + large) / 4)


def test_a_model_is_not_shown_the_weights_and_predicts_without_them():
    rows = shops("ab", days(60)).assign(y=seasonal(2, 60).ravel())
    keys = {"id": "shop", "time": "date", "target": "y", "horizon": 3, "models": ["linear"], "ensemble": False}
    plain = forecasting.fit(rows, **keys)
    weighed = forecasting.fit(rows.assign(w=rows["y"] * np.repeat([1, 50], 60)), weight="w", **keys)
    pd.testing.assert_frame_equal(weighed.predict(rows), plain.predict(rows))
    assert weighed.leaderboard["mae"]["linear"] != plain.leaderboard["mae"]["linear"]
