"""What `up` refuses, and how it ends processes. tests/dags has it running."""

import os
import socket
import sys

import psutil
import pytest
from filelock import FileLock

from forecasting.errors import ForecastingError
from forecasting.local.configuration import Secrets, configure_airflow, servers_folder
from forecasting.local.processes import Processes
from tests.cli import run_cli
from tests.dags.runs import eventually
from tests.seaweed import free_ports

STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    getattr(os, sys.argv[1])()
    print(os.getpid(), flush=True)
    time.sleep(600)
time.sleep(float(sys.argv[2]))
"""


def test_a_missing_folder_is_bad_usage(tmp_path):
    result = run_cli("up", tmp_path / "absent")
    assert result.status == 2
    assert "absent" in result.err


@pytest.mark.parametrize(("taken", "other"), [("--port", "--mlflow-port"), ("--mlflow-port", "--port")])
def test_a_taken_port_is_named_with_its_flag(tmp_path, taken, other):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        result = run_cli("up", tmp_path, taken, port, other, *free_ports(1))
    assert result.status == 1
    assert f"Port {port} is taken" in result.err
    assert f"with {taken}." in result.err


def test_two_sets_of_servers_do_not_share_a_home(tmp_path):
    with FileLock(servers_folder() / "lock"):
        result = run_cli("up", tmp_path)
    assert result.status == 1
    assert "already run" in result.err


def test_secrets_last_and_differ_from_home_to_home(tmp_path, monkeypatch):
    first = Secrets.kept()
    assert Secrets.kept() == first
    monkeypatch.setenv("FORECASTING_HOME", str(tmp_path / "other"))
    assert Secrets.kept().password != first.password


def test_the_settings_of_another_airflow_are_not_taken_over(tmp_path, monkeypatch):
    foreign = ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS", "AIRFLOW_CONFIG")
    for name in (*foreign, "AIRFLOW_HOME", "AIRFLOW__API__HOST", "AIRFLOW_CONN_SHOP", "AIRFLOW__CORE__PARALLELISM"):
        monkeypatch.setenv(name, "theirs")
    environment = configure_airflow(tmp_path, 8080, "", Secrets.kept())
    kept = {name for name, value in environment.items() if value == "theirs"}
    assert kept == {"AIRFLOW_CONN_SHOP", "AIRFLOW__CORE__PARALLELISM"}


def test_a_server_that_stops_is_reported_with_its_log(tmp_path):
    with Processes(tmp_path) as processes, pytest.raises(ForecastingError, match=r"status 7\. See .*web\.log"):
        processes.start("web", [sys.executable, "-c", "raise SystemExit(7)"], os.environ)
        processes.wait_for("an answer", lambda: False)


@pytest.mark.parametrize(("leaves", "parent_lives"), [("setsid", 600), ("setpgrp", 0)])
def test_descendants_end_even_if_they_ignore_the_request_or_lose_their_parent(tmp_path, leaves, parent_lives):
    with Processes(tmp_path) as processes:
        processes.start("server", [sys.executable, "-c", STUBBORN, leaves, str(parent_lives)], os.environ)
        child = psutil.Process(int(eventually((tmp_path / "server.log").read_text, pause=0.05)))
        processes.stop("server", seconds=0.2)
    assert eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, seconds=30, pause=0.05)
