import io

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.config.key_effects import changed_keys, task_of
from forecasting.errors import DataRefused, UsageError
from forecasting.ingest.from_frame import read_frame
from forecasting.panel.panel import CLOSED
from forecasting.pipeline import HOLIDAYS, load_pipeline, parse_pipeline

KEYS = {"id": "shop", "time": "date", "target": "y", "horizon": 7}
DATES = pd.date_range("2025-01-01", "2025-07-31")


def shops(dates=DATES):
    random = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"shop": shop, "country": country, "date": dates, "y": random.normal(100, 2, len(dates))})
        for shop, country in {"a": "fr", "b": "US", "c": None}.items()
    ).reset_index(drop=True)


def pipeline_with(**keys):
    return parse_pipeline({"name": "shops", "source": "rows"} | KEYS | keys, "Here")


def panel_with(rows, events=None, **keys):
    return read_frame(rows, pipeline_with(**keys), events=events)[0]


def marked(panel, name, row):
    return [
        str(time) for time in panel.times[panel.during(name)[row]].strftime("%m-%d %H:%M").str.removesuffix(" 00:00")
    ]


@pytest.mark.parametrize(
    "text",
    [
        "name,start,end,shop,country,remark\nfair,2025-03-04,2025-03-05,b,,x\nfair,2025-08-02,,,fr,\nsale,2025-05-13,,,,\n",
        "Name;Start;End;Shop;Country\r\nfair;04.03.2025;05.03.2025;b;\r\nfair;2.8.2025;;;fr\r\nsale;13.05.2025;;;\r\n;;;;\r\n",
        "name,start,end,shop,country\nfair,3/4/25,3/5/25,b,\nfair,8/2/25,,,fr\nsale,5/13/25,,,\n",
    ],
)
def test_an_event_covers_its_days_in_the_series_that_it_names(text, tmp_path):
    (tmp_path / "events.csv").write_text(text)
    panel = panel_with(shops(), tmp_path / "events.csv", static="country")
    assert [marked(panel, "fair", row) for row in range(3)] == [["08-02"], ["03-04", "03-05"], []]
    assert [marked(panel, "sale", row) for row in range(3)] == [["05-13"]] * 3


def test_an_event_with_times_of_day_covers_those_hours_in_the_local_zone():
    rows = shops(pd.date_range("2025-06-01", periods=100, freq="h"))
    events = {"name": ["match", "gong", "day"], "start": ["2025-06-02 22:00", "2025-06-03 09:00", "2025-06-04"]}
    panel = panel_with(rows, pd.DataFrame(events | {"end": ["2025-06-03 00:00", None, None]}), timezone="Asia/Tokyo")
    assert marked(panel, "match", 0) == ["06-02 22:00", "06-02 23:00"]
    assert marked(panel, "gong", 0) == ["06-03 09:00"]
    assert marked(panel, "day", 0) == ["06-04", *(f"06-04 {hour:02}:00" for hour in range(1, 24))]


@pytest.mark.parametrize(
    "text, message",
    [
        ("name,begin\nfair,2025-03-04", "no column 'start'"),
        ("name,start\n,2025-03-04", "has no name"),
        ("name,start\nfair,soon", r"name=fair, start=soon\) has no possible start"),
        ("name,start,end\nfair,2025-03-04,2025-02-30", "no possible end"),
        ("name,start,end\nfair,2025-03-04,2025-03-03", "ends before it starts"),
        ("name,start\nfair,03/04/2025", "day or its month first.*under 'events'"),
        ("name,start,shop\nfair,2025-03-04,A", "'fair' is for shop=A, and there is no such series. Did you mean 'a'"),
        ("name,start,shops\nfair,2025-03-04,a", "'shops' of events.csv is no id or static column"),
        ("name,start,country\nfair,2025-03-04,fr", "'country' of events.csv is no id or static column"),
        ("name,start,until\nfair,2025-03-04,2025-03-09", "name it 'end'"),
        ("name,start\n" + "\n".join(f"n{n},2025-03-04" for n in range(1001)), "1,001 names"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_of_events_is_refused_by_its_cause(text, message, tmp_path):
    (tmp_path / "events.csv").write_text(text)
    with pytest.raises(DataRefused, match=message):
        panel_with(shops(), tmp_path / "events.csv")


def test_a_list_without_rows_declares_no_event(tmp_path):
    (tmp_path / "events.csv").write_text("name,start\n")
    assert panel_with(shops(), tmp_path / "events.csv").events == []


def test_each_series_keeps_the_holidays_of_its_own_country_or_of_all_in_a_list():
    july = (DATES == "2025-07-04") | (DATES == "2025-07-14")
    own = panel_with(shops(), holidays={"column": "country"})
    assert own.places.tolist() == ["FR", "US", ""] and own.static.columns.empty
    assert own.future[HOLIDAYS][:, :-7][:, july].tolist() == [[0, 1], [1, 0], [0, 0]]
    assert panel_with(shops(), holidays=["us", "FR"]).future[HOLIDAYS][:, :-7][:, july].all()
    with pytest.raises(DataRefused, match="'country' for 'holidays' holds an unknown country 'FRANCE'"):
        panel_with(shops().replace("fr", "France"), holidays={"column": "country"})


def test_the_keys_are_read_as_people_write_them(tmp_path):
    path = tmp_path / "shops.yaml"
    path.write_text(
        "{source: a, time: t, target: y, horizon: 1, holidays: [NO, se], exclude: [[2020-03-01, 2020-06-30]]}"
    )
    pipeline = load_pipeline(path)
    assert (pipeline.holidays, pipeline.exclude) == (("NO", "SE"), (("2020-03-01", "2020-06-30"),))
    assert type(pipeline).model_validate_json(pipeline.model_dump_json()) == pipeline


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"exclude": ["2020-03-01", "2020-06-30"]}, "exclude: give a list of first and last dates"),
        ({"exclude": [["2020-06-30", "2020-03-01"]]}, "ends before it starts"),
        ({"exclude": [["March", "June"]]}, "'March' is not a date"),
        ({"holidays": {"col": "country"}}, "as in {column: country}"),
        ({"holidays": ["FR", "XX"]}, "unknown country 'XX'"),
        ({"closed": "y"}, "under 'target' and again under 'closed'"),
    ],
)
def test_a_wrong_key_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        pipeline_with(**keys)


def test_setting_or_removing_a_key_changes_the_task_and_moving_the_events_does_not():
    plain = task_of(pipeline_with(), "D")
    full = task_of(pipeline_with(events="a.csv", closed="shut", exclude=[["2020-03-01", "2020-06-30"]]), "D")
    assert changed_keys(plain, full) == changed_keys(full, plain) == sorted(full.keys() - plain.keys())
    assert len(full) == len(plain) + 3
    assert task_of(pipeline_with(events="a.csv"), "D") == task_of(pipeline_with(events="b.csv"), "D")


def with_closures(value):
    rows = shops(pd.date_range(DATES[0], "2025-08-07"))
    shut = (rows["shop"] == "a") & rows["date"].isin(pd.to_datetime(["2025-03-03", "2025-07-31", "2025-08-04"]))
    return rows.assign(shut=shut, y=rows["y"].mask(shut, value).mask(rows["date"] > DATES[-1]))


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_closed_period_is_hidden_and_leaves_its_series_sound(value):
    panel = panel_with(with_closures(value), closed="shut")
    assert marked(panel, CLOSED, 0) == ["03-03", "07-31", "08-04"] and not panel.future
    assert np.isnan(panel.truth_at(panel.length)).sum(axis=1).tolist() == [2, 0, 0]
    assert set(panel.status()) == {"ok"}


def test_closures_must_be_known_ahead_and_not_be_text():
    rows = with_closures(0)
    with pytest.raises(DataRefused, match="'shut' has no value from 2025-08-01"):
        panel_with(rows.dropna(subset="y"), closed="shut")
    with pytest.raises(DataRefused, match="'shut' for 'closed' holds text"):
        panel_with(rows.assign(shut=np.where(rows["shut"], "shut", "open")), closed="shut")


def test_what_is_closed_or_excluded_changes_no_score_and_no_forecast(tmp_path):
    keys = KEYS | {"closed": "shut", "exclude": [["2025-07-10", "2025-07-20"]], "models": ["ets"], "bounds": {"min": 1}}
    results = []
    for value in (5, 5000):
        rows = with_closures(value)
        rows.loc[rows["date"].between("2025-07-10", "2025-07-20"), "y"] = value
        model = forecasting.fit(rows, **keys)
        results.append((model.leaderboard, model.predict(rows)))
    for one, other in zip(*results, strict=True):
        pd.testing.assert_frame_equal(one, other)
    forecast = results[0][1]
    closed = forecast["status"] == "closed"
    assert forecast.loc[closed, ["shop", "step"]].to_numpy().tolist() == [["a", 4]]
    assert (forecast.loc[closed, "mean":"p90"] == 0).all(axis=None)
    assert forecast.loc[~closed, "mean"].between(95, 105).all()


def test_a_model_keeps_its_events_and_takes_newer_ones(tmp_path):
    events = pd.read_csv(io.StringIO("name,start,shop\nfair,2025-03-04,b\nfair,2025-05-20,b\nfair,2025-08-02,b"))
    rows = shops()
    rows.loc[(rows["shop"] == "b") & rows["date"].isin(pd.to_datetime(events["start"])), "y"] = 300
    forecasting.fit(rows, **KEYS, events=events, models=["ets"]).save(tmp_path)
    model = forecasting.Model.load(tmp_path)

    def peaks(history=rows, **given):
        forecast = model.predict(history, **given)
        assert (forecast["mean"].between(95, 105) | forecast["mean"].between(280, 320)).all()
        return forecast.loc[forecast["mean"] > 200, ["shop", "step"]].to_numpy().tolist()

    assert peaks() == [["b", 2]]
    assert peaks(events=pd.DataFrame({"name": ["fair"], "start": pd.to_datetime(["2025-08-05"]), "shop": "a"})) == [
        ["a", 5]
    ]
    assert peaks(events=events[:0]) == []
    assert peaks(rows[rows["shop"] == "a"], events=events) == []
    with pytest.raises(UsageError, match="no file of events"):
        model.predict(rows, tmp_path / "absent.csv")
