import inspect
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import forecasting
from forecasting.ingest.from_frame import read_frame
from forecasting.pipeline import parse_pipeline
from tests.shop import day, sales

ROLES = {"id": "store", "time": "date", "target": "units", "horizon": 7}


def test_the_api_gives_the_forecast_that_the_command_publishes(shop, tmp_path):
    keys = {"models": ["theta", "linear"], "ensemble": True}
    model = forecasting.fit(sales(), **ROLES, **keys)
    shop.configure(**keys).do("run")
    pd.testing.assert_frame_equal(model.predict(sales()), shop.forecast.drop(columns="revision"))
    pd.testing.assert_frame_equal(model.leaderboard, forecasting.backtest(sales(), **ROLES, **keys))

    model.save(tmp_path / "model")
    assert forecasting.Model.load(tmp_path / "model").predict(sales()).equals(model.predict(sales()))
    assert "<svg" in model.plot(sales(), "north")._repr_html_()


def test_the_api_needs_no_service_and_names_mistakes(home):
    assert forecasting.fit(sales(), **ROLES, models=["theta"], ensemble=False).name == "theta"
    assert not home.exists()
    with pytest.raises(forecasting.UsageError, match="Did you mean 'preset'"):
        forecasting.backtest(sales(), **ROLES, presett="fast")


KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy().filter(pl.lit(True)),
    "arrow": lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(50)),
    "stream": lambda frame: pa.table(frame).to_reader(),
}


def results(convert):
    """What every call that takes a table gives."""
    history, north = sales(60, ("0150", "north")), {"store": ["north"]}
    sides = {
        "events": pd.DataFrame({"name": "fair", "start": pd.to_datetime([day(20), day(40), day(62)])}),
        "overrides": pd.DataFrame(north | {"start": [day(61)], "end": [day(63)], "factor": [2.0], "reason": ["ad"]}),
    }

    def tables():
        return {role: convert(rows) for role, rows in sides.items()}

    def keys():
        old = convert(history.rename(columns={"units": "forecast"}).assign(forecast=100.0))
        return ROLES | tables() | {"models": ["theta"], "ensemble": False, "totals": 7, "compare": {"old": old}}

    model = forecasting.fit(convert(history), **keys())
    return [
        forecasting.backtest(convert(history), **keys()),
        model.predict(convert(history), **tables()),
        model.sample_paths(convert(history), 3, **tables()),
        pd.DataFrame([model.plot(convert(history), "north", tables()["events"])._repr_html_()]),
    ]


@pytest.fixture(scope="module")
def by_pandas():
    return results(lambda frame: frame)


@pytest.mark.parametrize("kind", KINDS)
def test_every_table_may_be_of_polars_or_arrow(kind, by_pandas):
    assert "overridden" in set(by_pandas[1]["status"]) and "old" in by_pandas[0].index
    for found, expected in zip(results(KINDS[kind]), by_pandas, strict=True):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_so_may_that_of_several_targets():
    rows, keys = sales(60).assign(visits=lambda rows: 3 * rows["units"]), ROLES | {"target": ["units", "visits"]}
    model = forecasting.fit(pl.from_pandas(rows), **keys, models=["theta"], ensemble=False)
    assert model.predict(pl.from_pandas(rows)).equals(model.predict(rows))
    assert list(model.plot(rows, "north").drawings) == ["north / units", "north / visits"]


@pytest.mark.parametrize(
    "change",
    [
        pl.col("store").cast(pl.Categorical),
        pl.col("store").cast(pl.Enum(["unused", str(2**60 + 1), str(2**60)])),
        pl.col("store").cast(pl.UInt64),
        pl.col("date").cast(pl.Date),
        pl.col("date").cast(pl.Datetime("ns")),
        pl.col("date").dt.strftime("%d.%m.%Y"),
        pl.col("units").cast(pl.Decimal(9, 1)),
        pl.col("units").cast(pl.String),
        (pl.col("units") * 1e3).round().cast(pl.Int64).cast(pl.Duration("ms")),
        (pl.col("units") * 1e9).round().cast(pl.Int64).cast(pl.Duration("ns")),
        pl.col("units").fill_null(np.nan),
        pl.lit([Decimal(1)]).alias("unused"),
    ],
    ids=str,
)
def test_each_type_of_polars_is_read_as_pandas_is(change):
    rows = sales(30, (str(2**60), str(2**60 + 1)))
    rows.loc[3, "units"], rows.loc[5, "store"] = np.nan, None
    pipeline = parse_pipeline({"name": "data", "source": "data"} | ROLES, "The test")
    found, expected = (read_frame(frame, pipeline)[0] for frame in (pl.from_pandas(rows).with_columns(change), rows))
    assert found.ids.equals(expected.ids) and found.times.equals(expected.times)
    np.testing.assert_array_equal(found.target, expected.target)


@pytest.mark.parametrize(
    "data", ["sales.csv", None, [1, 2], pd.Series([1]), pl.Series([1])], ids=lambda data: type(data).__name__
)
def test_what_is_no_table_is_refused(data):
    with pytest.raises(forecasting.UsageError, match="Give a DataFrame of pandas or Polars, or an Arrow table"):
        forecasting.fit(data, **ROLES)


def test_public_docstrings_list_their_parameters():
    methods = [member for name, member in inspect.getmembers(forecasting.Model) if not name.startswith("_")]
    public = [getattr(forecasting, name) for name in forecasting.__all__] + methods
    assert all(member.__doc__ for member in public if callable(member) or isinstance(member, property))
    for function in filter(inspect.isroutine, public):
        section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
        parameters = [name for name in inspect.signature(function).parameters if name != "self"]
        assert re.findall(r"(?m)^    \**(\w+): \S", section) == parameters, function.__name__


@pytest.mark.parametrize("keys", [{}, {"future": "price", "monotone": {"price": "down"}}])
def test_a_model_of_counts_does_not_round_a_series_with_fractions(keys):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=127)
    price = random.choice([1.0, 2.0], len(days))

    def rows(store, units):
        return pd.DataFrame({"store": store, "date": days, "price": price, "units": units}).assign(
            units=lambda rows: rows["units"].where(rows.index < 120)
        )

    counts = pd.concat([rows(str(store), random.poisson(2 / price)) for store in range(8)])
    model = forecasting.fit(counts, **ROLES, **keys, models=["ets"], ensemble=False)
    forecast = model.predict(pd.concat([counts, rows("by weight", random.uniform(0.3, 0.4, len(days)) / price)]))
    weighed = forecast["store"] == "by weight"
    assert (forecast.loc[~weighed, "p90"] % 1 == 0).all()
    assert forecast.loc[weighed, "p50"].between(0.1, 0.5).all()
