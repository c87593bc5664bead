"""The pages on a real S3 server, behind a relay that can refuse or hang."""

import asyncio
import re
import statistics
import threading
import time

import anyio.to_thread
import httpx
import pytest

from forecasting.services.store import open_store
from forecasting.web import app
from tests.relay import relay

PAGES = [("", {}), ("/series", {"id": "150"}), ("/total", {}), ("/changes", {}), ("/overrides", {})]
PAGES += [(path, {}) for path in ("/report", "/data-docs", "/forecast.csv", "/forecast.parquet")]


@pytest.fixture(scope="module")
def bucket(published_sites, s3_endpoint):
    """A copy of the sites' store."""
    folder = published_sites["planned"].store
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
        store = open_store("s3://pages/prefix")
    store.client.create_bucket(Bucket="pages")
    for entry in folder.entries(""):
        if "pressure" not in entry.key:
            store.write(entry.key, folder.read(entry.key))
    return store.address("")


@pytest.fixture
def move_to_s3(sites, bucket, s3_endpoint, monkeypatch):
    """Gives the relay's control."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with relay(s3_endpoint) as control:

        def move():
            monkeypatch.setenv("AWS_ENDPOINT_URL", control.address)
            monkeypatch.setenv("FORECASTING_STORE", bucket)
            app._store.cache_clear()
            return control

        yield move


def test_every_page_is_the_same_as_from_a_folder_and_writes_nothing(planned, move_to_s3):
    def shown(path, query):
        """Without the ages, which go on meanwhile."""
        answer = planned.get(path, **query)
        assert answer.status_code == 200, path
        return re.sub(rb"just now|\d+ \w+ ago", b"", answer.content)

    from_folder, methods = [shown(*page) for page in PAGES], set()
    move_to_s3().refuses = lambda request: methods.add(request.command)
    assert [shown(*page) for page in PAGES] == from_folder
    assert "GET" in methods and methods <= {"GET", "HEAD"}


@pytest.mark.parametrize(
    ("refusal", "status", "message"),
    [((403, "AccessDenied"), 500, "AccessDenied"), ((503, "SlowDown"), 503, "The store does not answer")],
)
def test_a_refusal_is_named_and_the_pages_come_back(planned, move_to_s3, refusal, status, message):
    s3 = move_to_s3()
    s3.refusal = refusal
    for refuses in (lambda request: True, lambda request: "list-type" not in request.path):
        s3.refuses = refuses
        for path, query in PAGES:
            page = planned.text(path, status, **query)
            assert message in page and "dummy-secret" not in page, path
    s3.refuses = lambda request: False
    assert "Why this forecast?" in planned.text("/series", id="150")


def test_a_store_that_fails_in_the_middle_of_a_page_is_not_taken_for_damage(planned, move_to_s3):
    s3 = move_to_s3()
    for part in ("forecasts/sales/history", "explanations", "series/history"):
        s3.refuses = lambda request, part=part: "Range" in request.headers and part in request.path
        assert "SlowDown" in planned.text("/series", 503, id="150"), part


def test_a_store_that_hangs_is_given_up_on_and_leaves_airflow_its_threads(planned, move_to_s3, monkeypatch):
    monkeypatch.setattr(app, "_STORE_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(app, "_TURNS", asyncio.Semaphore(app._PAGES_AT_ONCE))
    over = threading.Event()
    move_to_s3().refuses = lambda request: over.wait(60)

    async def crowd():
        threads, taken = anyio.to_thread.current_default_thread_limiter(), []
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app.app), base_url="http://pages") as client:
            answers = asyncio.gather(*(client.get("/pipelines/sales") for _ in range(int(threads.total_tokens))))
            while not answers.done():
                await asyncio.sleep(0.1)
                taken.append(threads.borrowed_tokens)
            return await answers, statistics.median(taken)

    began = time.monotonic()
    try:
        answers, threads_taken = asyncio.run(crowd())
    finally:
        over.set()
    assert time.monotonic() - began < 30 and threads_taken == app._PAGES_AT_ONCE
    assert all(answer.status_code == 503 and "The store does not answer" in answer.text for answer in answers)
