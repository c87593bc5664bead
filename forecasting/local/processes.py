"""Server processes that end together, with all that they started."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from forecasting.errors import ForecastingError

_START_SECONDS = 300
_STOP_SECONDS = 5


class Processes:
    """Each writes to `<name>.log` in the folder `logs`."""

    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*self._running)

    def start(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], folder: Path | None = None
    ) -> int:
        """Returns its process id.

        It has a session of its own, so that Ctrl-C reaches only us and the order of stopping is ours.
        """
        with (self.logs / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(
                command,
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self._running[name].pid

    def _stopped(self, name: str, status: int) -> ForecastingError:
        return ForecastingError(f"The {name} process stopped with status {status}. See {self.logs / name}.log.")

    def finish(self, name: str) -> None:
        """Wait for a process that has one job to do."""
        if status := self._running[name].wait():
            raise self._stopped(name, status)
        del self._running[name]

    def check(self) -> None:
        """Raise if a server has stopped."""
        for name, process in self._running.items():
            if (status := process.poll()) is not None:
                raise self._stopped(name, status)

    def wait_for(self, what: str, ready: Callable[[], object], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ForecastingError(f"Waited {seconds:.0f} s in vain for {what}. See the logs in {self.logs}.")
            time.sleep(0.5)

    def stop(self, *names: str, seconds: float = _STOP_SECONDS) -> None:
        """End the processes and their descendants, by force after `seconds`.

        Airflow's tasks leave their parent's process group, and a dead server's children keep it, so both are searched.
        """
        leaders = [self._running.pop(name) for name in names]
        family = _family({leader.pid for leader in leaders})
        if seconds:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
            _wait_for_end(family, seconds)
        family |= _family({leader.pid for leader in leaders})
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        _wait_for_end(family, _STOP_SECONDS)
        for leader in leaders:
            leader.wait()


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_for_end(family: set[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.1)


def _family(sessions: set[int]) -> set[psutil.Process]:
    """The members of the sessions, and their descendants."""
    family: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.NoSuchProcess):
            if os.getsid(pid) in sessions:
                member = psutil.Process(pid)
                family |= {member, *member.children(recursive=True)}
    return family
