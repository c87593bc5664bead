from fastapi import Request

from forecasting.state.pipeline_status import read_statuses
from forecasting.web import app
from tests.report.pages import Page
from tests.shop import sales


def test_a_series_that_is_closed_in_the_whole_horizon_has_a_page_and_is_counted(shop, monkeypatch):
    monkeypatch.setattr(app, "_store", lambda: shop.store)
    rows = sales(stores=["always", "closed"])
    next_weekday = (rows["date"].max().day_of_week + 1) % 7
    shop.deliver(rows[(rows["store"] == "always") | (rows["date"].dt.day_of_week != next_weekday)])
    shop.configure(horizon=1, models=["theta"]).do("run")
    assert shop.forecast["store"].tolist() == ["always"]

    store, request = shop.store, Request({"type": "http", "root_path": "/forecasting"})
    page = app.series_page(request, "sales", ["closed"])
    assert "at times when it never has data" in Page(page.body.decode()).text
    page = app._page(request, "pipelines.html", rows=read_statuses(store, {"sales": None}))
    assert "2 series" in Page(page.body.decode()).text
