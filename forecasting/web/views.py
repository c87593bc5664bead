"""What each page shows, gathered from the store."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.total_spans import SERIES
from forecasting.errors import ForecastingError, Unavailable
from forecasting.report.charts import by_step, history_with_bands
from forecasting.report.drawing import Drawing
from forecasting.report.traces import Fan, Trace
from forecasting.services.store import Store, StoredObject, read_record
from forecasting.state.earlier_forecasts import (
    Realised,
    SeriesForecast,
    file_of,
    kept_file,
    previous_manifest,
    published_files,
    read_series_forecast,
)
from forecasting.state.keys import Keys
from forecasting.state.overview import Accuracy
from forecasting.state.published import Manifest
from forecasting.state.series_index import Match, SeriesIndex, read_series_index
from forecasting.state.table_rows import opened, rows_where
from forecasting.steps.publish import Request
from forecasting.web.list_pages import ListPage
from forecasting.web.page_clock import PageClock
from forecasting.web.plan_views import (
    ExplanationShown,
    OverriddenStretch,
    ScenariosShown,
    TotalsShown,
    overridden_stretches,
)
from forecasting.web.run_changes import ChangeSinceLastRun, Movers, model_and_overrides, movers

_EARLIER = 5
_CHOICES = 400
_MATCHES = 12
"""As many as stand beside the chart of the first."""


class Earlier(NamedTuple):
    as_of: datetime
    forecast: SeriesForecast
    outcome: Realised


class Comparison(NamedTuple):
    """Earlier forecasts of a series against what happened."""

    choices: list[datetime]
    shown: list[Earlier]
    chosen: Earlier
    drawing: Drawing


class SearchResult(NamedTuple):
    matches: list[Match]
    page: ListPage
    first: "SeriesView | None"
    """The one that is drawn. None if there is no match, or its files are damaged."""


class SeriesPlans(NamedTuple):
    """What the page of a series or a total shows beside its forecast, where the pipeline has it."""

    overrides: Sequence[OverriddenStretch] = ()
    totals: TotalsShown | None = None
    explanation: ExplanationShown | None = None
    scenarios: ScenariosShown | None = None
    last_run: ChangeSinceLastRun | None = None


def live_chart(accuracy: Accuracy) -> Drawing:
    steps = [accuracy.by_step.get(step) for step in range(1, max(accuracy.by_step) + 1)]
    lines = {
        label: ([getattr(scores, field, None) for scores in steps], style)
        for label, field, style in (
            ("Seasonal naive", "naive", "naive"),
            ("In the backtest", "backtest", "expected"),
            ("Live", "error", "forecast"),
        )
    }
    return by_step(lines, "Live error by step")


class Browser:
    """The series of a pipeline's newest forecast."""

    def __init__(self, store: Store, latest: Manifest) -> None:
        request = read_record(store, Keys(latest.pipeline).request(latest.run), Request)
        if request is None:
            raise ForecastingError("The record of this forecast's inputs is missing. The next forecast has one.")
        self.store, self.latest = store, latest
        self.pipeline, self.dataset = request.run.pipeline, request.serving.dataset
        self.period = self.dataset.period
        self.clock = PageClock(self.pipeline.timezone, self.period)
        self.faults: list[str] = []
        """Why parts of the page are left out."""

    @cached_property
    def catalogue(self) -> SeriesIndex:
        return read_series_index(self.store, self.latest.pipeline, self.dataset)

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A damaged file costs only the `part` of the page that needs it, and the page says so."""
        try:
            yield
        except Unavailable:
            raise
        except ForecastingError as error:
            self.faults.append(f"{part} cannot be shown. {error}")

    @cached_property
    def previous(self) -> Manifest | None:
        """The last run, unless its forecast is gone or its times cannot be compared."""
        found = previous_manifest(self.store, self.latest)
        comparable = found and (found.origin.tzinfo is None) == (self.latest.origin.tzinfo is None)
        return found if found and comparable and kept_file(self.store, found) else None

    def target(self, ids: list[str]) -> str:
        """The target of a series or a node. Of several, it is the last of the ids."""
        return ids[-1] if self.pipeline.several_targets else self.pipeline.target_name

    def search(self, text: str, status: str, number: int) -> SearchResult:
        """The page with this `number` of the series that match."""
        positions = self.catalogue.search(text, status)
        page = ListPage.of(number, len(positions), _MATCHES)
        matches, first = self.catalogue.matches(positions[page.start : page.stop]), None
        with self.optional("The chart"):
            first = self.series(matches[0].ids) if matches else None
        return SearchResult(matches, page, first)

    def by_local_time(self, rows: pa.Table) -> pd.DataFrame:
        frame = rows.to_pandas()
        for column in frame.select_dtypes("datetimetz"):
            frame[column] = frame[column].dt.tz_convert(self.pipeline.timezone)
        return frame.set_index(self.pipeline.time_column)

    def table(self, name: str, where: Mapping[str, str], earlier: bool = False) -> pd.DataFrame | None:
        """Some rows of a table of the newest forecast, or of the last run's. None if it has none of them."""
        manifest = self.previous if earlier else self.latest
        if manifest is None or name not in manifest.tables:
            return None
        if (entry := (kept_file if earlier else file_of)(self.store, manifest, name)) is None:
            return None
        with opened(self.store, entry) as file:
            columns = file.schema_arrow.names
            if not {*where, self.pipeline.time_column} <= set(columns):
                return None
            rows = rows_where(file, where, [column for column in columns if column not in where])
        return self.by_local_time(rows) if len(rows) else None

    def movers(self) -> dict[str, Movers]:
        """By target, since each has its own unit."""
        if self.previous is None or not self.pipeline.id:
            return {}
        earlier, later = (file_of(self.store, manifest) for manifest in (self.previous, self.latest))
        several = self.pipeline.several_targets
        found = {
            target: movers(self.store, earlier, later, self.period, target if several else None)  # type: ignore[arg-type]
            for target in self.pipeline.targets
        }
        return {target: own for target, own in found.items() if own}

    def series(self, ids: list[str]) -> "SeriesView | None":
        history = self.catalogue.history(self.store, ids)
        if history is None:
            return None
        return SeriesView(self, ids, history, read_series_forecast(self.store, file_of(self.store, self.latest), ids))


class SeriesView(NamedTuple):
    browser: Browser
    ids: list[str]
    history: pd.Series
    forecast: SeriesForecast | None
    """None if all its steps are at times when it is closed."""

    @property
    def name(self) -> str:
        return str(self.history.name) if self.ids else self.browser.target(self.ids)

    def drawing(self) -> Drawing:
        trace = Trace.of(self.history.index, self.history.to_numpy())
        fans = [(self.forecast.fan(self.history), "forecast", "Forecast")] if self.forecast else []
        if self.forecast and len(self.forecast.overrides):
            means = self.forecast.means(self.history)
            own = Fan.of_mean(means["model_mean"].where(means["overridden"]))
            fans.insert(0, (own, "expected", "The model's mean, before overrides"))
        return history_with_bands(trace, fans, f"History and forecast of {self.name}")

    @property
    def _where(self) -> dict[str, str]:
        return dict(zip(self.browser.pipeline.id, self.ids, strict=True))

    def _parts(self, earlier: bool = False) -> pd.DataFrame | None:
        rows = self.browser.table("explanations", self._where, earlier)
        return None if rows is None else rows.select_dtypes("floating")

    def _last_run(self, means: pd.DataFrame, parts: pd.DataFrame | None) -> ChangeSinceLastRun | None:
        store, previous = self.browser.store, self.browser.previous
        if not (previous and (forecast := read_series_forecast(store, file_of(store, previous), self.ids))):
            return None
        if parts is None or (last_parts := self._parts(earlier=True)) is None:
            last_parts, parts = map(model_and_overrides, (forecast.means(self.history), means))
        return ChangeSinceLastRun.of(last_parts, parts, self.history, self.browser.period)

    def plans(self) -> SeriesPlans:
        if self.forecast is None:
            return SeriesPlans()
        browser, means = self.browser, self.forecast.means(self.history)
        totals = parts = scenarios = last_run = None
        with browser.optional("The totals over time"):
            totals = browser.table("totals", {"level": SERIES} | self._where)
        with browser.optional("The explanation"):
            parts = self._parts()
        with browser.optional("The scenarios"):
            scenarios = browser.table("scenarios", self._where)
        with browser.optional("The change since the last run"):
            last_run = self._last_run(means, parts)
        recent = self.history.tail(browser.pipeline.horizon)
        return SeriesPlans(
            overrides=overridden_stretches(means),
            totals=None if totals is None else TotalsShown.of(totals, browser.pipeline),
            explanation=None if parts is None else ExplanationShown.of(parts, recent),
            scenarios=None if scenarios is None else ScenariosShown.of(means["mean"], scenarios),
            last_run=last_run,
        )

    def _earlier(self, as_of: datetime, file: StoredObject) -> Earlier | None:
        browser, forecast = self.browser, None
        with browser.optional(f"The forecast as of {browser.clock.moment(as_of)}"):
            forecast = read_series_forecast(browser.store, file, self.ids)
        return Earlier(as_of, forecast, forecast.outcome(self.history, browser.period)) if forecast else None

    def comparison(self, as_of: datetime | None) -> Comparison | None:
        """A few forecasts spread over the kept history. That of `as_of`, else the fullest, gets its bands."""
        store, latest, period = self.browser.store, self.browser.latest, self.browser.period
        files = published_files(store, latest.pipeline)
        if since := latest.comparable_since:
            files = {moment: file for moment, file in files.items() if moment >= since}
        earlier = [moment for moment in files if moment < latest.as_of]
        choices = [moment for moment in earlier if latest.as_of - moment < len(self.history) * period] or earlier[-1:]
        if not choices:
            return None
        spread = {choices[int(n)] for n in np.linspace(len(choices) - 1, 0, _EARLIER)}
        moments = sorted(spread | ({as_of} if as_of and as_of in files else set()), reverse=True)
        with ThreadPoolExecutor(len(moments)) as threads:
            shown = [one for one in threads.map(lambda moment: self._earlier(moment, files[moment]), moments) if one]
        if not shown:
            return None
        chosen = max(shown, key=lambda one: (one.as_of == as_of, one.outcome.steps))
        fans = [
            (one.forecast.fan(self.history).model_copy(update={"bands": ()}), "other", "Other earlier forecasts")
            for one in shown
            if one is not chosen
        ]
        fans.append((chosen.forecast.fan(self.history), "backtest", "The chosen forecast"))
        trace = Trace.of(self.history.index, self.history.to_numpy())
        drawing = history_with_bands(trace, fans, f"Earlier forecasts of {self.name}")
        return Comparison(sorted({*choices[-_CHOICES:], *moments}, reverse=True), shown, chosen, drawing)
