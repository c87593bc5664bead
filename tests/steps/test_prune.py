import os
import random
import time
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from forecasting.errors import ForecastingError, UsageError
from forecasting.pipeline import load_pipeline
from forecasting.services.store import open_store
from forecasting.state import snapshots
from forecasting.state.keys import Keys, id_in
from forecasting.steps import flows
from forecasting.steps.ingest import scratch
from forecasting.steps.prune import prune, removable
from forecasting.steps.retention import Retention
from forecasting.steps.start import start
from forecasting.steps.train import train
from tests.cli import run_cli
from tests.feeds import START, make_run
from tests.races import on, race
from tests.shop import sales
from tests.state.test_polls import answer, poller, run_at, seen_at, write_as_released

KEYS, KEEP = Keys("sales"), Retention.stated(timedelta(days=10))


def age(home, days):
    for path in (home / "store").rglob("*"):
        os.utime(path, (path.stat().st_mtime - days * 86_400,) * 2)


def version(number):
    """Of a file that grows."""
    return random.Random(0).randbytes(3_000)[: 2_000 + 20 * number]


def pull(store, folder, number, day):
    (own := folder / f"{day}-{number}").mkdir(exist_ok=True)
    (own / "sales.csv").write_bytes(version(number))
    with scratch() as work:
        return snapshots.take_snapshot(on(store, make_run(own, day)), work).id


def content_of(store, folder, snapshot, announced_on=None):
    """From the store alone: `folder` has no source."""
    run = on(store, make_run(folder, announced_on or 0))
    found = (
        snapshots.open_snapshot(run, snapshot) if announced_on else snapshots.read_snapshot(store, "sales", snapshot)
    )
    with scratch() as work:
        snapshots.restore_snapshot(run, found, work)
        return (work / found.sources[0][0].sha256).read_bytes()


def replay(store, folder, snapshot, day):
    """An old snapshot may be gone. But one that a replay has opened is whole, or the replay is told so by name."""
    try:
        return content_of(store, folder, snapshot, announced_on=day)
    except ForecastingError as error:
        assert "missing" in str(error)


@pytest.mark.parametrize("seed", [*range(25), 38, 53, 147, 252, 332])
def test_nothing_kept_is_lost_while_runs_and_prunings_race_and_die(tmp_path, memory, monkeypatch, seed):
    chance, day, contents, last_used = random.Random(seed), 1, {}, {}
    monkeypatch.setattr(snapshots, "_MOST_LISTED", chance.choice([0, 200]))
    for turn in range(6):
        # Runs often go back to a version that is old by now, and that the prunings beside them want to remove.
        numbers = [chance.randrange(3 + turn) for _ in range(2)]
        old = chance.choice([*contents, "0" * 16])
        workers = [partial(pull, memory, tmp_path, number, day) for number in numbers]
        workers += [partial(replay, memory, tmp_path, old, day), *[partial(prune, memory, "sales", KEEP)] * 2]
        *pulled, replayed, _, _ = race(memory, workers, chance.random(), deaths=chance.choice([0, 0.01]))
        for snapshot, number in zip(pulled, numbers, strict=True):
            if snapshot:
                contents[snapshot], last_used[snapshot] = version(number), day
        if replayed:
            assert replayed == contents[old]
            last_used[old] = day
        for snapshot in (snapshot for snapshot, used in last_used.items() if day - used < 10):
            assert content_of(memory, tmp_path, snapshot) == contents[snapshot]
        memory.age(days := chance.choice([2, 11, 11]))
        day += days

    newest = pull(memory, tmp_path, 20, day)
    for _ in range(2):  # What the first puts back is young again.
        memory.age(11)
        day += 11
        assert pull(memory, tmp_path, 20, day) == newest
        prune(memory, "sales", KEEP)
    assert [id_in(entry.key) for entry in memory.entries(KEYS.folder("snapshots"))] == [newest]
    assert not memory.entries(KEYS.folder("trash")) and not removable(memory, "sales", KEEP)
    assert content_of(memory, tmp_path, newest) == version(20)


@pytest.mark.parametrize("most_listed", [0, 200])
@pytest.mark.parametrize("paused", ["run", "pruning"])
def test_a_run_may_go_back_to_an_old_version_at_any_point_of_a_pruning(
    tmp_path, memory, monkeypatch, paused, most_listed
):
    monkeypatch.setattr(snapshots, "_MOST_LISTED", most_listed)
    old = [pull(memory, tmp_path, number, 1) for number in range(4)][2]
    memory.age(11)
    files, steps = memory.files, [partial(pull, memory, tmp_path, 2, 12), partial(prune, memory, "sales", KEEP)]
    outer, inner = steps if paused == "run" else steps[::-1]

    def interrupt():
        if next(requests) == pause:
            inner()

    for pause in count():
        memory.files, memory.before, requests = dict(files), interrupt, count()
        outer()
        memory.before = lambda: None
        if next(requests) <= pause:
            break
        assert content_of(memory, tmp_path, old) == version(2), pause
    assert pause > 5


def test_pruning_on_s3_keeps_the_bases_of_what_it_keeps(tmp_path, s3, monkeypatch):
    store, now = open_store(f"s3://{s3}/a prefix"), time.time()
    *old, newest = [pull(store, tmp_path, number, 1) for number in range(6)]
    monkeypatch.setattr("forecasting.steps.retention.time", type("Later", (), {"time": lambda: now + 11 * 86_400}))
    removed = prune(store, "sales", KEEP)
    assert {KEYS.snapshot(snapshot) for snapshot in old} < {entry.key for entry in removed}
    assert len(store.entries(KEYS.folder("objects"))) == 3  # Version 5 rests on 4, and that on 0.
    assert not store.entries(KEYS.folder("trash"))
    assert pull(store, tmp_path, 5, 12) == newest and content_of(store, tmp_path, newest) == version(5)


def test_polls_outlast_any_pruning(tmp_path, memory):
    write_as_released(run_at(memory, tmp_path, START), START, answer(0))
    poller(memory, tmp_path, START + timedelta(days=1), answer(1))()
    for _ in range(2):
        memory.age(400)
        prune(memory, "sales", KEEP)
        assert seen_at(memory, tmp_path, START + timedelta(days=2))[1] == [answer(0), answer(1)]


def test_an_upload_that_was_cut_off_is_discarded(tmp_path, home):
    pull(open_store(), tmp_path, 0, 1)
    (old := home / "store/.staging/old").touch()
    age(home, 2)
    (young := old.with_name("young")).touch()
    prune(open_store(), "sales", KEEP)
    assert (old.exists(), young.exists()) == (False, True)


@pytest.mark.parametrize("keep", [30, "12h"])
def test_a_keep_shorter_than_a_run_is_refused(tmp_path, keep):
    with pytest.raises(UsageError, match="such as 90d"):
        make_run(tmp_path, keys={"keep": keep})


def test_every_forecast_replays_until_keep_says_otherwise(shop, home):
    first = shop.deliver(sales(150)).do("run", at=150)["manifest"]
    backfill = shop.deliver(sales(140)).do("forecast", at=140)["manifest"]
    shop.configure(keep="90d").deliver(sales(151)).do("forecast", at=151)
    assert backfill["model"]["version"] is None
    age(home, 40)

    removed = {entry.key.split("/")[2] for entry in prune(shop.store, "sales", Retention.stated(None))}
    assert {"datasets", "work"} <= removed and not removed & {"objects", "snapshots", "requests"}
    assert shop.do("prune", "--yes")["keys"] == run_cli("prune", "--yes", "--json").json["keys"] == []
    assert shop.do("replay", "--run", backfill["run"])["run"] == backfill["run"]

    age(home, 100)
    assert KEYS.snapshot(backfill["snapshot"]) in shop.do("prune", "--yes")["keys"]
    assert shop.store.tag(KEYS.snapshot(first["snapshot"]))  # The champion's.


def test_a_retrain_that_waits_for_approval_keeps_its_snapshot(shop, home):
    shop.do("retrain", at=150)
    run = start(load_pipeline(shop.deliver(sales(160)).file), as_of="2024-06-09")
    waiting = train(run, flows.hold_contest(run, flows.prepare(run)[0]))
    shop.deliver(sales(161)).do("forecast", at=161)
    age(home, 3)
    assert KEYS.snapshot(waiting.snapshot) not in shop.do("prune", "--keep-days", 1)["keys"]
    age(home, 3)
    assert KEYS.snapshot(waiting.snapshot) in shop.do("prune", "--keep-days", 1)["keys"]


def test_pruning_shows_first_and_keeps_what_is_needed(shop, home):
    manifests = [shop.deliver(sales(days)).do("run", at=days)["manifest"] for days in (150, 151, 152)]
    newest = shop.deliver(sales(153)).do("forecast", at=153)["manifest"]
    shop.do("check", at=153)
    assert shop.do("prune", "--yes")["keys"] == []
    assert not [
        *home.glob("store/pipelines/sales/work/*/trials"),
        *home.glob("store/pipelines/sales/work/*/unpublished"),
    ]

    files = {path for path in (home / "store").rglob("*") if path.is_file()}
    for path in files:
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    listed = shop.do("prune")["keys"]
    assert listed and all(path.exists() for path in files)
    assert shop.do("prune", "--keep-days", "60")["keys"] == []
    assert shop.do("prune", "--yes")["keys"] == listed
    assert {path for path in files if not path.exists()} == {home / "store" / key for key in listed}

    kept = {path.stem for path in (home / "store/pipelines/sales/snapshots").iterdir()}
    assert kept == {manifest["snapshot"] for manifest in (*manifests[1:], newest)}
    assert len(shop.keys("history")) == len(shop.keys("manifests")) == 4
    assert shop.do("replay")["run"] == newest["run"]
    assert "pruned" in shop.attempt("replay", "--run", manifests[0]["run"]).err
    assert shop.do("rollback")["manifest"]["model"]["version"] == 2
