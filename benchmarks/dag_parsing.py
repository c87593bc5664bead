"""The time that Airflow takes to parse the DAGs of many pipelines: `python benchmarks/dag_parsing.py [COUNT]`."""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

PIPELINE = """\
source: s3://raw/sales/*.csv
id: [store, item]
time: date
target: units
horizon: 28
timezone: Europe/Paris
future: [price, promo]
holidays: FR
schedule: {forecast: "0 5 * * *", retrain: "0 2 * * 0"}
"""


def main(count: int) -> None:
    with TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, f"sales_{number}.yaml").write_text(PIPELINE)
        os.environ.update(
            AIRFLOW_HOME=f"{folder}/airflow", FORECASTING_PIPELINES=folder, AIRFLOW__LOGGING__LOGGING_LEVEL="WARNING"
        )
        from airflow.dag_processing.dagbag import DagBag
        from airflow.serialization.serialized_objects import DagSerialization

        wall, cpu = time.perf_counter(), time.process_time()
        bag = DagBag(Path(__file__).parents[1] / "dags")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if bag.import_errors:
            sys.exit(str(bag.import_errors))
        print(f"{count} pipelines, {len(bag.dags)} DAGs: parsed in {wall:.2f} s ({cpu:.2f} CPU s)")

        began = time.process_time()
        for dag in bag.dags.values():
            DagSerialization.to_dict(dag)
        print(f"Airflow then serialises them in {time.process_time() - began:.2f} CPU s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
