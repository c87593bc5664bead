"""A real PostgreSQL on loopback, for as long as a test needs it."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg2
import pytest

from tests.seaweed import free_ports


def postgres_binaries():
    """The folder that holds initdb, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


@contextmanager
def running_postgres(binaries):
    """Yields the URL of a new server's database `postgres`, with a password."""
    # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        password, port = f"pw{secrets.token_hex(8)}", free_ports(1)[0]
        (Path(folder) / "password").write_text(password)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            for path in (folder, Path(folder) / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        setup = "-D data -U tester --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run([binaries / "initdb", *setup.split()], check=True, **options)
        server = subprocess.Popen(
            [binaries / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"],
            **options,
        )
        url = f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
        try:
            for attempts_left in reversed(range(300)):
                try:
                    psycopg2.connect(url).close()
                    break
                except psycopg2.OperationalError:
                    if not attempts_left or server.poll() is not None:
                        raise
                    time.sleep(0.1)
            yield url
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()


@pytest.fixture(scope="session")
def postgres():
    if not (binaries := postgres_binaries()):
        pytest.skip("PostgreSQL is not installed")
    with running_postgres(binaries) as url:
        yield url
