"""The services of docker-compose.yml as native processes.

Commands, settings, order and health checks are those that Compose itself resolves. Only places are translated:
each host name becomes loopback, each port a free one, and each service's files a folder of its own.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from forecasting.local.client import AirflowClient
from forecasting.local.processes import Processes
from tests.postgres import postgres_binaries, running_postgres
from tests.seaweed import free_ports

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools/bin"
STAND_INS = ROOT / "tests/stack/bin"
PORTS = ("6379", "8333", "8334", "5000", "8080")
ENTRY_POINTS = {"seaweedfs-server": "weed", "seaweedfs": "socat"}


def compose(env_file, *arguments):
    """Compose's own reading of the file, which needs no Docker engine."""
    if not (TOOLS / "docker-compose").exists():
        pytest.skip("docker-compose is not installed; `make test-stack` installs it")
    command = [TOOLS / "docker-compose", "--env-file", env_file, "config", *arguments]
    return subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)


def configure(folder, *flags, **settings):
    """The services that a user gets from infra/configure.py, with `settings` put in the .env beforehand."""
    (path := folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    subprocess.run(
        [sys.executable, ROOT / "infra/configure.py", folder / "pipelines", "--output", path, *flags], check=True
    )
    resolved = compose(path, "--format", "json")
    assert (resolved.returncode, resolved.stderr) == (0, "")
    return json.loads(resolved.stdout)["services"]


class Stack:
    def __init__(self, services, folder, processes, postgres):
        self.services, self.folder, self.processes, self.postgres = services, folder, processes, urlsplit(postgres)
        self.process_ids = {}
        inner = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        inner.append("s3.port.grpc")
        free = [str(port) for port in free_ports(len(PORTS) + len(inner))]
        self.ports = dict(zip(PORTS, free, strict=False))
        self.seaweed_flags = [f"-{name}={port}" for name, port in zip(inner, free[len(PORTS) :], strict=True)]

    def data_volume(self, name):
        volumes = self.services[name].get("volumes", ())
        return next((volume["source"] for volume in volumes if volume["target"] == "/data"), "")

    def translate(self, name, text):
        places = {
            "/opt/forecasting": str(ROOT),
            "/opt/pipelines": str(self.folder / "pipelines"),
            "/var/lib/forecasting": str(self.folder / name),
            "/data": str(self.folder / "volumes" / self.data_volume(name)),
            "0.0.0.0": "127.0.0.1",
            "$$": "$",
            "5432": str(self.postgres.port),
        } | self.ports
        words = "|".join(rf"\b{key}\b" if key.isdecimal() else re.escape(key) for key in places)
        pattern = rf"(?P<login>forecasting:\w+@postgres:5432)|(?P<host>\b(?:{'|'.join(self.services)})(?=:\d))|{words}"
        named = {"login": self.postgres.netloc, "host": "127.0.0.1"}
        return re.sub(pattern, lambda match: named.get(match.lastgroup) or places[match[0]], text)

    def environment(self, name):
        """As in a container, nothing is inherited."""
        home = self.folder / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        path = [Path(sys.executable).parent, TOOLS, postgres_binaries(), os.environ["PATH"], STAND_INS]
        machine = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(home), "TMPDIR": str(home / "tmp")}
        machine |= {"OMP_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"}
        settings = self.services[name].get("environment", {})
        return machine | {key: self.translate(name, value) for key, value in settings.items()}

    def start(self, name):
        service, environment = self.services[name], self.environment(name)
        command = [self.translate(name, word) for word in service["command"]]
        if name in ENTRY_POINTS:
            command.insert(0, ENTRY_POINTS[name])
        if name == "seaweedfs-server":
            command += self.seaweed_flags
        Path(self.translate(name, "/data")).mkdir(parents=True, exist_ok=True)
        folder = Path(self.translate(name, service.get("working_dir", "/var/lib/forecasting")))
        folder.mkdir(exist_ok=True)
        self.process_ids[name] = self.processes.start(name, command, environment, folder)

    def listening(self, name):
        """The addresses on which a service's processes listen, by TCP or UDP."""
        leader, addresses = psutil.Process(self.process_ids[name]), set()
        for process in (leader, *leader.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                addresses |= {tuple(each.laddr) for each in process.net_connections() if each.laddr and not each.raddr}
        return addresses

    def execute(self, name, *command):
        """As `docker compose exec` does."""
        words = [self.translate(name, word) for word in command]
        return subprocess.run(words, env=self.environment(name), cwd=self.folder / name, capture_output=True, text=True)

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port]}"

    def admin(self):
        return AirflowClient(self.url("8080"), "admin", self.environment("initialize")["AIRFLOW_PASSWORD"])

    def healthy(self, name):
        kind, *words = (self.translate(name, word) for word in self.services[name]["healthcheck"]["test"])
        check = subprocess.run(words, shell=kind == "CMD-SHELL", env=self.environment(name), capture_output=True)
        return check.returncode == 0

    def start_all(self):
        """Each service waits for those that it depends on. PostgreSQL runs already, as the other tests start it."""
        order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in self.services.items()})
        ready = set()
        for name in order.static_order():
            for needed in self.services[name].get("depends_on", {}).keys() - ready:
                if "healthcheck" in self.services[needed]:
                    self.processes.wait_for(needed, partial(self.healthy, needed))
                else:
                    self.processes.finish(needed)
                ready.add(needed)
            if name != "postgres":
                self.start(name)


@contextmanager
def running_stack(folder, **settings):
    """The whole stack with the profile `gpu`. Its worker computes on the CPU where there is no GPU."""
    services = configure(folder, "--gpu", **settings)
    with running_postgres(postgres_binaries()) as postgres, Processes(folder / "logs") as processes:
        stack = Stack(services, folder, processes, postgres)
        stack.start_all()
        yield stack
