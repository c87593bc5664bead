"""Seconds for each command, DAG and Python call, on real pages repeated with noise to a given number of series."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import forecasting
from benchmarks.process import measure
from benchmarks.scale import HORIZON, copies, read_pages, write_pipeline
from forecasting.local.servers import running

COMMANDS = ("check", "backtest", "retrain", "forecast", "show", "replay", "report", "status", "prune")


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def _commands(place: Path) -> dict[str, float]:
    seconds = {"init": measure(place, "init", "pages.csv", "--output", "drafts/pages.yaml")["seconds"]}
    return seconds | {command: measure(place, command, "pages.yaml")["seconds"] for command in COMMANDS}


def _dags(place: Path) -> dict[str, float]:
    """From the trigger to the run's end, in an Airflow that is up."""
    for name in ("FORECASTING_STORE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    os.environ["FORECASTING_HOME"], seconds = str(place / ".forecasting"), {}
    with running(place, components=("dag-processor", "scheduler")) as servers:
        for dag in ("pages_retrain", "pages_forecast", "pages_rollback"):
            servers.processes.wait_for(dag, lambda dag=dag: servers.airflow.knows(dag))
            with timed(seconds, f"DAG {dag}"):
                run = servers.airflow.trigger(dag)
                servers.processes.wait_for(dag, lambda run=run: servers.airflow.outcome(run), 3600)
            assert servers.airflow.outcome(run) == "success", dag
    return seconds


def _python(place: Path) -> dict[str, float]:
    frame, fit, seconds = pd.read_csv(place / "pages.csv"), forecasting.fit, {}
    with timed(seconds, "fit()"):
        model = fit(frame, id="Page", time="date", target="views", horizon=HORIZON)
    with timed(seconds, "predict()"):
        model.predict(frame)
    with timed(seconds, "plot()"):
        model.plot(frame)
    with timed(seconds, "read_forecast()"):
        forecasting.read_forecast("pages")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("pages", type=Path, help="a CSV file with a row per Page and a column per day")
    parser.add_argument("series", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        place = write_pipeline(Path(folder), "pages", copies(read_pages(options.pages), options.series), "wide-csv")
        for part in (_commands, _dags, _python):
            print(json.dumps({name: round(seconds, 1) for name, seconds in part(place).items()}), flush=True)


if __name__ == "__main__":
    main()
