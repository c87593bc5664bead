"""Which rules a dataset must pass, given what was accepted before. Nothing here reads or stores."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from forecasting.config.targets import TARGET_COLUMN
from forecasting.forecaster.named_series import MOST_NAMES, Departures, NamedSeries
from forecasting.ingest.repairs import count_set_aside
from forecasting.panel.durations import probation
from forecasting.panel.grid import Grid
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.validation import change_rules, data_rules, jump_rules
from forecasting.validation.dataset_profile import Baseline, DatasetProfile
from forecasting.validation.file_order import first_file_suite, last_series
from forecasting.validation.freshness_rules import freshness_suite
from forecasting.validation.newest_rules import newest_suite, untrusted
from forecasting.validation.rescaled_series import compare_levels, rescaled_suite, sound_levels
from forecasting.validation.rewritten_rules import rewritten_suite
from forecasting.validation.rule import Suite
from forecasting.validation.series_sample import RecentValues
from forecasting.validation.summary import Summary, named


class Cleaning(NamedTuple):
    """What reading and cleaning found."""

    summary: Summary
    repairs: Counter[str]
    set_aside: pd.DataFrame
    by_target: Mapping[str, Summary] = {}
    """The summary of each of several targets."""


@dataclass(frozen=True)
class Inspection:
    """One dataset before the gate."""

    pipeline: Pipeline
    as_of: datetime
    dataset: str
    meaning: str
    grid: Grid
    rows: int
    raw_sample: pd.DataFrame
    cleaning: Cleaning
    stored: Baseline | None
    """The last accepted data, which may be later than `as_of`."""
    backfill: bool = False

    @property
    def baseline(self) -> Baseline | None:
        """What was accepted later is no yardstick for an earlier time, though it need not be accepted twice."""
        return self.stored if self.stored and self.stored.profile.as_of <= self.as_of and not self.backfill else None

    @cached_property
    def _by_target(self) -> dict[str, "Inspection"]:
        """Each of several targets as if it were the only one, so that the others' health cannot hide its fault."""
        summaries, repairs = self.cleaning.by_target, self.cleaning.repairs.copy()
        repairs["after_origin"] //= max(len(summaries), 1)
        return {
            name: replace(
                self,
                pipeline=self.pipeline.model_copy(update={"target": name}),
                raw_sample=self.raw_sample.assign(**{TARGET_COLUMN: name}),
                cleaning=Cleaning(summary, repairs, self.cleaning.set_aside),
                stored=self.stored and self.stored.of_target(name),
            )
            for name, summary in summaries.items()
        }

    @cached_property
    def _scale(self) -> pd.DataFrame:
        return jump_rules.scale_by_period(self.cleaning.summary)

    @property
    def _new_periods(self) -> int:
        """Since the baseline."""
        assert self.baseline
        return round((self.grid.observed_until - self.baseline.profile.observed_until) / self.grid.period)

    @cached_property
    def _levels(self) -> pd.DataFrame:
        assert self.baseline
        return compare_levels(self.cleaning.summary, self.baseline, self._new_periods)

    @cached_property
    def profile(self) -> DatasetProfile:
        series, raw = self.cleaning.summary.series, self.raw_sample
        observations, missing = int(series["observations"].sum()), int(series["missing"].sum())
        missing_share = missing / max(observations + missing, 1)
        # An empty row is no missing period if it comes before its series starts, or shares its period with others.
        blank_share = raw[list(self.pipeline.targets)].isna().mean().mean() if len(raw) else 0.0
        return DatasetProfile(
            dataset=self.dataset,
            as_of=self.as_of,
            meaning=self.meaning,
            period=self.grid.period,
            periods=self.grid.length,
            observed_until=self.grid.observed_until,
            rows=self.rows,
            set_aside=count_set_aside(self.cleaning.repairs),
            observations=observations,
            held_back=self.cleaning.repairs["after_origin"],
            missing_share=missing_share,
            blank_share=min(blank_share, missing_share),
            jumps=jump_rules.near_jumps(self._scale),
            trusted=self.stored.profile.trusted if self.stored else (),
            by_target={name: one.profile for name, one in self._by_target.items()},
        )

    def suites(self) -> list[Suite]:
        """The built-in rules, but for those on the schema."""
        reading = data_rules.reading_suite(self.rows, self.cleaning.repairs, self.cleaning.set_aside)
        if not self._by_target:
            return [reading, *self._suites_on_values()]
        return [
            reading,
            *(suite.about(name) for name, one in self._by_target.items() for suite in one._suites_on_values()),
        ]

    def _suites_on_values(self) -> list[Suite]:
        pipeline, now, summary = self.pipeline, self.profile, self.cleaning.summary
        accepted = self.stored.profile if self.stored else None
        suites = [
            data_rules.raw_suite(pipeline, now, accepted, self.raw_sample),
            data_rules.panel_suite(pipeline, now, accepted, summary),
            freshness_suite(pipeline, self.grid, summary, self.as_of),
        ]
        if not self.stored:
            suites.append(first_file_suite(pipeline, self.raw_sample, summary.sample))
        if baseline := self.baseline:
            suites += [
                change_rules.totals_suite(now, baseline.profile),
                change_rules.series_suite(summary, baseline, last_series(pipeline, self.raw_sample)),
                rescaled_suite(self._levels),
            ]
            if baseline.recent:
                suites.append(rewritten_suite(summary.sample, baseline.recent, pipeline.target_name))
        known_jumps = accepted.jumps if accepted else ()
        jumps = jump_rules.jump_suite(summary, self._scale, known_jumps, self._new_periods if self.baseline else None)
        return [*suites, jumps, newest_suite(summary, now.trusted)]

    def trusted(self, accept: bool) -> tuple[str, ...]:
        """The periods in which a change has been accepted. To `accept` adds the origin and all that is suspect now."""
        summary = self.cleaning.summary
        sample, periods = summary.sample, set(self.profile.trusted)
        if accept:
            periods |= {str(sample.times[sample.length - 1]), *summary.stretches["start"]}
        # No rule looks further back than this.
        oldest = sample.times[max(sample.length - 2 * probation(sample), 0)]
        return tuple(sorted(period for period in periods if pd.Timestamp(period) >= oldest))

    def rescaled(self, accept: bool) -> tuple[str, ...]:
        """The series whose whole history has changed its scale, unless that is accepted now."""
        if accept or not self.baseline:
            return ()
        # With more than so many, the data is refused.
        return tuple(self._levels.loc[self._levels["rescaled"], "series"].head(MOST_NAMES))

    def suspects(self, accept: bool) -> NamedSeries:
        """The series that will have the status `suspect`."""
        summary = self.cleaning.summary
        series = summary.series
        suspect = series["series"].isin([*untrusted(summary, self.trusted(accept))["series"], *self.rescaled(accept)])
        return NamedSeries.of(named(series[suspect & ~series["retired"]])["series"])

    def departures(self, unpublished: Departures) -> Departures:
        """The series that have left since the baseline, after those that had left then and are still `unpublished`."""
        now = self.cleaning.summary.series
        then = self.baseline.series if self.baseline else now.assign(active=True)
        forecast_then = then[then["active"]]
        gone = forecast_then[~forecast_then["series"].isin(now["series"])]
        retired = now[now["retired"] & now["series"].isin(forecast_then["series"])]

        def with_earlier(earlier: NamedSeries, series: pd.DataFrame) -> NamedSeries:
            back = set(named(now[~now["retired"]])["series"]) if earlier.count else set()
            names = [*(name for name in earlier.names if name not in back), *named(series)["series"]]
            return NamedSeries.of(names, unnamed=earlier.count - len(earlier.names))

        return Departures(gone=with_earlier(unpublished.gone, gone), retired=with_earlier(unpublished.retired, retired))

    def as_baseline(self, accept: bool, left: Departures) -> Baseline:
        """What the next dataset is compared with, if this one passes."""
        summary = self.cleaning.summary
        trusted = {"trusted": self.trusted(accept)}
        by_target = {name: own.model_copy(update=trusted) for name, own in self.profile.by_target.items()}
        profile = self.profile.model_copy(update=trusted | {"left": left, "by_target": by_target})
        series = summary.series.assign(level=sound_levels(summary))
        if rescaled := self.rescaled(accept):
            # They keep their accepted level, and so stay suspect until they are mended or accepted.
            accepted_levels = series["series"].map(self._levels.set_index("series")["level"])
            series["level"] = series["level"].mask(series["series"].isin(rescaled), accepted_levels)
        samples = [own.sample for own in self.cleaning.by_target.values()] or [summary.sample]
        return Baseline(profile, series, RecentValues.of(Panel.concat(samples)))
