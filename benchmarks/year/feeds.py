"""The feeds that are replayed, and what each would have held at a given moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from forecasting.pipeline import Pipeline, parse_pipeline

YEAR = pd.Timedelta(days=365)
EARLY_SERIES = 0.2
"""The share of the series that already have a row for the period that is still running."""


@dataclass(frozen=True)
class PublicSet:
    file: str
    keys: dict[str, Any]
    series: int = 24
    """How many are taken, at random."""
    years: int = 3
    """How much of the end is taken. Daily runs replay up to its last year, and rarer ones its second half."""
    renamed: dict[str, str] = field(default_factory=dict)


SHAPED_ON = {
    "favorita": PublicSet("suite/favorita.parquet", {"horizon": 14, "aggregate": "sum"}),
    "wiki_pages": PublicSet("suite/wiki_pages.parquet", {"horizon": 14}),
    "bike_rentals": PublicSet("more/bike_rentals.parquet", {"horizon": 48, "future": ["holiday", "temp", "hum"]}),
    "orange_juice": PublicSet("suite/orange_juice.parquet", {"horizon": 4, "future": ["price", "deal", "feat"]}),
    "us_flu_visits": PublicSet("more/us_flu_visits.parquet", {"horizon": 8, "past": ["providers"]}, years=4),
    "aus_retail": PublicSet("more/aus_retail.parquet", {"horizon": 12}, years=12),
}
"""The sets that were looked at while the rules were written."""
OTHERS = {
    "pasta_promotions": PublicSet(
        "more/pasta_promotions.parquet", {"horizon": 14, "future": ["promo"], "aggregate": "sum"}
    ),
    "pedestrians": PublicSet("more/pedestrians.parquet", {"horizon": 48}, series=3, years=2),
    "victoria_electricity": PublicSet(
        "raw/victoria_electricity.csv.gz",
        {"horizon": 48, "future": ["Temperature"]},
        years=2,
        renamed={"Time": "ds", "Demand": "y"},
    ),
    "stock_prices": PublicSet("more/stock_prices.parquet", {"horizon": 10, "past": ["volume"]}),
    "tuna": PublicSet("more/tuna.parquet", {"horizon": 4, "future": ["price", "display"]}),
    "stallion": PublicSet(
        "suite/stallion.parquet", {"horizon": 3, "future": ["price_actual"], "past": ["avg_max_temp"]}, years=5
    ),
}
"""The sets that were first run when the rules stood. Their misses led to further rules, so they are not held out."""


@dataclass(frozen=True)
class Feed:
    rows: pd.DataFrame
    """`unique_id`, `ds`, `y` and the covariates, sorted by series and time."""
    pipeline: Pipeline

    @classmethod
    def of(cls, rows: pd.DataFrame, keys: dict[str, Any]) -> "Feed":
        basics = {"name": "feed", "source": "feed", "id": "unique_id", "time": "ds", "target": "y"}
        pipeline = parse_pipeline(basics | keys, "The benchmark")
        values = dict.fromkeys(["y", *pipeline.future, *pipeline.past], float)
        rows = rows[["unique_id", "ds", *values]].astype(values | {"unique_id": "str"})
        return cls(rows.sort_values(["unique_id", "ds"], ignore_index=True), pipeline)

    @classmethod
    def read(cls, folder: Path, public: PublicSet) -> "Feed":
        if public.file.endswith(".parquet"):
            rows = pd.read_parquet(folder / public.file)
        else:
            rows = pd.read_csv(folder / public.file).rename(columns=public.renamed).assign(unique_id="all")
            rows["ds"] = pd.to_datetime(rows["ds"], utc=True).dt.tz_localize(None)
        rows = rows[rows["ds"] > rows["ds"].max() - public.years * YEAR]
        names = rows["unique_id"].drop_duplicates()
        chosen = names.sample(min(public.series, len(names)), random_state=0)
        return cls.of(rows[rows["unique_id"].isin(chosen)], public.keys)

    @property
    def period(self) -> pd.Timedelta:
        return pd.Series(self.rows["ds"].unique()).sort_values().diff().median()

    def moments(self, random: np.random.Generator) -> Iterator[pd.Timestamp]:
        """A run each day, or in each longer period, at any hour."""
        times = pd.DatetimeIndex(self.rows["ds"].unique()).sort_values()
        times = times[: -self.pipeline.horizon - 1]
        if self.period > pd.Timedelta(days=1):
            days = times[len(times) // 2 :]
        else:
            first = max(times[-1] - YEAR, times[len(times) // 4])
            days = pd.date_range(first.ceil("D"), times[-1].floor("D"), inclusive="left")
        for day in days:
            yield day + pd.Timedelta(hours=int(random.integers(24)), minutes=10)

    def at(self, moment: pd.Timestamp, random: np.random.Generator) -> pd.DataFrame:
        """The finished periods, the first rows of the running one, and the future covariates."""
        rows, period = self.rows, self.period
        times = pd.DatetimeIndex(rows["ds"].unique()).sort_values()
        started = times[times <= moment][-1]
        running = (rows["ds"] == started) & (moment < started + period)
        names = rows["unique_id"].unique()
        early = running & rows["unique_id"].isin(names[random.random(len(names)) < EARLY_SERIES])
        known = (rows["ds"] <= started) & ~running
        so_far = np.where(known, 1, np.where(early, (moment - started) / period, np.nan))
        rows = rows.assign(y=rows["y"] * so_far, **{name: rows[name].where(known) for name in self.pipeline.past})
        planned = (rows["ds"] <= moment + (self.pipeline.horizon + 1) * period) & bool(self.pipeline.future)
        return rows[known | early | planned]
