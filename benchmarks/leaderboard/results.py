"""The folder of results, one file for each task and preset, and the tables that are made of it."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from filelock import FileLock

from benchmarks.leaderboard.measure import Measurement
from benchmarks.markdown import table, write_between_markers
from forecasting.models.families import PRESETS

_GOOD_COVERAGE = (0.7, 0.9)


def _summary(preset: str, measured: dict[str, Measurement], tasks: int) -> list[str]:
    ratios = {name: result.ratio for name, result in measured.items()}
    worst = max(ratios, key=lambda name: ratios[name])
    low, high = _GOOD_COVERAGE
    return [
        f"`{preset}`",
        f"{len(measured)} of {tasks}",
        f"{geometric_mean(ratios.values()):.3f}",
        f"{ratios[worst]:.3f} ({worst})",
        str(sum(ratio > 1 for ratio in ratios.values())),
        str(sum(low <= result.coverage <= high for result in measured.values())),
        f"{sum(result.cpu_seconds for result in measured.values()) / 60:.1f}",
    ]


def _cells(result: Measurement | None) -> list[str]:
    if result is None:
        return ["-"] * 5
    ratio = f"**{result.ratio:.3f}**" if result.ratio > 1 else f"{result.ratio:.3f}"
    rank = f"{result.rank} of {result.entrants}"
    return [f"{result.error:.4f}", ratio, rank, f"{result.coverage:.2f}", f"{result.cpu_seconds:.0f}"]


class ResultsFolder:
    """Several processes may share it: they read and write under one lock."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._lock = folder, FileLock(folder / "lock")

    def _path(self, task: str, preset: str) -> Path:
        return self.folder / f"{task}.{preset}.json"

    def read(self, task: str, preset: str) -> Measurement | None:
        with self._lock:
            path = self._path(task, preset)
            return Measurement.model_validate_json(path.read_bytes()) if path.exists() else None

    def write(self, task: str, preset: str, result: Measurement | None) -> None:
        """None stands for a failure, which must not leave an earlier figure in the tables."""
        with self._lock:
            if result:
                self._path(task, preset).write_text(result.model_dump_json(indent=1))
            else:
                self._path(task, preset).unlink(missing_ok=True)

    def _tables(self, tasks: Sequence[str]) -> str:
        summaries, details = [], []
        for preset in PRESETS:
            if measured := {name: result for name in tasks if (result := self.read(name, preset))}:
                summaries.append(_summary(preset, measured, len(tasks)))
                header = [f"`{preset}`", "Error", "Over Chronos-2's", "Rank", "Coverage", "CPU seconds"]
                details.append(table(header, [[name, *_cells(measured.get(name))] for name in tasks]))
        coverage = "Coverage from {:.2f} to {:.2f}".format(*_GOOD_COVERAGE)
        header = ["Preset", "Tasks", "Error over Chronos-2's", "Worst", "Tasks lost", coverage, "CPU minutes"]
        legend = "A loss to Chronos-2 is in bold. A dash marks a task that failed or was not run."
        return "\n\n".join([table(header, summaries), legend, *details])

    def rewrite_page(self, page: Path, tasks: Sequence[str]) -> str:
        """Put the tables of all that has been measured into `page`, and return them."""
        with self._lock:
            tables = self._tables(tasks)
            write_between_markers(page, "leaderboard", tables)
        return tables
