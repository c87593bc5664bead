"""What Airflow makes of the files in dags/. Another process parses them, as importing Airflow would change ours."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shop import Shop

DESCRIBE = """
import json, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

bag = DagBag(sys.argv[1])
modules = list(sys.modules)
dags = {
    name: {
        "parameters": {key: dag.params.get_param(key).description for key in dag.params},
        "gpu": [task.task_id for task in dag.tasks if task.queue == "gpu"],
        "outlets": {task.task_id: asset.name for task in dag.tasks for asset in task.outlets},
        "schedule": json.dumps(DagSerialization.to_dict(dag)["dag"]["timetable"]),
    }
    for name, dag in bag.dags.items()
}
json.dump({"dags": dags, "errors": bag.import_errors, "modules": modules}, open(sys.argv[2], "w"))
"""


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    Shop(folder, "plain").configure(holidays="FR", frequency="D")
    Shop(folder, "sales_eu").configure(
        timezone="Europe/Paris",
        schedule={"forecast": "0 5 * * *", "retrain": "0 2 * * 0"},
        source={"uri": "http://127.0.0.1:9/feed", "poll": "*/5 * * * *"},
        join=[{"uri": "http://127.0.0.1:9/weather", "poll": "@hourly"}],
    )
    Shop(folder, "never").configure(schedule={"forecast": "0 0 31 2 *"})
    Shop(folder, "wordy").configure(schedule={"retrain": "every day"})
    (folder / "plain.yml").write_text((folder / "plain.yaml").read_text())
    (folder / "binary.yaml").write_bytes(b"\xff\x00")
    subprocess.run(
        [sys.executable, "-c", DESCRIBE, Path(__file__).parents[2] / "dags", folder / "parsed.json"],
        env=os.environ | {"AIRFLOW_HOME": str(folder / "airflow"), "FORECASTING_PIPELINES": str(folder)},
        check=True,
    )
    return json.loads((folder / "parsed.json").read_text())


def test_each_sound_file_gives_its_dags(parsed):
    kinds = ("retrain", "forecast", "rollback", "prune")
    expected = {f"{name}_{kind}" for name in ("plain", "sales_eu") for kind in kinds}
    assert set(parsed["dags"]) == expected | {"sales_eu_poll", "forecasting_health"}


def test_every_broken_file_is_named_in_the_error_of_a_file_without_dags(parsed):
    ((file, message),) = parsed["errors"].items()
    assert file.endswith("broken_pipelines.py")
    assert all(name in message for name in ("never.yaml", "wordy.yaml", "plain.yml", "binary.yaml"))


def test_parsing_imports_nothing_heavy(parsed):
    heavy = {"boto3", "duckdb", "great_expectations", "mlflow", "numpy", "pandas", "pyarrow", "sklearn", "torch"}
    assert not heavy & set(parsed["modules"])


def test_parameters_have_the_names_of_the_flags(parsed):
    parameters = {
        kind: set(parsed["dags"][f"plain_{kind}"]["parameters"]) for kind in ("retrain", "forecast", "rollback")
    }
    assert parameters == {
        "retrain": {"as_of", "accept", "release", "models", "preset"},
        "forecast": {"as_of", "accept", "models", "preset"},
        "rollback": {"to", "accept"},
    }


def test_the_form_of_a_rollback_warns_of_rejected_versions(parsed):
    assert "even if it was rejected" in parsed["dags"]["plain_rollback"]["parameters"]["to"]


def test_training_and_prediction_go_to_the_gpu_queue(parsed):
    assert parsed["dags"]["plain_retrain"]["gpu"] == ["backtest_candidate", "train"]
    assert parsed["dags"]["plain_forecast"]["gpu"] == ["choose_model", "predict_shard"]


def test_the_assets_are_declared_before_any_run(parsed):
    assert parsed["dags"]["plain_retrain"]["outlets"] == {"promote": "plain_champion"}
    assert parsed["dags"]["plain_forecast"]["outlets"] == {
        "choose_model": "plain_champion",
        "publish": "plain_forecast",
        "monitor": "plain_decay",
    }


@pytest.mark.parametrize(
    ("dag", "parts"),
    [
        ("sales_eu_forecast", ["0 5 * * *", "Europe/Paris"]),
        ("sales_eu_retrain", ["0 2 * * 0", "Europe/Paris", "sales_eu_decay"]),
        ("sales_eu_poll", ["*/5 * * * *", "0 * * * *"]),
        ("sales_eu_prune", [" * * *", "Europe/Paris"]),
        ("plain_retrain", ["plain_decay"]),
        ("plain_forecast", ["NullTimetable"]),
    ],
)
def test_schedules_follow_the_file(parsed, dag, parts):
    assert all(part in parsed["dags"][dag]["schedule"] for part in parts)
