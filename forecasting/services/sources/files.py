"""A file, a folder or a glob on this machine."""

import glob
import shutil
from functools import partial
from pathlib import Path

from forecasting.errors import DataRefused
from forecasting.services.sources.globs import path_matches, split_pattern
from forecasting.services.sources.item import Item


def _copy(file: Path, shown: str, path: Path) -> None:
    try:
        shutil.copyfile(file, path)
    except (FileNotFoundError, PermissionError) as error:
        raise DataRefused(f"Cannot read {file.name} at {shown}: {error.strerror}. Check the file.") from None


def local_items(uri: str, folder: Path, shown: str) -> list[Item]:
    """The files that `uri` names."""
    path = folder / Path(uri).expanduser()
    try:
        if path.is_file():
            return [Item(path.name, partial(_copy, path, shown))]
        start, pattern = (uri, ["**"]) if path.is_dir() else split_pattern(uri)
    except OSError as error:
        raise DataRefused(f"Cannot read {shown}: {error.strerror}. Check the path.") from None
    root = folder / Path(start).expanduser()
    # Unlike Path.glob, this follows linked folders, and finds files with a final `**`.
    names = sorted(set(glob.glob("/".join(pattern), root_dir=root, recursive=True)))  # noqa: PTH207
    return [
        Item(name, partial(_copy, root / name, shown))
        for name in names
        if path_matches(name.split("/"), pattern) and (root / name).is_file()
    ]
