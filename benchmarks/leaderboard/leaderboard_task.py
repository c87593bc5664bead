"""One task of a leaderboard: its windows, and the figures published for it."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from forecasting.records import Record

REFERENCE = "chronos-2"
"""The published model that errors are divided by."""


class FirstCutoff(Record):
    ds: str
    """The last date of the first window's history."""
    days_per_step: int


class ScoredWindow(NamedTuple):
    """Long rows in the order of `unique_id` and `ds`."""

    history: pd.DataFrame
    truth: pd.DataFrame


class LeaderboardTask(Record):
    """An entry of tasks.json."""

    name: str
    benchmark: Literal["fev-bench", "gift-eval"]
    file: str
    horizon: int
    season: int
    windows: int
    step: int
    """Periods from one cutoff to the next."""
    first_cutoff: FirstCutoff | None = None
    """If given, windows run forward from it. Otherwise the last window ends with each series."""
    target_column: str | None = None
    """Tells apart the targets of a task that has several. Each then counts alike."""
    static: list[str] = []
    future: list[str] = []
    past: list[str] = []

    @property
    def measure(self) -> str:
        return "WQL" if self.benchmark == "gift-eval" else "SQL"

    def read_windows(self, folder: Path) -> list[ScoredWindow]:
        """A series takes part in a window if it has a row before the cutoff and a whole horizon after it."""
        columns = ["unique_id", "ds", "y", *self.static, *self.future, *self.past]
        rows = pd.read_parquet(folder / self.file, columns=columns).sort_values(["unique_id", "ds"], ignore_index=True)
        series = pd.factorize(rows["unique_id"])[0]
        lengths = np.bincount(series)
        position = np.arange(len(rows)) - (lengths.cumsum() - lengths)[series]
        found = []
        for number in range(self.windows):
            if self.first_cutoff:
                days = number * self.step * self.first_cutoff.days_per_step
                known = np.bincount(series, rows["ds"] <= pd.Timestamp(self.first_cutoff.ds) + pd.Timedelta(days=days))
            else:
                known = lengths - self.horizon - self.step * (self.windows - 1 - number)
            takes_part = ((known > 0) & (lengths - known >= self.horizon))[series]
            step = position - known[series] + 1
            history, truth = takes_part & (step < 1), takes_part & (step >= 1) & (step <= self.horizon)
            found.append(ScoredWindow(rows[history], rows[truth]))
        return found

    def published_errors(self, folder: Path) -> pd.Series:
        """By model, in lower case. One whose makers say that it was trained on the task is left out."""
        figures = pd.read_csv(folder / "published.csv")
        figures = figures[figures["task"] == self.name]
        figures.index = figures["model"].str.lower()
        return figures.loc[figures["leakage"].ne(True) | (figures.index == REFERENCE), self.measure].dropna()


def read_tasks(folder: Path) -> dict[str, LeaderboardTask]:
    entries = json.loads((folder / "tasks.json").read_text())
    return {name: LeaderboardTask(name=name, **keys) for name, keys in entries.items()}
