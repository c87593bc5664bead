"""`<name>_prune` in a real Airflow. Its store is a folder, since files on S3 cannot be made older."""

from forecasting.services.store import open_store
from forecasting.state.keys import id_in
from tests.dags.one_process import run_with_airflow
from tests.steps.test_prune import KEYS, age, content_of, pull, version

WITHOUT_AND_WITH_KEEP = """
import shutil
from pathlib import Path

store, copy, file, with_keep = arguments
airflow("dags", "test", "sales_prune")
shutil.copytree(store, copy)
Path(file).write_text(with_keep)
airflow("dags", "test", "sales_prune")
"""


def snapshots(store):
    return {id_in(entry.key) for entry in store.entries(KEYS.folder("snapshots"))}


def test_the_dag_removes_no_snapshot_until_the_file_has_keep(shop, home, tmp_path):
    old = pull(shop.store, tmp_path, 0, 1)
    shop.store.write(working_file := KEYS.work("old").card, b"{}")
    age(home, 400)
    young = pull(shop.store, tmp_path, 1, 2)
    with_keep = shop.configure(keep="90d").file.read_text()
    arguments = (shop.store.root, tmp_path / "copy", shop.configure().file, with_keep)
    run_with_airflow(WITHOUT_AND_WITH_KEEP, *arguments, home=tmp_path / "airflow", pipelines=shop.folder)

    without_keep = open_store(str(tmp_path / "copy"))
    assert snapshots(without_keep) == {old, young} and without_keep.read(working_file) is None
    assert snapshots(shop.store) == {young}
    assert content_of(shop.store, tmp_path, young) == version(1)
