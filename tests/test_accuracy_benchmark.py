import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.suite import Suite
from benchmarks.accuracy.tables import collect, render
from benchmarks.markdown import markers, write_between_markers

START, END = markers("accuracy")


@pytest.fixture
def suite(tmp_path):
    rows = pd.DataFrame({"unique_id": "a", "ds": pd.date_range("2020", periods=6), "y": np.arange(6.0), "heat": 1.0})
    rows.to_parquet(tmp_path / "line.parquet")
    (tmp_path / "tasks.json").write_text(json.dumps({"line": {"horizon": 2, "season": 1, "past": ["heat"]}}))
    (tmp_path / "peers.csv").write_text("task,model,sql,mase,coverage\nline,autogluon,2,2,0.8\n")
    return Suite(tmp_path)


def off_by(suite, error):
    rows = suite.rows("line")[-2:]
    return rows.assign(**{f"p{n}0": rows["y"] + error for n in range(1, 10)})


def test_runners_are_not_shown_the_held_out_values(suite, tmp_path):
    suite.write_input("line", tmp_path / "input.parquet")
    assert pd.read_parquet(tmp_path / "input.parquet")[["y", "heat"]].count().tolist() == [4, 4]


def test_an_incomplete_forecast_is_not_scored(suite):
    with pytest.raises(ValueError, match="lacks"):
        suite.score("line", off_by(suite, 0)[:1])


def test_a_loss_is_reported_between_the_markers(suite, tmp_path):
    off_by(suite, 3).to_parquet(tmp_path / "line.balanced.parquet")
    (tmp_path / "line.balanced.json").write_text('{"seconds": 4}')
    page = tmp_path / "page.md"
    page.write_text(f"above\n{START}\nstale\n{END}\nbelow\n")
    write_between_markers(page, "accuracy", render(collect(suite, tmp_path)))
    text = page.read_text()
    assert "| `balanced` against `autogluon` | SQL 1.500 (n=1) | - | - | line 1.500 |" in text
    assert text.startswith("above\n") and text.endswith("\nbelow\n") and "stale" not in text
