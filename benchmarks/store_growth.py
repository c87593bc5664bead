"""What age costs a pipeline: a year of polls against the same rows in one file, and a year of a file that grows."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from forecasting.checksums import checksum
from forecasting.cli import main as command
from forecasting.pipeline import load_pipeline
from forecasting.services.store.folder import FolderStore
from forecasting.state.keys import stamp
from forecasting.state.polls import poll_log
from forecasting.state.run import Run
from forecasting.state.snapshots import take_snapshot
from forecasting.steps.ingest import scratch

EVERY, POLLS_A_DAY, HEADER = timedelta(minutes=5), 288, "station,time,bikes\n"
REQUESTS = ("read", "read_range", "download", "tag", "write", "swap", "copy", "entries", "delete")
KEYS_A_PAGE = 1_000
"""S3 takes a request for so many keys of a listing."""


def counted_command(arguments: list[str]) -> None:
    """Run a command, and leave the number of its requests to the store in `requests.json`."""
    requests: list[str] = []
    inside = threading.local()

    def counting(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def request(*given: Any) -> Any:
            nested, inside.busy = getattr(inside, "busy", False), True
            try:
                answer = method(*given)
            finally:
                inside.busy = nested
            if not nested:
                more = len(answer) // KEYS_A_PAGE if name == "entries" else 2 * (name == "copy")
                requests.extend([name] * (1 + more))
            return answer

        return request

    for name in REQUESTS:
        setattr(FolderStore, name, counting(name, getattr(FolderStore, name)))
    status = command(arguments)
    Path("requests.json").write_text(json.dumps(Counter(requests)))
    sys.exit(status)


def measure(folder: Path, *arguments: str) -> dict[str, Any]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), cpu()
    subprocess.run([sys.executable, __file__, "counted", *arguments], cwd=folder, check=True, stdout=sys.stderr)
    requests = json.loads((folder / "requests.json").read_text())
    return {
        "seconds": round(time.perf_counter() - began, 1),
        "cpu_seconds": round(cpu() - used, 1),
        "requests": sum(requests.values()),
        "by_kind": requests,
    }


def new_pipeline(folder: Path, source: object, **keys: object) -> Run:
    folder.mkdir()
    os.environ["FORECASTING_HOME"] = str(folder / "home")
    basics = {"source": source, "id": "station", "time": "time", "target": "bikes", "horizon": 24}
    (folder / "bikes.yaml").write_text(yaml.safe_dump(basics | keys))
    now = datetime.now(UTC).replace(microsecond=0)
    return Run(pipeline=load_pipeline(folder / "bikes.yaml"), as_of=now, started=now)


def answer(moment: datetime, stations: int) -> str:
    noise = np.random.default_rng(int(moment.timestamp())).integers(0, 6, stations)
    level, when = 20 + int(8 * np.sin(2 * np.pi * moment.hour / 24)), f"{moment:%Y-%m-%d %H:%M:%S}"
    return "".join(f"s{station},{when},{level + extra}\n" for station, extra in enumerate(noise))


def store_polls(run: Run, answers: dict[datetime, str]) -> None:
    """In the packs that polling would have left, but merged once a day and not after each poll."""
    polls, last_day = poll_log(run, run.pipeline.source), max(answers).date()
    for _, group in groupby(answers, key=lambda moment: moment if moment.date() == last_day else moment.date()):
        contents = {stamp(moment): (HEADER + answers[moment]).encode() for moment in group}
        polled = [(moment, checksum(content), ("",), 0) for moment, content in contents.items()]
        polls.add(polled, [(checksum(content), [content]) for content in contents.values()], max(contents))
    polls.compact(stamp(max(answers)))


def polled(folder: Path, polls: int, stations: int) -> dict[str, Any]:
    """The daily forecast, a day after the last run."""
    now, results = datetime.now(UTC).replace(microsecond=0), {}
    moments = [now - EVERY * back for back in range(polls, 0, -1)]
    answers = {moment: answer(moment, stations) for moment in moments}
    keys = {"frequency": "h", "aggregate": "mean", "timezone": "UTC", "models": ["seasonal_naive"], "ensemble": False}
    for case in ("one file", "polls"):
        run = new_pipeline(own := folder / case, {"uri": "feed.csv", "accumulate": case == "polls"}, **keys)
        for start, stop, what in ((0, -POLLS_A_DAY, "first run"), (-POLLS_A_DAY, None, "next day")):
            if case == "polls":
                store_polls(run, {moment: answers[moment] for moment in moments[start:stop]})
            feed = moments[-1:] if case == "polls" else moments[:stop]
            (own / "feed.csv").write_text(HEADER + "".join(answers[moment] for moment in feed))
            arguments = ["run", "--as-of", moments[stop - 1].isoformat()] if stop else ["forecast"]
            results[f"{case}, {what}"] = measure(own, *arguments, "bikes.yaml")
        files = run.store.entries(run.keys.folder("polls"))
        results[f"{case}, next day"] |= {"packs": len(files), "packed_mb": sum(file.size for file in files) / 1e6}
    return results | {
        "ratio": round(results["polls, next day"]["seconds"] / results["one file, next day"]["seconds"], 2)
    }


def growing(folder: Path, days: int) -> dict[str, Any]:
    """A file of 1.6 MB that gains 2 KB a day. Only what snapshots store is counted, and nothing is pruned."""
    run, stations, history = new_pipeline(folder / "growing", "feed.csv"), 75, 800
    start, file, sizes = datetime(2020, 1, 1, tzinfo=UTC), folder / "growing/feed.csv", []
    file.write_text(HEADER + "".join(answer(start + timedelta(days=day), stations) for day in range(history)))
    first = file.stat().st_size
    for day in range(days + 1):
        with scratch() as work:
            take_snapshot(run, work)
        sizes.append(sum(entry.size for entry in run.store.entries(run.keys.private)))
        with file.open("a") as rows:
            rows.write(answer(start + timedelta(days=history + day), stations))
    return {
        "file_bytes": first,
        "file_gains_a_day": (file.stat().st_size - first) // (days + 1),
        "stored_at_first": sizes[0],
        "store_gains_a_day": (sizes[-1] - sizes[0]) // days,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--polls", type=int, default=105_000, help="0 leaves that case out")
    parser.add_argument("--stations", type=int, default=10, help="the rows of one poll")
    parser.add_argument("--days", type=int, default=365, help="of the growing file; 0 leaves that case out")
    options = parser.parse_args()
    for name in ("FORECASTING_STORE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        if options.days:
            print(json.dumps(growing(Path(folder), options.days), indent=1))
        if options.polls:
            print(json.dumps(polled(Path(folder), options.polls, options.stations), indent=1))


if __name__ == "__main__":
    counted_command(sys.argv[2:]) if sys.argv[1:2] == ["counted"] else main()
