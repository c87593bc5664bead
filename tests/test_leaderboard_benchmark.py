import json

import numpy as np
import pandas as pd
import pytest

import forecasting
from benchmarks.leaderboard.__main__ import main
from benchmarks.leaderboard.leaderboard_task import read_tasks
from benchmarks.leaderboard.measure import fitting_windows, score
from benchmarks.markdown import markers

SHAPE = {"file": "lines.parquet", "horizon": 2, "season": 1, "windows": 2, "step": 3}
TASKS = {
    "scaled": SHAPE | {"benchmark": "fev-bench", "future": ["price"], "past": ["heat"]},
    "pooled": SHAPE | {"benchmark": "gift-eval"},
    "dated": SHAPE | {"benchmark": "fev-bench", "first_cutoff": {"ds": "2020-01-26", "days_per_step": 1}},
}
PUBLISHED = """task,model,SQL,WQL,leakage
scaled,Chronos-2,0.5,9,False
scaled,cheat,0.001,9,True
scaled,poor,50,9,
pooled,Chronos-2,9,0.9,True
"""


@pytest.fixture
def folder(tmp_path):
    """Series `a` rises by 1 a day for 30 days, and `b` by 2 for 40."""
    parts = (
        pd.DataFrame({"unique_id": name, "ds": pd.date_range("2020", periods=days), "y": slope * np.arange(days)})
        for name, days, slope in (("b", 40, 2.0), ("a", 30, 1.0))
    )
    pd.concat(parts).assign(price=1.0, heat=1.0).to_parquet(tmp_path / "lines.parquet")
    (tmp_path / "tasks.json").write_text(json.dumps(TASKS))
    (tmp_path / "published.csv").write_text(PUBLISHED)
    return tmp_path


def test_windows_end_with_each_series_or_run_on_from_a_date(folder):
    def truths(name):
        return [window.truth["y"].tolist() for window in read_tasks(folder)[name].read_windows(folder)]

    assert truths("scaled") == [[25, 26, 70, 72], [28, 29, 76, 78]]
    assert truths("dated") == [[26, 27, 52, 54], [58, 60]]


def test_a_model_is_fitted_again_when_the_history_has_grown_and_at_most_four_times():
    assert fitting_windows(range(1000, 1020)) == [0]
    assert fitting_windows([100, 105, 110, 115]) == [0, 3]
    assert fitting_windows([2**power for power in range(20)]) == [0, 5, 10, 15]


@pytest.mark.parametrize(("name", "error"), [("scaled", (3 / 1 + 3 / 2) / 2), ("pooled", 8 * 3 / 404)])
def test_each_leaderboard_has_its_own_measure(folder, name, error):
    task = read_tasks(folder)[name]
    windows = task.read_windows(folder)
    too_high = [np.tile(window.truth[["y"]].to_numpy() + 3, 9) for window in windows]
    assert score(task, windows, too_high) == pytest.approx((error, 0))
    too_high[1][0] = np.nan
    with pytest.raises(ValueError, match="no forecast"):
        score(task, windows, too_high)


def test_runs_add_to_one_table_that_shows_losses_and_failures(folder, monkeypatch):
    fit, fitted = forecasting.fit, []

    def quick_fit(history, **keys):
        fitted.append(history["y"].max())
        return fit(history, **keys, models="seasonal_naive")

    monkeypatch.setattr(forecasting, "fit", quick_fit)
    page, (start, end) = folder / "page.md", markers("leaderboard")
    page.write_text(f"above\n{start}\nstale\n{end}\nbelow\n")
    arguments = [str(folder), "--preset", "fast", "--results", str(folder / "results"), "--page", str(page)]
    assert main([*arguments, "--only", "scaled"]) == 0
    assert main(arguments) == 1  # Nothing is published for `dated`.

    assert fitted == [68, 68], "Each task is fitted once, on the first window's history."
    text = page.read_text()
    rows = {cells[0]: cells[1:] for line in text.splitlines() if (cells := line.strip("| ").split(" | "))}
    assert rows["scaled"][1].startswith("**") and rows["scaled"][2] == "2 of 3"
    assert float(rows["pooled"][1]) < 1 and rows["pooled"][2] == "1 of 2"
    assert rows["dated"] == ["-"] * 5
    assert "| `fast` | 2 of 3 |" in text
    assert text.startswith("above\n") and text.endswith("\nbelow\n") and "stale" not in text
