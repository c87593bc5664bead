"""Covariates and the calendar as numbers of about unit size. The scaling is learned from the training data alone."""

import json
from typing import Self

import numpy as np
import pandas as pd

from forecasting.models.contract import State, pack
from forecasting.models.parameters import WindowParameters
from forecasting.panel.panel import Panel
from forecasting.records import Record

_MAX_INDICATORS = 12
"""A past or future column of text gets an indicator for each of its commonest values."""
_MAX_CATEGORIES = 1000
"""The rarer labels of a static column share the bucket for unknown ones."""
_SERIES_PER_CATEGORY = 4
"""Static whole numbers are also read as labels, as a store number should be, if so many series share each."""
_LIMIT = 20.0
"""In standard deviations."""


class Channel(Record):
    """One number read from a column: its standardised value, or whether it equals `code`."""

    column: str
    centre: float = 0.0
    spread: float = 1.0
    code: float | None = None
    lag: int = 0
    """The column is read this many periods earlier. Below 0 it is read later, as for the day before a promotion."""
    from_past: bool = False
    """It is a lag of a `past` column, and so is known for only `lag` steps."""
    persistence: float = 0.0
    """The column's correlation from one period to the next, at which its last known value fades to its mean."""

    @property
    def name(self) -> str:
        """Its part of a feature's name. The quotes keep any column's name apart from another's indicator."""
        column = json.dumps(self.column, ensure_ascii=False)
        return column + ("" if self.code is None else f"={self.code}") + (f"@{self.lag}" if self.lag else "")

    def known_steps(self, reach: int) -> int:
        """For how many of the `reach` steps after an origin a channel of `Encoding.future` is known."""
        return min(reach, self.lag if self.from_past else reach + self.lag)

    def read(self, values: np.ndarray) -> np.ndarray:
        if self.code is not None:
            return np.where(np.isnan(values), np.nan, values == self.code)
        return np.clip((values - self.centre) / self.spread, -_LIMIT, _LIMIT)


class Term(Record):
    """One input of a `Regression`."""

    channel: int
    """A position in `Encoding.future`."""
    periods: int = 1
    """The channel is averaged over this many periods, since a building takes hours to warm."""
    knot: float | None = None
    """If set, only the part beyond this value counts, which lets the response bend there."""


class Regression(Record):
    """The form of the regression on covariates that each series gets. Its coefficients are not stored."""

    terms: tuple[Term, ...]
    by_phase: bool
    """Each time of day has coefficients of its own."""
    stride: int
    """In training, the coefficients are estimated anew after this many periods: a number of whole seasons."""
    log_offset: float | None = None
    """If set, effects multiply: it explains log(1 + target / log_offset). Else the target as the model sees it."""


def shifted(values: np.ndarray, lag: int, length: int) -> np.ndarray:
    """(series, length): each period holds the value of `lag` periods before it, or NaN."""
    moved = np.full((len(values), length), np.nan)
    first, end = max(lag, 0), min(length, values.shape[1] + lag)
    if first < end:
        moved[:, first:end] = values[:, first - lag : end - lag]
    return moved


def _channels(column: str, values: np.ndarray, categorical: bool = False) -> list[Channel]:
    seen = values[~np.isnan(values)]
    if categorical:
        codes, counts = np.unique(seen, return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]]
        return [Channel(column=column, code=code) for code in commonest]
    if not seen.size or seen.min() == seen.max():
        return []
    return [Channel(column=column, centre=seen.mean(), spread=seen.std())]


def _labels(column: pd.Series) -> pd.Series:
    return column.astype(str)


class Encoding(Record):
    """How a model reads each covariate."""

    future: tuple[Channel, ...]
    """What is known of the steps ahead: the future columns, and lags of future and past ones."""
    past: tuple[Channel, ...]
    static: tuple[Channel, ...]
    categories: dict[str, tuple[str, ...]]
    """The known labels of each static column of text or of repeated whole numbers, commonest first."""
    regression: Regression | None = None

    @classmethod
    def learn(cls, panel: Panel, parameters: WindowParameters) -> Self:
        def over_time(columns: dict[str, np.ndarray], wanted: bool) -> tuple[Channel, ...]:
            return tuple(
                channel
                for name, values in (columns.items() if wanted else ())
                for channel in _channels(name, values[:, : panel.length], name in panel.categorical)
            )

        static, categories = [], {}
        for name, column in panel.static.items() if parameters.static else ():
            numeric = pd.api.types.is_numeric_dtype(column)
            if numeric:
                static += _channels(str(name), column.to_numpy(float))
            if not numeric or (
                (column.dropna() % 1 == 0).all() and 2 < column.nunique() <= len(column) / _SERIES_PER_CATEGORY
            ):
                counts = _labels(column.dropna()).value_counts().sort_index()
                commonest = counts.sort_values(ascending=False, kind="stable")
                categories[str(name)] = tuple(commonest.index[:_MAX_CATEGORIES])
        return cls(
            future=over_time(panel.future, parameters.future),
            past=over_time(panel.past, parameters.past),
            static=tuple(static),
            categories=categories,
        )

    def channels(self) -> list[set[str]]:
        """Which numbers are read, whatever their scaling and order, and whether a regression is among them."""
        names = [{channel.name for channel in channels} for channels in (self.future, self.past)]
        return [*names, {"regression"} if self.regression else set()]

    def codes(self, panel: Panel) -> np.ndarray:
        """(series, categorical columns), from 1; 0 is the bucket for unknown labels."""
        codes = np.zeros((panel.series, len(self.categories)), np.int64)
        for position, (name, labels) in enumerate(self.categories.items()):
            column = panel.static[name]
            # Format 1 took a column for text if one word stood among its numbers, so `100` may now be 100.0.
            keys = pd.to_numeric(list(labels), errors="coerce") if pd.api.types.is_numeric_dtype(column) else labels
            known = {key: code for code, key in enumerate(keys, 1) if not pd.isna(key)}
            codes[:, position] = column.map(known).fillna(0)
        return codes

    def numbers(self, panel: Panel) -> np.ndarray:
        """(series, numeric static columns)."""
        columns = [channel.read(panel.static[channel.column].to_numpy(float)) for channel in self.static]
        return np.array(columns).reshape(len(columns), panel.series).T

    def to_state(self) -> State:
        return {"encoding": pack(self.model_dump_json().encode())}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.model_validate_json(state["encoding"].tobytes())


def phases(times: pd.DatetimeIndex, cycle: str) -> np.ndarray:
    """From 0 up to 1: where each time lies in its day, week, month or year, on the local clock."""
    if cycle == "day":
        return np.asarray((times.hour + times.minute / 60) / 24)
    if cycle == "week":
        return np.asarray(times.day_of_week / 7)
    return np.asarray((times.day - 1) / times.days_in_month if cycle == "month" else (times.day_of_year - 1) / 366)


def calendar_names(cycles: tuple[str, ...]) -> list[str]:
    """Those of the columns of `calendar`."""
    return [f"{cycle}_{form}" for form in ("phase", "sine", "cosine") for cycle in cycles]


def calendar(times: pd.DatetimeIndex, cycles: tuple[str, ...]) -> np.ndarray:
    """(times, 3 * cycles): each cycle's phase, for its sharp edges, with the phase's sine and cosine."""
    turns = np.array([phases(times, cycle) for cycle in cycles]).reshape(len(cycles), len(times)).T
    return np.hstack([2 * turns - 1, np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)])
