import os
import random

import pytest
from backports import zstd

from forecasting.checksums import checksum
from forecasting.services.sources import files as local_files
from forecasting.services.store import compression, open_store
from forecasting.state.objects import MOST_PATCHES, Objects
from forecasting.state.snapshots import read_snapshot, restore_snapshot, take_snapshot
from forecasting.steps.ingest import scratch
from tests.feeds import make_run
from tests.races import on


def rows(count, seed):
    chance = random.Random(seed)
    return [f"{seed},{chance.random()}\n".encode() for _ in range(count)]


def pull(run):
    with scratch() as folder:
        return take_snapshot(run, folder).id


def restored(run, snapshot_id):
    snapshot = read_snapshot(run.store, "sales", snapshot_id)
    with scratch() as folder:
        restore_snapshot(run, snapshot, folder)
        return [(folder / file.sha256).read_bytes() for file in snapshot.sources[0]]


@pytest.mark.parametrize("place", ["end", "top", "between", "end, under a new name"])
def test_a_file_that_grew_costs_little_more_than_its_new_rows(tmp_path, memory, place):
    run, lines, versions = on(memory, make_run(tmp_path, keys={"source": "*.csv"})), rows(10_000, 0), {}
    for day in range(1, 21):
        for number, line in enumerate(rows(20, day)):
            lines.insert({"top": 0, "between": number * 500}.get(place, len(lines)), line)
        (file := tmp_path / f"sales{day * ('name' in place)}.csv").write_bytes(b"".join(lines))
        versions[pull(run)] = file.read_bytes()
        file.unlink()
        if day == 1:
            first = memory.size(run.keys.folder("objects"))
    assert first < len(b"".join(lines)) / 2
    assert memory.size(run.keys.folder("objects")) < 1.3 * first
    assert all(restored(run, snapshot) == [content] for snapshot, content in versions.items())


def test_no_version_rests_on_a_long_chain(tmp_path, memory):
    objects, content, last = Objects(memory, make_run(tmp_path).keys), b"".join(rows(2_000, 0)), None
    for day in range(1, 300):
        content += rows(1, day)[0]
        (path := tmp_path / checksum(content)).write_bytes(content)
        objects.add(path, last)
        chain, last = list(objects.chain(path.name)), path.name
        assert chain[-1][1].base is None and len(chain) <= MOST_PATCHES + 1
    assert sum(size > 5_000 for size in objects.sizes().values()) == 2


@pytest.mark.parametrize("seed", range(20))
def test_any_file_comes_back_from_a_patch_of_many_blocks(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(compression, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(compression, "_MARGIN_BYTES", 200)
    monkeypatch.setattr(compression, "_READ_BYTES", 1 + 97 * seed)
    chance = random.Random(seed)
    old = chance.randbytes(chance.choice([1, 999, 1000, 1803, 5000]))
    new = old[: chance.randrange(len(old))] + chance.randbytes(chance.choice([1, 3000])) + old[chance.randrange(5) :]
    (base := tmp_path / checksum(old)).write_bytes(old)
    (tmp_path / "new").write_bytes(new)
    compression.compress(tmp_path / "new", tmp_path / "patch", base, 1)
    compression.decompress(tmp_path / "patch", tmp_path / "back", base)
    assert (tmp_path / "back").read_bytes() == new


def test_a_whole_object_on_s3_opens_with_plain_zstandard(tmp_path, s3):
    (tmp_path / "sales.csv").write_bytes(content := b"".join(rows(100, 0)))
    pull(run := on(open_store(f"s3://{s3}"), make_run(tmp_path)))
    assert zstd.decompress(run.store.read(run.keys.pulled_bytes(checksum(content)))) == content


def test_a_damaged_base_does_not_spoil_later_versions(tmp_path, memory):
    run, content = on(memory, make_run(tmp_path)), b"".join(rows(1_000, 0))
    (tmp_path / "sales.csv").write_bytes(content)
    pull(run)
    memory.write(key := run.keys.pulled_bytes(checksum(content)), memory.read(key)[:-9] + b"123456789")
    (tmp_path / "sales.csv").write_bytes(content + b"1,2\n")
    snapshot = pull(run)
    (tmp_path / "sales.csv").unlink()
    assert restored(run, snapshot) == [content + b"1,2\n"]


def test_an_unchanged_file_is_not_copied_but_one_with_its_old_size_and_date_is(tmp_path, memory, monkeypatch):
    copied, copy, file = [], local_files._copy, tmp_path / "sales.csv"
    monkeypatch.setattr(local_files, "_SETTLED_SECONDS", 0)
    monkeypatch.setattr(local_files, "_copy", lambda *given: (copied.append(given[0]), copy(*given)))
    file.write_bytes(b"a,1\n")
    run, facts = on(memory, make_run(tmp_path)), file.stat()
    assert pull(run) == pull(run) and copied == [file]
    while file.stat().st_ctime_ns == facts.st_ctime_ns:
        file.write_bytes(b"a,2\n")
        os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert restored(run, pull(run)) == [b"a,2\n"]


def test_a_long_list_of_files_costs_only_its_new_entries(tmp_path, memory):
    run, sizes, snapshots = on(memory, make_run(tmp_path, keys={"source": "*.csv"})), [], []
    for numbers in (range(400), [400]):
        for number in numbers:
            (tmp_path / f"{number:03}.csv").write_text(f"{number}\n")
        snapshots.append(pull(run))
        sizes.append(memory.size(run.keys.folder("objects")) + memory.size(run.keys.folder("snapshots")))
    assert sizes[1] - sizes[0] < 1_000
    assert [len(restored(run, snapshot)) for snapshot in snapshots] == [400, 401]
