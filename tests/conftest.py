import os
import shutil
import uuid
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.seaweed import WEED, running_seaweed

pytest_plugins = ["tests.postgres"]

# No test may reach a real account: dummy keys, and an endpoint on loopback.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
    os.environ.pop(name, None)
for name in [name for name in os.environ if name.startswith("FORECASTING_STORE_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own embedded state."""
    for name in ("FORECASTING_STORE", "FORECASTING_PIPELINES", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("FORECASTING_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that are not ours to distribute, in a folder beside the checkout."""
    folder = Path(os.environ.get("FORECASTING_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; FORECASTING_TEST_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    """SeaweedFS where it is installed, else moto's server."""
    if WEED:
        with running_seaweed(tmp_path_factory.mktemp("seaweed")) as endpoint:
            yield endpoint
        return
    from moto.server import ThreadedMotoServer

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The name of an empty bucket on an S3 server, at which the AWS settings point."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    bucket = f"test-{uuid.uuid4().hex[:12]}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    return bucket


@pytest.fixture
def memory(monkeypatch):
    """A store for `races.race`, under which the pools of threads work one item after another."""
    from tests.races import MemoryStore

    pool = SimpleNamespace(map=map)
    monkeypatch.setattr("forecasting.state.pulls.ThreadPoolExecutor", lambda _: nullcontext(pool))
    return MemoryStore()


@pytest.fixture(scope="session")
def empty_registry(tmp_path_factory):
    """MLflow's tables, created once."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("registry") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}", f"sqlite:///{path}").search_registered_models()
    return path


@pytest.fixture
def shop(tmp_path, home, empty_registry):
    from tests.shop import Shop, sales

    home.mkdir(exist_ok=True)
    shutil.copy(empty_registry, home / "mlflow.db")
    return Shop(tmp_path).deliver(sales()).configure()
