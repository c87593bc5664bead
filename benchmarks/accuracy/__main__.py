"""Run what the results folder lacks, one process at a time, then write the tables."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy.runners import OURS, PEERS, RIVALS, run
from benchmarks.accuracy.suite import LARGE, Suite
from benchmarks.accuracy.tables import collect, render
from benchmarks.markdown import write_between_markers


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path, help="the sets, with tasks.json and optionally peers.csv")
    parser.add_argument("--sets", nargs="+", help=f"default: all, and '{LARGE}' for the XGBoost comparison")
    parser.add_argument("--run", nargs="*", choices=OURS + PEERS, default=OURS + PEERS, help="default: all")
    parser.add_argument("--again", action="store_true", help="measure again what the results already hold")
    parser.add_argument("--results", type=Path, default=Path(".forecasting/accuracy"))
    parser.add_argument("--page", type=Path, default=Path("docs/benchmarks.md"))
    options = parser.parse_args()
    suite, results, failures = Suite(options.folder), options.results.resolve(), 0
    if unknown := set(options.sets or ()) - {*suite.tasks, LARGE}:
        parser.error(f"no such set: {', '.join(sorted(unknown))}")
    results.mkdir(parents=True, exist_ok=True)

    for name in options.sets or (*suite.tasks, LARGE):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / f"{name}.parquet"
            for runner in options.run:
                measured = (results / f"{name}.{runner}.json").exists() and not options.again
                if measured or (name == LARGE and runner not in ("xgboost", RIVALS["xgboost"])):
                    continue
                if not source.exists():
                    suite.write_input(name, source)
                try:
                    print(name, runner, run(runner, name, source, suite.task(name), results), file=sys.stderr)
                except subprocess.CalledProcessError:
                    failures += 1
                    print(f"{name} {runner} failed: see {results / f'{name}.{runner}.log'}", file=sys.stderr)

    tables = render(collect(suite, results))
    write_between_markers(options.page, "accuracy", tables)
    print(tables)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
