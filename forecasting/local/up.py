"""`forecasting up`: serve a folder's pipelines until interrupted."""

import logging
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from forecasting import settings
from forecasting.errors import UsageError
from forecasting.local.servers import running
from forecasting.pipeline import Pipeline
from forecasting.scheduling.pipeline_folder import read_pipelines
from forecasting.services.mlflow.registry import Registry

logger = logging.getLogger(__name__)

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def stopping_once() -> Iterator[None]:
    """The first signal to stop is a KeyboardInterrupt. Later ones are ignored, so that the clean-up finishes."""

    def interrupt(*_: object) -> None:
        for stop in _STOPS:
            signal.signal(stop, signal.SIG_IGN)
        raise KeyboardInterrupt

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    before = {stop: signal.signal(stop, interrupt) for stop in _STOPS if stop != signal.SIGHUP or not under_nohup}
    try:
        yield
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)


def _mlflow_page(url: str, pipelines: Sequence[Pipeline]) -> str:
    """The first pipeline's runs, since MLflow's home leads to an empty view. Another's server is not asked."""
    if not (pipelines and settings.tracks_in_database()):
        return url
    return settings.mlflow_link(url, Registry(pipelines[0].name).runs_page())


def serve(folder: Path, port: int, mlflow_port: int) -> None:
    """Run Airflow and MLflow, print their addresses and the login, and leave nothing running at the end."""
    folder = folder.expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Name the one with the pipeline files: forecasting up FOLDER.")
    pipelines, faults = read_pipelines(folder)
    for fault in faults:
        logger.warning("%s", fault)
    if not pipelines and not faults:
        logger.warning("%s holds no pipeline file yet. Write one there with `forecasting init DATA`.", folder)
    logger.info("Starting Airflow and MLflow")
    with stopping_once(), suppress(KeyboardInterrupt), running(folder, port, mlflow_port) as servers:
        dags = [f"{pipeline.name}_{kind}" for pipeline in pipelines[:1] for kind in ("retrain", "forecast")]
        servers.processes.wait_for("the DAGs", lambda: servers.airflow.knows(*dags))
        sys.stdout.write(
            f"Airflow    {servers.airflow.url}\n"
            f"Forecasts  {servers.airflow.url}/forecasting/\n"
            f"MLflow     {_mlflow_page(servers.mlflow_url, pipelines)}\n"
            f"User       {servers.user}\n"
            f"Password   {servers.password}\n"
            f"Pipelines  {folder}\n"
            f"Store      {settings.store_address()}\n"
            f"Logs       {servers.processes.logs}\n"
            "Press Ctrl-C to stop.\n"
        )
        sys.stdout.flush()
        while True:
            servers.processes.check()
            time.sleep(1)
