"""Score presets on the tasks that the results folder lacks, then write the tables."""

import argparse
import logging
import sys
import traceback
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from benchmarks.leaderboard.leaderboard_task import read_tasks
from benchmarks.leaderboard.measure import measure
from benchmarks.leaderboard.results import ResultsFolder
from forecasting.models.families import PRESETS


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.leaderboard", description=__doc__)
    parser.add_argument("folder", type=Path, help="the data, with tasks.json and published.csv")
    parser.add_argument("--only", nargs="+", metavar="TASK", help="default: all")
    parser.add_argument("--preset", nargs="+", choices=PRESETS, default=["balanced"], help="default: balanced")
    parser.add_argument("--again", action="store_true", help="measure again what the results already hold")
    parser.add_argument("--results", type=Path, default=Path(".forecasting/leaderboard"))
    parser.add_argument("--page", type=Path, default=Path("docs/benchmarks.md"))
    options = parser.parse_args(arguments)
    tasks, results, failures = read_tasks(options.folder), ResultsFolder(options.results), 0
    if unknown := set(options.only or ()) - tasks.keys():
        parser.error(f"no such task: {', '.join(sorted(unknown))}")

    for preset, name in product(options.preset, options.only or tasks):
        if results.read(name, preset) and not options.again:
            continue
        try:
            result = measure(tasks[name], options.folder, preset)
        except Exception:
            traceback.print_exc()
            result, failures = None, failures + 1
        results.write(name, preset, result)
        print(name, preset, result or "failed", file=sys.stderr, flush=True)

    print(results.rewrite_page(options.page, list(tasks)))
    return 1 if failures else 0


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    sys.exit(main())
