"""Checks on the compose file and the Dockerfile that need no Docker engine."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stack.native import ROOT, compose, configure

DOCKERFILE = [
    shlex.split(line, comments=True)
    for line in (ROOT / "infra/Dockerfile").read_text().replace("\\\n", " ").splitlines()
    if line and not line.startswith("#")
]


def arguments_of(instruction):
    return [words[1:] for words in DOCKERFILE if words[0] == instruction]


def queues(service):
    return service["command"][service["command"].index("--queues") + 1]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return configure(tmp_path_factory.mktemp("compose"), "--gpu")


def test_there_is_no_default_password(tmp_path):
    configure(tmp_path)
    lines = (tmp_path / ".env").read_text().splitlines()
    for missing in lines:
        (tmp_path / "partial").write_text("\n".join(line for line in lines if line != missing))
        refused = compose(tmp_path / "partial", "--quiet")
        assert refused.returncode, missing.partition("=")[0]
        assert "infra/configure.py" in refused.stderr


def test_secrets_are_private_new_for_each_site_and_never_replaced(tmp_path):
    def written(name):
        command = [sys.executable, ROOT / "infra/configure.py", tmp_path, "--output", tmp_path / name]
        subprocess.run(command, check=True)
        return set((tmp_path / name).read_text().splitlines())

    assert written("one") == written("one")
    assert written("one") & written("other") == {f"PIPELINES_FOLDER='{tmp_path}'"}
    assert (tmp_path / "one").stat().st_mode & 0o777 == 0o600


def test_the_gpu_queue_is_served_with_and_without_the_profile(services, tmp_path):
    assert (queues(services["cpu-worker"]), queues(services["gpu-worker"])) == ("default", "gpu")
    plain = configure(tmp_path)
    assert "gpu-worker" not in plain
    assert queues(plain["cpu-worker"]) == "default,gpu"


def test_real_aws_needs_only_settings(tmp_path):
    blank = dict.fromkeys(("STORE_ENDPOINT_URL", "STORE_ACCESS_KEY_ID", "STORE_SECRET_ACCESS_KEY"), "")
    services = configure(tmp_path, **blank, STORE="s3://ours/live", STORE_ARTIFACTS="s3://ours/live/mlflow")
    for name, prefix in (("cpu-worker", "FORECASTING_STORE"), ("mlflow", "AWS")):
        environment = services[name]["environment"]
        assert environment[f"{prefix}_ENDPOINT_URL"] == environment[f"{prefix}_ACCESS_KEY_ID"] == ""
    assert services["cpu-worker"]["environment"]["FORECASTING_STORE"] == "s3://ours/live"
    assert services["mlflow"]["environment"]["MLFLOW_ARTIFACTS_DESTINATION"] == "s3://ours/live/mlflow"


def test_the_addresses_for_a_browser_follow_the_ports_or_the_proxys_domains(tmp_path):
    def addresses(**settings):
        services = configure(tmp_path, AIRFLOW_PORT=81, MLFLOW_PORT=82, **settings)
        worker, api, mlflow = (services[name]["environment"] for name in ("cpu-worker", "api-server", "mlflow"))
        assert mlflow["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"] == worker["FORECASTING_MLFLOW_URL"]
        return worker["AIRFLOW__API__BASE_URL"], worker["FORECASTING_MLFLOW_URL"], api["FORWARDED_ALLOW_IPS"]

    assert addresses() == ("http://127.0.0.1:81", "http://127.0.0.1:82", "")
    assert addresses(AIRFLOW_DOMAIN="a.test", MLFLOW_DOMAIN="m.test:83") == ("https://a.test", "https://m.test:83", "*")


@pytest.mark.parametrize("domain", ["https://ml.test", "ml.test/mlflow", "ML.test", "ml.test:443"])
def test_a_domain_that_no_browser_would_send_stops_the_start(tmp_path, domain):
    environment = configure(tmp_path, MLFLOW_DOMAIN=domain)["initialize"]["environment"]
    addresses = {name: environment[name] for name in ("AIRFLOW__API__BASE_URL", "FORECASTING_MLFLOW_URL")}
    start = subprocess.run(
        [sys.executable, ROOT / "infra/initialize.py"], env=addresses, capture_output=True, text=True
    )
    assert start.returncode == 1
    assert f"MLFLOW_DOMAIN in .env is '{domain}'" in start.stderr


def test_the_workers_keep_downloaded_models_on_a_volume(services):
    for name in ("cpu-worker", "gpu-worker"):
        volumes = {volume["target"]: volume["type"] for volume in services[name]["volumes"]}
        assert volumes[services[name]["environment"]["HF_HOME"]] == "volume"


def test_the_images_user_owns_the_folders_of_its_volumes(services):
    ours = [service for service in services.values() if service["image"].startswith("forecasting:")]
    folders = {volume["target"] for service in ours for volume in service["volumes"] if volume["type"] == "volume"}
    (install,) = (words[words.index("install") :] for words in arguments_of("RUN") if "useradd" in words)
    assert folders <= set(install)


def test_ports_are_published_on_loopback_alone(services):
    assert {port.get("host_ip") for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_images_are_pinned_and_lasting_services_have_a_health_check(services):
    for name, service in services.items():
        assert re.search(r":\d+\.\d+", service["image"]), name
        assert ("healthcheck" in service) == (service["restart"] != "no"), name


def test_every_path_in_the_compose_file_exists(services):
    build = services["initialize"]["build"]
    paths = [Path(build["context"], build["dockerfile"])]
    paths += [Path(v["source"]) for s in services.values() for v in s.get("volumes", ()) if v["type"] == "bind"]
    in_image = set(re.findall(r"/opt/forecasting/([\w./-]+)", json.dumps(services)))
    assert {path.partition("/")[0] for path in in_image} <= {words[-1] for words in arguments_of("COPY")}
    assert [path for path in [*paths, *(ROOT / path for path in in_image)] if not path.exists()] == []


def test_the_image_copies_what_exists_and_is_let_in():
    sources = {source for words in arguments_of("COPY") for source in words[:-1]}
    assert all((ROOT / source).exists() for source in sources)
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == sources


def test_the_image_is_pinned_built_from_the_lock_file_and_not_run_as_root():
    assert {words[0] for words in DOCKERFILE} <= {"FROM", "ENV", "WORKDIR", "RUN", "COPY", "USER"}
    assert DOCKERFILE[0][0] == "FROM"
    assert re.search(r":\d+\.\d+\.\d+", DOCKERFILE[0][1])
    syncs = [words for words in arguments_of("RUN") if words[:2] == ["uv", "sync"]]
    assert syncs
    assert all("--locked" in words for words in syncs)
    assert int(arguments_of("USER")[-1][0]) > 0
