"""The manual's commands, code and pipeline files are run as they stand."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

from forecasting.cli.parser import build_parser
from forecasting.pipeline import parse_pipeline
from tests.cli import run_cli
from tests.shop import sales

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def commands(page):
    lines = (
        shlex.split(line, comments=True)
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if "\\" not in line
    )
    return [words[words.index("forecasting") + 1 :] for words in lines if words[:1] == ["forecasting"]]


@pytest.fixture
def here(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    return shop


def test_the_page_of_commands_runs(here):
    assert len(commands("docs/commands.md")) > 5
    for command in commands("docs/commands.md"):
        result = run_cli(*command)
        assert result.status == 0, (command, result.err)


def test_the_readme_leads_from_a_csv_file_to_a_forecast(here):
    here.file.unlink()
    results = [run_cli(*command) for command in commands("README.md") if command[0] != "up"]
    assert [result.status for result in results] == [0, 0, 0], [result.err for result in results]
    assert results[-1].out.startswith('"store","date","step","mean"')


def test_the_python_page_runs(here):
    exec(blocks("docs/python.md", "python")[0], names := {})
    assert names["same"].predict(names["sales"]).equals(names["forecast"])


def test_every_way_to_read_a_forecast_gives_the_same_one(here, s3, home, monkeypatch):
    rows = sales()
    here.deliver(
        rows.assign(date=rows["date"] + (pd.Timestamp.now().normalize() - pd.Timedelta(days=2) - rows["date"].max()))
    )
    for store in (here.folder / ".forecasting/store", f"s3://{s3}/prod"):
        monkeypatch.setenv("FORECASTING_STORE", str(store))
        here.do("forecast")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    examples = blocks("docs/consumers.md", "python")
    assert len(examples) == 5
    for example in examples:
        exec(example.replace("my-bucket", s3), names := {})
        assert list(names["forecast"]["mean"]) == list(here.forecast["mean"]), example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_and_pipeline_files_parse(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for command in commands(page):
        build_parser().parse_args(command)
    for block in blocks(page, "yaml"):
        basics = {"name": "page", "source": "a.csv", "time": "date", "target": "y", "horizon": 7}
        for keys in yaml.safe_load_all(block):
            keys.pop("extends", None)
            parse_pipeline(basics | keys, page.name)
