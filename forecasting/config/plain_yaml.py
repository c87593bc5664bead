"""YAML without its surprises: `NO` and `010` can stay text, `1e-3` is a number, and no key hides another."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any

import yaml

KeyPath = tuple[str | int, ...]
"""The keys and the positions in lists that lead to a value."""

_TAG = "tag:yaml.org,2002:"
_MAX_NODES = 100_000


def read_yaml(text: bytes, holding_text: Collection[str]) -> Any:
    """Plain values. Those of the keys `holding_text` are text as written, except among a model's parameters.

    Raises a ValueError that gives the line, and nothing of what stands there.
    """
    loader = yaml.CSafeLoader(text)
    try:
        root = loader.get_single_node()
        _retag(root, holding_text)
        return root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabbed = any(re.match(rb" *\t", written) for written in text.splitlines()[line - 1 : line])
        cure = "Indent with spaces, not tabs." if tabbed else "Put quotes around values with * % : # or ${VARIABLE}."
        raise ValueError(f"{error.problem} on line {line}. {cure}") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8.") from None


def existing_part(value: Any, path: Iterable[str | int]) -> KeyPath:
    """`path` without the steps that lead nowhere in `value`."""
    found = []
    for step in path:
        if step in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list | tuple) else ()):
            found.append(step)
            value = value[step]
    return tuple(found)


def line_of(text: bytes, path: KeyPath) -> int:
    """The line of valid YAML on which the value at `path` stands, or else the nearest that holds it."""
    node: Any = yaml.compose(text, yaml.CSafeLoader)
    marked = node
    for step in path:
        if isinstance(node, yaml.MappingNode):
            marked, node = next(((key, value) for key, value in node.value if key.value == str(step)), (marked, None))
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            marked = node = node.value[step]
    return int(marked.start_mark.line) + 1


def first_value(text: bytes, key: str) -> str | None:
    """The text that follows the first `key`. What comes after that is not read, and so may be broken."""
    with suppress(yaml.YAMLError):
        events = yaml.parse(text, yaml.CSafeLoader) if key.encode() in text else ()
        words = (getattr(event, "value", None) for event in events)
        return next((value for word, value in pairwise(words) if word == key), None)
    return None


def _retag(root: yaml.Node | None, holding_text: Collection[str]) -> None:
    pending = [(root, "", False)]
    for node, parent, is_text in pending:
        if len(pending) > _MAX_NODES:
            raise ValueError(f"it expands to more than {_MAX_NODES:,} values")
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                name = str(key.value)
                if name in seen:
                    raise ValueError(f"the key '{name}' comes again on line {key.start_mark.line + 1}. Keep one.")
                seen.add(name)
                named = name in holding_text and parent not in ("models", "expectations")
                if parent == "scenarios":
                    named = is_text or name in ("where", "value")
                pending.append((value, parent or name, named and value.tag != _TAG + "null"))
        elif isinstance(node, yaml.SequenceNode):
            pending += ((item, parent, is_text) for item in node.value)
        elif node is not None and (is_text or node.tag == _TAG + "timestamp"):
            node.tag = _TAG + "str"
        elif isinstance(node, yaml.ScalarNode) and not node.style and re.fullmatch(r"-?[\d.]+e[+-]?\d+", node.value):
            node.tag = _TAG + "float"
