# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["mlforecast==1.1.0", "xgboost", "pyarrow"]
# ///
"""mlforecast with XGBoost on the files of `benchmarks.daily`. Usage: run|forecast FOLDER HORIZON; prints its cost.

`run` fits on the last days and saves the model. `forecast` takes mlforecast's cheapest way to a new forecast: it
loads that model, with the recent values that it holds, and adds the newest file alone. Neither checks the data or
gives quantiles. The time includes the imports, as ours does.
"""

import json
import resource
import sys
import time
from pathlib import Path

STARTED = time.perf_counter()
TRAINING_DAYS = 120
"""All 803 days of 145,000 series would not fit into memory."""


def main(command: str, folder: Path, horizon: int) -> None:
    import pandas as pd
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean
    from mlforecast.target_transforms import LocalStandardScaler
    from xgboost import XGBRegressor

    files = sorted((folder / "days").iterdir())[-(TRAINING_DAYS if command == "run" else 1) :]
    rows = pd.read_parquet(files, read_dictionary=["Page"]).set_axis(["unique_id", "ds", "y"], axis=1)
    rows = rows.assign(ds=pd.to_datetime(rows["ds"]), y=rows["y"].fillna(0).astype("float32"))
    if command == "run":
        peer = MLForecast(
            {"p50": XGBRegressor()},
            freq="D",
            lags=[1, 2, 3, 7, 14],
            lag_transforms={1: [RollingMean(7), RollingMean(14)]},
            date_features=["month", "dayofweek"],
            target_transforms=[LocalStandardScaler()],
            num_threads=-1,
        )
        (folder / "mlforecast").mkdir()
        peer.fit(rows, static_features=[]).save(folder / "mlforecast")
    else:
        peer = MLForecast.load(folder / "mlforecast")
        peer.update(rows)
    peer.predict(horizon).to_parquet(folder / "mlforecast.parquet")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps({"seconds": time.perf_counter() - STARTED, "peak_gib": peak}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
