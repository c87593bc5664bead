"""Airflow without its servers. Each process takes seconds to start, so a test does all its work in one."""

import os
import subprocess
import sys
from pathlib import Path

_START = """
import sys

from airflow.__main__ import main

arguments = sys.argv[1:]

def airflow(*command):
    sys.argv = ["airflow", *command]
    main()

airflow("db", "migrate")
"""


def run_with_airflow(script, *arguments, home, pipelines):
    """Run Python code on a new Airflow with our DAGs. It finds its `arguments`, and `airflow(...)` for commands."""
    settings = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parents[2] / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "FORECASTING_PIPELINES": str(pipelines),
    }
    command = [sys.executable, "-c", _START + script, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | settings, cwd=pipelines, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
