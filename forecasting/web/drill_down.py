"""From the total down to a series: the nodes of a hierarchy, as the pages show them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from forecasting.config.groupings import grouping_columns, level_name
from forecasting.config.targets import TARGET_COLUMN
from forecasting.config.total_spans import SERIES
from forecasting.planning.hierarchy.nodes import Nodes
from forecasting.report.axes import Axis
from forecasting.report.charts import bar_axis, history_with_bands
from forecasting.report.drawing import Drawing
from forecasting.report.traces import Fan, Trace
from forecasting.state.earlier_forecasts import file_of
from forecasting.state.table_rows import opened, summed_rows
from forecasting.web.list_pages import ListPage
from forecasting.web.plan_views import ScenariosShown, TotalsShown
from forecasting.web.run_changes import ChangeSinceLastRun
from forecasting.web.views import Browser, SeriesPlans


class NodeLink(NamedTuple):
    level: str
    ids: list[str]
    """Its label in each of the level's columns."""

    @property
    def name(self) -> str:
        return " / ".join(label or "(blank)" for label in self.ids) or "Total"


class Part(NamedTuple):
    """A node or a series within a larger node."""

    link: NodeLink
    expected: float
    """The sum of its published means."""
    series: int
    overridden: int
    """How many of its series have an override."""


class Breakdown(NamedTuple):
    by: str
    choices: dict[str, int]
    """The levels whose nodes add up to this one, each with how many they are, fewest first."""
    parts: list[Part]
    page: ListPage
    axis: Axis
    expected: float
    """Of all the parts together."""


class Hierarchy:
    """Which series each node of the newest forecast sums."""

    def __init__(self, browser: Browser) -> None:
        # The total is where every way down starts, even if the pipeline does not forecast it.
        top = (TARGET_COLUMN,) if browser.pipeline.several_targets else ()
        self.browser, groupings = browser, list(dict.fromkeys([top, *browser.pipeline.hierarchy]))
        self.columns = {level_name(grouping): list(grouping) for grouping in groupings}
        self.labels = browser.catalogue.labels(dict.fromkeys((*browser.pipeline.id, *grouping_columns(groupings))))
        self.node_of = dict(zip(self.columns, Nodes.of(self.labels, groupings).of_series, strict=True))
        """By level: each series' row among the nodes."""

    def sizes(self) -> dict[str, int]:
        """The number of nodes in each level."""
        return {level: int(np.ptp(node_of)) + 1 for level, node_of in self.node_of.items()}

    def link(self, level: str, series: int) -> NodeLink:
        """The node of a `level` that holds the series at a position, or that series itself."""
        columns = self.browser.pipeline.id if level == SERIES else self.columns[level]
        return NodeLink(level, [self.labels[column].iloc[series] for column in columns])

    def holding(self, members: np.ndarray) -> list[NodeLink]:
        """The nodes that hold all the series at the positions `members`, largest first."""
        sizes = {
            level: (node_of == node_of[members[0]]).sum()
            for level, node_of in self.node_of.items()
            if np.ptp(node_of[members]) == 0
        }
        ranked = sorted(sizes, key=lambda level: (-sizes[level], len(self.columns[level])))
        return [self.link(level, members[0]) for level in ranked]

    def _labelled(self, columns: Sequence[str], ids: Sequence[str]) -> np.ndarray:
        """The positions of the series with these labels."""
        agree = [self.labels[column] == text for column, text in zip(columns, ids, strict=True)]
        return np.flatnonzero(np.all([np.ones(len(self.labels), bool), *agree], axis=0))

    def above_series(self, ids: Sequence[str]) -> list[NodeLink]:
        return self.holding(self._labelled(self.browser.pipeline.id, ids))

    def node(self, level: str, ids: list[str]) -> "NodeView | None":
        if level not in self.columns or len(ids) != len(self.columns[level]):
            return None
        members = self._labelled(self.columns[level], ids)
        return NodeView(self, NodeLink(level, ids), members) if len(members) else None

    def breakdown(self, members: np.ndarray, by: str | None, number: int) -> Breakdown:
        """The series at the positions `members` by a level, largest first. By default that with the fewest nodes."""
        counts = {}
        for level, node_of in self.node_of.items():
            touched = np.unique(node_of[members])
            if len(touched) > 1 and np.isin(node_of, touched).sum() == len(members):
                counts[level] = len(touched)
        choices = dict(sorted(counts.items(), key=lambda item: item[1])) | {SERIES: len(members)}
        by = by if by in choices else next(iter(choices))
        nodes = members if by == SERIES else self.node_of[by][members]
        _, first, part_of = np.unique(nodes, return_index=True, return_inverse=True)
        plans = self.browser.catalogue.plans()
        expected, series, overridden = (
            np.bincount(part_of, weights) for weights in (plans.expected[members], None, plans.overridden[members] > 0)
        )
        page = ListPage.of(number, len(first))
        parts = [
            Part(self.link(by, members[first[n]]), expected[n], int(series[n]), int(overridden[n]))
            for n in np.argsort(-np.abs(expected), kind="stable")[page.start : page.stop]
        ]
        return Breakdown(by, choices, parts, page, bar_axis(expected), expected.sum())


class NodeView:
    def __init__(self, hierarchy: Hierarchy, link: NodeLink, members: np.ndarray) -> None:
        self.hierarchy, self.browser, self.link, self.members = hierarchy, hierarchy.browser, link, members
        self._labels = dict(zip(hierarchy.columns[link.level], link.ids, strict=True))
        self._rows = self._published()

    def _published(self, earlier: bool = False) -> pd.DataFrame | None:
        return self.browser.table("totals", {"level": self.link.level} | self._labels, earlier)

    @cached_property
    def steps(self) -> pd.DataFrame | None:
        """None for a total that the pipeline does not forecast."""
        return _single_steps(self._rows)

    @property
    def values(self) -> pd.DataFrame | None:
        """`mean` and the quantiles, by time."""
        return None if self.steps is None else self.steps[["mean", *self.browser.pipeline.quantile_columns]]

    @cached_property
    def history(self) -> pd.Series:
        return self.browser.catalogue.summed_history(self.browser.store, self.members)

    def above(self) -> list[NodeLink]:
        holding = self.hierarchy.holding(self.members)
        return holding[: holding.index(self.link)]

    def drawing(self) -> Drawing:
        fans, pipeline = [], self.browser.pipeline
        if (steps := self.steps) is not None:
            quantiles = steps[list(pipeline.quantile_columns)].to_numpy()
            fans = [
                (Fan.of(steps.index, steps["mean"].to_numpy(), quantiles, pipeline.quantiles), "forecast", "Forecast")
            ]
        trace = Trace.of(self.history.index, self.history.to_numpy())
        return history_with_bands(trace, fans, "History and forecast of this total")

    def plans(self) -> SeriesPlans:
        totals = None if self._rows is None else TotalsShown.of(self._rows, self.browser.pipeline)
        scenarios = last_run = None
        with self.browser.optional("The scenarios"):
            scenarios = self._scenarios()
        with self.browser.optional("The change since the last run"):
            last_run = self._last_run()
        return SeriesPlans(totals=totals, scenarios=scenarios, last_run=last_run)

    def _scenarios(self) -> ScenariosShown | None:
        """Means add up, so what a scenario does to a node is the sum of what it does to its series."""
        browser, ids = self.browser, list(self.browser.pipeline.id)
        if self.steps is None or "scenarios" not in browser.latest.tables:
            return None
        own = self.hierarchy.labels.iloc[self.members][ids]
        whole, shared = len(own) == len(self.hierarchy.labels), own.iloc[0][own.nunique() == 1].to_dict()
        series = pa.table({name: pa.array(own[name], pa.string()) for name in ids})

        def of_members(rows: pa.Table) -> pa.Table:
            return rows if whole else rows.join(series, ids, join_type="left semi", use_threads=False)

        by = ["scenario", browser.pipeline.time_column]
        with opened(browser.store, file_of(browser.store, browser.latest, "scenarios")) as file:
            changes = summed_rows(file, by, "change", of_members, () if whole else ids, shared)
        return ScenariosShown.of(self.steps["mean"], browser.by_local_time(changes))

    def _last_run(self) -> ChangeSinceLastRun | None:
        if self.steps is None or (before := _single_steps(self._published(earlier=True))) is None:
            return None
        return ChangeSinceLastRun.of(before[["mean"]], self.steps[["mean"]], self.history, self.browser.period)


def _single_steps(rows: pd.DataFrame | None) -> pd.DataFrame | None:
    return None if rows is None or (steps := rows[rows["span"] == "step"]).empty else steps
