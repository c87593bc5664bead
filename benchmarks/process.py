"""The cost of one `forecasting` command, as a user would run it."""

import os
import subprocess
import sys
import time
from pathlib import Path


def measure(folder: Path, *arguments: str, log: Path | None = None) -> dict[str, float]:
    """Seconds and peak memory of the whole process, with the embedded defaults in `folder`."""
    settings = {key: value for key, value in os.environ.items() if not key.startswith(("FORECASTING", "MLFLOW"))}
    command = [sys.executable, "-m", "forecasting", *arguments]
    with (log or folder / "log").open("w") as stream:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=stream, stderr=stream)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": seconds, "peak_gib": usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)}
