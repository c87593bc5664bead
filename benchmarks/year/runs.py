"""Runs of one feed, in this process and without a store: the product's reading, cleaning, rules and model."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import forecasting
from benchmarks.year.accidents import ACCIDENTS, Files, Scene
from benchmarks.year.feeds import Feed
from forecasting.errors import DataRefused
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.named_series import Departures
from forecasting.forecaster.rows import active, forecast_input
from forecasting.ingest.formats.raw_file import RawFile
from forecasting.ingest.shards.clean import clean
from forecasting.ingest.shards.split import split
from forecasting.panel.panel import Panel
from forecasting.panel.schema import Schema
from forecasting.services.expectations.suites import check_suites
from forecasting.validation.change_rules import schema_suite
from forecasting.validation.dataset_profile import Baseline
from forecasting.validation.forecast_rules import forecast_suite, summarise_forecast
from forecasting.validation.gate import Cleaning, Inspection
from forecasting.validation.rule import Rule, Suite
from forecasting.validation.summary import summarise_panel

MATTERS = 0.1
"""An accident counts if, believed, it moves the total forecast by more than this share."""
MODEL = "linear"
"""Cheap, and it uses the covariates."""

Judge = Callable[[Sequence[Suite]], list[Rule]]
"""Returns the rules that fail."""


def with_great_expectations(suites: Sequence[Suite]) -> list[Rule]:
    return [result.rule for result in check_suites(suites) if not result.passed]


def with_pandas(suites: Sequence[Suite]) -> list[Rule]:
    """The same verdicts on the built-in rules, many times faster."""
    return [rule for suite in suites for rule in suite.rules if not _holds(rule, suite.table)]


def _holds(rule: Rule, table: pd.DataFrame) -> bool:
    arguments, kind = rule.arguments, rule.expectation.removeprefix("expect_").removesuffix("_to_be_between")
    if kind == "table_row_count":
        return len(table) >= arguments["min_value"]
    column = table[arguments["column"]]
    if kind == "column_values_to_not_be_null":
        return column.notna().mean() >= arguments["mostly"]
    if kind == "column_proportion_of_non_null_values":
        return column.notna().any()
    values = column.dropna() if kind == "column_values" else pd.Series([column.agg(kind.removeprefix("column_"))])
    low, high = arguments["min_value"], arguments["max_value"]
    inside = values.between(-np.inf if low is None else low, np.inf if high is None else high)
    return inside.empty or inside.mean() >= arguments.get("mostly", 1)


class Outcome(NamedTuple):
    moment: pd.Timestamp
    accident: str | None
    verdict: str
    """Of a healthy run: passed, stale or refused. Of an accident: harmless, refused, repaired or missed."""
    rules: tuple[str, ...]


class _Run(NamedTuple):
    refusals: tuple[str, ...]
    stale: bool = False
    inspection: Inspection | None = None
    schema: Schema | None = None
    panel: Panel | None = None
    total: float = np.nan


@dataclass
class _Pipeline:
    """A pipeline with what it remembers from run to run."""

    feed: Feed
    model: Forecaster
    judge: Judge
    baseline: Baseline | None = None
    schema: Schema | None = None

    def run(self, files: Files, moment: pd.Timestamp) -> _Run:
        pipeline, as_of = self.feed.pipeline, moment.tz_localize("UTC").to_pydatetime()
        with tempfile.TemporaryDirectory() as folder:
            delivered = [RawFile(Path(folder, f"{n}.parquet"), f"{n}.parquet") for n in range(len(files))]
            for rows, file in zip(files, delivered, strict=True):
                rows.to_parquet(file.path, index=False)
            try:
                read = split(pipeline, [delivered], as_of, Path(folder), known=self.schema)
                (cleaned,) = (clean(pipeline, read.grid, shard) for shard in read.shards)
            except DataRefused:
                return _Run(("reading",))
        repairs = Counter(read.repairs) + Counter(cleaned.repairs)
        cleaning = Cleaning(summarise_panel(cleaned.panel, cleaned.twins), repairs, read.set_aside)
        inspection = Inspection(pipeline, as_of, "", "", read.grid, read.rows, read.sample, cleaning, self.baseline)
        failed = self.judge([*inspection.suites(), schema_suite(read.schema, self.schema or Schema())])
        total = np.nan
        if all(rule.only_warns for rule in failed):
            screened = forecast_input(cleaned.panel, inspection.trusted(accept=False))
            forecast = self.model.forecast(screened.panel)
            served = self.model.with_fallbacks(forecast, screened.panel)
            failed += self.judge([forecast_suite(summarise_forecast(screened, forecast, served, pipeline))])
            total = served.mean.sum()
        refusals = tuple(rule.name for rule in failed if not rule.only_warns)
        stale = any(rule.name == "freshness" for rule in failed)
        return _Run(refusals, stale, inspection, read.schema, cleaned.panel, total)

    def remember(self, run: _Run) -> None:
        """After a false refusal, someone accepts the data."""
        if run.inspection:
            self.baseline, self.schema = run.inspection.as_baseline(bool(run.refusals), Departures()), run.schema

    def believed_total(self, files: Files, healthy: Panel) -> float:
        """The total forecast with no check and no repair: the rows are laid on the healthy panel's periods."""
        rows = pd.concat(files)
        kept = active(healthy)
        kept = kept.select(np.flatnonzero(kept.ids["unique_id"].isin(rows["unique_id"])))
        cells = rows.groupby(["unique_id", "ds"])

        def laid_out(values: pd.Series, periods: int) -> np.ndarray:
            return values.unstack().reindex(index=kept.ids["unique_id"], columns=kept.times[:periods]).to_numpy()

        target = laid_out(cells["y"].sum(min_count=1), kept.length)
        believed = replace(
            kept,
            target=np.where(np.isnan(target) & (kept.target == 0), 0, target),
            future={name: laid_out(cells[name].mean(), len(kept.times)) for name in kept.future},
            past={name: laid_out(cells[name].mean(), kept.length) for name in kept.past},
        )
        return float(self.model.forecast(believed).mean.sum())


def replay(
    feed: Feed, judge: Judge, accident_every: int = 1, runs: int | None = None, seed: int = 0
) -> Iterator[Outcome]:
    """Each healthy run, and beside some of them the same run with an accident, which leaves nothing behind."""
    random, pipeline = np.random.default_rng(seed), feed.pipeline
    moments = list(feed.moments(random))[-(runs or 0) :]
    keys = pipeline.model_dump(include={"id", "time", "target", "horizon", "future", "past", "aggregate"})
    model = forecasting.fit(
        feed.rows[feed.rows["ds"] < moments[0] - feed.period], models=[MODEL], ensemble=False, **keys
    )
    state, kinds, seen_until = _Pipeline(feed, model.forecaster, judge), cycle(ACCIDENTS), None
    for number, moment in enumerate(moments):
        rows = feed.at(moment, random)
        healthy = state.run([rows], moment)
        verdict = "refused" if healthy.refusals else "stale" if healthy.stale else "passed"
        yield Outcome(moment, None, verdict, healthy.refusals)
        if seen_until and healthy.panel and not healthy.refusals and number % accident_every == 0:
            scene = Scene(rows, rows["ds"] > seen_until, pipeline, feed.period, np.random.default_rng([seed, number]))
            kind, files = next((kind, files) for kind in kinds if (files := ACCIDENTS[kind](scene)))
            verdict, rules = "harmless", ()
            if abs(state.believed_total(files, healthy.panel) / healthy.total - 1) > MATTERS:
                rules, *_, total = state.run(files, moment)
                verdict = "refused" if rules else "repaired" if abs(total / healthy.total - 1) <= MATTERS else "missed"
            yield Outcome(moment, kind, verdict, rules)
        state.remember(healthy)
        seen_until = healthy.panel.origin if healthy.panel else seen_until
