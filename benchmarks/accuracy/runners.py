"""Each runner is a process of its own. It leaves SET.RUNNER.parquet and SET.RUNNER.json in the results folder."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.accuracy.suite import ROLES
from benchmarks.process import measure

PRESETS = ("fast", "balanced", "best")
RIVALS = {"lstm": "neuralforecast_lstm", "xgboost": "mlforecast_xgboost", "random_forest": "mlforecast_forest"}
"""Each of our families, and the peer that it is compared with."""
OURS = (*PRESETS, *RIVALS)
PEERS = ("autogluon", *RIVALS.values())
_ROOT = Path(__file__).parents[2]


def _preset(preset: str, source: Path, task: dict, output: Path, log: Path) -> dict:
    """The whole `forecasting run` in a fresh home. The file gives the horizon and the roles, and no more."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        keys = {"source": str(source), "id": "unique_id", "time": "ds", "target": "y", "preset": preset}
        (folder / "benchmark.yaml").write_text(yaml.safe_dump(keys | {key: task[key] for key in ROLES if key in task}))
        cost = measure(folder, "run", "benchmark.yaml", log=log)
        published = folder / ".forecasting" / "store" / "forecasts" / "benchmark"
        shutil.copyfile(published / "latest" / "forecast.parquet", output)
        manifest = json.loads((published / "latest.json").read_text())
    winner = manifest["model"]["name"]
    return cost | {"model": winner, "backtest_bias": manifest["backtest"][winner]["bias"]}


def _script(runner: str, source: Path, task: dict, output: Path, log: Path) -> dict:
    """Fit and predict, as timed by the script itself. uv gives a peer the environment that its script names."""
    if runner in RIVALS:
        command = [sys.executable, "-m", "benchmarks.accuracy.family"]
    else:
        script = _ROOT / "benchmarks" / "peers" / ("run_autogluon.py" if runner == "autogluon" else "run_nixtla.py")
        command = ["uv", "run", "--quiet", "--compile-bytecode", "--no-project", "--script", str(script)]
    arguments = [runner, str(source), json.dumps(task), str(output)]
    with log.open("w") as stream:
        printed = subprocess.check_output([*command, *arguments], cwd=_ROOT, stderr=stream, text=True)
    return json.loads(printed.splitlines()[-1])


def run(runner: str, name: str, source: Path, task: dict, results: Path) -> dict:
    """Raises CalledProcessError if the runner fails; its output is then in SET.RUNNER.log."""
    output, log, record = (results / f"{name}.{runner}.{kind}" for kind in ("parquet", "log", "json"))
    record.unlink(missing_ok=True)
    measured = (_preset if runner in PRESETS else _script)(runner, source, task, output, log)
    record.write_text(json.dumps(measured))
    return measured
