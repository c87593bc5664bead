# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["mlforecast==1.1.0", "neuralforecast==3.3.0", "xgboost", "pyarrow"]
# ///
"""Nixtla's LSTM, XGBoost and forest. Usage: PEER INPUT TASK OUTPUT; prints its seconds."""

import json
import sys
import time

import pandas as pd
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import LocalStandardScaler
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import LSTM
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor


def lstm(history: pd.DataFrame, known: pd.DataFrame | None, task: dict, frequency: str) -> pd.DataFrame:
    model = LSTM(
        h=task["horizon"],
        loss=MQLoss(quantiles=[n / 10 for n in range(1, 10)]),
        futr_exog_list=task.get("future"),
        start_padding_enabled=True,  # Without it, short series are refused.
        num_lr_decays=1,  # No decay, like the default, whose float step size current torch refuses.
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    peer = NeuralForecast([model], freq=frequency)
    peer.fit(history)
    forecast = peer.predict(futr_df=known)
    return forecast.set_axis(["unique_id", "ds", *(f"p{n}0" for n in range(1, 10))], axis=1)


def trees(
    regressor: object, history: pd.DataFrame, known: pd.DataFrame | None, task: dict, frequency: str
) -> pd.DataFrame:
    season = task["season"] if task["season"] > 1 else 7
    peer = MLForecast(
        {"p50": regressor},
        freq=frequency,
        lags=sorted({1, 2, 3, season, 2 * season}),
        lag_transforms={1: [RollingMean(season), RollingMean(2 * season)]},
        date_features=["month", "dayofweek", "hour"],
        target_transforms=[LocalStandardScaler()],
        num_threads=-1,
    )
    return peer.fit(history, static_features=[]).predict(task["horizon"], X_df=known)


def main(peer: str, source: str, task_json: str, output: str) -> None:
    task = json.loads(task_json)
    future = task.get("future", [])
    rows = pd.read_parquet(source, columns=["unique_id", "ds", "y", *future])
    times = pd.DatetimeIndex(rows["ds"].unique()).sort_values()
    # These peers refuse missing values.
    filled = rows.groupby("unique_id")[["y", *future]].ffill()
    rows[["y", *future]] = filled.groupby(rows["unique_id"]).bfill()
    ahead = rows["ds"] >= times[-task["horizon"]]
    known = rows.loc[ahead, ["unique_id", "ds", *future]] if future else None
    arguments = rows[~ahead], known, task, pd.infer_freq(times)

    start = time.perf_counter()
    if peer == "neuralforecast_lstm":
        forecast = lstm(*arguments)
    elif peer == "mlforecast_xgboost":
        forecast = trees(XGBRegressor(), *arguments)
    else:
        forecast = trees(RandomForestRegressor(n_jobs=-1, random_state=0), *arguments)
    seconds = time.perf_counter() - start

    forecast.to_parquet(output)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
