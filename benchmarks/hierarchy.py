"""The accuracy and the cost of hierarchies.

python -m benchmarks.hierarchy accuracy DATA [--sets NAME ...] [--earlier N]
python -m benchmarks.hierarchy speed DATA FOLDER [--set NAME] [--peer-python PATH]
python -m benchmarks.hierarchy scale FOLDER [--items N] [--days N]

DATA holds a Parquet file for each set, and `tasks.json` with its `file`, `horizon`, `season`, id columns (`levels`) and
`groupings`, of which the last is the series. FOLDER is a new folder for the stores.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import forecasting
from benchmarks.markdown import table
from benchmarks.process import measure
from forecasting.config.groupings import level_name

PEER = Path(__file__).parent / "peers" / "run_hierarchicalforecast.py"
THROUGH_THE_API = """
import json, sys, forecasting, pandas
history = pandas.read_parquet(sys.argv[1])
model = forecasting.fit(history, **json.loads(sys.argv[2]))
pandas.concat([model.predict(history), model.predict(history, table="totals")]).to_parquet(sys.argv[3])
"""
PERCENTILES = np.arange(1, 100) / 100
STATES = ("CA", "CA", "CA", "CA", "TX", "TX", "TX", "WI", "WI", "WI")
"""Of the ten stores of the M5 data, whose eleven upper levels follow."""
M5_LEVELS = [
    [], ["state"], ["store"], ["category"], ["department"], ["state", "category"], ["state", "department"],
    ["store", "category"], ["store", "department"], ["item"], ["item", "state"],
]  # fmt: skip


def read_set(data: Path, name: str, earlier: int = 0) -> tuple[dict, pd.DataFrame, pd.DataFrame]:
    """Its task, its rows without the last `earlier` horizons, and those rows without one more horizon."""
    task = json.loads((data / "tasks.json").read_text())[name]
    rows = pd.read_parquet(data / task["file"])[[*task["levels"], "ds", "y"]].astype(dict.fromkeys(task["levels"], str))
    times = np.sort(rows["ds"].unique())
    end = len(times) - earlier * task["horizon"]
    return task, rows[rows["ds"] <= times[end - 1]], rows[rows["ds"] < times[end - task["horizon"]]]


def task_keys(task: dict) -> dict:
    keys = {"id": task["levels"], "time": "ds", "target": "y", "horizon": task["horizon"]}
    return keys | {"hierarchy": task["groupings"][:-1]}


def accuracy(data: Path, name: str, earlier: int) -> dict[str, float]:
    """Over all nodes and series: the mean's MASE, the scaled CRPS, and the share inside the 80% interval."""
    task, rows, history = read_set(data, name, earlier)
    model = forecasting.fit(history, **task_keys(task), quantiles=PERCENTILES.tolist())
    totals, levels = model.predict(history, table="totals"), []
    for grouping in task["groupings"]:
        is_series = grouping == task["groupings"][-1]
        forecast = model.predict(history) if is_series else totals[totals["level"] == level_name(grouping)]
        nodes = rows.groupby([*grouping, "ds"], as_index=False)["y"].sum()
        names = [nodes[column] for column in grouping] or np.zeros(len(nodes))
        past = nodes["y"].where(nodes["ds"] <= history["ds"].max())
        nodes["scale"] = past.groupby(names).diff(task["season"]).abs().groupby(names).transform("mean")
        levels.append(nodes.merge(forecast, on=[*grouping, "ds"]))
    scored = pd.concat(levels)
    errors = scored[["y"]].to_numpy() - scored[[f"p{n}" for n in range(1, 100)]].to_numpy()
    pinball = np.maximum(PERCENTILES * errors, (PERCENTILES - 1) * errors).mean(axis=1)
    return {
        "MASE": ((scored["y"] - scored["mean"]).abs() / scored["scale"]).mean(),
        "scaled CRPS": 2 * pinball.sum() / scored["y"].abs().sum(),
        "coverage": scored["y"].between(scored["p10"], scored["p90"]).mean(),
    }


def with_processor_time(work: Callable[[], dict[str, float]]) -> dict[str, float]:
    """What `work` measures, and the processor seconds of the processes that it started."""
    before, cost, after = (
        resource.getrusage(resource.RUSAGE_CHILDREN),
        work(),
        resource.getrusage(resource.RUSAGE_CHILDREN),
    )
    return cost | {"cpu_seconds": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}


def run_pipeline(folder: Path, keys: dict, command: str = "run") -> dict[str, float]:
    folder.mkdir(exist_ok=True)
    (folder / "sales.yaml").write_text(yaml.safe_dump({"source": "../sales.parquet"} | keys))
    return with_processor_time(lambda: measure(folder, command, "sales.yaml"))


def speed(data: Path, name: str, folder: Path, peer_python: Path | None) -> dict[str, dict[str, float]]:
    """From the start of each process to its forecast on disk. Ours backtest; `run` also validates and registers."""
    task, _, history = read_set(data, name)
    folder.mkdir(parents=True)
    history.to_parquet(folder / "sales.parquet")
    if peer_python is None:
        subprocess.run(["uv", "sync", "--script", PEER], check=True)
        found = subprocess.run(["uv", "python", "find", "--script", PEER], check=True, capture_output=True, text=True)
        peer_python = Path(found.stdout.strip())

    def run_script(*command: str | Path) -> dict[str, float]:
        start = time.perf_counter()
        subprocess.run(command, check=True)
        return {"seconds": time.perf_counter() - start}

    rows = folder / "sales.parquet"
    ours = (sys.executable, "-c", THROUGH_THE_API, rows, json.dumps(task_keys(task)), folder / "api.parquet")
    peer = (peer_python, PEER, rows, json.dumps(task), folder / "peer.parquet")
    return {
        "forecasting run": run_pipeline(folder / "ours", task_keys(task)),
        "fit and predict": with_processor_time(lambda: run_script(*ours)),
        "hierarchicalforecast": with_processor_time(lambda: run_script(*peer)),
    }


def generated_sales(items: int, days: int) -> pd.DataFrame:
    """Daily counts, most of them small, with a week, a year and a shock that each store's items share."""
    random, day = np.random.default_rng(0), np.arange(days)
    calendar = (1 + 0.25 * (day % 7 >= 5)) * (1 + 0.1 * np.sin(2 * np.pi * day / 365.25))
    popularity = random.lognormal(-0.5, 1.2, (items, 1)) * np.exp(random.normal(0, 0.01, (items, days)).cumsum(axis=1))
    item, stores = np.arange(items).repeat(days), []
    for store, state in enumerate(STATES):
        rate = popularity * calendar * random.lognormal(0, 0.4, (items, 1)) * random.lognormal(0, 0.08, days)
        labels = {"store": np.full_like(item, store), "item": item, "department": item % 7, "category": item % 7 // 3}
        columns = {
            name: pd.Categorical(codes).rename_categories(f"{name}_{{}}".format) for name, codes in labels.items()
        }
        dates = np.tile(pd.date_range("2020-01-01", periods=days), items)
        stores.append(pd.DataFrame(columns | {"state": state, "date": dates, "units": random.poisson(rate).ravel()}))
    return pd.concat(stores, ignore_index=True)


def scale(folder: Path, items: int, days: int) -> dict[str, dict[str, float]]:
    """A first run, with its retrain, of ten series for each item."""
    folder.mkdir(parents=True)
    generated_sales(items, days).to_parquet(folder / "sales.parquet")
    keys = {"id": ["store", "item"], "static": ["state", "category", "department"], "time": "date", "target": "units"}
    keys |= {"horizon": 28}
    return {
        "series alone": run_pipeline(folder / "alone", keys),
        "hierarchy and weekly totals": run_pipeline(
            folder / "levels", keys | {"hierarchy": M5_LEVELS, "totals": "week"}
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(dest="job", required=True)
    of_accuracy, of_speed, of_scale = map(jobs.add_parser, ("accuracy", "speed", "scale"))
    of_accuracy.add_argument("data", type=Path)
    of_accuracy.add_argument("--sets", nargs="+", default=["tourism_quarterly", "tourism_large", "tourism_small"])
    of_accuracy.add_argument("--earlier", type=int, default=0, help="move the origin back by so many horizons")
    of_speed.add_argument("data", type=Path)
    of_speed.add_argument("folder", type=Path)
    of_speed.add_argument("--set", default="tourism_large")
    of_speed.add_argument("--peer-python", type=Path, help="one that has the peer; by default uv installs it")
    of_scale.add_argument("folder", type=Path)
    of_scale.add_argument("--items", type=int, default=3000)
    of_scale.add_argument("--days", type=int, default=1941)
    options = parser.parse_args()
    if options.job == "accuracy":
        results = {name: accuracy(options.data, name, options.earlier) for name in options.sets}
    elif options.job == "speed":
        results = speed(options.data, options.set, options.folder, options.peer_python)
    else:
        results = scale(options.folder, options.items, options.days)
    figures = pd.DataFrame(results).T
    print(table(["", *figures], [[name, *(f"{value:.4g}" for value in row)] for name, row in figures.iterrows()]))


if __name__ == "__main__":
    main()
