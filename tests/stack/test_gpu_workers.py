"""How the compose file's workers share GPUs and order their tasks. These need no running Airflow."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from forecasting.local.processes import Processes
from forecasting.scheduling.priorities import BACKGROUND_WEIGHT, URGENT_WEIGHT
from tests.stack.native import STAND_INS, Stack, configure

SEND_THEN_RECEIVE = """
import json, sys, uuid
from airflow.executors.workloads import BundleInfo, ExecuteTask
from airflow.providers.celery.executors.celery_executor_utils import app, send_workload_to_executor

tasks = json.loads(sys.argv[1])
for name, weight in tasks.items():
    instance = dict(id=uuid.uuid4(), dag_version_id=uuid.uuid4(), task_id=name, dag_id="sales", run_id="1")
    instance |= dict(try_number=1, pool_slots=1, queue="gpu", priority_weight=weight)
    workload = ExecuteTask(ti=instance, token="", dag_rel_path="", bundle_info=BundleInfo(name="dags"), log_path=None)
    *_, sent = send_workload_to_executor((name, workload, "gpu", None))
    assert hasattr(sent, "task_id"), sent.traceback
with app.connection() as broker, broker.SimpleQueue(app.amqp.queues["gpu"]) as queue:
    print(json.dumps([json.loads(queue.get(timeout=10).payload[0][0])["ti"]["task_id"] for _ in tasks]))
"""


@pytest.fixture
def stack(tmp_path):
    """With no service started."""
    with Processes(tmp_path / "logs") as processes:
        yield Stack(configure(tmp_path, "--gpu"), tmp_path, processes, "postgresql://127.0.0.1:9")


def test_each_scaled_worker_gets_a_gpu_of_its_own_and_frees_it_when_it_dies(stack):
    service = stack.services["gpu-worker"]
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["count"] == -1  # All, as Compose writes it.
    claim = [stack.translate("gpu-worker", word) for word in service["command"][: service["command"].index("python")]]
    assert any(claim[-1].startswith(stack.translate("gpu-worker", volume["target"])) for volume in service["volumes"])

    with ExitStack() as workers:

        def start():
            """A worker that says which GPU it sees, and runs until its input is closed."""
            command = [*claim, "sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES" >&2; exec cat']
            environment = {"PATH": f"{STAND_INS}{os.pathsep}{os.environ['PATH']}"}
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=environment)
            return worker, workers.enter_context(worker).stderr.readline().decode().strip()

        (first, one), (_, other), (extra, refusal) = start(), start(), start()
        assert (one, other) == ("GPU-first", "GPU-second")
        assert extra.wait() == 1 and "Every GPU already has a worker" in refusal
        first.kill()
        first.wait()
        assert start()[1] == "GPU-first"


def test_the_broker_serves_a_forecast_before_the_backtests_that_came_earlier(stack):
    stack.start("redis")
    stack.processes.wait_for("redis", lambda: stack.healthy("redis"))
    tasks = {"ets": BACKGROUND_WEIGHT, "lstm": BACKGROUND_WEIGHT, "choose_model": URGENT_WEIGHT}
    command = [sys.executable, "-c", SEND_THEN_RECEIVE, json.dumps(tasks)]
    without_postgres = {"AIRFLOW__CELERY__RESULT_BACKEND": "cache+memory://"}
    printed = subprocess.check_output(command, env=stack.environment("scheduler") | without_postgres, text=True)
    assert json.loads(printed.splitlines()[-1]) == ["choose_model", "ets", "lstm"]
