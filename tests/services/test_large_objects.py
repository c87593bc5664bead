"""Objects that go in parts, on a real S3 server with the smallest parts that Amazon takes."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ResponseStreamingError

from forecasting.config.sections import Source
from forecasting.errors import ForecastingError, Unavailable
from forecasting.services.sources import list_items
from forecasting.services.store import open_store, s3_transfers
from tests.relay import relay
from tests.seaweed import races_on_s3

PART = 5 << 20
LARGE = random.Random(0).randbytes(2 * PART + 7)


@pytest.fixture
def store(s3, monkeypatch):
    monkeypatch.setattr(s3_transfers, "PART_BYTES", PART)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    return open_store(f"s3://{s3}/a")


@pytest.fixture
def relayed(store, s3_endpoint, monkeypatch):
    """The same store through a relay, and the relay's controls."""
    with relay(s3_endpoint) as control:
        monkeypatch.setenv("AWS_ENDPOINT_URL", control.address)
        yield open_store(store.address("")), control


def unfinished(store):
    return store.client.list_multipart_uploads(Bucket=store.bucket).get("Uploads", [])


def completes(request):
    return request.command == "POST" and "uploadId=" in request.path


def test_no_request_carries_more_than_a_part(store, relayed, tmp_path):
    capped, control = relayed
    control.refuses, control.refusal = lambda r: int(r.headers.get("Content-Length", 0)) > PART, (400, "EntityTooLarge")
    (tmp_path / "file").write_bytes(LARGE)
    capped.write("x/key", tmp_path / "file")
    assert capped.swap("x/new", LARGE, None)
    assert capped.copy("x/key", "x/copy", None)
    assert [store.read(entry.key) == LARGE for entry in store.entries("x")] == [True] * 3

    (item,) = list_items(Source(uri=store.address("x/copy")), tmp_path)
    item.fetch(tmp_path / "fetched")
    assert (tmp_path / "fetched").read_bytes() == LARGE


@pytest.mark.parametrize("present", [False, True])
@pytest.mark.parametrize("copied", [False, True])
def test_a_write_during_the_upload_makes_it_lose(store, relayed, present, copied):
    slow, control = relayed
    store.write("x/source", LARGE)
    if present:
        store.write("x/key", b"first")
    tag = store.tag("x/key")
    control.refuses = lambda request: completes(request) and store.write("x/key", b"theirs")
    assert not (slow.copy("x/source", "x/key", tag) if copied else slow.swap("x/key", LARGE, tag))
    assert (store.read("x/key"), unfinished(store)) == (b"theirs", [])
    assert store.swap("x/key", LARGE, store.tag("x/key"))
    assert store.swap("x/key", b"small again", store.tag("x/key"))


@races_on_s3
def test_of_racing_uploads_in_parts_one_wins(store):
    for round_ in range(3):
        tag, contents = store.tag("key"), [LARGE[:PART] + bytes([round_, writer]) for writer in range(4)]
        with ThreadPoolExecutor(4) as pool:
            won = list(pool.map(store.swap, ["key"] * 4, contents, [tag] * 4))
        assert sum(won) == 1
        assert store.read("key") == contents[won.index(True)]


def test_an_upload_that_fails_leaves_nothing(store, relayed):
    failing, control = relayed
    store.write("x/key", b"before")
    control.refuses = lambda request: "partNumber=2" in request.path
    with pytest.raises(Unavailable):
        failing.write("x/key", LARGE)
    assert (store.read("x/key"), unfinished(store)) == (b"before", [])


def test_the_parts_of_an_upload_that_was_cut_off_are_discarded_once_they_are_old(store, relayed):
    failing, control = relayed
    control.refuses = lambda request: completes(request) or request.command == "DELETE"
    with pytest.raises(Unavailable):
        failing.write("x/key", LARGE)
    assert (store.tag("x/key"), store.entries("x")) == (None, [])
    now, hour = datetime.now(UTC), timedelta(hours=1)
    store.discard_unfinished("y", now + hour)
    store.discard_unfinished("x", datetime(2010, 1, 1, tzinfo=UTC))  # Moto dates every upload in late 2010.
    assert len(unfinished(store)) == 1
    store.discard_unfinished("x", now + hour)
    assert unfinished(store) == []


def test_a_folder_discards_only_old_staged_files(tmp_path):
    store = open_store(str(tmp_path))
    store.write("x/key", b"1")
    for name in ("old", "young"):
        (tmp_path / ".staging" / name).touch()
    os.utime(tmp_path / ".staging/old", (0, 0))
    store.discard_unfinished("x", datetime.now(UTC) - timedelta(hours=1))
    assert [path.name for path in (tmp_path / ".staging").iterdir()] == ["young"]


def test_a_conflict_at_the_end_starts_the_upload_again(store, relayed):
    busy, control = relayed
    conflicts = iter([True])
    control.refusal = (409, "ConditionalRequestConflict")
    control.refuses = lambda request: completes(request) and next(conflicts, False)
    assert busy.swap("key", LARGE, None)
    assert (store.read("key") == LARGE, unfinished(store)) == (True, [])


@pytest.mark.parametrize("replaced", [False, True])
def test_a_download_that_breaks_off_goes_on_unless_the_object_has_changed(store, replaced):
    store.write("key", LARGE)
    ranges = []

    def break_the_first(parsed, **_):
        def chunks(_size):
            yield parsed["Body"].read(1000)
            if replaced:
                store.write("key", LARGE[::-1])
            raise ResponseStreamingError(error="reset")

        if not ranges:
            parsed["Body"].iter_chunks = chunks
        ranges.append(parsed.get("ContentRange"))

    store.client.meta.events.register("after-call.s3.GetObject", break_the_first)
    if replaced:
        with pytest.raises(Unavailable):
            store.read("key")
    else:
        assert store.read("key") == LARGE
    assert ranges[1].startswith("bytes 1000-")


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        ((400, "EntityTooLarge"), "too large"),
        ((403, "AccessDenied"), "to PutObject.*policy"),
        ((403, "RequestTimeTooSkewed"), "clock"),
        ((507, "XMinioStorageFull"), "is full"),
        ((400, "KMS.DisabledException"), "KMS.DisabledException"),
    ],
)
def test_a_failure_names_its_cause(relayed, refusal, words):
    failing, control = relayed
    control.refuses, control.refusal = lambda _request: True, refusal
    with pytest.raises(ForecastingError, match=words) as failure:
        failing.write("key", b"1")
    assert ("credentials" in str(failure.value)) == (refusal[1] == "AccessDenied")
