"""The tutorial, run as its page has it."""

import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import yaml

from forecasting import read_forecast
from forecasting.scheduling.pipeline_folder import read_pipelines
from tests.cli import run_cli
from tests.test_docs import ROOT, blocks

PAGE = "docs/tutorial.md"


def test_the_tutorial_leads_to_a_scheduled_pipeline(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    shop.file.unlink()
    shutil.copy(ROOT / "examples/tutorial/generate.py", ".")
    _installation, *steps, up = blocks(PAGE, "sh")
    results, origins = [], []
    for program, *words in map(shlex.split, "".join(steps).splitlines()):
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(words[0], run_name="__main__")
            continue
        results.append(run_cli(*words))
        if words[0] in ("run", "forecast"):
            origins.append(read_forecast("sales")["origin"].max())

    assert [result.status for result in results] == [0, 0, 0, 0, 0, 0, 3, 0], [result.err for result in results]
    _init, run, show, _report, next_day, status, refused, _mended = results
    assert "is the new champion" in run.out and "is the new champion" not in next_day.out
    assert len(show.out.splitlines()) == 1 + 4 * 28
    assert "Why this model?" in Path("report.html").read_text()
    name, state, *_, live, _backtest, _naive = status.out.splitlines()[1].split()
    assert (name, state) == ("sales", "ok") and float(live) > 0
    for line in blocks(PAGE, "text")[-1].splitlines():
        assert line.partition(":")[0] in refused.err
    assert origins[1:] == [origins[0] + pd.Timedelta(days=1)] * 3

    draft, schedule = blocks(PAGE, "yaml")
    assert yaml.safe_load(shop.file.read_text()) == yaml.safe_load(draft)
    shop.file.write_text(shop.file.read_text() + schedule)
    assert run_cli("check", shop.file).status == 0
    pipelines, faults = read_pipelines(Path(up.split()[-1]))
    assert [pipeline.schedule.forecast for pipeline in pipelines] == ["0 5 * * *"] and not faults
