"""What reading costs the first time, and with one more day. Each case prints one line of JSON for each run.

Reading is all from the pull to validated shards. Every run is a new process, and its imports are not counted.
"""

import argparse
import json
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from forecasting.pipeline import parse_pipeline
from forecasting.state.run import Run
from forecasting.steps.flows import prepare

FIRST_DAY = date(2015, 1, 1)
KEYS = {"name": "sales", "source": "daily", "id": "item", "time": "date", "target": "units", "horizon": 28}
SOURCE_FOLDERS = ("objects", "snapshots", "pulled")
"""These hold the pulled bytes. All else in the store is a working file."""


class Case(NamedTuple):
    series: int
    days: int


CASES = {
    "daily": Case(40_000, 730),
    "small-files": Case(20, 3_000),
    "short-series": Case(500_000, 20),
    "million": Case(1_000_000, 365),
}


def deliver(folder: Path, series: int, days: range) -> int:
    """Write a CSV file for each of the days, and return the size of the last."""
    items = pa.array([f"item{number:07d}" for number in range(series)])
    levels = np.random.default_rng(0).lognormal(3, 1, series)
    for day in days:
        units = np.random.default_rng([1, day]).poisson(levels * (1 + day % 7 / 10))
        today = FIRST_DAY + timedelta(days=day)
        rows = pa.table({"date": pa.repeat(today, series), "item": items, "units": units})
        pyarrow.csv.write_csv(rows, path := folder / f"{today}.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
        # Like real files, they are not written in the instant before the run, when a change could go unseen.
        os.utime(path, (time.time() - 3600,) * 2)
    return path.stat().st_size


def working_bytes(store: Path) -> int:
    files = (path for path in store.rglob("*") if path.is_file())
    return sum(path.stat().st_size for path in files if not set(SOURCE_FOLDERS) & set(path.relative_to(store).parts))


def read(folder: Path, as_of: datetime) -> dict[str, float]:
    os.environ["FORECASTING_STORE"] = str(folder / "store")
    import_module("great_expectations")
    run = Run(pipeline=parse_pipeline(KEYS | {"folder": str(folder)}, "sales.yaml"), as_of=as_of, started=as_of)
    wall, cpu = time.perf_counter(), time.process_time()
    dataset, _ = prepare(run)
    return {
        "seconds": round(time.perf_counter() - wall, 2),
        "cpu_seconds": round(time.process_time() - cpu, 2),
        "peak_gib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
        "shards": dataset.shards,
    }


def measure(name: str, case: Case, folder: Path, more_days: int) -> None:
    (daily := folder / "daily").mkdir(parents=True)
    delivered, stored, first = 0, 0, None
    for days in range(case.days, case.days + more_days + 1):
        file_size = deliver(daily, case.series, range(delivered, days))
        as_of = datetime.combine(FIRST_DAY, datetime.min.time(), UTC) + timedelta(days=days, hours=5)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            cost = pool.submit(read, folder, as_of).result()
        growth = working_bytes(folder / "store") - stored
        line = {"case": name, "series": case.series, "days": days, **cost, "working_mb": round(growth / 1e6, 2)}
        if first:
            line |= {"of_first": round(cost["cpu_seconds"] / first, 3), "times_new_file": round(growth / file_size, 1)}
        print(json.dumps(line), flush=True)
        delivered, stored, first = days, stored + growth, first or cost["cpu_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the data and the store")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["daily", "small-files", "short-series"])
    parser.add_argument("--scale", type=float, default=1, help="the share of each case's series")
    parser.add_argument("--more-days", type=int, default=1)
    options = parser.parse_args()
    for name in options.cases:
        case = CASES[name]._replace(series=max(round(CASES[name].series * options.scale), 1))
        measure(name, case, options.folder.resolve() / name, options.more_days)


if __name__ == "__main__":
    main()
