"""The parts of a hierarchy's reconciliation, against slow and obvious ways."""

import numpy as np
import pandas as pd
import pytest

from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.selection import select_winner, try_trial
from forecasting.ingest.from_frame import read_frame
from forecasting.pipeline import parse_pipeline
from forecasting.planning.hierarchy.least_squares import least_moves
from forecasting.planning.hierarchy.nodes import NO_NODE, Nodes
from tests.chain import HIERARCHY, KEYS, chain
from tests.shop import day


def random_nodes(random, series=40):
    sizes = {"a": 2, "b": 5, "c": 9}
    labels = pd.DataFrame({name: random.integers(size, size=series).astype(str) for name, size in sizes.items()})
    return Nodes.of(labels, [(), ("a",), ("b",), ("b", "c")])


@pytest.mark.parametrize("seed", range(5))
def test_the_moves_are_those_of_weighted_least_squares(seed):
    random = np.random.default_rng(seed)
    members = random_nodes(random).modelled(np.ones(40, bool)).members
    nodes = members.shape[0]
    spread, node_spread = random.lognormal(0, 2, (40, 1)), random.lognormal(3, 1, (nodes, 1))
    shortfall = random.normal(0, 10, (nodes, 1))
    root_weights = np.vstack([node_spread, spread]) ** -0.5
    design, wanted = np.vstack([members.toarray(), np.eye(40)]), np.vstack([shortfall, np.zeros((40, 1))])
    expected = np.linalg.lstsq(design * root_weights, wanted * root_weights)[0]
    np.testing.assert_allclose(least_moves(members, spread, shortfall, node_spread), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_each_set_of_several_series_is_forecast_once(seed):
    random = np.random.default_rng(seed)
    nodes, has_history = random_nodes(random), random.random(40) < 0.5
    modelled = nodes.modelled(has_history)
    sets = [tuple(row) for row in modelled.members.toarray()]
    assert len(set(sets)) == len(sets)
    for members, stand_in in zip(nodes.sum(np.diag(has_history)), modelled.stand_in, strict=True):
        assert sets[stand_in] == tuple(members) if members.sum() > 1 else stand_in == NO_NODE


def contest(rows, **keys):
    basics = {"name": "chain", "source": "chain", "models": ["theta"], "backtest": {"windows": 3}}
    pipeline = parse_pipeline(KEYS | basics | {"hierarchy": HIERARCHY} | keys, "The test")
    panel = read_frame(rows, pipeline, require_future=False)[0]
    plan = make_plan(panel, pipeline)
    return select_winner(
        [try_trial(each, panel, pipeline, plan, "cpu") for each in plan.candidates], panel, pipeline, plan
    )


def test_the_backtest_is_reconciled_with_only_what_each_cutoff_knew():
    rows = chain()
    before = contest(rows, gap=2)
    later = rows["date"] >= day(before.plan.cutoffs[1])
    after = contest(rows.assign(units=rows["units"].mask(later, rows["units"] * 1.5)), gap=2)
    one, other = (next(entry for entry in each.entries if entry.name == "ensemble") for each in (before, after))
    for fold in range(3):
        assert np.array_equal(one.nodes.forecasts[fold].quantiles, other.nodes.forecasts[fold].quantiles) == (fold < 2)
        np.testing.assert_allclose(one.nodes.forecasts[fold].mean[0], one.forecasts[fold].mean.sum(axis=0))
    np.testing.assert_allclose(one.nodes.folds.sums.truth[0], one.folds.truth.sum(axis=0))


@pytest.mark.parametrize("keys", [{"metric": "sql"}, {"metric": "mae"}, {"metric": "wape", "weight": "units"}])
def test_promotion_weighs_the_losses_of_every_level(keys):
    for entry in contest(chain(days=90), **keys).entries:
        assert np.nanmean(entry.losses) == pytest.approx(entry.scores[keys["metric"]])
        assert entry.scores[keys["metric"]] != pytest.approx(entry.by_level["series"][keys["metric"]], rel=0.01)
