"""A pipeline file and the files that it `extends`, read as one set of keys that knows where each was written."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

from forecasting.config.incumbents import by_name
from forecasting.config.plain_yaml import KeyPath, existing_part, first_value, line_of, read_yaml
from forecasting.config.wrong_values import KeyFault
from forecasting.errors import UsageError, suggest

EXTENDS = "extends"
FROM_THE_PATH = ("name", "folder")
"""What the file's own name and place give."""
_HOLDING_TEXT = (
    "id", "time", "target", "static", "future", "past", "available_at", "missing_values", "holidays",
    "closed", "exclude", "hierarchy", "weight", "column", "equals", "sheet", "records", "table", EXTENDS,
)  # fmt: skip
_RELATIVE_PATH = re.compile(r"(?s)(file://|sqlite[+\w]*:///|(?!.*://))(?![/~]|\$\{)(.+)")
"""A scheme that takes a path, if any, and the path. One that starts with a variable may turn out to be anything."""


class _Layer(NamedTuple):
    """One file, without those that it extends."""

    path: Path
    text: bytes
    keys: dict[str, Any]

    @property
    def folder(self) -> Path:
        return self.path.resolve().parent

    def place(self, *path: str | int) -> str:
        return f"{self.path}, line {line_of(self.text, path)}"


def _read_layer(path: Path, extending: _Layer | None) -> _Layer:
    shown = f"{extending.place(EXTENDS)}: the base file {path}" if extending else str(path)
    try:
        text = path.read_bytes()
        keys = read_yaml(text, _HOLDING_TEXT)
    except OSError as error:
        if extending:
            raise UsageError(
                f"{shown} cannot be read: {error.strerror}. Give a path from the folder of {extending.path.name}."
            ) from None
        raise UsageError(f"Cannot read the pipeline file {path}: {error.strerror}. Check the path.") from None
    except ValueError as error:
        raise UsageError(f"{shown} is not valid YAML: {error}") from None
    if not isinstance(keys, dict):
        wanted = "those that its pipelines share" if extending else "source, time, target and horizon at least"
        raise UsageError(f"{shown} must hold keys: {wanted}.")
    return _Layer(path, text, keys)


def _base_path(path: Path, named: str) -> Path:
    return Path(os.path.normpath(path.resolve().parent / os.path.expanduser(named)))  # noqa: PTH111 # It never raises.


def _read_layers(path: Path) -> list[_Layer]:
    """The file, then its base, then that one's."""
    layers = [_read_layer(path, None)]
    while (named := layers[-1].keys.get(EXTENDS)) is not None:
        last = layers[-1]
        if not isinstance(named, str) or not re.fullmatch(r"(?!.*://)[^\0]+", named):
            raise UsageError(
                f"{last.place(EXTENDS)}: extends: give the path of one file, which may itself extend another. "
                "For example, `extends: base.yaml`."
            )
        layers.append(base := _read_layer(_base_path(last.path, named), last))
        if any(base.path.samefile(layer.path) for layer in layers[:-1]):
            circle = " extends ".join(layer.path.name for layer in layers)
            raise UsageError(f"{last.place(EXTENDS)}: the files go round in a circle: {circle}. Remove one 'extends'.")
    return layers


def _rival_addresses(key: str, options: Collection[str]) -> set[str]:
    """The options of which only one can say where to go, so that a base's must not outlive the file's own."""
    if key == "notify":
        return {"webhook", "connection"}
    return {"uri", "connection"} if key == "publish" or "query" in options else set()


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, null takes an inherited key away, and any other value replaces the base's."""
    merged = dict(base)
    for key, value in own.items():
        inherited = merged.get(key)
        if value is None and key in merged:
            del merged[key]
        # `models` is a list of candidates, also where it is written as a mapping.
        elif isinstance(value, dict) and isinstance(inherited, dict) and key != "models":
            rivals = _rival_addresses(key, inherited | value)
            replaced = rivals - value.keys() if any(map(value.get, rivals)) else set()
            merged[key] = _merged({name: inherited[name] for name in inherited if name not in replaced}, value)
        else:
            merged[key] = value
    return merged


def _endpoints(keys: dict[str, Any]) -> dict[KeyPath, Any]:
    """Each value that may say where rows come from or go to, by its place among `keys`."""
    joins, compared = keys.get("join"), keys.get("compare")
    found: dict[KeyPath, Any] = {(key,): keys.get(key) for key in ("source", "events", "overrides", "publish")}
    found |= {("join", n): each for n, each in enumerate(joins)} if isinstance(joins, list) else {("join",): joins}
    is_named = by_name(compared) is compared
    found |= {("compare", name) if is_named else ("compare",): each for name, each in by_name(compared).items()}
    return found


def _addresses(keys: dict[str, Any]) -> Iterator[KeyPath]:
    """Where `keys` hold the text of an address, unless it is a path on the server of a connection."""
    for path, value in _endpoints(keys).items():
        if isinstance(value, str):
            yield path
        elif isinstance(value, dict) and isinstance(value.get("uri"), str) and not value.get("connection"):
            yield (*path, "uri")


class PipelineFile:
    """The keys of one file, laid over those of its bases. Nothing is cached, so an edit of any of them counts."""

    def __init__(self, path: Path) -> None:
        self._layers = _read_layers(path)
        self._written: dict[str, Any] = {}
        for layer in reversed(self._layers):
            self._written = _merged(self._written, layer.keys)
        self._written.pop(EXTENDS, None)

    def _layer_with(self, path: KeyPath) -> _Layer:
        """The file whose value counts at `path`."""
        return next((layer for layer in self._layers if existing_part(layer.keys, path) == path), self._layers[0])

    def _place(self, path: KeyPath) -> str:
        layer = self._layer_with(path)
        return f"line {line_of(layer.text, path)}" if layer is self._layers[0] else layer.place(*path)

    def with_place(self, fault: KeyFault) -> str:
        """The fault and its line, with the file if that is a base. A fault of several keys gets the line of each."""
        if fault.path:
            return f"{fault} ({self._place(fault.path)})"
        words = dict.fromkeys(first or quoted for first, quoted in re.findall(r"^(\w+)[.:]|'(\w+)'", fault.text))
        places = "; ".join(f"{key}: {self._place((key,))}" for key in words if key in self._written)
        return f"{fault} ({places})" if places else str(fault)

    def _refuse_addresses_as_connections(self) -> None:
        """Messages and stored models quote a connection's name, and would so give away the secret in an address."""
        for path, value in (_endpoints(self._written) | {("notify",): self._written.get("notify")}).items():
            if isinstance(value, dict) and re.search(r"://|[@=]", str(value.get("connection"))):
                cure = "give the name of an Airflow connection, such as warehouse, and not its address."
                fault = KeyFault((*path, "connection"), f"{path[0]}.connection", cure)
                raise UsageError(f"{self._layers[0].path}: {self.with_place(fault)}")

    def keys(self, known: Collection[str]) -> dict[str, Any]:
        """The keys of the pipeline, which must be among the `known`. Relative paths now start at its own folder."""
        own, valid = self._layers[0], [*(key for key in known if key not in FROM_THE_PATH), EXTENDS]
        for key in (key for key in self._written if key not in valid):
            cure = "The file's name and place give it: remove the key." if key in known else suggest(str(key), valid)
            raise UsageError(f"{own.path}: unknown key '{key}'. {cure} ({self._place((key,))})")
        self._refuse_addresses_as_connections()
        keys = dict(self._written)
        for path in _addresses(self._written):
            if (written_in := self._layer_with(path).folder) != own.folder:
                keys = _with_moved_address(keys, path, os.path.relpath(written_in, own.folder))
        return keys | {"name": own.path.stem, "folder": str(own.folder)}

    def lacks_required_keys(self) -> bool:
        counts = ["target"] if self._written.get("aggregate") == "count" else []
        return not {"source", "time", "target", "horizon"} <= {*self._written, *counts}


def _with_moved_address(value: Any, path: KeyPath, folder: str) -> Any:
    """A copy of `value` in which the address at `path`, if it is a relative one, starts at `folder`."""
    if path:
        value = copy(value)
        value[path[0]] = _with_moved_address(value[path[0]], path[1:], folder)
        return value
    relative = _RELATIVE_PATH.fullmatch(value)
    return relative[1] + os.path.normpath(f"{folder}/{relative[2]}") if relative else value


def bases_among(paths: Sequence[Path]) -> set[Path]:
    """The files that are no pipelines: one of `paths` extends them, and they lack a key that every pipeline needs."""
    extended: set[Path] = set()
    pending = list(paths)
    for path in pending:
        with suppress(OSError, ValueError):
            named = first_value(path.read_bytes(), EXTENDS)
            if named and (base := _base_path(path, named).resolve()) not in extended:
                extended.add(base)
                pending.append(base)
    bases = set()
    for path in paths if extended else ():
        with suppress(UsageError):  # A file that cannot be read may be a pipeline, and is reported as a broken one.
            if path.resolve() in extended and PipelineFile(path).lacks_required_keys():
                bases.add(path)
    return bases
