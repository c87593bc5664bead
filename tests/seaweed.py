"""A real S3 server on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

WEED = shutil.which("weed", path=f"{Path(__file__).parents[1] / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
races_on_s3 = pytest.mark.skipif(not WEED, reason="moto lets two racing writers win; .ci/run installs SeaweedFS")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running_seaweed(folder):
    """SeaweedFS with the keys of the environment; yields its S3 endpoint."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [WEED, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-volume.max=2000",
        "-master.volumeSizeLimitMB=64",
    ]
    # A new server waits 15 s before it grows a bucket's second volume.
    environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [*command, *(f"-{n}={p}" for n, p in ports.items())], stdout=log, stderr=log, cwd=folder, env=environment
        )
    try:
        client = boto3.Session().client("s3", endpoint_url=endpoint, config=Config(retries={"max_attempts": 0}))
        for _ in range(300):
            try:
                client.create_bucket(Bucket=f"ready-{time.time_ns()}")
                client.put_object(Bucket=client.list_buckets()["Buckets"][0]["Name"], Key="ready", Body=b"ready")
                break
            except (BotoCoreError, ClientError):
                assert server.poll() is None, (folder / "log").read_text()[-2000:]
                time.sleep(0.3)
        yield endpoint
    finally:
        server.kill()
        server.wait()
