import json
import random
from datetime import timedelta
from functools import partial

import pytest

from forecasting.checksums import checksum
from forecasting.errors import ForecastingError
from forecasting.services.store import open_store
from forecasting.state.keys import Poll, stamp
from forecasting.state.poll_pack import DamagedPack
from forecasting.state.polls import poll_log
from forecasting.state.pulls import feed_id
from forecasting.state.snapshots import read_snapshot, restore_snapshot, take_snapshot
from forecasting.steps.ingest import poll, scratch
from tests.feeds import START, make_run
from tests.races import on, race

KEYS = {"source": {"uri": "now.csv", "accumulate": True}}


def answer(number):
    return f"date,shop,units\n2026-01-01,a,{number}\n".encode()


def run_at(store, folder, moment, **flags):
    return on(store, make_run(folder, keys=KEYS, as_of=moment, started=moment, **flags))


def poller(store, folder, moment, content):
    """Polls a feed of its own, which has the same address as all the others."""

    def work():
        (own := folder / stamp(moment)).mkdir(exist_ok=True)
        (own / "now.csv").write_bytes(content)
        poll(run_at(store, own, moment))
        return True

    return work


def contents(run, snapshot):
    with scratch() as folder:
        restore_snapshot(run, snapshot, folder)
        return [(folder / file.sha256).read_bytes() for file in snapshot.sources[0]]


def seen_at(store, folder, moment):
    run = run_at(store, folder, moment, as_of_given=True)
    with scratch() as work:
        snapshot = take_snapshot(run, work)
    return snapshot.id, contents(run, snapshot)


def expected_at(polls, moment):
    """Each distinct answer, in the order in which they were last given."""
    given = [content for when, content in sorted(polls.items()) if when <= moment]
    return list(dict.fromkeys(reversed(given)))[::-1]


def moments(chance, count):
    moment = START
    for _ in range(count):
        yield (moment := moment + timedelta(minutes=chance.choice([5, 5, 5, 70, 700, 20_000])))


def write_as_released(run, moment, content, folders=()):
    key = run.keys.poll(feed_id(run.pipeline.source), Poll(moment, checksum(content)))
    run.store.write(run.keys.pulled_bytes(checksum(content)), content)
    run.store.write(key, json.dumps({"folders": folders}).encode() if folders else b"")


@pytest.mark.parametrize("seed", range(25))
def test_no_poll_is_lost_and_no_past_changes_while_polls_merge_race_and_die(tmp_path, memory, seed):
    chance, polls, snapshots = random.Random(seed), {}, {}
    times, run = moments(chance, 100), run_at(memory, tmp_path, START)
    for _ in range(chance.choice([1, 12])):
        polls[moment := next(times)] = answer(chance.randrange(8))
        write_as_released(run, moment, polls[moment])
    for turn in range(8):
        new = {next(times): answer(chance.randrange(8 + 2 * turn)) for _ in range(3)}
        past = [chance.choice(sorted(polls)) for _ in range(2)]
        workers = [partial(seen_at, memory, tmp_path, moment) for moment in past]
        workers += [poller(memory, tmp_path, *each) for each in new.items()]
        results = race(memory, workers, chance.random(), deaths=0.01)
        stored = {moment for moment, *_ in poll_log(run, run.pipeline.source).read()[0]}
        assert all(stamp(moment) in stored for moment, done in zip(new, results[2:], strict=True) if done)
        polls |= {moment: content for moment, content in new.items() if stamp(moment) in stored}
        for moment, result in zip(past, results, strict=False):
            if result:
                assert result[1] == expected_at(polls, moment)
                assert snapshots.setdefault(moment, result[0]) == result[0]
    assert seen_at(memory, tmp_path, max(polls))[1] == expected_at(polls, max(polls))
    for moment, snapshot in snapshots.items():
        assert contents(run, read_snapshot(memory, "sales", snapshot)) == expected_at(polls, moment)


def test_requests_do_not_follow_the_number_of_polls(tmp_path, memory):
    polls = {START + timedelta(hours=13 * number): answer(number) for number in range(300)}
    for each in polls.items():
        poller(memory, tmp_path, *each)()
    memory.requests.clear()
    assert seen_at(memory, tmp_path, max(polls))[1] == list(polls.values())
    assert memory.requests.total() < 75


def test_polls_of_the_release_are_packed_on_s3_with_their_folders(tmp_path, s3):
    run = run_at(open_store(f"s3://{s3}"), tmp_path, START + timedelta(days=40), as_of_given=True)
    for number in range(12):
        write_as_released(run, START + timedelta(hours=9 * number), answer(number), ["till=a/"] * (number % 2))
    with scratch() as folder:
        snapshot = take_snapshot(run, folder)
    assert contents(run, snapshot) == [answer(number) for number in range(12)]
    assert [file.name.startswith("till=a/") for file in snapshot.sources[0]] == [False, True] * 6
    assert (len(run.store.entries(run.keys.folder("polls"))), run.store.entries(run.keys.folder("objects"))) == (1, [])


def test_a_poll_of_the_release_whose_answer_is_lost_is_named(tmp_path, memory):
    run = run_at(memory, tmp_path, START)
    for number in range(3):
        write_as_released(run, START + timedelta(hours=number), answer(number))
    memory.delete(run.keys.pulled_bytes(checksum(answer(1))))
    with pytest.raises(ForecastingError, match=f"{checksum(answer(1))}.*corrupt or missing"):
        seen_at(memory, tmp_path, START + timedelta(days=1))


@pytest.mark.parametrize("position", [3, 30, -5])
def test_a_damaged_pack_is_named_and_neither_merged_nor_a_bar_to_polling(tmp_path, memory, position):
    poller(memory, tmp_path, START, answer(0))()
    (pack,) = memory.entries("pipelines/sales/polls")
    content = bytearray(memory.read(pack.key))
    content[position] ^= 1
    memory.write(pack.key, bytes(content))
    for day in (1, 2, 40):
        poller(memory, tmp_path, START + timedelta(days=day), answer(day))()
    with pytest.raises(DamagedPack, match=pack.key):
        seen_at(memory, tmp_path, START + timedelta(days=41))
    memory.delete(pack.key)
    assert seen_at(memory, tmp_path, START + timedelta(days=41))[1] == [answer(day) for day in (1, 2, 40)]


def test_deleting_a_months_packs_leaves_the_later_months_whole(tmp_path, memory):
    large = answer(0) * 4_000
    for day in (0, 1, 35, 36):
        poller(memory, tmp_path, START + timedelta(days=day), large + answer(day % 35))()
    for entry in memory.entries("pipelines/sales/polls"):
        if "/2026-01" in entry.key:
            memory.delete(entry.key)
    assert seen_at(memory, tmp_path, START + timedelta(days=41))[1] == [large + answer(0), large + answer(1)]
