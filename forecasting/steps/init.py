"""Write a first pipeline file from a look at the data."""

import os
import re
import textwrap
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import yaml
from pydantic import ValidationError

from forecasting.config.sections import Source
from forecasting.config.wrong_values import key_faults
from forecasting.errors import UsageError
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.propose.draft import propose
from forecasting.pipeline import parse_pipeline
from forecasting.services.sources import list_items

_FILES = 300
"""Of many files, the last by name are looked at."""
_LINE = 110


def _default_path(data: str) -> Path:
    """Named after the last part of the address that is not a pattern."""
    parts = [part for part in PurePosixPath(data.partition("?")[0]).parts if not re.search(r"[*\[]", part)]
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", parts[-1].partition(".")[0] if parts else "").strip("_")
    return Path(f"{stem or 'pipeline'}.yaml")


def _comment(remark: str) -> str:
    return textwrap.fill(remark, _LINE, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)


def write_pipeline_file(data: str, path: Path | None = None) -> Path:
    """Propose roles, frequency and horizon for `data`, a path or an address. An existing file is never replaced."""
    path = path or _default_path(data)
    if path.exists():
        raise UsageError(f"{path} exists already. Name another file with --output.")
    try:
        source = Source(uri=data)
    except ValidationError as error:
        raise UsageError(f"Cannot use this address: {key_faults(error, {})[0]}") from None
    items = list_items(source, Path.cwd())[-_FILES:]
    with TemporaryDirectory() as scratch:
        files = [RawFile(Path(scratch, str(number)), item.name) for number, item in enumerate(items)]
        for item, file in zip(items, files, strict=True):
            item.fetch(file.path)
        proposal = propose(*files)

    # Relative paths in a pipeline file start at its folder.
    uri = data if "://" in data or data.startswith(("/", "~", "$")) else os.path.relpath(data, path.parent)
    options = proposal.keys.get("source")
    keys = {"source": uri} | proposal.keys | ({"source": {"uri": uri} | options} if options else {})
    parse_pipeline(keys | {"name": path.stem}, str(path))
    text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=False, width=1000)
    text += "".join(f"\n{_comment(remark)}" for remark in proposal.remarks) + "\n" * bool(proposal.remarks)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --output.") from None
    return path
