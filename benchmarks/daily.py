"""The daily forecast of many series: train on a folder of daily files, add one more day, and forecast again.

Prints one line of JSON for each command. To time another release, put its folder on PYTHONPATH.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.process import measure
from benchmarks.scale import HORIZON, read_pages

_PEER = Path(__file__).parent / "peers" / "daily_mlforecast.py"


class Feed:
    """The real pages, repeated with noise until there are `series` of them. Each day is one Parquet file."""

    def __init__(self, pages: pd.DataFrame, series: int, folder: Path) -> None:
        self._pages, self._folder, self._random = pages, folder, np.random.default_rng(0)
        copies, self._originals = np.divmod(np.arange(series), len(pages))
        self._names = pa.array(pages.index[self._originals] + "_" + copies.astype(str))
        self._sizes = self._random.lognormal(0, 0.5, series)
        (folder / "days").mkdir(parents=True)

    def deliver(self, day: str) -> None:
        noise = self._random.lognormal(0, 0.1, len(self._sizes))
        views = (self._pages[day].to_numpy()[self._originals] * self._sizes * noise).round()
        dates = pa.repeat(pd.Timestamp(day).date(), len(views))
        rows = pa.table({"Page": self._names, "date": dates, "views": pa.array(views, from_pandas=True)})
        pq.write_table(rows, self._folder / "days" / f"{day}.parquet", compression="zstd")

    def write_pipeline(self, horizon: int, **keys: object) -> None:
        roles = {"source": "days/*.parquet", "id": "Page", "time": "date", "target": "views", "horizon": horizon}
        (self._folder / "pages.yaml").write_text(yaml.safe_dump(roles | keys))


def feed_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pages", type=Path, help="a CSV file with a row per Page and a column per day")
    parser.add_argument("folder", type=Path, help="a new folder for the data and the store")
    parser.add_argument("--series", type=int, default=145_000)
    parser.add_argument("--days", type=int, default=803, help="the last of them is the new one")
    parser.add_argument("--horizon", type=int, default=HORIZON)


def _mlforecast(folder: Path, command: str, horizon: int) -> dict[str, float]:
    script = ["uv", "run", "--quiet", "--compile-bytecode", "--no-project", "--script", str(_PEER)]
    return json.loads(subprocess.check_output([*script, command, str(folder), str(horizon)]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.daily", description=__doc__)
    feed_arguments(parser)
    parser.add_argument("--mlforecast", action="store_true", help="time mlforecast with XGBoost on the same files")
    options = parser.parse_args()
    pages, folder = read_pages(options.pages), options.folder
    *history, new_day = pages.columns[-options.days :]
    feed = Feed(pages, options.series, folder)
    feed.write_pipeline(options.horizon)
    for command, days in (("run", history), ("forecast", [new_day])):
        for day in days:
            feed.deliver(day)
        cost = measure(folder, command, "pages.yaml", log=folder / f"{command}.log")
        print(json.dumps({"tool": "forecasting", "command": command} | cost), flush=True)
        if options.mlforecast:
            cost = _mlforecast(folder, command, options.horizon)
            print(json.dumps({"tool": "mlforecast", "command": command} | cost), flush=True)


if __name__ == "__main__":
    main()
