"""A real daily set replayed day by day for 60 days, with one bad feed and one lasting change of pattern.

Nobody intervenes: the only retrains are the first and those that the monitor calls for, as its Asset would.
"""

import argparse
import json
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from forecasting.errors import DataRefused
from forecasting.pipeline import parse_pipeline
from forecasting.steps.flows import forecast, prepare, retrain
from forecasting.steps.start import start

DAYS, BAD_FEED, CHANGE, HORIZON, SEASON = 60, 12, 25, 7, 7


def _with_new_pattern(rows: pd.DataFrame, since: pd.Timestamp) -> pd.DataFrame:
    """From `since` on, three days of the week are busier and the other four quieter."""
    factor = np.where(rows["ds"].dt.day_of_week.isin([1, 3, 5]), 1.8, 0.6)
    return rows.assign(y=rows["y"] * np.where(rows["ds"] >= since, factor, 1))


def _errors(published: pd.DataFrame, rows: pd.DataFrame, first: pd.Timestamp) -> dict[str, dict[str, float]]:
    """MASE of what consumers got and of seasonal naive, before and after the change."""
    wide = rows.pivot(index="ds", columns="unique_id", values="y")
    scale = wide[wide.index < first].diff(SEASON).abs().mean()
    facts = pd.DataFrame({"truth": wide.stack(), "naive": wide.ffill().shift(SEASON).stack()}).dropna()
    scored = published.join(facts, on=["ds", "unique_id"], how="inner")
    errors = scored[["p50", "naive"]].sub(scored["truth"], axis=0).abs().div(scored["unique_id"].map(scale), axis=0)
    errors = errors.rename(columns={"p50": "ours"})
    changed = scored["ds"] >= first + pd.Timedelta(days=CHANGE)
    parts = {"all": errors, "before the change": errors[~changed], "after it": errors[changed]}
    return {name: part.mean().round(3).to_dict() for name, part in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.unattended", description=__doc__)
    parser.add_argument("data", type=Path, help="long Parquet with unique_id, ds and y")
    parser.add_argument("--series", type=int, default=100, help="how many of them to take")
    options = parser.parse_args()
    rows = pd.read_parquet(options.data, columns=["unique_id", "ds", "y"])
    rows = rows[rows["unique_id"].isin(rows["unique_id"].drop_duplicates().sample(options.series, random_state=0))]
    first = rows["ds"].max() - pd.Timedelta(days=DAYS)
    rows = _with_new_pattern(rows, first + pd.Timedelta(days=CHANGE))

    with tempfile.TemporaryDirectory() as folder:
        for name in ("FORECASTING_STORE", "MLFLOW_TRACKING_URI"):
            os.environ.pop(name, None)
        os.environ["FORECASTING_HOME"], feed = folder, Path(folder, "feed.parquet")
        keys = {"name": "daily", "source": str(feed), "id": "unique_id", "time": "ds", "target": "y"}
        pipeline = parse_pipeline(keys | {"horizon": HORIZON}, "The benchmark")
        refused, retrains = {}, {}
        for day in range(DAYS):
            today = first + pd.Timedelta(days=day)
            known = rows[rows["ds"] < today]
            wrong_unit = (known["ds"] == known["ds"].max()) & (day == BAD_FEED)
            known.assign(y=known["y"] * np.where(wrong_unit, 1000, 1)).to_parquet(feed)
            run = start(pipeline, as_of=today.to_pydatetime())
            try:
                dataset, validation = prepare(run)
            except DataRefused as refusal:
                refused[day] = re.findall(r"^- (.+?):", str(refusal), re.MULTILINE)  # the names of the rules
                continue
            accuracy = forecast(run, dataset, validation).accuracy
            if accuracy and accuracy.calls_for_retrain:
                retrains[day] = retrain(run, dataset).event.sentence
        published = pd.read_parquet(Path(folder, "store/forecasts/daily/history"))
    print(json.dumps({"refused": refused, "retrains": retrains, "mase": _errors(published, rows, first)}, indent=2))


if __name__ == "__main__":
    main()
