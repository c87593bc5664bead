"""The retail how-to, run as its page has it, and held against the truth of its generated data."""

import runpy
import shutil

import numpy as np
import pytest
import yaml

from forecasting import read_forecast
from tests.cli import run_cli
from tests.test_docs import ROOT, blocks, commands

PAGE, EXAMPLE = "docs/retail.md", ROOT / "examples/retail"


def test_the_page_shows_the_examples_files():
    assert blocks(PAGE, "yaml")[0] in (EXAMPLE / "retail.yaml").read_text()
    assert (EXAMPLE / "overrides.csv").read_text() in blocks(PAGE, "text")


def test_the_page_leads_to_the_right_stock_and_promotions(shop, monkeypatch):
    folder = shutil.copytree(EXAMPLE, shop.folder / "retail")
    monkeypatch.chdir(folder)
    keys = yaml.safe_load((folder / "retail.yaml").read_text())
    # One candidate and fewer windows save most of the time.
    (folder / "retail.yaml").write_text(yaml.safe_dump(keys | {"models": ["lstm"], "backtest": {"windows": 4}}))
    generator = runpy.run_path("generate.py", run_name="__main__")
    for command in commands(PAGE):
        result = run_cli(*command)
        assert result.status == 0, result.err
    exec("\n".join(blocks(PAGE, "python")), page := {})
    stock, june, saturday = page["stock"], page["june"], page["saturday"]
    forecast = read_forecast("retail")

    fortnight, random = generator["plan"]().query("'2025-06-09' <= date <= '2025-06-22'"), np.random.default_rng(0)
    outcomes = fortnight[["store", "item"]].assign(
        **{str(number): generator["draw_units"](fortnight, random) for number in range(50)}
    )
    plain = stock[stock["status"] == "ok"]
    demand = outcomes.groupby(["store", "item"]).sum().loc[plain.index]
    assert len(plain) == 21 and 0.9 < demand.le(plain["p95"], axis=0).mean(axis=None) < 0.99

    daily = forecast.query("step <= 14").groupby(["store", "item"])[["mean", "p95"]].sum()
    np.testing.assert_allclose(stock["mean"], daily["mean"])
    assert (daily["p95"] - daily["mean"]).sum() > 2 * stock["safety_stock"].sum()
    assert page["warehouses"]["mean"].sum() == pytest.approx(stock["mean"].sum())
    assert page["warehouses"]["safety_stock"].sum() < stock["safety_stock"].sum()

    assert june["actual"] == generator["sales"]().query("date >= '2025-06-01'")["units"].sum()
    assert june["mean"] == pytest.approx(june["actual"] + forecast.query("date <= '2025-06-30'")["mean"].sum())

    assert list(page["promote"]) == ["cider", "cola", "juice"]
    assert (page["week"]["change"] >= 0).all()
    row = forecast.query("store == 'york' and item == 'cola' and step == 6").iloc[0]
    assert saturday.sum() == pytest.approx(row["mean"])
    assert saturday["override"] == pytest.approx(0.8 * row["model_mean"])
    assert list(saturday[["base", "calendar", "override"]]) == pytest.approx([30, 15, 35], rel=0.25)
