import json
from datetime import timedelta

import jsonschema
import pytest
import yaml

from forecasting.errors import UsageError
from forecasting.pipeline import file_schema, load_pipeline, pipeline_files
from forecasting.scheduling.pipeline_folder import pipeline_of, read_pipelines
from tests.cli import run_cli

ROLES = "time: date\ntarget: units\nhorizon: 7\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def merged(write):
    def merged(base, own, place="base.yaml"):
        write(place, ROLES + base)
        return load_pipeline(write("sales.yaml", f"extends: {place}\n{own}"))

    return merged


def test_a_chain_is_the_same_pipeline_as_one_file(write):
    write("shared/company.yaml", ROLES + "holidays: NO\nkeep: 90d\nschedule: {retrain: '@weekly', forecast: '@daily'}")
    write("shared/retail.yaml", "extends: company.yaml\nid: 010\nhorizon: 14")
    chained = load_pipeline(
        write("sales.yaml", "extends: shared/retail.yaml\nsource: a.csv\nschedule: {forecast: '@hourly'}")
    )
    flat = "source: a.csv\ntime: date\ntarget: units\nhorizon: 14\nid: 010\nholidays: NO\nkeep: 90d\n"
    assert chained == load_pipeline(write("sales.yaml", flat + "schedule: {retrain: '@weekly', forecast: '@hourly'}"))
    assert (chained.id, chained.keep) == (("010",), timedelta(days=90))


def test_mappings_merge_and_lists_and_models_replace_and_null_unsets(merged):
    pipeline = merged(
        "source: {uri: a.csv, decimal: ',', headers: {A: a}}\nfuture: [price, promo]\nbounds: {min: 0, max: 9}\n"
        "preset: best\nmodels: {theta: , xgboost: {depth: 3}}",
        "source: {uri: b.csv, headers: {B: b}}\nfuture: [price]\nbounds: {max: null}\npreset:\nmodels: {xgboost: }",
    )
    assert (pipeline.source.uri, pipeline.source.decimal) == ("b.csv", ",")
    assert pipeline.source.headers == {"A": "a", "B": "b"}
    assert (pipeline.future, pipeline.bounds.min, pipeline.bounds.max) == (("price",), 0, None)
    assert (pipeline.preset, pipeline.models) == ("balanced", {"xgboost": {}})


def test_the_files_own_address_is_not_overruled_by_the_connection_of_its_base(merged):
    base = "source: {connection: warehouse, query: select 1}\nnotify: {connection: chat}"
    pipeline = merged(base, "source: {uri: 'sqlite:///a.db'}\nnotify: {webhook: HOOK}")
    assert (pipeline.source.connection, pipeline.source.query, pipeline.notify.connection) == (None, "select 1", None)
    assert merged(base, "source: {query: select 2}").source.connection == "warehouse"
    assert merged("source: {connection: aws}", "source: {uri: 's3://b/a.csv'}").source.connection == "aws"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("a.csv", "shared/a.csv"),
        ("../data/*.csv", "data/*.csv"),
        ("file://a.csv", "file://shared/a.csv"),
        ("sqlite:///a.db", "sqlite:///shared/a.db"),
        *((same, same) for same in ("/a.csv", "~/a.csv", "${DATA}/a.csv", "s3://b/a.csv", "sqlite:////a.db")),
    ],
)
def test_a_relative_path_starts_at_the_file_that_holds_it(merged, written, read):
    base = "source: &a '@'\njoin: [*a, {uri: *a}]\nevents: {uri: *a}\ncompare: {old: *a}".replace("@", written)
    pipeline = merged(base, "events: {decimal: ','}\noverrides: own.csv\ncompare: {new: own.csv}", "shared/base.yaml")
    assert [source.uri for source in pipeline.sources] == [read] * 4 + ["own.csv", read, "own.csv"]


def test_a_path_on_the_server_of_a_connection_stays(merged):
    assert merged("source: {uri: v1/rows}", "source: {connection: api}", "shared/base.yaml").source.uri == "v1/rows"


@pytest.mark.parametrize(
    ("base", "own", "message"),
    [
        ("source: a.csv\ngap: two", "", r"sales.yaml: gap: give a whole .*\(\S+base.yaml, line 5\)$"),
        ("source: a.csv\ngap: 1", "gap: two", r"sales.yaml: gap: .*\(line 2\)$"),
        ("source:\n  uri: a\n  decimal: 5", "source: {sheet: b}", r"source.decimal: .*base.yaml, line 6\)$"),
        ("source: a.csv\nhorizn: 1", "", r"unknown key 'horizn'. Did you mean 'horizon'\? \(\S+base.yaml, line 5\)"),
        ("source: a.csv\nname: b", "", r"unknown key 'name'.*base.yaml, line 5"),
        ("source: a.csv\nfuture: price", "past: price", r"\(future: \S+base.yaml, line 5; past: line 2\)"),
        ("source: *.csv", "", r"sales.yaml, line 1: the base file \S+base.yaml is not valid YAML: .* on line 4"),
        ("source: https://me:hunter2@api.test", "", r"a password or key .*base.yaml, line 4"),
        ("extends: gone.yaml", "", r"base.yaml, line 4: the base file \S+gone.yaml cannot be read"),
        ("extends: sales.yaml", "", r"base.yaml, line 4: .* sales.yaml extends base.yaml extends sales.yaml\. "),
        ("extends: ./base.yaml", "", "base.yaml extends base.yaml"),
        *((f"extends: {wrong}", "", "line 4: extends: give the path") for wrong in ("[a, b]", "''", "s3://b/a.yaml")),
        ("extend: a.yaml", "", "Did you mean 'extends'"),
        ("", "", "add the key 'source'"),
    ],
)
def test_a_fault_is_named_by_its_own_file_and_line(merged, base, own, message):
    with pytest.raises(UsageError, match=message):
        merged(base, own)


def test_a_base_in_the_folder_is_no_pipeline_unless_it_is_a_whole_one(write, tmp_path):
    write("company.yaml", "holidays: FR")
    write("shared/retail.yaml", ROLES + "extends: ../company.yaml")
    write("sales.yaml", "extends: shared/retail.yaml\nsource: a.csv")
    write("quick.yaml", "extends: sales.yaml\npreset: fast")
    write("unfinished.yaml", ROLES)
    pipelines, faults = read_pipelines(tmp_path)
    assert [pipeline.name for pipeline in pipelines] == ["quick", "sales"]
    assert len(faults) == 1 and "unfinished.yaml: add the key 'source'" in faults[0]


def test_a_typo_in_its_only_pipeline_does_not_make_a_base_a_broken_pipeline(write, tmp_path):
    write("base.yaml", ROLES)
    broken = write("sales.yaml", "extends: base.yaml\nsource: *.csv")
    assert pipeline_files(tmp_path) == [broken]


def test_dags_see_an_edit_of_the_base(write, tmp_path, monkeypatch):
    monkeypatch.setenv("FORECASTING_PIPELINES", str(tmp_path))
    write("sales.yaml", "extends: base.yaml\nsource: a.csv")
    for cron in ("@daily", "@hourly"):
        write("base.yaml", f"{ROLES}schedule: {{forecast: '{cron}'}}")
        assert pipeline_of("sales_forecast").schedule.forecast == cron


def test_a_run_follows_the_base_and_a_replay_does_not(shop, write):
    keys = yaml.safe_load(shop.file.read_text()) | {"source": "../sales.csv"}
    write("shared/base.yaml", yaml.safe_dump(keys))
    shop.file.write_text("extends: shared/base.yaml")
    first = shop.do("forecast", at=150)["manifest"]
    base = write("shared/base.yaml", yaml.safe_dump(keys | {"horizon": 3}))
    assert (first["horizon"], shop.do("forecast", at=151)["manifest"]["horizon"]) == (7, 3)
    assert shop.do("replay", "--run", first["run"])["sha256"] == first["files"][0]["sha256"]
    base.unlink()
    manifest = shop.store.address(f"forecasts/sales/manifests/{first['run']}.json")
    assert run_cli("replay", manifest).status == 0


def test_editors_accept_part_of_a_pipeline_only_with_extends():
    validator = jsonschema.Draft202012Validator(json.loads(file_schema()))
    part = {"mask": {"above": 1}, "bounds": None, "backtest": {"refit": None}}
    assert validator.is_valid(part | {"extends": "base.yaml"})
    assert not any(map(validator.is_valid, (part, {"extends": ["a"]}, {"extends": "a", "horizon": 0})))
