import pandas as pd
import pytest

from forecasting.errors import UsageError
from forecasting.pipeline import Pipeline
from forecasting.report.plot import plot
from tests.report.pages import MARKUP, Page
from tests.shop import sales

KEYS = {"name": "sales", "source": "-", "time": "date", "target": "units", "horizon": 7, "quantiles": [0.1, 0.5, 0.9]}
PIPELINE = Pipeline(**KEYS, id="store")
HISTORY = sales(stores=("a", "b", "0150", "d", MARKUP))


def forecast_after(history):
    last = history.groupby("store").tail(7)
    values = {name: last["units"] + shift for name, shift in (("mean", 0), ("p10", -5), ("p50", 0), ("p90", 5))}
    return last[["store"]].assign(date=last["date"] + pd.Timedelta(days=7), **values)


def test_the_largest_series_are_drawn_and_their_names_stay_text(tmp_path):
    chart = plot(HISTORY, forecast_after(HISTORY), PIPELINE)
    assert list(chart.drawings) == [MARKUP, "d", "0150", "b"]
    chart.save(tmp_path / "chart.html")
    for page in (Page(chart._repr_html_()), Page((tmp_path / "chart.html").read_text())):
        assert MARKUP in page.text
        assert "80% interval" in page.text
        assert "img" not in page.tags
        assert len(page.paths) == 4 * 3
    assert "body" not in chart._repr_html_(), "Styles for a whole page would restyle the notebook."


def test_a_series_is_chosen_by_name():
    assert list(plot(HISTORY, forecast_after(HISTORY), PIPELINE, "0150").drawings) == ["0150"]
    with pytest.raises(UsageError, match=r"no series '150'\. Did you mean '0150'"):
        plot(HISTORY, forecast_after(HISTORY), PIPELINE, ["a", "150"])


def test_a_single_series_in_a_zone_is_drawn_on_its_own_clock():
    history = HISTORY[HISTORY["store"] == "a"]
    forecast = forecast_after(history).drop(columns="store")
    plain = plot(history, forecast, Pipeline(**KEYS))
    forecast["date"] = forecast["date"].dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC")
    assert plot(history, forecast, Pipeline(**KEYS, timezone="Asia/Tokyo"))._repr_html_() == plain._repr_html_()


def test_series_with_one_name_are_told_apart_by_their_ids():
    history = HISTORY[HISTORY["store"].isin(["a", "b"])]
    pipeline = Pipeline(**KEYS, id=["first", "second"])

    def split(rows):
        return rows.assign(
            first=rows["store"].map({"a": "a / b", "b": "a"}), second=rows["store"].map({"a": "c", "b": "b / c"})
        )

    chart = plot(split(history), split(forecast_after(history)), pipeline, "a / b / c")
    assert list(chart.drawings) == ["'a / b' / 'c'", "'a' / 'b / c'"]
    plain = plot(history, forecast_after(history), PIPELINE, ["a", "b"])
    assert Page(chart._repr_html_()).paths == Page(plain._repr_html_()).paths


def test_a_frame_that_is_no_forecast_is_refused():
    with pytest.raises(UsageError, match="lacks the column 'mean'"):
        plot(HISTORY, HISTORY, PIPELINE)
