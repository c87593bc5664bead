"""Frozen values that travel as JSON, between tasks and into the store."""

import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Record(BaseModel):
    """A validated, immutable value. A field's alias is the name under which it is stored."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Stored(Record):
    """A record that outlives the release that wrote it."""

    format_version: Literal[1] = 1


def digest(*inputs: object) -> str:
    """A short name that depends on the JSON form of `inputs` and on nothing else."""
    text = json.dumps(to_jsonable_python(inputs), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
