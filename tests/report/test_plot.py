import pytest

import forecasting
from forecasting.errors import UsageError
from forecasting.forecaster.forecaster import Forecaster
from forecasting.report.plot import plot
from forecasting.serving.in_memory import read_history
from forecasting.serving.stages import Job
from tests.report.pages import MARKUP, Page
from tests.shop import sales

KEYS = {"time": "date", "target": "units", "horizon": 7, "quantiles": [0.1, 0.5, 0.9], "models": ["theta"]}
HISTORY = sales(days=60, stores=("a", "b", "0150", "d", MARKUP))


@pytest.fixture(scope="module")
def model():
    return forecasting.fit(HISTORY, id="store", retire_after=20, **KEYS)


def test_the_largest_series_are_drawn_and_their_names_stay_text(model, tmp_path):
    chart = model.plot(HISTORY)
    assert list(chart.drawings) == [MARKUP, "d", "0150", "b"]
    chart.save(tmp_path / "chart.html")
    for page in (Page(chart._repr_html_()), Page((tmp_path / "chart.html").read_text())):
        assert MARKUP in page.text
        assert "80% interval" in page.text
        assert "img" not in page.tags
        assert len(page.paths) == 4 * 3
    assert "body" not in chart._repr_html_(), "Styles for a whole page would restyle the notebook."


def test_a_series_is_chosen_by_name_and_a_retired_one_never(model):
    assert list(model.plot(HISTORY, "0150").drawings) == ["0150"]
    with pytest.raises(UsageError, match=r"no series '150'\. Did you mean '0150'"):
        model.plot(HISTORY, ["a", "150"])
    closed_down = HISTORY[(HISTORY["store"] != "d") | (HISTORY["date"] < "2024-01-20")]
    assert list(model.plot(closed_down).drawings) == [MARKUP, "0150", "b", "a"]
    with pytest.raises(UsageError, match="no series 'd'"):
        model.plot(closed_down, "d")


def test_only_the_drawn_series_are_predicted_and_they_look_as_among_all(model, monkeypatch):
    job, panel = read_history(Job(model.forecaster, model.forecaster.card.pipeline), HISTORY)
    among_all = plot(panel, panel.ids.index[panel.ids["store"] == "b"], model.predict(HISTORY), job.pipeline)
    predicted, forecast = [], Forecaster.forecast
    monkeypatch.setattr(Forecaster, "forecast", lambda self, part: predicted.append(part) or forecast(self, part))
    assert model.plot(HISTORY, "b")._repr_html_() == among_all._repr_html_()
    assert [list(part.ids["store"]) for part in predicted] == [["b"]]


def test_a_single_series_in_a_zone_is_drawn_on_its_own_clock():
    history = HISTORY[HISTORY["store"] == "a"]
    plain, zoned = (forecasting.fit(history, **KEYS, timezone=zone).plot(history) for zone in (None, "Asia/Tokyo"))
    assert zoned._repr_html_() == plain._repr_html_()


def test_series_with_one_name_are_told_apart_by_their_ids():
    history = HISTORY[HISTORY["store"].isin(["a", "b"])]
    history = history.assign(
        first=history["store"].map({"a": "a / b", "b": "a"}), second=history["store"].map({"a": "c", "b": "b / c"})
    )
    chart = forecasting.fit(history, id=["first", "second"], **KEYS).plot(history, "a / b / c")
    assert list(chart.drawings) == ["'a' / 'b / c'", "'a / b' / 'c'"]
    plain = forecasting.fit(history, id="store", **KEYS).plot(history, ["b", "a"])
    assert Page(chart._repr_html_()).paths == Page(plain._repr_html_()).paths
