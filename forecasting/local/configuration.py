"""The secrets and settings of the local servers. All of their state lies in the home."""

import base64
import json
import os
import secrets
from pathlib import Path
from typing import Self

from forecasting import settings
from forecasting.records import Stored

USER = "admin"
HOST = "127.0.0.1"
GPU_POOL = "gpu"

_SAFE_PATH = {"PYTHONSAFEPATH": "1"}
"""Keeps the working folder off the path, where a user's mlflow.py or airflow/ would hide the library."""

_TUNING = {
    "AIRFLOW__CORE__PARALLELISM": "4",
    "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "30",
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "15",
    "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "120",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "30",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",  # docker-compose.yml has the reason for these two.
    "AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS": "150",
    "AIRFLOW__API__INSTANCE_NAME": "Forecasting",
}
"""The environment may change these, but no other of Airflow's settings: they may be meant for another Airflow."""


def servers_folder() -> Path:
    """Private to the user, since it holds keys, connections and logs."""
    folder = settings.home() / "servers"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


class Secrets(Stored):
    password: str
    signing_key: str
    fernet_key: str

    @classmethod
    def kept(cls) -> Self:
        """Those in the home, which are generated on first use."""
        path = servers_folder() / "secrets.json"
        if not path.exists():
            fresh = cls(
                password=secrets.token_hex(12),
                signing_key=secrets.token_hex(64),
                fernet_key=base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            )
            _write_private(path, fresh.model_dump_json(indent=1))
        return cls.model_validate_json(path.read_bytes())


def shipped(folder: str) -> Path:
    """`dags` or `plugins`: inside the package when it was installed from a wheel, else in the checkout."""
    package = Path(__file__).parents[1]
    installed = package / "_airflow" / folder
    return installed if installed.is_dir() else package.parent / folder


def configure_airflow(pipelines: Path, port: int, mlflow_url: str, keys: Secrets) -> dict[str, str]:
    """Write the file of logins, and return the environment of Airflow's processes."""
    home, url = servers_folder() / "airflow", f"http://{HOST}:{port}"
    home.mkdir(exist_ok=True)
    _write_private(home / "passwords.json", json.dumps({USER: keys.password}))
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in _TUNING or not name.startswith(("AIRFLOW__", "AIRFLOW_CONFIG"))
    }
    fixed = {
        "FORECASTING_HOME": str(settings.home()),
        "FORECASTING_PIPELINES": str(pipelines),
        "FORECASTING_MLFLOW_URL": mlflow_url,
        "FORECASTING_GPU_POOL": GPU_POOL,
        "no_proxy": f"{HOST},{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(shipped("dags")),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(shipped("plugins")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS": "false",
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        "AIRFLOW__CORE__FERNET_KEY": keys.fernet_key,
        "AIRFLOW__API__HOST": HOST,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__API__SECRET_KEY": keys.signing_key,
        "AIRFLOW__API__ENABLE_SWAGGER_UI": "false",  # It loads its scripts from another site.
        "AIRFLOW__API_AUTH__JWT_SECRET": keys.signing_key,
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
    }
    return _TUNING | inherited | _SAFE_PATH | fixed


def configure_mlflow(keys: Secrets) -> dict[str, str]:
    """Write the settings of MLflow's login, and return the environment of its server."""
    path, users = servers_folder() / "mlflow_login.ini", str(servers_folder() / "mlflow_users.db")
    path.write_text(
        "[mlflow]\n"
        "default_permission = READ\n"
        f"database_uri = sqlite:///{users.replace('%', '%%')}\n"
        "auth_cache_ttl_seconds = 60\n"
    )
    return {
        **os.environ,
        **_SAFE_PATH,
        "MLFLOW_BACKEND_STORE_URI": settings.tracking_uri(),
        "MLFLOW_AUTH_CONFIG_PATH": str(path),
        "MLFLOW_AUTH_ADMIN_USERNAME": USER,
        "MLFLOW_AUTH_ADMIN_PASSWORD": keys.password,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": keys.signing_key,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
