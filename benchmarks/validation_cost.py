"""The share of a default `run`'s CPU time that goes into validation.

Great Expectations' import is left out of both, since a command loads it in a second process meanwhile.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from forecasting.cli import main as command
from forecasting.pipeline import parse_pipeline
from forecasting.services.expectations.suites import warm_up
from forecasting.steps.flows import prepare
from forecasting.steps.start import start

PARTS = {
    "ingest.shards.clean": ("count_twins",),
    "steps.validate": ("summarise_panel",),
    "steps.flows": ("validate",),
    "serving.stages": ("forecast_input",),
    "steps.predict": ("summarise_forecast",),
    "forecaster.forecaster": ("find_far",),
    "steps.publish": ("_gate",),
}
"""The functions that are timed, by the module that calls them."""


def _timed(function: Callable[..., Any], seconds: dict[str, float]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        began = time.process_time()
        result = function(*arguments, **keywords)
        seconds[function.__name__] = seconds.get(function.__name__, 0) + time.process_time() - began
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.validation_cost", description=__doc__)
    parser.add_argument("data", type=Path, help="long Parquet with unique_id, ds and y")
    parser.add_argument("horizon", type=int)
    options = parser.parse_args()
    keys = {"source": str(options.data.resolve()), "id": "unique_id", "time": "ds", "target": "y"}
    keys |= {"horizon": options.horizon}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("FORECASTING_STORE", "MLFLOW_TRACKING_URI"):
            os.environ.pop(name, None)
        os.environ["FORECASTING_HOME"] = folder
        (file := Path(folder, "cost.yaml")).write_text(json.dumps(keys))

        began = time.process_time()
        warm_up()
        # The period before is validated first, so that the timed run has a baseline and all the rules.
        before = pd.read_parquet(options.data, columns=["ds"])["ds"].max().tz_localize("UTC").to_pydatetime()
        prepare(start(parse_pipeline(keys | {"name": file.stem}, "The benchmark"), as_of=before))
        left_out = time.process_time() - began

        seconds: dict[str, float] = {}
        for path, names in PARTS.items():
            module = import_module(f"forecasting.{path}")
            for name in names:
                setattr(module, name, _timed(getattr(module, name), seconds))
        if status := command(["run", str(file)]):
            sys.exit(status)
    total = time.process_time() - left_out
    figures = seconds | {"run": total, "share": sum(seconds.values()) / total}
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
