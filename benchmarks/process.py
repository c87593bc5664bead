"""The cost of one `forecasting` command, as a user would run it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure(folder: Path, *arguments: str, log: Path | None = None) -> dict[str, float]:
    """Seconds, and the peak memory of all its processes together, with the embedded defaults in `folder`."""
    settings = {key: value for key, value in os.environ.items() if not key.startswith(("FORECASTING", "MLFLOW"))}
    command, peak = [sys.executable, "-m", "forecasting", *arguments], 0
    with (log or folder / "log").open("w") as stream:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=folder, env=settings, stdout=stream, stderr=stream)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.1)
        seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": seconds, "peak_gib": peak / 2**30}
