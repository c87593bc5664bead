"""The time and memory that `publish` takes to write a forecast to an SQL table, and to write it again."""

import argparse
import resource
import tempfile
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.markdown import table
from forecasting.config.destination import Destination
from forecasting.services.sql_table import write_forecast
from tests.postgres import postgres_binaries, running_postgres

HORIZON, SERIES_AT_ONCE = 25, 4000


def write_rows(path: Path, rows: int) -> None:
    """A forecast with the default columns."""
    random, size = np.random.default_rng(0), HORIZON * SERIES_AT_ONCE
    steps, origin = np.tile(np.arange(1, HORIZON + 1), SERIES_AT_ONCE), np.datetime64("2026-09-01", "ms")
    alike = {"date": origin + steps * np.timedelta64(1, "D"), "step": steps}
    alike |= {name: random.lognormal(3, 1, size) for name in ("mean", *(f"p{n}0" for n in range(1, 10)))}
    for name, value in {"model": "ensemble", "status": "ok", "origin": origin, "revision": 1}.items():
        alike[name] = np.full(size, value)
    with pq.ParquetWriter(path, pa.table({"item": [""] * size} | alike).schema) as writer:
        for first in range(0, rows, size):
            items = pa.array(np.arange(first, first + size) // HORIZON).cast(pa.string())
            writer.write_table(pa.table({"item": items} | alike)[: rows - first])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=("postgresql", "sqlite"))
    parser.add_argument("--rows", type=int, default=3_000_000)
    options = parser.parse_args()
    server = nullcontext("sqlite:///out.db") if options.database == "sqlite" else running_postgres(postgres_binaries())
    with tempfile.TemporaryDirectory() as folder, server as url:
        write_rows(path := Path(folder, "forecast.parquet"), options.rows)
        destination, as_of, results = Destination.model_construct(uri=url, table="forecasts"), datetime.now(UTC), []
        for attempt in ("first", "again"):
            began, cpu = time.perf_counter(), time.process_time()
            write_forecast(destination, Path(folder), path, "sales", as_of.replace(microsecond=0), lambda: True)
            seconds = [f"{time.perf_counter() - began:.1f}", f"{time.process_time() - cpu:.1f}"]
            results.append([attempt, *seconds, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f}"])
    print(table(["Write", "Seconds", "Our CPU seconds", "Peak MiB"], results))


if __name__ == "__main__":
    main()
