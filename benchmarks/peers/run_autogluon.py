# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["autogluon.timeseries==1.6.3", "pyarrow"]
# ///
"""AutoGluon's medium preset with the full Chronos-2. Usage: PEER INPUT TASK OUTPUT; prints its seconds."""

import json
import sys
import tempfile
import time

import pandas as pd
from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor


def main(_peer: str, source: str, task_json: str, output: str) -> None:
    task = json.loads(task_json)
    static, future, past = (task.get(role, []) for role in ("static", "future", "past"))
    rows = pd.read_parquet(source)
    times = pd.DatetimeIndex(rows["ds"].unique()).sort_values()
    ahead = rows["ds"] >= times[-task["horizon"]]
    keys = {"id_column": "unique_id", "timestamp_column": "ds"}
    history = TimeSeriesDataFrame.from_data_frame(
        rows.loc[~ahead, ["unique_id", "ds", "y", *future, *past]],
        static_features_df=rows.groupby("unique_id")[static].first().reset_index() if static else None,
        **keys,
    )
    known = TimeSeriesDataFrame.from_data_frame(rows.loc[ahead, ["unique_id", "ds", *future]], **keys)
    models: dict[str, dict[str, str]] = {
        name: {} for name in ("SeasonalNaive", "ETS", "Theta", "RecursiveTabular", "DirectTabular")
    }
    models["Chronos2"] = {"model_path": "amazon/chronos-2"}
    if times[1] - times[0] < pd.Timedelta(days=1):
        del models["ETS"]  # It does not finish on sub-daily data.

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        predictor = TimeSeriesPredictor(
            target="y",
            prediction_length=task["horizon"],
            known_covariates_names=future,
            eval_metric="SQL",
            eval_metric_seasonal_period=task["season"],
            path=folder,
        ).fit(history, hyperparameters=models, time_limit=600)
        forecast = predictor.predict(history, known_covariates=known if future else None)
        seconds = time.perf_counter() - start

    names = {"item_id": "unique_id", "timestamp": "ds"} | {f"0.{n}": f"p{n}0" for n in range(1, 10)}
    pd.DataFrame(forecast).reset_index().rename(columns=names).to_parquet(output)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
