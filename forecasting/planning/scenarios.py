"""A panel under another plan for its `future` columns."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from forecasting.config.what_if import CovariateChange, Scenario
from forecasting.errors import UsageError
from forecasting.ingest.values.numbers import code_of
from forecasting.panel.panel import Panel

_MOST_LABELS = 1000
"""A model does not store those of a column that has more."""


def labels_seen(history: Panel) -> dict[str, tuple[float, ...]]:
    """By future column of text, the codes that it has held."""
    names = sorted(history.categorical & history.future.keys())
    codes = {name: np.unique(history.future[name][:, : history.length]) for name in names}
    return {name: tuple(seen[~np.isnan(seen)].tolist()) for name, seen in codes.items() if len(seen) <= _MOST_LABELS}


def check_labels(scenarios: Mapping[str, Scenario], seen: Mapping[str, Collection[float]]) -> None:
    """Raise UsageError for a label that is not among those `seen`: the models would make up its effect."""
    for name, scenario in scenarios.items():
        for column, change in scenario.changes.items():
            if column in seen and code_of(str(change.value)) not in seen[column]:
                raise UsageError(
                    f"scenarios.{name}: the model has never seen '{change.value}' in '{column}', so it cannot tell "
                    "its effect. Spell a label as the data does, in the same case."
                )


def _changed(values: np.ndarray, change: CovariateChange, is_text: bool) -> np.ndarray | float:
    if change.factor is not None:
        return values * change.factor
    if change.add is not None:
        return values + change.add
    return code_of(str(change.value)) if is_text else change.number


def under_scenario(panel: Panel, scenario: Scenario, gap: int) -> tuple[Panel, dict[str, np.ndarray]]:
    """The panel with the scenario's plan, and by column (series,): whether a series' plan differs from the base."""
    first, last = scenario.steps or (1, len(panel.times) - panel.length - gap)
    cells = np.s_[scenario.chooses(panel.labels), panel.length + gap + first - 1 : panel.length + gap + last]
    # Gaps in the plan are filled first, so that a changed value is not carried beyond the scenario's steps.
    base = panel.known_at(panel.length).future
    plans, differs = {}, {}
    for name, change in scenario.changes.items():
        plans[name] = base[name].copy()
        plans[name][cells] = _changed(base[name][cells], change, name in panel.categorical)
        differs[name] = ((plans[name] != base[name]) & ~np.isnan(plans[name])).any(axis=1)
        plans[name][:, : panel.length] = panel.future[name][:, : panel.length]
    earlier = {
        name: revisions[revisions["period"] < panel.length] if name in plans else revisions
        for name, revisions in panel.earlier.items()
    }
    return replace(panel, future=panel.future | plans, earlier=earlier), differs
