"""A home that lasts for all the tests of a module."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def home_in(folder, empty_registry):
    """Gives the patches, which are undone with the home's."""
    (folder / "home").mkdir()
    shutil.copy(empty_registry, folder / "home/mlflow.db")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FORECASTING_STORE", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        patch.setenv("FORECASTING_HOME", str(folder / "home"))
        yield patch
