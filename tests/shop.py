"""A small, seeded sales feed with its pipeline file, for tests that go through the commands."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from forecasting.services.store import open_store
from tests.cli import run_cli

START = pd.Timestamp("2024-01-01")


def sales(days=200, stores=("0150", "150", "NA", "north"), seed=0):
    """Daily sales with a weekly pattern. A longer feed starts with the rows of a shorter one."""
    frames = []
    for number, store in enumerate(stores):
        day, noise = np.arange(days), np.random.default_rng([seed, number]).normal(0, 4, days)
        units = (100 + 10 * number + 20 * np.sin(2 * np.pi * day / 7) + noise).round(1)
        frames.append(pd.DataFrame({"store": store, "date": START + pd.to_timedelta(day, "D"), "units": units}))
    return pd.concat(frames, ignore_index=True)


def day(number):
    """The as-of time at which `number` days are known."""
    return f"{START + pd.Timedelta(days=number):%Y-%m-%d}"


@dataclass
class Shop:
    folder: Path
    name: str = "sales"

    @property
    def file(self):
        return self.folder / f"{self.name}.yaml"

    @property
    def store(self):
        return open_store()

    def deliver(self, frame):
        frame.to_csv(self.folder / f"{self.name}.csv", index=False)
        return self

    def configure(self, **keys):
        basics = {"source": f"{self.name}.csv", "id": "store", "time": "date", "target": "units", "horizon": 7}
        self.file.write_text(yaml.safe_dump(basics | {"models": ["theta"], "ensemble": False} | keys))
        return self

    def attempt(self, command, *flags, at=None):
        return run_cli(command, self.file, *flags, *(("--as-of", day(at)) if at else ()))

    def do(self, command, *flags, at=None):
        """Run a command that must succeed, and return its JSON."""
        return self.attempt(command, "--json", *flags, at=at).json

    def read(self, path):
        return self.store.read(f"forecasts/{self.name}/{path}")

    def keys(self, folder):
        prefix = f"forecasts/{self.name}/"
        return [entry.key.removeprefix(prefix) for entry in self.store.entries(prefix + folder)]

    @property
    def manifest(self):
        return json.loads(self.read("latest.json"))

    @property
    def forecast(self):
        return pd.read_parquet(io.BytesIO(self.read("latest/forecast.parquet")))

    @property
    def mlflow(self):
        from forecasting.services.mlflow.registry import Registry

        return Registry(self.name).client

    @property
    def champion(self):
        return int(self.mlflow.get_model_version_by_alias(self.name, "champion").version)

    @property
    def versions(self):
        return sorted(int(found.version) for found in self.mlflow.search_model_versions(f"name = '{self.name}'"))
