from concurrent.futures import ThreadPoolExecutor

import pytest

from forecasting.errors import ForecastingError, Unavailable, UsageError
from forecasting.records import Stored
from forecasting.services.store import open_store, read_record
from tests.seaweed import races_on_s3


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return open_store(str(tmp_path) if request.param == "folder" else f"s3://{request.getfixturevalue('s3')}/a/b/")


def test_what_is_written_reads_back(store, tmp_path_factory):
    path = tmp_path_factory.mktemp("download") / "file"
    store.write("x/key", b"0123456789")
    assert store.read("x/key") == b"0123456789"
    assert store.read_range("x/key", 2, 3) == b"234"
    assert store.download("x/key", path)
    store.write("x/copy", path)
    assert store.read("x/copy") == b"0123456789"


def test_an_absent_key_is_no_error(store, tmp_path_factory):
    store.write("x/key", b"1")
    store.delete("x/key")
    store.delete("x/key")
    assert (store.read("x/key"), store.tag("x/key"), store.entries("x")) == (None, None, [])
    assert store.read_range("x/key", 0, 9) == b""
    assert not store.download("x/key", tmp_path_factory.mktemp("download") / "file")


def test_a_listing_stays_in_its_folder(store):
    for key in ("sales/b/c", "sales/a", "sales_eu/a"):
        store.write(key, b"12")
    assert [(entry.key, entry.size) for entry in store.entries("sales")] == [("sales/a", 2), ("sales/b/c", 2)]


def test_a_swap_needs_the_present_tag(store):
    assert store.swap("key", b"first", None)
    tag = store.tag("key")
    assert not store.swap("key", b"second", None)
    assert store.swap("key", b"third", tag)
    assert not store.swap("key", b"fourth", tag)
    assert not store.swap("absent", b"fifth", tag)
    assert store.read("key") == b"third"


def test_a_copy_needs_the_present_tag_and_its_source(store):
    store.write("first", b"1")
    store.write("second", b"2")
    assert store.copy("first", "key", None)
    assert not store.copy("second", "key", None)
    assert store.copy("second", "key", store.tag("key"))
    assert store.read("key") == b"2"
    with pytest.raises(ForecastingError, match="absent is missing"):
        store.copy("absent", "other", None)


@races_on_s3
def test_of_eight_racing_swaps_one_wins(store):
    for round_ in range(5):
        tag = store.tag("key")
        with ThreadPoolExecutor(8) as pool:
            contents = [f"{round_} {writer}".encode() for writer in range(8)]
            won = list(pool.map(store.swap, ["key"] * 8, contents, [tag] * 8))
        assert sum(won) == 1
        assert store.read("key") == contents[won.index(True)]


@pytest.mark.parametrize("content", [b"{", b'{"format_version": 2}'])
def test_a_damaged_or_later_record_is_named(store, content):
    store.write("record.json", content)
    with pytest.raises(ForecastingError, match=r"record\.json is corrupt, or a later release"):
        read_record(store, "record.json", Stored)


def test_a_missing_bucket_is_named_and_not_retried(s3):
    with pytest.raises(ForecastingError, match=r"s3://absent/.*NoSuchBucket") as failure:
        open_store("s3://absent").read("key")
    assert not isinstance(failure.value, Unavailable)


def test_another_scheme_is_refused():
    with pytest.raises(UsageError, match="a folder or s3://"):
        open_store("gs://bucket")
