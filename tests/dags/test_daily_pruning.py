"""`<name>_prune` in a real Airflow. Its store is a folder, since files on S3 cannot be made older."""

import os
import subprocess
import sys
from pathlib import Path

from forecasting.state.keys import id_in
from tests.steps.test_prune import KEYS, age, content_of, pull, version


def test_the_dag_removes_no_snapshot_until_the_file_has_keep(shop, home, tmp_path):
    settings = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).parents[2] / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "FORECASTING_PIPELINES": str(shop.folder),
    }

    def airflow(*arguments):
        subprocess.run([sys.executable, "-m", "airflow", *arguments], env=settings, check=True)

    def snapshots_after_the_dag():
        airflow("dags", "test", "sales_prune")
        return {id_in(entry.key) for entry in shop.store.entries(KEYS.folder("snapshots"))}

    old = pull(shop.store, tmp_path, 0, 1)
    shop.store.write(working_file := KEYS.work("old").card, b"{}")
    age(home, 400)
    young = pull(shop.store, tmp_path, 1, 2)
    airflow("db", "migrate")
    assert snapshots_after_the_dag() == {old, young} and shop.store.read(working_file) is None
    shop.configure(keep="90d")
    assert snapshots_after_the_dag() == {young}
    assert content_of(shop.store, tmp_path, young) == version(1)
