"""One family's fit and predict from a frame, timed as the peers are. Usage: FAMILY INPUT TASK OUTPUT."""

import json
import sys
import time
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks.accuracy.suite import ROLES
from forecasting.forecaster.output import Output
from forecasting.ingest.from_frame import read_frame
from forecasting.models.contract import LEVELS, Candidate
from forecasting.models.device import resolve_device
from forecasting.models.families import find_family
from forecasting.models.member import Member
from forecasting.models.problem.choices import choose_effort, choose_problem
from forecasting.pipeline import Pipeline


def main(family: str, source: str, task_json: str, output: str) -> None:
    roles = {key: value for key, value in json.loads(task_json).items() if key in ROLES}
    pipeline = Pipeline(name="benchmark", source=source, id="unique_id", time="ds", target="y", **roles)
    rows, device = pd.read_parquet(source), resolve_device("auto")
    import_module(find_family(family).module)

    start = time.perf_counter()
    panel, _ = read_frame(rows, pipeline)
    known = panel.known_at(panel.length)
    problem = choose_problem(known, pipeline, choose_effort(known, pipeline))
    quantiles, _ = Member.fit(Candidate(name=family, family=family), known, problem, device).predict(known, device)
    quantiles = np.maximum(quantiles, Output.of(pipeline, problem).floors(known)[:, None, None])
    seconds = time.perf_counter() - start

    cells = pd.MultiIndex.from_product([panel.ids["unique_id"], panel.times[panel.length :]], names=["unique_id", "ds"])
    columns = {f"p{n}0": quantiles[..., LEVELS.index(n / 10)].ravel() for n in range(1, 10)}
    pd.DataFrame(columns, cells).reset_index().to_parquet(output)
    print(json.dumps({"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
