"""`target` as a list: each target is read, judged and limited by its own evidence, and no sum mixes two."""

import numpy as np
import pandas as pd
import pytest

import forecasting
from forecasting.errors import DataRefused, UsageError
from forecasting.evaluation.live import live_scores
from forecasting.evaluation.override_scores import override_scores
from forecasting.evaluation.target_errors import errors_of
from forecasting.ingest.shards import raw_sample
from forecasting.pipeline import Pipeline
from forecasting.steps import ingest
from forecasting.steps.report import read_report
from tests import feeds
from tests.ingest.reading import bytes_of, days, pipeline_of, read, same, shops
from tests.report.pages import Page
from tests.shop import sales

BOTH = ["units", "revenue"]
ROLES = {"id": "store", "time": "date", "horizon": 7}
QUANTILES = [f"p{n}0" for n in range(1, 10)]


def with_revenue(frame, price=1000):
    """Revenue that is about `price` times the units, and has noise of its own."""
    noise = np.random.default_rng(1).normal(1, 0.05, len(frame))
    return frame.assign(revenue=price * (frame["units"] * noise).round(1))


def of(rows, target):
    return rows[rows["target"] == target].reset_index(drop=True)


def test_a_list_of_one_is_that_target_and_a_list_of_two_is_stored_as_written():
    assert pipeline_of(target=["y"]).model_dump_json() == pipeline_of(target="y").model_dump_json()
    assert pipeline_of(id="target", static="target").model_dump()["id"] == ("target",)

    pipeline = pipeline_of(target=BOTH, id="store", static="region", hierarchy=[[], ["region", "target"]])
    assert (pipeline.id, pipeline.hierarchy) == (("store", "target"), (("target",), ("region", "target")))
    assert pipeline.model_dump()["id"] == ("store",)
    assert Pipeline.model_validate_json(pipeline.model_dump_json()) == pipeline


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": []}, "target: name the column to forecast, or a list"),
        ({"target": [["a", "b"]]}, "target: name the column to forecast, or a list"),
        ({"target": ["units", "Units"]}, "'Units' is under 'target' and again under 'target'"),
        ({"past": "revenue"}, "'revenue' is under 'target' and again under 'past'"),
        ({"id": "Target"}, "column 'target' that names each. Remove it from 'id'"),
        ({"aggregate": "count"}, "takes one 'target'"),
        ({"layout": "dates_in_columns"}, "dates_in_columns hold one target"),
        ({"metric": "rmse"}, "would add the errors of 'units' to those of 'revenue'"),
        ({"future": "price", "monotone": {"price": "down"}}, "'monotone' learns one response"),
        ({"hierarchy": [[]]}, "targets are never added to each other"),
    ],
)
def test_what_cannot_be_right_for_several_targets_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        pipeline_of(**{"target": BOTH} | keys)


def test_each_target_has_its_own_decimal_mark_and_loses_only_its_own_values():
    text = 'date,units,revenue\n2024-01-01,1.250,"1.250,5"\n2024-01-02,2.5,2.500\n2024-01-03,3,oops\nTotal,6,7\n'
    found = read(text, target=BOTH)
    assert found.panel.ids.to_dict("list") == {"target": ["revenue", "units"]}
    same(found.panel.target, [[1250.5, 2500, np.nan], [1.25, 2.5, 3]])
    assert {name: column.decimal for name, column in found.split.schema.columns.items()} == {
        "units": ".",
        "revenue": ",",
    }
    assert (found.split.rows, found.repairs) == (3, {"unreadable_value": 1, "notes": 1})
    with pytest.raises(DataRefused, match=r"no column 'revenu'.*revenue"):
        read(text, target=["units", "revenu"])


@pytest.mark.parametrize("keys", [{}, {"aggregate": "sum", "frequency": "2D"}, {"mask": "cloud", "bounds": {"min": 3}}])
def test_each_target_is_cleaned_as_it_would_be_alone_in_any_number_of_shards(keys):
    random = np.random.default_rng(0)
    rows = shops("abc", days(20)).assign(z=random.random(60).round(2) * 50, cloud=random.random(60) < 0.1, target=9)
    rows = rows.assign(y=rows["y"].mask(random.random(60) < 0.2)).sample(frac=0.9, random_state=0)
    stores = pd.DataFrame({"shop": [*"abc"], "region": [*"nns"], "target": 5})
    weather = pd.DataFrame({"date": days(20), "heat": np.arange(20), "target": 7})
    keys = keys | {"id": "shop", "static": "region", "past": "heat"}
    both = read([rows[:30], rows[30:]], stores, weather, target=["y", "z"], **keys).panel
    for name in "yz":
        alone = read(rows, stores.drop(columns="target"), weather.drop(columns="target"), target=name, **keys).panel
        own = both.select(np.flatnonzero(both.ids["target"] == name))
        same(own.target, alone.target)
        same(own.past["heat"], alone.past["heat"])
        assert own.static["region"].tolist() == [*"nns"]
    assert bytes_of(read(rows, stores, weather, target=["y", "z"], shard_cells=60, **keys).panel) == bytes_of(both)


@pytest.mark.parametrize("shard_cells", [30, 10_000])
@pytest.mark.parametrize("keys", [{"fill": "zero"}, {"aggregate": "sum"}])
def test_a_target_that_comes_later_than_the_others_does_not_end_in_zeros(keys, shard_cells):
    rows = shops("abc", days(20))
    age = rows.groupby("shop").cumcount(ascending=False)
    rows = rows.assign(z=np.where(age < 3, np.nan, 5.0))[(rows["shop"] != "c") | (age > 4)]
    both = read(rows, id="shop", target=["y", "z"], shard_cells=shard_cells, **keys).panel
    late, on_time = (both.select(np.flatnonzero(both.ids["target"] == name)) for name in "zy")
    same(late.target[:, :17], read(rows, id="shop", target="z", **keys).panel.target)
    assert np.isnan(late.target[:, 17:]).all() and set(late.status()) == {"late"}
    assert (on_time.target[2, 15:] == 0).all()


def feed(count):
    """Ten shops with four targets, so that a fault in one touches only a quarter of the series."""
    rows = feeds.sales(121)
    random = np.random.default_rng(2)
    for name, size in {"revenue": 1000, "visits": 30, "margin": 0.001}.items():
        rows[name] = size * rows["units"] * random.normal(1, 0.02, len(rows))
    return rows[rows["date"] < rows["date"].min() + pd.Timedelta(days=count)]


def in_margin(rows, factor, last_days):
    new = (rows["date"].max() - rows["date"]).dt.days < last_days
    return rows.assign(margin=rows["margin"] * np.where(new, factor, 1))


def test_the_gate_judges_each_target_by_itself(tmp_path):
    keys = {"target": [*BOTH, "visits", "margin"]}
    assert feeds.deliver(tmp_path, feed(120), 120, keys).passed
    for factor, last_days, rule in ((0.3, 1, "common move"), (0, 4, "zeroed series"), (np.nan, 9, "silent series")):
        with pytest.raises(DataRefused, match=f"{rule}: for 'margin', ") as refusal:
            feeds.deliver(tmp_path, in_margin(feed(121), factor, last_days), 121, keys)
        assert "for 'units'" not in str(refusal.value)
    unreadable = feed(121).astype({"margin": object})
    unreadable.loc[::12, "margin"] = "oops"
    with pytest.raises(DataRefused, match="101 of 1,210 rows have no finite number"):
        feeds.deliver(tmp_path, unreadable, 121, keys)
    assert feeds.deliver(tmp_path, in_margin(feed(121), np.nan, 1), 121, keys).passed


@pytest.mark.parametrize("chunked", [False, True])
def test_expectations_see_the_rows_as_the_file_has_them(tmp_path, monkeypatch, chunked):
    if chunked:
        monkeypatch.setattr(ingest, "EXPECTATION_ROWS", 700)
        monkeypatch.setattr(raw_sample, "CHUNK_ROWS", 599)
    expectations = [
        {"expect_table_row_count_to_equal": {"value": 1200}},
        {"expect_column_pair_values_a_to_be_greater_than_b": {"column_A": "revenue", "column_B": "units"}},
    ]
    rows = feed(120)
    rows.loc[rows.index[601], "revenue"] = 1
    with pytest.raises(DataRefused, match=r"greater_than_b.* 1 of 1,200 rows") as refusal:
        feeds.deliver(tmp_path, rows, 120, {"target": [*BOTH, "margin"], "expectations": expectations})
    assert "row_count" not in str(refusal.value)


@pytest.mark.parametrize("metric", ["wape", "wql", "sql", "mase", "smape"])
def test_targets_count_alike_in_a_score_whatever_their_units(metric):
    random, targets = np.random.default_rng(0), np.array([*"abababb"], object)
    truth, mean = random.gamma(5, size=(2, 7, 3, 4))
    truth[1, 0], weight = np.nan, random.random((7, 3))

    def errors(factor):
        size = np.where(targets == "b", factor, 1)[:, None, None]
        forecast = mean * size
        return errors_of(
            targets, truth * size, forecast, forecast[..., None], (0.5,), size[..., 0] * np.ones(3), None, weight
        )

    plain, scaled = errors(1), errors(1e6)
    each = [scores[metric] for scores in scaled.by_target().values()]
    assert scaled.overall()[metric] == pytest.approx(np.mean(each)) == plain.overall()[metric]
    assert np.nanmean(scaled.losses(metric)) == pytest.approx(np.mean(each))
    assert scaled.overall()["bias"] == pytest.approx(plain.overall()["bias"])
    np.testing.assert_allclose(scaled.by_series()["mae"] / plain.by_series()["mae"], np.where(targets == "b", 1e6, 1))
    assert np.isnan(scaled.overall()["mae"])


def test_live_bias_and_overrides_are_scored_by_target():
    rows = pd.DataFrame({"target": BOTH, "truth": [10, 1e6], "mean": [12, 1e6], "model_mean": [14, 1.1e6]})
    rows = rows.assign(author="Ann", time=pd.Timestamp("2024-01-01"), low=0, high=1, scale=1, moved=0)
    assert live_scores(rows.assign(error=1, naive_error=1, promise=1)).bias == pytest.approx(0.1)
    overall = override_scores(rows).overall
    assert (overall.value_added, overall.bias, overall.error) == (0.75, pytest.approx(0.1), None)
    assert override_scores(rows[:1]).overall.error == 2


def test_the_unit_of_one_target_changes_nothing_for_the_other():
    keys = {"target": BOTH, "models": ["theta", "linear"], "metric": "wape", "weight": "revenue", "hierarchy": [[]]}
    frames = [with_revenue(sales(100), price) for price in (10, 1e6)]
    models = [forecasting.fit(frame, **ROLES, **keys) for frame in frames]
    cheap, dear = (model.predict(frame) for model, frame in zip(models, frames, strict=True))
    for target, factor in (("units", 1), ("revenue", 1e5)):
        columns = ["mean", *QUANTILES]
        np.testing.assert_allclose(of(dear, target)[columns], factor * of(cheap, target)[columns], rtol=0.002)
    np.testing.assert_allclose(*(model.leaderboard["wape"] for model in models), rtol=0.002)


def test_floors_and_new_series_follow_their_own_target(tmp_path):
    random = np.random.default_rng(0)
    frame = sales(100).assign(units=random.poisson(0.7, 400), profit=random.normal(0, 1e4, 400))
    model = forecasting.fit(frame, **ROLES, target=["units", "profit"], models=["theta"], ensemble=False)
    model.save(tmp_path / "model")
    opening = pd.DataFrame({"store": ["new"], "date": frame["date"].max()})
    forecast = forecasting.Model.load(tmp_path / "model").predict(pd.concat([frame, opening]))
    units, profit = of(forecast, "units"), of(forecast, "profit")
    assert list(forecast.columns[:3]) == ["store", "target", "date"]
    assert units["p10"].min() == 0
    assert units["mean"].between(0.3, 1.3).all()
    assert profit["p10"].between(-3e4, -5e3).all()
    assert set(forecast.loc[forecast["store"] == "new", "status"]) == {"new"}
    errors = model.targets.set_index(["model", "target"])["mae"]["theta"]
    assert errors["units"] < 1 < 5e3 < errors["profit"]


def test_a_series_that_has_not_seen_an_event_takes_its_effect_from_its_own_target():
    fairs = pd.DataFrame({"name": "fair", "start": pd.date_range("2024-01-20", periods=5, freq="21D")})
    events = pd.concat([fairs, pd.DataFrame({"name": ["sale"], "start": fairs["start"][0], "target": "price"})])
    frame = with_revenue(sales(100)).assign(price=lambda rows: rows["revenue"] / rows["units"])
    frame[BOTH] = frame[BOTH].mul(1 + frame["date"].isin(fairs["start"]), axis=0)
    frame = frame[(frame["store"] != "north") | (frame["date"] > fairs["start"][3])]
    model = forecasting.fit(frame, **ROLES, target=[*BOTH, "price"], events=events, models=["theta"], ensemble=False)
    parts = model.predict(frame, table="explanations").set_index(["store", "date", "target"])
    parts = parts.loc["north"].loc[fairs["start"][4]]
    shares = parts["fair"] / parts[["base", "calendar"]].sum(axis=1)
    assert shares.to_dict() == pytest.approx({"units": 1, "revenue": 1, "price": 0}, abs=0.1)
    published = model.predict(frame).set_index(["store", "date", "target"])["mean"]
    assert published["north", fairs["start"][4], "price"] == pytest.approx(1000, rel=0.1)


def test_the_planning_keys_work_for_each_target():
    frame = with_revenue(sales(107)).assign(promo=lambda rows: rows.index % 5 == 0)
    frame[BOTH] = frame[BOTH].mul(1 + 0.3 * frame["promo"], axis=0)
    old = frame.melt(["store", "date"], BOTH, "target", "forecast")
    frame.loc[frame["date"] > "2024-04-09", BOTH] = np.nan
    overrides = pd.DataFrame({"store": "north", "target": ["units"], "start": "2024-04-11", "value": 500})
    keys = {
        "target": BOTH,
        "future": "promo",
        "hierarchy": [[]],
        "totals": 7,
        "scenarios": {"push": {"promo": {"value": 1}, "where": {"target": "revenue"}}},
        "compare": {"old": old.assign(forecast=old["forecast"] * np.where(old["target"] == "units", 1.2, 1))},
    }
    model = forecasting.fit(frame, **ROLES, **keys, models=["linear"], ensemble=False, overrides=overrides)
    forecast, totals = model.predict(frame), model.predict(frame, table="totals")
    assert forecast.query("status == 'overridden'")[["store", "target", "mean"]].to_numpy().tolist() == [
        ["north", "units", 500]
    ]
    week = totals.query("level == 'target' and span == '7'").set_index("target")["mean"]
    assert week.to_dict() == pytest.approx(forecast.groupby("target")["mean"].sum().to_dict())
    assert (set(totals["level"]), totals["target"].isna().any()) == ({"target", "series"}, False)
    change = model.predict(frame, table="scenarios").groupby("target")["change"].mean()
    assert change["units"] == 0 < 1e4 < change["revenue"]
    parts = model.predict(frame, table="explanations").select_dtypes("floating")
    np.testing.assert_allclose(parts.sum(axis=1), forecast["mean"])
    assert model.leaderboard.loc["old", "wape"] == pytest.approx(10)
    assert set(model.backtest_rows()["target"]) == set(BOTH)
    assert {name.split(" / ")[1] for name in model.plot(frame).drawings} == set(BOTH)

    with pytest.raises(DataRefused, match=r"gives one value to all of units, revenue. Name one in a column 'target'"):
        model.predict(frame, overrides=overrides.drop(columns="target"))
    with pytest.raises(DataRefused, match="has no column 'target'"):
        forecasting.fit(frame, **ROLES, target=BOTH, compare={"old": frame})


def test_the_commands_the_report_and_the_registered_model(shop):
    import mlflow.pyfunc

    frame = with_revenue(sales())
    (shop.folder / "events.csv").write_text("name,start\nfair,2024-03-01\n")
    shop.deliver(frame).do("run", at=197)  # It had one target at first.
    shop.configure(target=BOTH, events="events.csv").do("run", at=200)
    published = shop.forecast
    assert published.groupby("target")["mean"].mean().to_dict() == pytest.approx({"units": 115, "revenue": 115e3}, 0.05)
    text = Page(read_report(shop.store, shop.name).decode()).text
    for expected in (
        "forecasts units, revenue for 8 series",
        "Typical miss in revenue",
        "fair (units)",
        "How good is each target?",
    ):
        assert expected in text
    assert "Each target counts alike" in shop.attempt("backtest", at=200).out

    served = mlflow.pyfunc.load_model(shop.mlflow.get_model_version_download_uri(shop.name, "2")).predict(frame)
    pd.testing.assert_frame_equal(served[["store", "target", "mean"]], published[["store", "target", "mean"]])
