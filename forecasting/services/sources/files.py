"""A file, a folder or a glob on this machine."""

import glob
import os
import shutil
import time
from functools import partial
from pathlib import Path

from forecasting.errors import DataRefused
from forecasting.services.sources.globs import path_matches, split_pattern
from forecasting.services.sources.item import Item

_SETTLED_SECONDS = 2
"""The coarsest clock of a file system. Within one tick, a file can change again and keep its times."""


def _copy(file: Path, shown: str, path: Path) -> None:
    try:
        shutil.copyfile(file, path)
    except (FileNotFoundError, PermissionError) as error:
        raise DataRefused(f"Cannot read {file.name} at {shown}: {error.strerror}. Check the file.") from None


def _version(file: Path) -> str | None:
    """The time of the last change of state is there because no program can set it back, as it can the other."""
    try:
        with file.open("rb", buffering=0) as opened:  # Only opening makes a network file system ask its server.
            facts = os.fstat(opened.fileno())
    except OSError:
        return None
    if time.time() - facts.st_ctime < _SETTLED_SECONDS:
        return None
    return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def local_items(uri: str, folder: Path, shown: str) -> list[Item]:
    """The files that `uri` names."""
    path = folder / Path(uri).expanduser()
    try:
        if path.is_file():
            return [Item(path.name, partial(_copy, path, shown), _version(path))]
        start, pattern = (uri, ["**"]) if path.is_dir() else split_pattern(uri)
    except OSError as error:
        raise DataRefused(f"Cannot read {shown}: {error.strerror}. Check the path.") from None
    root = folder / Path(start).expanduser()
    # Unlike Path.glob, this follows linked folders, and finds files with a final `**`.
    names = sorted(set(glob.glob("/".join(pattern), root_dir=root, recursive=True)))  # noqa: PTH207
    return [
        Item(name, partial(_copy, root / name, shown), _version(root / name))
        for name in names
        if path_matches(name.split("/"), pattern) and (root / name).is_file()
    ]
