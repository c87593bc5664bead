"""The built wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not shutil.which("uv"):
        pytest.skip("uv, which builds the wheel, is not on the path; `make test` puts it there")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    with zipfile.ZipFile(*folder.glob("*.whl")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_holds_every_file_of_the_package(installed):
    assert files(ROOT / "forecasting") <= files(installed / "forecasting")


@pytest.mark.parametrize("name", ["dags", "plugins"])
def test_up_finds_airflows_folders_inside_the_wheel(installed, tmp_path, name):
    code = f"from forecasting.local.configuration import shipped; print(shipped('{name}'), end='')"
    environment = os.environ | {"PYTHONPATH": str(installed)}
    folder = Path(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True))
    assert folder.is_relative_to(installed)
    assert files(folder) == files(ROOT / name)
