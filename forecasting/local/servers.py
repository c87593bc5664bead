"""Start the local servers, and end them again."""

import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock, Timeout

from forecasting import settings
from forecasting.errors import ForecastingError, UsageError
from forecasting.local.client import AirflowClient, answers
from forecasting.local.configuration import (
    GPU_POOL,
    HOST,
    USER,
    Secrets,
    configure_airflow,
    configure_mlflow,
    servers_folder,
)
from forecasting.local.processes import Processes
from forecasting.services.credentials import public_address
from forecasting.services.mlflow.embedded import prepare_home

Component = Literal["api-server", "dag-processor", "scheduler", "mlflow"]

_MODULE = (sys.executable, "-m")
_AIRFLOW = {
    "api-server": (*_MODULE, "airflow", "api-server"),
    "dag-processor": (*_MODULE, "airflow", "dag-processor"),
    "scheduler": (*_MODULE, "forecasting.scheduling.preloaded", "scheduler", "--skip-serve-logs"),
}


@dataclass(frozen=True)
class Servers:
    airflow: AirflowClient
    """Logged in; its `url` is that of the UI too."""
    mlflow_url: str
    user: str
    password: str = field(repr=False)
    processes: Processes


def _free_port(port: int, flag: str) -> int:
    """`port` if it is free, or for 0 one that is."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError):
        raise ForecastingError(
            f"Port {port} is taken or not allowed. Stop what listens there, or choose another with {flag}."
        ) from None


def _remote_mlflow_url() -> str:
    """A managed server's address, such as arn:…, is none for a browser."""
    uri = settings.tracking_uri()
    return public_address(uri) if uri.startswith("http") else settings.mlflow_url()


def _migrate(processes: Processes, environment: dict[str, str]) -> None:
    """Create or upgrade Airflow's database, once per release of Airflow."""
    home = Path(environment["AIRFLOW_HOME"])
    done = home / f"migrated-{version('apache-airflow-core')}"
    if not (done.exists() and (home / "airflow.db").exists()):
        processes.start("migration", (*_MODULE, "airflow", "db", "migrate"), environment)
        processes.finish("migration")
        done.touch()


def _start_mlflow(processes: Processes, port: int, keys: Secrets) -> None:
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--app-name", "basic-auth"]
    options += ["--no-serve-artifacts", "--default-artifact-root", (settings.home() / "artifacts").as_uri()]
    # Its start-up hook serves only the assistant, and would call on the machine's Docker engine.
    options += ["--uvicorn-opts", "--lifespan off"]
    processes.start("mlflow", (*_MODULE, "mlflow", "server", *options), configure_mlflow(keys))


@contextmanager
def running(
    pipelines: Path, port: int = 0, mlflow_port: int = 0, components: Collection[Component] = get_args(Component)
) -> Iterator[Servers]:
    """The API server and the other `components`, answering on loopback. Port 0 is any free one.

    Where MLFLOW_TRACKING_URI names a server, that one is used and none is started.
    """
    remote = not settings.tracks_in_database()
    with_mlflow = "mlflow" in components and not remote
    if port and port == mlflow_port and with_mlflow:
        raise UsageError("Airflow and MLflow need a port each. Change --port or --mlflow-port.")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(servers_folder() / "lock", blocking=False))
        except Timeout:
            raise ForecastingError(
                f"Servers already run on {settings.home()}. Stop them, or set another FORECASTING_HOME."
            ) from None
        port = _free_port(port, "--port")
        mlflow_port = _free_port(mlflow_port, "--mlflow-port") if with_mlflow else mlflow_port
        url = f"http://{HOST}:{port}"
        mlflow_url = _remote_mlflow_url() if remote else f"http://{HOST}:{mlflow_port}"
        keys = Secrets.kept()
        environment = configure_airflow(pipelines, port, mlflow_url, keys)

        processes = stack.enter_context(Processes(servers_folder() / "logs"))
        # The first to open MLflow's database creates its tables; tasks wait for this lock meanwhile.
        with FileLock(settings.home() / "mlflow.lock"):
            if with_mlflow:
                prepare_home()
                _start_mlflow(processes, mlflow_port, keys)
            _migrate(processes, environment)
            for name, command in _AIRFLOW.items():
                if name == "api-server" or name in components:
                    processes.start(name, command, environment)
            if with_mlflow:
                processes.wait_for("MLflow", lambda: answers(f"{mlflow_url}/health"))
        processes.wait_for("Airflow", lambda: answers(f"{url}/api/v2/monitor/health"))

        airflow = AirflowClient(url, USER, keys.password)
        if all(pool["name"] != GPU_POOL for pool in airflow.get("pools")["pools"]):
            pool = {"name": GPU_POOL, "slots": 1, "description": "Training and prediction: one task at a time"}
            airflow.call("POST", "pools", pool)
        yield Servers(airflow, mlflow_url, USER, keys.password, processes)
