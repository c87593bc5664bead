import json
import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
import yaml

from forecasting.config.sections import Source
from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline, file_schema, load_pipeline

ROOT = Path(__file__).parents[1]
BASE = {"source": "sales.csv", "id": "shop", "time": "date", "target": "units", "horizon": "7"}
EVERYTHING = {
    "source": "{uri: 'https://me:${PASSWORD}@api.test/rows?key=${KEY}', headers: {Authorization: 'Bearer ${T}'}, "
    "poll: '*/5 * * * *'}",
    "join": "[weather.csv, {uri: prices.xlsx, sheet: '2024', decimal: ','}]",
    "static": "[shop, region]",
    "future": "price",
    "frequency": "W-MON",
    "timezone": "Europe/Paris",
    "holidays": "DE-BY",
    "missing_values": "[-99, closed]",
    "mask": "{column: open, equals: false}",
    "bounds": "{min: 0}",
    "max_delay": "36h",
    "season": "52",
    "models": "[xgboost, {deep: {family: lstm, layers: 2}}]",
    "expectations": "[expect_column_values_to_be_between: {column: price, min_value: 0}]",
    "schedule": "{forecast: '0 5 * * *', retrain: '@weekly'}",
}


@pytest.fixture
def load(tmp_path):
    def load(more="", **keys):
        lines = (f"{key}: {value}\n" for key, value in (BASE | keys).items() if value is not None)
        (tmp_path / "sales.yaml").write_text("".join(lines) + more)
        return load_pipeline(tmp_path / "sales.yaml")

    return load


def test_a_pipeline_survives_json(load):
    pipeline = load(**EVERYTHING)
    assert Pipeline.model_validate_json(pipeline.model_dump_json()) == pipeline
    assert (pipeline.name, pipeline.max_delay, pipeline.season) == ("sales", timedelta(hours=36), (52,))


def test_yaml_does_not_turn_names_into_something_else(load):
    pipeline = load(holidays="NO", id="[on, 010, null]", target="2024", missing_values="[NULL, 1.50, no]", past="")
    assert (pipeline.holidays, pipeline.id, pipeline.target) == ("NO", ("on", "010", "null"), "2024")
    assert (pipeline.missing_values, pipeline.past) == (("NULL", "1.50", "no"), ())


def test_model_parameters_keep_their_types(load):
    models = load(models="{lstm: {learning_rate: 1e-3, static: no}}").models
    assert models == {"lstm": {"learning_rate": 0.001, "static": False}}


@pytest.mark.parametrize(
    ("given", "alias"), {"H": "h", "15T": "15min", "M": "ME", "Q-DEC": "QE-DEC", "daily": "D", "w-mon": "W-MON"}.items()
)
def test_older_aliases_are_understood(load, given, alias):
    assert load(frequency=given).frequency == alias


def test_counting_needs_no_target(load):
    assert load(target=None, aggregate="count").target == "count"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizn": 3}, "unknown key 'horizn'. Did you mean 'horizon'"),
        ({"source": "{uri: a.csv, seperator: ;}"}, "Did you mean 'separator'"),
        ({"target": None}, "add the key 'target'"),
        ({"name": "other"}, "unknown key 'name'"),
        ({"more": "horizon: 3"}, "the key 'horizon' comes again on line 6"),
        ({"source": "*.csv"}, "on line 1. Put quotes"),
        ({"horizon": 10**6}, "horizon: .* at most 10,000"),
        ({"frequency": "5m"}, "unknown frequency '5m'"),
        ({"frequency": "W-JAN"}, "unknown frequency"),
        ({"timezone": "Paris"}, "unknown time zone"),
        ({"holidays": "France"}, "unknown country"),
        ({"holidays": "US-NYC"}, "Did you mean 'US-NY'"),
        ({"schedule": "{forecast: every day}"}, "schedule.forecast: 'every day' is not a cron"),
        ({"schedule": "{retrain: 0 0 31 2 *}"}, "ever fires"),
        ({"schedule": "0 5 * * *"}, "schedule: give keys and values"),
        ({"aggregate": "summ"}, "Did you mean 'sum'"),
        ({"models": "[xgbost]"}, "Did you mean 'xgboost'"),
        ({"future": "Units"}, "'Units' is under 'target' and again under 'future'"),
        ({"future": "price", "past": "price"}, "under 'future' and again under 'past'"),
        ({"id": "status"}, "'status' clashes with an output column"),
        ({"time": "p50"}, "'p50' clashes"),
        ({"max_delay": "soon"}, "not a length of time"),
        ({"time_limit": 0}, "time_limit: .*greater than 0"),
        ({"bounds": "{min: 5, max: 1}"}, "'min' must be below"),
        ({"mask": "{column: a, above: 1, below: 2}"}, "only one of"),
        ({"layout": "series_in_columns", "id": None}, "give 'id' a name"),
        ({"source": "{uri: a.csv, encoding: klingon}"}, "unknown encoding"),
        ({"source": "{uri: a.csv, date_format: dd/mm/yyyy}"}, "not a pattern for dates"),
        ({"more": "a: &a [*a]"}, "expands to more than"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cure(load, keys, message):
    with pytest.raises(UsageError, match=message):
        load(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"source": "https://me:hunter2@api.test/rows.csv"},
        {"source": "{uri: 'postgresql://me:hunter2/x@db/shop', query: select 1}"},
        {"join": "https://api.test/rows?city=paris&api_key=hunter2"},
        {"source": "{uri: 'https://api.test', headers: {X-Api-Key: hunter2}}"},
        {"source": "{uri: 'https://api.test', headers: {Authorization: Bearer hunter2}}"},
        {"notify": "{webhook: 'https://hooks.test/hunter2'}"},
    ],
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(load, keys):
    with pytest.raises(UsageError, match=r"(?i)variable") as refusal:
        load(**keys)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "uri", ["http://127.0.0.1:80/a@b.csv", "https://api.test?keyword=x&mail=a@b", "postgresql://me@db/shop"]
)
def test_an_address_without_a_secret_passes(load, uri):
    assert load(source=uri).source.uri == uri


@pytest.mark.parametrize("name", ["sort_key", "partition_key", "page_token", "next_page_token", "Series-Key"])
def test_a_key_that_chooses_rows_is_no_secret(load, name):
    assert load(source=f"https://api.test/rows?{name}=date").source.uri.endswith("=date")


@pytest.mark.parametrize(
    "name", ["key", "api_key", "subscription-key", "private_token", "store_api_key", "sort_secret"]
)
def test_other_keys_are_secrets_beside_it(load, name):
    with pytest.raises(UsageError, match="a password or key"):
        load(source=f"https://api.test/rows?sort_key=date&{name}=abc")


@pytest.mark.parametrize(
    "keys", [{"id": "Model"}, {"id": "[shop, P50]"}, {"time": "ORIGIN"}, {"id": "Day", "time": "day"}]
)
def test_names_that_differ_only_in_letter_case_clash(load, keys):
    with pytest.raises(UsageError, match=r"clashes with an output column|again under 'time'"):
        load(**keys)


def test_the_published_schema_is_current():
    assert (ROOT / "docs/pipeline.schema.json").read_text() == file_schema()


def test_the_schema_judges_files_as_the_loader_does():
    validator = jsonschema.Draft202012Validator(json.loads(file_schema()))
    keys = {key: yaml.safe_load(value) for key, value in (BASE | EVERYTHING).items()}
    for valid in (keys, *(yaml.safe_load(path.read_text()) for path in ROOT.glob("examples/**/*.yaml"))):
        validator.validate(valid)
    assert not any(validator.is_valid(keys | wrong) for wrong in ({"name": "a"}, {"horizon": 0}, {"preset": "slow"}))
    del keys["target"]
    assert (validator.is_valid(keys), validator.is_valid(keys | {"aggregate": "count"})) == (False, True)


def test_the_manual_lists_every_key():
    page = (ROOT / "docs/pipeline-file.md").read_text()
    keys = {*Pipeline.model_fields, *Source.model_fields} - {"name", "folder"} | {"extends"}
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", page)) == keys


@pytest.mark.parametrize("page", ["pipeline-file.md", "data.md"])
def test_the_examples_in_the_manual_load(page, tmp_path):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / page).read_text())
    assert examples
    for example in examples:
        name = re.match(r"# (\w+\.yaml)\n|", example)[1] or "example.yaml"
        (tmp_path / name).write_text(example)
        assert name == "base.yaml" or load_pipeline(tmp_path / name).name == Path(name).stem


def test_the_pipeline_imports_nothing_heavy():
    code = "import sys, forecasting.pipeline; print({'pandas', 'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
