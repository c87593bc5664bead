import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forecasting.errors import ForecastingError
from forecasting.state.champions import read_champions
from forecasting.state.overview import read_accuracy
from forecasting.steps.report import read_report
from tests.report.pages import MARKUP, Page, chromium
from tests.shop import START, day, sales


def report(shop, version=None):
    return Page(read_report(shop.store, shop.name, version).decode())


def test_each_retrain_says_its_verdict_and_what_changed(shop):
    with pytest.raises(ForecastingError, match="has no report yet"):
        report(shop)
    shop.do("retrain", at=180)
    first = report(shop)
    board = shop.mlflow.get_run(run_id := shop.mlflow.get_model_version(shop.name, "1").run_id).data.metrics
    assert re.search(r"The new champion is theta, with \d\d% less error than seasonal naive\.", first.text)
    assert f"theta winner {board['sql']:.3f}" in first.text
    assert f"Why: {read_champions(shop.store, shop.name).events[0].reason}" in first.text
    assert "What changed?" not in first.text
    assert Path(shop.mlflow.download_artifacts(run_id, "report.html", str(shop.folder))).read_text() == first.source

    shop.do("retrain", at=190)
    second = report(shop).text
    assert "The champion is still theta" in second
    assert "Data up to 28 Jun 2024 8 Jul 2024" in second

    shop.configure(approval=True).do("retrain", at=200)
    third = report(shop).text
    assert re.search(
        r"Version 2 \(theta\) stays champion\. Version 3 .* was not promoted\. Why: Nobody approved", third
    )
    assert report(shop, 1).source == first.source
    with pytest.raises(ForecastingError, match="has no version 9"):
        report(shop, 9)


def test_the_report_tells_of_the_data_works_offline_and_keeps_names_as_text(shop):
    frame = sales(stores=(MARKUP, "a" * 300, "b", "c", "d")).assign(cloud=lambda rows: rows.index % 9 == 0)
    frame[MARKUP] = frame["units"] / 2
    frame.loc[frame["cloud"], "units"] /= 2
    frame.loc[[10, 11], "units"] = -99
    shop.deliver(frame).configure(past=MARKUP, mask={"column": "cloud"}, missing_values=[-99]).do("retrain", at=200)
    page = report(shop)
    for expected in (
        f"{MARKUP} SQL",
        f"{MARKUP} +1.00",
        "The series with the most error",
        "share of the variation: 7 days",
        "The mask took 112 values (11.2%), on average 50% lower",
        "p < 0.001",
        "Repairs",
    ):
        assert expected in page.text
    assert not page.tags & {"img", "script", "link"}

    (shop.folder / "report.html").write_text(page.source)
    with chromium() as browser:
        backgrounds, requests = set(), []
        for scheme in ("light", "dark"):
            tab = browser.new_page(viewport={"width": 375, "height": 700}, color_scheme=scheme, offline=True)
            tab.on("request", lambda request: requests.append(request.url))
            tab.goto((shop.folder / "report.html").as_uri())
            assert tab.evaluate("document.documentElement.scrollWidth") == 375
            assert tab.locator("path.line.truth").first.bounding_box()["width"] > 200
            backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (len(backgrounds), len(requests)) == (2, 2)


def test_an_ensemble_that_scores_worse_than_its_only_member_says_why(shop):
    rows = sales(207).assign(price=lambda rows: np.random.default_rng(0).uniform(1, 3, len(rows)))
    rows["units"] = (rows["units"] + 60 * rows["price"]).where(rows["date"] < day(200))
    keys = {"models": ["linear", "seasonal_median"], "ensemble": True, "backtest": {"windows": 4}}
    shop.deliver(rows).configure(future="price", **keys).do("retrain", at=200)
    text = report(shop).text
    lead = float(
        re.search(r"linear leads it by (\S+)%, which may be luck. The ensemble now follows linear alone", text)[1]
    )
    # Each row speaks of its own candidate.
    assert re.search(rf"linear \S+ \S+ {lead:.0f}% less error, may be luck", text)
    assert re.search(r"seasonal_naive \S+ \S+ \d times the error", text)
    assert re.search(r"worse than its member linear\? .* the starting ones: linear \d+%, seasonal_median \d+%", text)
    ensemble, linear = map(str.split, re.search(r"in window 1 2 3 4 ensemble (.*?) linear (.*?) The", text).groups())
    assert float(ensemble[0]) > float(linear[0])
    assert ensemble[1:] == linear[1:]
    assert "linear 100%" not in text


@pytest.mark.parametrize(("quantiles", "level"), [([0.9], None), ([0.001, 0.999], "99.8%")])
def test_an_interval_is_named_by_its_true_level_and_one_quantile_makes_none(shop, quantiles, level):
    shop.configure(quantiles=quantiles, hierarchy=[[]]).do("run", at=193)
    text = report(shop).text.replace("Whiskers are 90% intervals", "")
    assert set(re.findall(r"(\S+) interval", text)) == ({level} if level else set())
    assert ("Coverage" in text) == bool(level)
    shop.do("forecast", at=200)
    assert (read_accuracy(shop.store, shop.name).overall.coverage is not None) == bool(level)


def feed(**series):
    """Series that end on one day."""
    return pd.concat(
        pd.DataFrame({"store": name, "date": pd.date_range(end=START, periods=len(values)), "units": values})
        for name, values in series.items()
    )


WAVE = 5 + np.sin(np.arange(60.0))
ODD = {
    "one point": (feed(a=[3.0]), {}),
    "three points": (feed(a=[3.0, 4, 2]), {}),
    "constant": (feed(a=[5.0] * 60), {}),
    "all zero, by mape": (feed(a=[0.0] * 60, b=[0.0] * 60), {"metric": "mape"}),
    "a gap longer than the history": (feed(a=WAVE[:8]), {"gap": 12}),
    "one step and one quantile": (feed(a=-WAVE), {"horizon": 1, "quantiles": [0.9]}),
    "a motley lot": (
        feed(a=WAVE * 1e15, b=[1.0], c=[0.0] * 60, d=[7.0] * 9, e=WAVE * 1e-12, f=[*WAVE[:9], *[np.nan] * 51]),
        {"metric": "rmse", "retire_after": 20, "models": ["linear"], "ensemble": True},
    ),
    "a mask that takes nothing": (
        feed(a=WAVE).assign(cloud=0, kind="x"),
        {"mask": {"column": "cloud"}, "past": "kind"},
    ),
    "a masked constant": (feed(a=[5.0] * 60).assign(cloud=[1, 0, 0] * 19 + [0] * 3), {"mask": {"column": "cloud"}}),
}


@pytest.mark.parametrize("case", ODD)
@pytest.mark.filterwarnings("error::RuntimeWarning:forecasting.report")
def test_odd_data_still_gets_a_whole_report(shop, case):
    frame, keys = ODD[case]
    shop.deliver(frame).configure(frequency="D", **keys).do("retrain")
    page = report(shop)
    assert "The new champion is" in page.text
    assert "The data" in page.text
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"<style>.*?</style>", "", page.source, flags=re.S))
    assert page.paths
    assert all(0 <= int(number) <= 2000 for path in page.paths for number in re.findall(r"-?\d+", path))


def test_reading_a_report_loads_nothing_heavy():
    code = "import sys, forecasting.steps.report; print(*{'numpy', 'pandas', 'mlflow', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
