"""From the JSON Schema of a whole pipeline to that of one file, which may leave keys to its base."""

from typing import Any

from forecasting.config.pipeline_file import EXTENDS, FROM_THE_PATH

_EXTENDS = {
    "description": "A file of shared keys, by its path from this file. Mappings merge, and null unsets a key.",
    "title": "Extends",
    "type": "string",
}
_COUNTS = {"properties": {"aggregate": {"const": "count"}}, "required": ["aggregate"]}


def _unset_or(value: dict[str, Any]) -> dict[str, Any]:
    """The schema of a key, which also takes null."""
    choices = value.get("anyOf", [])
    if {"type": "null"} in choices:
        return value
    notes = {name: value[name] for name in ("default", "description", "title") if name in value}
    rest = {name: value[name] for name in value if name not in notes}
    return {"anyOf": [*(choices if rest.keys() == {"anyOf"} else [rest]), {"type": "null"}]} | notes


def as_file_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A file with `extends` needs no other key, and may give part of a mapping, or null for any key."""
    whole = {"required": [key for key in schema.pop("required") if key not in ("name", "target")]}
    keys = {key: value for key, value in schema["properties"].items() if key not in FROM_THE_PATH}
    schema["properties"] = {EXTENDS: _EXTENDS} | {key: _unset_or(value) for key, value in keys.items()}
    for section in schema["$defs"].values():
        section["properties"] = {key: _unset_or(value) for key, value in section["properties"].items()}
        section.pop("required", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "if": {"required": [EXTENDS]},
        "else": whole | {"if": _COUNTS, "else": {"required": ["target"]}},
    } | schema
