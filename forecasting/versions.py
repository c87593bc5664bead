"""Which code made a model or a forecast, so that a later difference can be traced to an upgrade."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from forecasting.checksums import checksum

_COMPUTING = ("numpy", "pandas", "pyarrow", "torch", "xgboost", "scikit-learn", "holidays")
"""The libraries that a forecast's numbers pass through."""


def installed_versions(packages: Iterable[str]) -> dict[str, str]:
    """Those that are not installed are left out."""
    versions = {}
    for name in packages:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@cache
def code_versions() -> dict[str, str]:
    """By package. Ours ends in a digest of its source, since a checkout changes between releases too."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return {"forecasting": f"{version('forecasting')}+{checksum(source)[:8]}"} | {
        name: version(name) for name in _COMPUTING
    }


def upgrades_since(earlier: dict[str, str]) -> list[str]:
    """Each package that has changed, as `torch 2.8.0 to 2.9.1`."""
    now = installed_versions(earlier.keys() - code_versions().keys()) | code_versions()
    return [f"{name} {then} to {now[name]}" for name, then in earlier.items() if now.get(name, then) != then]
