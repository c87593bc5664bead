import itertools
import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from forecasting.errors import DataRefused, ForecastingError
from forecasting.services.sources import s3 as s3_source
from forecasting.services.store.bucket import s3_client
from forecasting.services.store.folder import FolderStore
from forecasting.state.baseline import read_baseline
from forecasting.state.snapshots import take_snapshot
from forecasting.steps.ingest import ingest, poll, scratch
from forecasting.steps.validate import load_shard
from tests.feeds import deliver, make_run, pass_gate, sales
from tests.web import serving

ROWS = sales(40, 2)
CSV = ROWS.to_csv(index=False).encode()


def pull(run):
    with scratch() as folder:
        return take_snapshot(run, folder).id


def target(run, snapshot=None):
    return load_shard(run, ingest(run, snapshot), 0).target


def stored(run, path=""):
    return [Path(run.store.address(entry.key)) for entry in run.store.entries(f"{run.keys.private}/{path}")]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x80
    path.write_bytes(content)


def answer(day):
    """What an API says on the morning after `day` days: the last three."""
    rows = sales(day, 2).tail(6).astype({"date": str})
    return json.dumps({"data": {"shops": rows.to_dict("records")}}).encode()


def test_the_steps_import_nothing_heavy():
    script = (
        "import sys, forecasting.steps.validate;"
        "print(*{'great_expectations', 'boto3', 'sqlalchemy', 'torch', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_snapshot_is_named_by_its_content_and_outlives_the_source(tmp_path):
    run = make_run(tmp_path, 40)
    (tmp_path / "sales.csv").write_bytes(CSV)
    first, before = pull(run), target(run)
    assert pull(run) == first
    ROWS.assign(units=1).to_csv(tmp_path / "sales.csv", index=False)
    assert pull(run) != first
    (tmp_path / "sales.csv").unlink()
    np.testing.assert_array_equal(target(make_run(tmp_path, 41), first), before)


def test_a_file_delivered_twice_counts_once(tmp_path):
    for name in ("monday.csv", "monday (1).csv"):
        (tmp_path / name).write_bytes(CSV)
    (tmp_path / "tuesday.csv").touch()
    assert target(make_run(tmp_path, 40, {"source": "*.csv", "aggregate": "sum"})).sum() == ROWS["units"].sum()


@pytest.mark.parametrize("options", [{"overlap": "replace"}, {"accumulate": True}])
@pytest.mark.parametrize("sent", [(5, 7), (7, 5), (5, 7, 5), (7, 5, 7)])
def test_the_file_with_the_last_name_replaces_the_others_whatever_its_bytes(tmp_path, options, sent):
    (tmp_path / "0.csv").write_text("date,shop,units\n" + "".join(f"2026-01-0{day},a,6\n" for day in range(1, 9)))
    for number, units in enumerate(sent, 1):
        (tmp_path / f"{number}.csv").write_text(f"date,shop,units\n2026-01-09,a,{units}\n")
    for day in (9, 10):
        assert target(make_run(tmp_path, day, {"source": {"uri": "*.csv"} | options}))[0, -1] == sent[-1]


@pytest.mark.parametrize("content", [None, b"", b"date,shop,units\n"])
def test_a_missing_or_empty_source_is_refused_and_recorded(tmp_path, content):
    if content is not None:
        (tmp_path / "sales.csv").write_bytes(content)
    run = make_run(tmp_path)
    with pytest.raises(DataRefused, match=r"sales\.csv|no rows"):
        pass_gate(run)
    assert json.loads(run.store.read(run.keys.last_validation))["passed"] is False


def test_unchanged_objects_are_not_pulled_again(tmp_path, s3, monkeypatch):
    client, fetched, download = s3_client(), [], s3_source._download
    monkeypatch.setattr(s3_source, "_download", lambda *given: (fetched.append(given[2]), download(*given)))
    for shop, rows in ROWS.groupby("shop"):
        client.put_object(Bucket=s3, Key=f"raw/{shop}.csv", Body=rows.to_csv(index=False).encode())
    run = make_run(tmp_path, 40, {"source": f"s3://{s3}/raw/"})
    assert pull(run) == pull(run)
    assert sorted(fetched) == ["raw/shop0.csv", "raw/shop1.csv"]

    client.put_object(Bucket=s3, Key="raw/shop1.csv", Body=rows.assign(units=7).to_csv(index=False).encode())
    assert target(run)[1].max() == 7
    assert fetched[2:] == ["raw/shop1.csv"]

    for path in stored(run, "objects") + stored(run, "pulled"):
        path.unlink() if path.suffix else flip_a_byte(path)
    assert target(make_run(tmp_path, 41, {"source": f"s3://{s3}/raw/"}))[1].max() == 7


def test_covariates_are_joined_from_a_database(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("DATABASE", postgres)
    query = "select date '2026-01-01' + n as date, n / 4.0 as price from generate_series(0, 46) n"
    keys = {"join": {"uri": "${DATABASE}", "query": query}, "future": "price"}
    deliver(tmp_path, ROWS, 40, keys)
    run = make_run(tmp_path, 40, keys)
    np.testing.assert_array_equal(load_shard(run, ingest(run), 0).future["price"], [np.arange(47) / 4] * 2)


def test_polls_accumulate_and_an_earlier_run_does_not_see_later_ones(tmp_path):
    with serving(*map(answer, range(3, 31, 3))) as server:
        keys = {"source": {"uri": server.url, "records": "data.shops", "poll": "0 5 * * *"}}
        for day in range(3, 28, 3):
            poll(make_run(tmp_path, day, keys))
        scheduled = make_run(tmp_path, 30, keys)
        scheduled = scheduled.model_copy(update={"started": scheduled.as_of + timedelta(seconds=9)})
        assert target(scheduled).sum() == sales(30, 2)["units"].sum()

        server.answers = [answer(12).replace(b"shop1", b"later")]
        poll(make_run(tmp_path, 31, keys))
        assert target(make_run(tmp_path, 12, keys, as_of_given=True)).sum() == sales(12, 2)["units"].sum()
        with pytest.raises(DataRefused, match="had not been polled"):
            pull(make_run(tmp_path, 2, keys, as_of_given=True))
    assert len(server.requests) == 11


def test_the_files_of_two_tills_both_count_when_they_are_equal_but_a_redelivery_does_not(tmp_path):
    units = np.random.default_rng(0).integers(1, 5, (2, 40))
    assert (units[0] == units[1]).any()
    for till, sold in zip(("web", "shop"), units, strict=True):
        (tmp_path / "feed" / till).mkdir(parents=True)
        for date, row in sales(40, 1).assign(units=sold).groupby("date"):
            row.to_csv(tmp_path / f"feed/{till}/{date:%F}.csv", index=False)
    shutil.copy(tmp_path / "feed/web/2026-01-09.csv", tmp_path / "feed/web/2026-01-09 (1).csv")
    run = make_run(tmp_path, 40, {"source": "feed", "aggregate": "sum"})
    np.testing.assert_array_equal(target(run), [units.sum(axis=0)])


def test_accumulated_files_keep_the_columns_of_their_folders(tmp_path):
    keys = {"source": {"uri": "feed", "accumulate": True}}
    rows = sales(6, 1).drop(columns="shop")
    for day in (3, 6):
        for shop in ("a", "b%2Fc"):  # Both have the same bytes.
            (folder := tmp_path / f"feed/shop={shop}").mkdir(parents=True, exist_ok=True)
            rows[day - 3 : day].to_csv(folder / "now.csv", index=False)
        poll(make_run(tmp_path, day, keys))
    run = make_run(tmp_path, 6, keys)
    panel = load_shard(run, ingest(run), 0)
    assert panel.ids["shop"].tolist() == ["a", "b/c"]
    np.testing.assert_array_equal(panel.target, [rows["units"]] * 2)


@pytest.mark.parametrize("aggregate", [None, "last"])
def test_of_overlapping_answers_the_latest_counts_and_only_once(tmp_path, aggregate):
    revised = json.loads(answer(5))
    revised["data"]["shops"][0]["units"] = 1
    revised = json.dumps(revised).encode()
    with serving(answer(3), revised, answer(4), revised) as server:
        keys = {"source": {"uri": server.url, "accumulate": True}, "aggregate": aggregate, "frequency": "D"}
        for day in (3, 4, 5):
            poll(make_run(tmp_path, day, keys))
        expected = sales(5, 2).pivot(index="shop", columns="date", values="units").to_numpy(copy=True)
        expected[0, 2] = 1
        np.testing.assert_array_equal(target(make_run(tmp_path, 6, keys)), expected)


@pytest.mark.parametrize("broken", [b'{"data": {"shops": [{"da', b'{"error": "quota"}', b"<html>down</html>", b""])
def test_a_broken_poll_is_refused_and_spoils_no_later_run(tmp_path, broken):
    with serving(answer(3), broken, answer(5)) as server:
        keys = {"source": {"uri": server.url, "records": "data.shops", "accumulate": True}, "aggregate": "sum"}
        poll(make_run(tmp_path, 3, keys))
        with pytest.raises(DataRefused):
            poll(make_run(tmp_path, 4, keys))
        assert target(make_run(tmp_path, 5, keys)).sum() == sales(5, 2)["units"].sum()


def test_no_secret_reaches_the_store_or_the_log(tmp_path, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("TOKEN", "hunter2")
    with serving(CSV) as server:
        uri = server.url.replace("//", "//me:${TOKEN}@") + "/${TOKEN}/sales.csv?key=${TOKEN}&sesame=hunter2"
        run = make_run(tmp_path, 40, {"source": {"uri": uri, "headers": {"X-Key": "${TOKEN}"}}})
        assert pass_gate(run).passed
    assert "hunter2" not in caplog.text
    assert not [path for path in stored(run) if b"hunter2" in path.read_bytes() + bytes(path)]


def test_a_corrupt_object_is_pulled_again_or_named(tmp_path):
    (tmp_path / "sales.csv").write_bytes(CSV)
    snapshot = pull(run := make_run(tmp_path, 40))
    (kept,) = stored(run, "objects")
    sound = kept.read_bytes()
    flip_a_byte(kept)
    assert target(run, snapshot).sum() == ROWS["units"].sum()
    assert kept.read_bytes() == sound

    flip_a_byte(kept)
    (tmp_path / "sales.csv").write_bytes(CSV + b"2026-02-10,shop0,1\n")
    with pytest.raises(ForecastingError, match=f"{kept.name}.*corrupt") as failure:
        ingest(make_run(tmp_path, 41), snapshot)
    assert failure.value.exit_status == 1


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink])
@pytest.mark.parametrize("spared", ["nothing", "dataset.json"])
def test_damaged_intermediate_files_are_derived_again(tmp_path, damage, spared):
    first, run = deliver(tmp_path, ROWS, 40), make_run(tmp_path, 40)
    before = target(run)
    for path in stored(run, "datasets"):
        if path.name != spared:
            damage(path)
    np.testing.assert_array_equal(target(run), before)
    assert pass_gate(run) == first


def test_every_write_may_be_the_last_and_a_repeat_finds_the_work_done(tmp_path, monkeypatch):
    expected, run = deliver(tmp_path, ROWS, 40), make_run(tmp_path, 40)
    complete, written, staged = stored(run), [], FolderStore._staged

    def interruptible(store, key, content):
        if len(written) == allowed:
            raise KeyboardInterrupt
        written.append(key)
        return staged(store, key, content)

    monkeypatch.setattr(FolderStore, "_staged", interruptible)
    allowed = None
    assert pass_gate(run) == expected
    assert [key for key in written if "/in-use/" not in key] == [run.keys.last_validation]

    for writes in itertools.count(1):
        shutil.rmtree(run.store.address(run.keys.private))
        written.clear()
        allowed = writes
        try:
            pass_gate(run)
            break
        except KeyboardInterrupt:
            allowed = None
        assert pass_gate(run) == expected
        assert stored(run) == complete
        assert read_baseline(run).profile.dataset == expected.dataset
    assert writes == len(complete)
