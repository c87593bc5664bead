"""Whatever is changed, added or revised after a cutoff, nothing that is computed for that cutoff changes."""

import numpy as np
import pandas as pd
import pytest

from forecasting.evaluation.folds import Folds
from forecasting.evaluation.leaderboard import compare
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.trial import run_trial
from tests.ingest.reading import NAN, days, pipeline_of, read, same, shops

DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
START, LENGTH, HORIZON = days(1)[0], 90, 4
CUTOFFS, CUTOFF = (50, 56, 62, 70, 80), 70
MOMENT = START + CUTOFF * DAY
AGGREGATES = [None, "sum", "count", "mean", "last", "max", "min"]
FILLS = [None, "missing", "zero", "forward", "interpolate"]


def draw(random, several, first=0):
    """Rows from the day `first` on, with gaps, blanks, masked values and values out of bounds."""
    rows = shops("abcdef", days(LENGTH)[first:])
    if several:
        rows = pd.concat([rows, rows.sample(frac=0.6, random_state=random).assign(date=lambda more: more.date + HOUR)])
    count, steady = len(rows), rows.shop.isin(["a", "b", "c"]).to_numpy()
    values = random.integers(5, 30, count) + 500.0 * (random.random(count) < 0.02)
    return rows.assign(
        y=np.where(steady | (random.random(count) < 0.95), values, NAN),
        heat=random.random(count),
        doubt=random.random(count) < 0.03,
        known=rows.date + 2 * HOUR,
    )[steady | (random.random(count) < 0.7)].reset_index(drop=True)


def revisions(random, rows, share, earliest):
    """Other values for some of the rows, which become known up to 15 days after `earliest`."""
    chosen = rows.sample(frac=share, random_state=random)
    wait = pd.to_timedelta(1 + random.choice(15 * 86_400, len(chosen), replace=False), "s")
    values, doubt = random.integers(1, 60, len(chosen)), random.random(len(chosen)) < 0.1
    return chosen.assign(y=values, heat=values / 60, doubt=doubt, known=chosen.known.clip(lower=earliest) + wait)


def two_worlds(seed, several, revised):
    """Two tables that agree in all that was known at the cutoff."""
    random = np.random.default_rng(seed)
    rows = draw(random, several)
    day = (rows.date - START).dt.days
    # Shop e has retired by the cutoff, shop f has only just fallen silent, and a whole day's file is missing.
    absent = ((rows.shop == "e") & (day > 45)) | ((rows.shop == "f") & (day > 63)) | (day == 66)
    past, unsent = rows[(day < CUTOFF) & ~absent], rows[(day < CUTOFF) & absent]
    if revised:
        past = pd.concat([past, revisions(random, past, 0.2, START)])
        past = past[past.known <= MOMENT]
    quiet, lively = (draw(random, several, CUTOFF) for _ in range(2))
    quiet = quiet[~quiet.shop.isin(["e", "f"]) & (quiet.date >= MOMENT + 2 * DAY)]
    late = [revisions(random, pd.concat([past, unsent]), 0.5, MOMENT)] if revised else []
    return pd.concat([past, quiet]), pd.concat([past, lively, *late])


def price_list(seed):
    """Prices with gaps, also at the start. They are known ahead, so they are the same up to the last step."""
    prices = pd.DataFrame({"date": days(LENGTH + HORIZON), "price": np.random.default_rng(0).random(LENGTH + HORIZON)})
    prices.loc[CUTOFF + HORIZON :, "price"] += seed
    return prices.drop([0, 1, 40, CUTOFF + HORIZON - 1])


def computed_for_the_cutoff(rows, prices, keys):
    panel, pipeline = read(rows, prices, as_of=START + LENGTH * DAY, **keys).panel, pipeline_of(**keys)
    assert panel.length == LENGTH
    plan = make_plan(panel, pipeline)
    assert plan.cutoffs[0] <= CUTOFF, "The choices in the plan are made at its first cutoff."
    plan, fold = plan.model_copy(update={"cutoffs": CUTOFFS}), CUTOFFS.index(CUTOFF)
    known, folds = panel.known_at(CUTOFF), Folds.of(panel, pipeline, plan)
    trials = [run_trial(candidate, panel, pipeline, plan, "cpu") for candidate in plan.candidates]
    evidence = folds.evidence([trial.quantiles for trial in trials]).before(CUTOFF)
    assert len(evidence.truth) > 20
    results = {
        "target": known.target,
        "past": known.past["heat"],
        "future": known.future["price"],
        "scale": folds.scale[:, fold],
        "floor": folds.floor[:, fold],
        "truths to learn from": evidence.truth,
        "their weights": evidence.weight,
        "problem": plan.problem.model_dump_json(),
    }
    for entry in compare(trials, panel, pipeline, plan):
        results[entry.name] = np.dstack([entry.forecasts[fold].mean, entry.forecasts[fold].quantiles])
    return results, panel


@pytest.mark.parametrize("available_at", [None, "known"])
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_nothing_after_a_cutoff_changes_what_is_computed_for_it(aggregate, fill, available_at):
    seed = AGGREGATES.index(aggregate) * len(FILLS) + FILLS.index(fill)
    keys = {"id": "shop", "frequency": "D", "horizon": HORIZON, "past": "heat", "future": "price", "mask": "doubt"}
    keys |= {"bounds": {"max": 400}, "retire_after": 12, "models": ["theta"], "backtest": {"windows": 30}}
    keys |= {"aggregate": aggregate, "fill": fill, "available_at": available_at, "metric": ("sql", "smape")[seed % 2]}
    (one, one_panel), (other, other_panel) = (
        computed_for_the_cutoff(rows, price_list(world), keys)
        for world, rows in enumerate(two_worlds(seed, bool(aggregate), bool(available_at)))
    )
    assert "ensemble" in one
    assert not np.array_equal(one_panel.target, other_panel.target, equal_nan=True)
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


@pytest.mark.parametrize("revived", [False, True])
def test_a_summed_series_is_scored_on_its_zeros_while_it_gets_a_forecast(revived):
    rows = pd.concat(
        [shops("ab", days(LENGTH)), shops("c", days(52)), shops("c", days(LENGTH)[-1:] if revived else days(0))]
    )
    keys = {"id": "shop", "aggregate": "sum", "retire_after": 12, "horizon": HORIZON}
    panel, pipeline = read(rows, **keys).panel, pipeline_of(**keys)
    plan = make_plan(panel, pipeline).model_copy(update={"cutoffs": CUTOFFS})
    same(Folds.of(panel, pipeline, plan).truth[2], [[51, 52, 0, 0], [0] * 4, [0] * 4, [NAN] * 4, [NAN] * 4])
    for cutoff in CUTOFFS:
        same(panel.known_at(cutoff).target, read(rows, as_of=START + cutoff * DAY, **keys).panel.target)
