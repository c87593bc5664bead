"""Where the services' S3 requests would go. The clients are built from Compose's settings, and send nothing."""

import json
import os

import boto3
import pytest

from forecasting.services.sources.s3 import source_client
from forecasting.services.store import open_store
from tests.stack.native import ROOT, configure

KMS_KEY = "arn:aws:kms:eu-west-1:111122223333:key/1234"


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Take on the environment of a service, for a .env with these settings."""

    def enter(service, **settings):
        environment = configure(tmp_path, **settings)[service]["environment"]
        environment = {name: value.replace("/opt/forecasting", str(ROOT)) for name, value in environment.items()}
        monkeypatch.setattr(os, "environ", environment | {"AWS_EC2_METADATA_DISABLED": "true", "HOME": str(tmp_path)})
        return os.environ

    return enter


def server_and_key(client):
    credentials = client._get_credentials()
    return client.meta.endpoint_url, credentials and credentials.access_key


def test_a_source_on_amazon_gets_neither_the_address_nor_the_keys_of_seaweedfs(enter):
    environment = enter("cpu-worker", SEAWEED_ACCESS_KEY="seaweed")
    assert server_and_key(source_client("raw", None)) == ("https://s3.amazonaws.com", None)

    environment |= {"AWS_ACCESS_KEY_ID": "amazon", "AWS_SECRET_ACCESS_KEY": "secret"}  # As from .env.pipelines.
    for bucket in ("raw", "forecast", "forecasting-raw"):
        assert server_and_key(source_client(bucket, None)) == ("https://s3.amazonaws.com", "amazon")
    for client in (open_store().client, source_client("forecasting", None)):
        assert server_and_key(client) == ("http://seaweedfs:8333", "seaweed")


@pytest.mark.parametrize(("endpoint", "checksums"), [("", "when_supported"), ("https://s3.test", "when_required")])
def test_mlflow_sends_amazon_the_checksums_that_object_lock_needs(enter, endpoint, checksums):
    environment = enter("mlflow", STORE_ENDPOINT_URL=endpoint)
    assert boto3.Session().client("s3").meta.config.request_checksum_calculation == checksums
    assert environment["MLFLOW_S3_UPLOAD_EXTRA_ARGS"] == ""


def test_one_setting_names_the_kms_key_for_the_store_and_the_models(enter):
    assert enter("cpu-worker", STORE_KMS_KEY=KMS_KEY)["FORECASTING_STORE_KMS_KEY"] == KMS_KEY
    arguments = json.loads(enter("mlflow", STORE_KMS_KEY=KMS_KEY)["MLFLOW_S3_UPLOAD_EXTRA_ARGS"])
    assert arguments == {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": KMS_KEY}
