"""The daily forecast DAG on the native stack, with one worker of one core and with two. Prints a line of JSON for each.

A first run trains the model and is not timed. Each timed run has one new day. The servers share the workers' cores.
"""

import argparse
import json
import time
from collections import defaultdict
from datetime import datetime
from typing import Any

from benchmarks.daily import Feed, feed_arguments
from benchmarks.scale import read_pages
from forecasting.local.client import AirflowClient
from tests.stack.native import Stack, running_stack

_DAG = "pages_forecast"
_WORKERS = ("cpu-worker", "gpu-worker")
_POLL_SECONDS = 2


def _start_worker(stack: Stack, core: int) -> None:
    """Start one of the stack's two workers again, on one core, to take one task at a time from both queues."""
    service = stack.services[_WORKERS[core]]
    command = service["command"][: service["command"].index("--queues")]
    service["command"] = ["taskset", "--cpu-list", str(core), *command, "--queues=default,gpu", "--concurrency=1"]
    stack.start(_WORKERS[core])
    stack.processes.wait_for(_WORKERS[core], lambda: stack.healthy(_WORKERS[core]))


def _run_dag(airflow: AirflowClient) -> dict[str, Any]:
    """The run's seconds, and those of its tasks by name, summed where they are mapped."""
    run = airflow.trigger(_DAG)
    while not (outcome := airflow.outcome(run)):
        time.sleep(_POLL_SECONDS)
    if outcome != "success":
        raise SystemExit(f"{run} failed. The workers' folders hold the logs.")
    start, end = (datetime.fromisoformat(airflow.get(run)[key]) for key in ("start_date", "end_date"))
    tasks: dict[str, float] = defaultdict(float)
    for task in airflow.tasks(run):
        tasks[task["task_id"]] += task["duration"] or 0
    return {"seconds": (end - start).total_seconds(), "tasks": {name: round(took, 1) for name, took in tasks.items()}}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__)
    feed_arguments(parser)
    parser.add_argument("--preset", default="balanced")
    options = parser.parse_args()
    pages, folder = read_pages(options.pages), options.folder.resolve()
    days = pages.columns[-options.days :]
    feed = Feed(pages, options.series, folder / "pipelines")
    feed.write_pipeline(options.horizon, preset=options.preset)
    for day in days[: -len(_WORKERS)]:
        feed.deliver(day)
    with running_stack(folder) as stack:
        airflow = stack.admin()
        stack.processes.wait_for("the DAG", lambda: airflow.knows(_DAG))
        _run_dag(airflow)
        stack.processes.stop(*_WORKERS)
        for core, day in enumerate(days[-len(_WORKERS) :]):
            _start_worker(stack, core)
            feed.deliver(day)
            print(json.dumps({"workers": core + 1} | _run_dag(airflow)), flush=True)


if __name__ == "__main__":
    main()
