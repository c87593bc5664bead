"""The commands and their flags."""

import argparse
from pathlib import Path

_EPILOG = """\
a pipeline file:
  source: sales.csv
  id: store
  time: date
  target: units
  horizon: 28

start with `forecasting init sales.csv`, then `forecasting run sales.yaml`.

environment:
  FORECASTING_HOME       all embedded state (./.forecasting)
  FORECASTING_STORE      a folder or s3://bucket/prefix (the folder `store` in the home)
  FORECASTING_PIPELINES  the folder from which DAGs are built (./pipelines)
  MLFLOW_TRACKING_URI    the registry (SQLite in the home)

exit status: 0 done, 2 bad usage or pipeline file, 3 data refused, 4 trouble (status --check), 1 anything else"""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not '{text}'")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="forecasting",
        description="Validated, backtested forecasts from a five-line pipeline file.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, does: str, *, file: bool = True, json: bool = True) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=does, description=f"{does[0].upper()}{does[1:]}.")
        if file:
            sub.add_argument("file", type=Path, metavar="FILE", help="the pipeline file")
        if json:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument("-v", "--verbose", action="store_true", help="log more")
        return sub

    runs = {
        "run": command("run", "retrain, then forecast"),
        "retrain": command("retrain", "pull, validate, backtest, fit, register, and promote if it wins"),
        "forecast": command("forecast", "pull, validate, predict with the champion, check and publish"),
        "backtest": command("backtest", "print the leaderboard; register and publish nothing"),
        "check": command("check", "pull and validate only"),
    }
    for sub in runs.values():
        sub.add_argument("--as-of", metavar="T", help="see only what was known then, such as 2026-09-01T05:00Z")
        sub.add_argument("--accept", action="store_true", help="accept a real change that validation refused")
    for name in ("run", "retrain", "backtest"):
        runs[name].add_argument("--preset", choices=("fast", "balanced", "best"), help="instead of the file's")
        runs[name].add_argument("--models", metavar="A,B", type=lambda text: text.split(","), help="the candidates")
    for name in ("run", "retrain"):
        runs[name].add_argument("--release", action="store_true", help="let a pinned champion be replaced")
        runs[name].add_argument("--approve", action="store_true", help="give the approval that the file asks for")
    runs["backtest"].add_argument("--rows", type=Path, metavar="OUT.parquet", help="write every scored forecast here")

    show = command("show", "print the newest forecast as CSV", json=False)
    show.add_argument("--table", metavar="NAME", help="print totals, scenarios, explanations or backtest instead")
    rollback = command("rollback", "go back to the previous champion, pin it and publish its forecast")
    rollback.add_argument("--to", type=_positive, metavar="VERSION", help="go to this version instead")
    rollback.add_argument("--accept", action="store_true", help="accept a real change that validation refused")

    init = command("init", "write a pipeline file from a look at the data", file=False, json=False)
    init.add_argument("data", metavar="DATA", help="a file, glob, s3:// or http(s):// address")
    init.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: the data's name, with .yaml")

    up = command("up", "serve a folder's pipelines with Airflow and MLflow on this machine", file=False, json=False)
    up.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="default: FORECASTING_PIPELINES")
    up.add_argument("--port", type=_positive, default=8080, help="Airflow's port (8080)")
    up.add_argument("--mlflow-port", type=_positive, default=5000, help="MLflow's port (5000)")

    status = command("status", "show how each pipeline stands", file=False)
    status.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: all pipelines in the store")
    status.add_argument("--check", action="store_true", help="exit with status 4 if a pipeline is in trouble")

    report = command("report", "open the report on the newest retrain", json=False)
    report.add_argument("-o", "--output", type=Path, metavar="HTML", help="write it here, and open nothing")
    report.add_argument("--version", type=_positive, help="the report on this version instead")

    replay = command("replay", "make a published forecast again, and compare it to the bit", file=False)
    replay.add_argument("file", type=Path, metavar="FILE", help="the pipeline file, or a manifest")
    replay.add_argument("--run", metavar="RUN", help="the run's name in its manifest; default: the newest")

    prune = command("prune", "list old snapshots and intermediate files, and with --yes remove them", file=False)
    prune.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: all pipelines in the store")
    prune.add_argument("--keep-days", type=_positive, metavar="N", help="keep what is younger (`keep`, else 30)")
    prune.add_argument("--yes", action="store_true", help="remove what is listed")

    command("adopt", "pair the present store and MLflow registry, after either has moved", json=False)
    return parser
