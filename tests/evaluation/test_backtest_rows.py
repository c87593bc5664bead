from collections import defaultdict
from statistics import fmean

import numpy as np
import pytest

import forecasting
from forecasting.errors import UsageError
from tests.shop import sales

ROLES = {"id": "store", "time": "date", "target": "units", "horizon": 7, "models": ["theta", "linear"]}


def recomputed(rows, levels):
    """One model's scores from its rows alone, by slow loops that follow the manual."""
    windows, missed, sold = defaultdict(list), 0, 0
    for _, window in rows.groupby(["store", "cutoff"]):
        terms = defaultdict(list)
        for row in window.to_dict("records"):
            actual, weight = row["actual"], row.get("weight", 1.0)
            miss = abs(actual - row["p50" if 0.5 in levels else "median"])
            errors = {level: actual - row[f"p{100 * level:.0f}"] for level in levels}
            loss = fmean(2 * max(level * error, (level - 1) * error) for level, error in errors.items())
            if not np.isnan(row["scale"]):
                terms["sql"].append(loss / row["scale"])
                terms["mase"].append(miss / row["scale"])
            terms["mae"].append(miss)
            terms["rmse"].append((row["mean"] - actual) ** 2)
            terms["coverage"].append(row["p10"] <= actual <= row["p90"])
            missed, sold = missed + weight * miss, sold + weight * abs(actual)
        for name, values in terms.items():
            windows[name].append((fmean(values), weight))
    scores = {name: fmean(*zip(*pairs, strict=True)) for name, pairs in windows.items()}
    return scores | {"rmse": scores["rmse"] ** 0.5, "wape": 100 * missed / sold}


@pytest.mark.parametrize(
    "keys", [{"quantiles": (0.1, 0.5, 0.9)}, {"quantiles": (0.1, 0.9), "weight": "units", "gap": 2}]
)
def test_the_leaderboard_can_be_recomputed_from_the_rows(keys):
    data = sales(120).sample(frac=0.9, random_state=0)
    data = data[(data["store"] != "north") | (data["date"] > "2024-04-10")]
    model = forecasting.fit(data, **ROLES, **keys)
    rows = model.backtest_rows()
    assert rows["model"][0] == model.name and set(rows["model"]) == set(model.leaderboard.index)
    for name, own in rows.groupby("model"):
        scores = recomputed(own, keys["quantiles"])
        assert model.leaderboard.loc[name, list(scores)].to_dict() == pytest.approx(scores, rel=1e-9)
    assert ((rows["date"] - rows["cutoff"]).dt.days == rows["step"] + keys.get("gap", 0)).all()
    joined = rows.merge(data.astype({"date": rows["date"].dtype}), how="left")
    assert (joined["actual"] == joined["units"]).all()


def test_own_columns_give_way_to_ids_and_a_saved_model_has_no_rows(tmp_path):
    data = sales(60).rename(columns={"store": "Scale", "date": "cutoff"})
    keys = ROLES | {"id": "Scale", "time": "cutoff", "models": ["theta"], "quantiles": [0.5]}
    rows = forecasting.backtest(data, **keys, table="backtest")
    assert list(rows) == ["Scale", "cutoff_", "cutoff", "step", "actual", "model", "mean", "p50", "scale_"]
    forecasting.fit(data, **keys).save(tmp_path / "model")
    with pytest.raises(UsageError, match="not saved"):
        forecasting.Model.load(tmp_path / "model").backtest_rows()
    with pytest.raises(UsageError, match="only the table 'backtest'"):
        forecasting.backtest(data, **keys, table="totals")
