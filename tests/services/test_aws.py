"""What sets Amazon apart: locks, keys, roles and refusals. A relay adds the rules that local servers lack."""

import json
import random
import socket
import threading
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import urlencode

import boto3
import pytest
from moto.server import ThreadedMotoServer
from werkzeug import Response
from werkzeug.serving import make_server, make_ssl_devcert

from forecasting.config.sections import Source
from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.services.sources import list_items
from forecasting.services.store import open_store, s3_transfers
from forecasting.services.store.bucket import s3_client
from forecasting.steps.prune import prune
from forecasting.steps.retention import Retention
from tests.relay import relay
from tests.steps.test_prune import content_of, pull, version

PART = 5 << 20
LARGE = random.Random(0).randbytes(PART + 7)
ROLE = "arn:aws:iam::123456789012:role/read-sales"
USER = "User: arn:aws:iam::123456789012:user/worker is not authorized to perform:"


@pytest.fixture(autouse=True)
def small_parts_and_one_attempt(monkeypatch):
    monkeypatch.setattr(s3_transfers, "PART_BYTES", PART)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")


@pytest.fixture(scope="module")
def moto():
    """It has STS and KMS beside S3."""
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = s3_client(endpoint_url=endpoint)
    client.create_bucket(Bucket="lake")
    client.put_object(Bucket="lake", Key="a.csv", Body=b"rows")
    yield endpoint
    server.stop()


@pytest.fixture
def aws(moto, monkeypatch):
    """The controls of a relay before moto, which lists the headers of each request in `.seen`."""
    with relay(moto) as control:
        control.seen = []
        control.refuses = lambda request: control.seen.append(request.headers)
        monkeypatch.setenv("AWS_ENDPOINT_URL", control.address)
        yield control


@pytest.fixture
def locked(s3, s3_endpoint, monkeypatch):
    """The store, in a bucket that retains every version and, like Amazon's, refuses bytes without a checksum."""
    client, bucket = s3_client(), f"{s3}-locked"
    client.create_bucket(Bucket=bucket, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    client.put_object_lock_configuration(
        Bucket=bucket, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    with relay(s3_endpoint) as control:
        control.refusal = (400, "InvalidRequest", "Content-MD5 OR x-amz-checksum- HTTP header is required")
        control.refuses = lambda request: (
            request.command == "PUT" and not any(map(request.headers.get, ("Content-MD5", "x-amz-copy-source")))
        )
        monkeypatch.setenv("AWS_ENDPOINT_URL", control.address)
        monkeypatch.setenv("FORECASTING_STORE", f"s3://{bucket}")
        yield open_store()


@pytest.mark.parametrize("content", [b"", b"small", LARGE], ids=len)
def test_a_locked_bucket_takes_every_kind_of_write(locked, content):
    locked.write("x/key", content)
    assert locked.copy("x/key", "x/copy", None)
    assert not locked.swap("x/copy", content, None)
    assert locked.swap("x/key", content + b"!", locked.tag("x/key"))
    locked.delete("x/key")
    assert [entry.key for entry in locked.entries("x")] == ["x/copy"]
    assert locked.swap("x/key", content, None)
    assert locked.read("x/key") == locked.read("x/copy") == content


def test_pruning_a_locked_bucket_hides_files_and_destroys_none(locked, tmp_path, monkeypatch):
    def versions():
        return {each["VersionId"] for each in locked.client.list_object_versions(Bucket=locked.bucket)["Versions"]}

    old, _ = pull(locked, tmp_path, 0, day=1), pull(locked, tmp_path, 1, day=2)
    retained, in_a_month = versions(), time.time() + 30 * 86_400
    with monkeypatch.context() as later:
        later.setattr("forecasting.steps.retention.time", SimpleNamespace(time=lambda: in_a_month))
        removed = {entry.key for entry in prune(locked, "sales", Retention.stated(timedelta(days=10)))}
    assert any(old in key for key in removed)
    assert not removed & {entry.key for entry in locked.entries("pipelines")}
    assert retained <= versions()
    assert content_of(locked, tmp_path, pull(locked, tmp_path, 0, day=3)) == version(0)


@pytest.mark.parametrize("content", [b"small", LARGE], ids=len)
def test_a_bucket_that_wants_its_kms_key_named_gets_it(aws, monkeypatch, content):
    key = boto3.Session().client("kms").create_key()["KeyMetadata"]["Arn"]
    aws.refusal = (403, "AccessDenied", f"{USER} s3:PutObject with an explicit deny in a resource-based policy")
    aws.refuses = lambda request: (
        request.command in ("PUT", "POST")
        and "uploadId=" not in request.path
        and request.headers["x-amz-server-side-encryption-aws-kms-key-id"] != key
    )
    with pytest.raises(ForecastingError, match="set FORECASTING_STORE_KMS_KEY"):
        open_store("s3://lake").write("key", content)

    monkeypatch.setenv("FORECASTING_STORE_KMS_KEY", key)
    (store := open_store(f"s3://lake/{len(content)}")).write("key", content)
    assert store.copy("key", "copy", None)
    stored = store.client.get_object(Bucket="lake", Key=f"{len(content)}/copy")
    assert (stored["SSEKMSKeyId"], stored["Body"].read() == content) == (key, True)


def lake(monkeypatch, folder, uri="s3://lake/a.csv", **extra):
    """The one item that is found through a connection with these extras."""
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "aws", "extra": extra}))
    (item,) = list_items(Source(uri=uri, connection="lake"), folder)
    return item


def signers(aws):
    """The key and the service of each request so far."""
    scopes = [headers["Authorization"].partition("Credential=")[2].split("/") for headers in aws.seen]
    return [(scope[0], scope[3]) for scope in scopes]


def test_a_role_is_assumed_with_the_connections_keys_and_renewed(aws, monkeypatch, tmp_path):
    from moto.sts.models import sts_backends

    monkeypatch.delenv("AWS_DEFAULT_REGION")  # The stack sets none for sources.
    query = urlencode({"role_arn": ROLE, "assume_role_kwargs": '{"ExternalId": "acme"}'})
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", f"aws://own:secret@/?{query}")
    (item,) = list_items(Source(uri="s3://lake/a.csv", connection="lake"), tmp_path)
    item.fetch(tmp_path / "file")
    first = sts_backends["123456789012"]["aws"].assumed_roles[-1]
    assert (first.role_arn, first.external_id) == (ROLE, "acme")
    assert signers(aws) == [("own", "sts"), (first.access_key_id, "s3"), (first.access_key_id, "s3")]

    nearly_expired = datetime.now(UTC) + timedelta(minutes=59)
    monkeypatch.setattr("botocore.credentials._local_now", lambda: nearly_expired)
    item.fetch.args[0]._get_credentials()._time_fetcher = lambda: nearly_expired
    item.fetch(tmp_path / "file")
    second = sts_backends["123456789012"]["aws"].assumed_roles[-1]
    assert signers(aws)[3:] == [("own", "sts"), (second.access_key_id, "s3")]
    assert second.access_key_id != first.access_key_id
    assert (tmp_path / "file").read_bytes() == b"rows"


def test_a_role_that_is_denied_is_named_and_nothing_is_read_without_it(aws, monkeypatch, tmp_path):
    aws.refuses = lambda request: not aws.seen.append(request.headers)
    aws.refusal = (403, "AccessDenied", f"{USER} sts:AssumeRole on resource: {ROLE}")
    with pytest.raises(ForecastingError, match=r"role_arn.*trust policy"):
        lake(monkeypatch, tmp_path, role_arn=ROLE)
    assert signers(aws) == [("dummy", "sts")]


def test_a_connection_may_name_a_profile_or_ask_unsigned(aws, monkeypatch, tmp_path):
    (tmp_path / "keys").write_text("[other]\naws_access_key_id = theirs\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    lake(monkeypatch, tmp_path, profile_name="other")
    assert signers(aws) == [("theirs", "s3")]
    lake(monkeypatch, tmp_path, "s3://lake/*.csv", config_kwargs={"signature_version": "unsigned"})
    assert "Authorization" not in aws.seen[-1]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"role_arn": ROLE, "assume_role_method": "assume_role_with_saml"}, "assume_role_with_saml, is not supported"),
        ({"role_arn": "reader"}, "role_arn.*Invalid length for parameter RoleArn"),
        ({"role_arn": ROLE, "assume_role_kwargs": "acme"}, "'assume_role_kwargs' must be a JSON object"),
        ({"config_kwargs": {"speed": 1}}, "config_kwargs.*speed"),
        ({"profile_name": "absent"}, r"profile \(absent\) could not be found"),
        ({"aws_access_key_id": "alone"}, "only one of its two keys"),
        ({"region_name": "eu west"}, "region_name 'eu west'"),
        ({"endpoint_url": "127.0.0.1:9"}, "endpoint URL.*malformed"),
    ],
)
def test_a_wrong_setting_is_named_and_not_retried(aws, monkeypatch, tmp_path, extra, words):
    with pytest.raises(ForecastingError, match=words) as failure:
        lake(monkeypatch, tmp_path, **extra)
    assert (isinstance(failure.value, Unavailable), aws.seen) == (False, [])


def test_a_malformed_bucket_is_a_usage_error(aws, monkeypatch, tmp_path):
    with pytest.raises(UsageError, match="not an S3 address"):
        lake(monkeypatch, tmp_path, "s3://my lake/a.csv")


@pytest.mark.parametrize(
    ("refusal", "words", "passing"),
    [
        ((400, "ExpiredToken"), "have expired", False),
        ((403, "InvalidAccessKeyId"), "InvalidAccessKeyId", False),
        ((403, "AccessDenied", f"{USER} kms:Decrypt"), "GetObject: User.*kms:Decrypt. The KMS key must", False),
        (
            (403, "AccessDenied", f'{USER} s3:GetObject on resource: "arn:aws:s3:::lake/a.csv" because no policy does'),
            "to GetObject: User.*s3:GetObject because no policy does. Check",
            False,
        ),
        ((400, "KMS.ThrottlingException"), "Try again", True),
        ((501, "NotImplemented"), "lacks a feature", False),
    ],
)
def test_a_refusal_names_its_cause_though_head_gives_none(aws, monkeypatch, tmp_path, refusal, words, passing):
    aws.refuses, aws.refusal = lambda _request: True, refusal
    for request in (lambda: open_store("s3://lake").tag("a.csv"), lambda: lake(monkeypatch, tmp_path)):
        with pytest.raises(ForecastingError, match=words) as failure:
            request()
        assert isinstance(failure.value, Unavailable) == passing


def test_a_store_with_a_timeout_gives_up_on_a_silent_server(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        start = time.monotonic()
        with pytest.raises(Unavailable, match="ReadTimeoutError"):
            open_store("s3://lake", timeout=0.1).read("key")
    assert time.monotonic() - start < 30


def test_a_certificate_that_is_not_trusted_is_named_until_verify_names_it(monkeypatch, tmp_path):
    certificate, key = make_ssl_devcert(str(tmp_path / "server"), host="localhost")
    server = make_server("127.0.0.1", 0, Response("rows", headers={"ETag": "1"}), ssl_context=(certificate, key))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        with pytest.raises(ForecastingError, match=r"certificate of s3://lake/a\.csv is not trusted"):
            lake(monkeypatch, tmp_path, endpoint_url=f"https://localhost:{server.port}")
        assert lake(monkeypatch, tmp_path, endpoint_url=f"https://localhost:{server.port}", verify=certificate)
    finally:
        server.shutdown()


@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_keys_in_an_address_are_refused_and_not_repeated(scheme):
    address = f"{scheme}://AKIA:hunter2/x@lake/sales"
    with pytest.raises(UsageError, match="holds a login") as of_store:
        open_store(address)
    with pytest.raises(ValueError, match="a password or key is written") as of_source:
        Source(uri=address)
    assert "hunter2" not in f"{of_store.value} {of_source.value}"
    assert Source(uri="s3://lake/at=05:00/a@b.csv")
