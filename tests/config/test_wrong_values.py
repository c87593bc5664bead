"""Every key is given every wrong kind of value, and the answer must be in the user's terms."""

import re

import pytest
import yaml

from forecasting.config.key_examples import EXAMPLES, SOURCE_EXAMPLES
from forecasting.config.sections import Source
from forecasting.errors import UsageError
from forecasting.models.candidates import candidates_of
from forecasting.models.families import FAMILIES
from forecasting.pipeline import Pipeline, load_pipeline, parse_pipeline
from forecasting.services.expectations.suites import check_suites
from forecasting.validation.rule import Rule, Suite
from tests.shop import sales

BASE = {"source": "a.csv", "id": "shop", "time": "date", "target": "units", "horizon": "7"}
BASE |= {"static": "region", "future": "price"}
VALUES = ("", "''", "yes", "-1", "2.5", ".nan", "1e400", "9" * 30, "soon", "[]", "[FR, DE]", "[[a]]", "[null]")
VALUES += ("{a: 1}", "[{a: [1]}]", "{1: {2: 3}}", "!!binary aGk=", f"[{'0.5, ' * 200}]")
NESTED = {
    "bounds": "min max",
    "mask": "column above below equals",
    "backtest": "windows refit margin",
    "schedule": "forecast retrain",
    "notify": "webhook connection",
    "publish": "uri connection table history",
    "tune": "trials seed",
    "holidays": "column",
    "monotone": "price",
    "scenarios": "cut",
    "compare": "old",
    "models": "theta",
}


def with_option(option, value):
    return f"{{{'connection' if option == 'uri' else 'uri'}: a, {option}: {value}}}"


PLACES = [
    *((key, "@") for key in EXAMPLES),
    *((key, f"{{{inner}: @}}") for key, names in NESTED.items() for inner in names.split()),
    *(("source", with_option(option, "@")) for option in SOURCE_EXAMPLES),
    *(("compare", f"{{old: {{uri: a, {inner}: @}}}}") for inner in ("time", "forecast", "origin", "made_at")),
    *(("scenarios", f"{{cut: {{price: {{{inner}: @}}}}}}") for inner in ("factor", "add", "value")),
    *(("scenarios", f"{{cut: {{price: {{add: 1}}, {inner}}}}}") for inner in ("steps: @", "where: {shop: @}")),
]
LIBRARY_WORDS = re.compile(
    r"(?i)\b(input|string|tuple|dictionary|field|items?) (should|required)|pydantic|value.error|validat|instance of"
    r"|function-|tuple\[|constrained|\[key\]|type=|another value"
)
CURE = re.compile(r"(?i)\b(give|use|write|add|choose|mean|name|list it|say|remove|keep|raise|lower|needs|as in)\b")


@pytest.fixture
def refusal(tmp_path):
    """The message for a file with these keys, or None if it is sound."""

    def refusal(**keys):
        (path := tmp_path / "sales.yaml").write_text("".join(f"{k}: {v}\n" for k, v in (BASE | keys).items()))
        try:
            load_pipeline(path)
        except UsageError as error:
            return str(error).removeprefix(f"{path}: ")
        return None

    return refusal


def test_every_key_has_an_example_that_is_right(refusal):
    assert set(EXAMPLES) == set(Pipeline.model_fields) - {"name", "folder"}
    assert set(SOURCE_EXAMPLES) == set(Source.model_fields)
    assert [refusal(**{key: value}) for key, value in EXAMPLES.items()] == [None] * len(EXAMPLES)
    for option, value in SOURCE_EXAMPLES.items():
        assert option == "window" or refusal(source=with_option(option, value)) is None


def test_no_wrong_value_of_any_key_is_answered_in_the_librarys_words(refusal):
    for key, place in PLACES:
        messages = list(filter(None, (refusal(**{key: place.replace("@", value)}) for value in VALUES)))
        assert messages or "equals" in place, place
        for message in messages:
            assert not LIBRARY_WORDS.search(message), message
            assert key in message and CURE.search(message) and re.search(r"line \d+\)$", message), message


def test_nor_is_a_wrong_value_of_any_models_parameter():
    keys = {"name": "a", "source": "a.csv", "time": "date", "target": "units", "horizon": 7}
    for family in ("xgboost", "random_forest", "lstm", "generalist", "arima"):
        for name in (*FAMILIES[family].parameters.model_fields, "tune"):
            for value in ("soon", [1, 2], {"a": 1}, -1.5):
                with pytest.raises(UsageError, match=rf"models\.{family}\.{name}\b") as refused:
                    candidates_of(parse_pipeline(keys | {"models": {family: {name: value}}}, "a.yaml"))
                assert CURE.search(str(refused.value)) and not LIBRARY_WORDS.search(str(refused.value)), refused.value


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{min_value: 0}", "add 'column'"),
        ("{column: units, min_valeu: 0}", "there is no 'min_valeu'. Did you mean 'min_value'"),
        ("{column: units, min_value: 0, mostly: often}", "'mostly' cannot be often"),
    ],
)
def test_nor_is_a_wrong_argument_of_an_expectation(arguments, cause):
    rule = Rule("expectations", "expect_column_values_to_be_between", yaml.safe_load(arguments), "", "")
    with pytest.raises(UsageError, match=cause) as refused:
        check_suites([Suite("own", sales(3), [rule])])
    assert not LIBRARY_WORDS.search(str(refused.value))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizon": "4 weeks"}, "horizon: give a whole number, not '4 weeks'. For example, `horizon: 28`. (line 5)"),
        ({"timezone": "[UTC, CET]"}, "timezone: give one name or text, not a list of 2. For example, `timezone: Eur"),
        ({"quantiles": "\n- 0.1\n- 90"}, "quantiles: give a number less than 1, not 90. For example, `quantiles: [0."),
        ({"quantiles": "\n- 0.1\n- 90"}, "(line 10)"),
        ({"join": "\n- a.csv\n- uri: b.csv\n  decimal: 5"}, "join.decimal: give one of '.' and ',', not 5."),
        ({"join": "\n- a.csv\n- uri: b.csv\n  decimel: 5"}, "Did you mean 'decimal'? (line 11)"),
        ({"source": "[a.csv, b.csv]"}, "source: give one path or address, or a source's options, not a list of 2."),
        ({"horizon": "'7'"}, "horizon: write the number without quotes."),
        ({"bounds": "\n\tmin: 0"}, "on line 9. Indent with spaces, not tabs."),
        ({"gap": "yes"}, "gap: give a number, not true."),
        ({"season": "yes"}, "season: give the length of each season"),
        ({"bounds": "{min: no}"}, "bounds.min: give a number, not false."),
        ({"past": "price"}, "Keep one. (future: line 7; past: line 8)"),
    ],
)
def test_the_message_has_the_cause_the_cure_and_the_line(refusal, keys, message):
    assert message in refusal(**keys)


def test_two_countries_are_no_fault(refusal):
    assert refusal(holidays="[FR, DE]") is None


@pytest.mark.parametrize(
    "keys", [{"notify": "https://hooks.test/hunter2"}, {"source": "{uri: a, headers: Bearer hunter2}"}]
)
def test_a_misplaced_secret_is_not_repeated(refusal, keys):
    assert "hunter2" not in refusal(**keys)


@pytest.mark.parametrize(
    ("keys", "cure"),
    [
        ({"holidays": "FR, US-NY"}, "as a list: [FR, US-NY]."),
        ({"holidays": "FR DE"}, "as a list: [FR, DE]."),
        ({"holidays": "United Kingdom"}, "Use an ISO code"),
        ({"models": "ets, theta"}, "as a list: [ets, theta]."),
        ({"publish": "{uri: ${DATABASE}, table: a}"}, "or ${VARIABLE}."),
    ],
)
def test_missing_brackets_or_quotes_are_named(refusal, keys, cure):
    assert cure in refusal(**keys)


@pytest.mark.parametrize("address", ["postgresql://me:hunter2@db/a", "https://chat/hunter2", "host=a password=hunter2"])
@pytest.mark.parametrize(("key", "more"), [("source", "query: select 1"), ("publish", "table: a"), ("notify", "")])
def test_an_address_in_place_of_a_connections_name_is_not_repeated(refusal, address, key, more):
    message = refusal(**{key: f"{{connection: '{address}', {more}}}"})
    assert "give the name of an Airflow connection" in message and "hunter2" not in message
