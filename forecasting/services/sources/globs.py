"""Globs, with one meaning on a disk and on S3."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

# Hidden files, markers such as _SUCCESS, Excel's lock files, and files still being written.
_NOT_DATA = re.compile(r"^([._]|~\$)|\.(tmp|part|crdownload|filepart)$")


def split_pattern(path: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the parts from there on. With none, all below `path`."""
    parts = path.rstrip("/").split("/")
    first = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
    return "".join(f"{part}/" for part in parts[:first]), parts[first:] or ["**"]


def path_matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path fits a pattern. Only `**` crosses folders, and no wildcard finds what is not data."""
    if not parts or not pattern:
        return not parts and not pattern
    if _NOT_DATA.search(parts[0]) and not _NOT_DATA.search(pattern[0]) and pattern[0] != "**":
        return False
    if pattern[0] != "**":
        return fnmatchcase(parts[0], pattern[0]) and path_matches(parts[1:], pattern[1:])
    if path_matches(parts, pattern[1:] or ["*"]):
        return True
    return not _NOT_DATA.search(parts[0]) and path_matches(parts[1:], pattern)
