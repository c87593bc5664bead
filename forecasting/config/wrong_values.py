"""What pydantic finds wrong with a key, said in the terms of the pipeline file."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from forecasting.config.key_examples import SOURCE_KEYS, example_of
from forecasting.config.plain_yaml import KeyPath, existing_part
from forecasting.config.sections import UnknownKey
from forecasting.errors import suggest

_KINDS = {
    "string": "one name or text",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "time": "a length of time",
    "tuple": "a list",
    "list": "a list",
    "dict": "keys and values",
    "model": "keys and values",
}
"""What is wanted, by the first word of pydantic's type of error."""
_LIMITS = {"gt": "greater than {}", "ge": "of at least {}", "lt": "less than {}", "le": "of at most {}"}
_PATTERNS = {
    "name": "a pipeline is named after its file, with at most 100 letters, digits, _ and -. Rename the file.",
    "webhook": "give the name of the environment variable that holds the address, not the address.",
}
_SAFE_TO_REPEAT = re.compile(r"[\w .,%+-]{1,24}")
"""Longer text, or text with other signs, may be an address or a token."""


class KeyFault(NamedTuple):
    path: KeyPath
    """Where the value stands among the keys as they were given. Empty for a fault of several keys together."""
    key: str
    """Its name, such as `source.decimal`."""
    text: str
    """The cause and the cure."""

    def __str__(self) -> str:
        return f"{self.key}: {self.text}" if self.key else self.text


def _described(value: object, key: str) -> str:
    if value is None or (isinstance(value, str) and not value):
        return "an empty value"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "keys and values"
    if isinstance(value, list | tuple | set):
        return f"a list of {len(value)}" if value else "an empty list"
    if isinstance(value, int | float):
        return f"{value!s:.24}"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():g} seconds"
    if isinstance(value, str):
        return f"'{value}'" if _SAFE_TO_REPEAT.fullmatch(value) and "headers" not in key else "this text"
    return f"a value of the type {type(value).__name__}"


def _wanted(error: ErrorDetails, key: str) -> str:
    kind, facts = error["type"], error.get("ctx", {})
    for limit in facts.keys() & _LIMITS.keys():
        if isinstance(facts[limit], int | float):
            return "a number " + _LIMITS[limit].format(f"{facts[limit]:,}".removesuffix(".0"))
        return "a length of time greater than 0"
    if kind == "string_too_short":
        return "a name"
    if kind == "too_short":
        return f"a list of at least {facts['min_length']}"
    if kind == "too_long":
        return f"at most {facts['max_length']} entries"
    if kind == "literal_error":
        return "one of " + facts["expected"].replace(" or ", " and ")
    if kind == "model_type" and key.partition(".")[0] in SOURCE_KEYS:
        return "one path or address, or a source's options"
    if kind == "invalid_key" or error["loc"][-1:] == ("[key]",):
        return "a name for each key"
    return _KINDS.get(kind.partition("_")[0], "another value")


def _text(error: ErrorDetails, key: str) -> str:
    kind, given = error["type"], error["input"]
    if kind in ("value_error", "assertion_error"):
        return str(error["ctx"]["error"])
    choices = re.findall(r"'(\w+)'", error["ctx"]["expected"]) if kind == "literal_error" else []
    if choices and isinstance(given, str) and _SAFE_TO_REPEAT.fullmatch(given):
        return f"unknown value '{given}'. {suggest(given, choices)}"
    if kind in ("string_pattern_mismatch", "string_too_long") and error["loc"][-1] in _PATTERNS:
        return _PATTERNS[str(error["loc"][-1])]
    if kind == "int_type" and isinstance(given, str) and given.isdigit():
        cause = "write the number without quotes."
    elif kind == "missing":
        cause = f"add the key '{error['loc'][-1]}'."
        key = f"{key}.{error['loc'][-1]}".lstrip(".")
    else:
        cause = f"give {_wanted(error, key)}, not {_described(given, key)}."
    example = example_of(key)
    return f"{cause} For example, `{example}`." if example else cause


def key_faults(refusal: ValidationError, keys: Any, within: str = "") -> list[KeyFault]:
    """One fault for each wrong key. `keys` are what was validated, and `within` names the key that holds them."""
    faults: dict[object, KeyFault] = {}
    for error in refusal.errors():
        # The location also names the types that were tried, and the keys that a short form stands for.
        path = existing_part(keys, error["loc"])
        key = ".".join(filter(None, (within, *(part for part in path if isinstance(part, str)))))
        if isinstance(cause := error.get("ctx", {}).get("error"), UnknownKey):
            path = (*path, cause.key)
        faults.setdefault(error["loc"] if error["type"] == "missing" else key, KeyFault(path, key, _text(error, key)))
    return list(faults.values())
