"""What a change to each key of the pipeline file makes out of date."""

from enum import Flag, auto
from typing import Any

from forecasting.records import Record


class Effect(Flag):
    NOTHING = 0
    DATA = auto()
    """The snapshot must be read and judged again."""
    PARSING = auto()
    """A file may give other typed rows, so none that are kept can be used. A source's own options count apart."""
    MEANING = auto()
    """The series or their values are no longer the same thing, so the baseline for validation starts afresh."""
    TASK = auto()
    """A model answers another question, so the champion cannot serve."""
    TRAINING = auto()
    """The backtest must be run again."""
    SERVING = auto()
    """The same model gives other rows or tables, so the forecast must be made again, as a new revision."""


_READING = Effect.DATA | Effect.MEANING
_ROLE = Effect.DATA | Effect.TASK

KEY_EFFECTS = {
    **dict.fromkeys(("name", "folder", "approval", "notify", "csv", "publish", "keep"), Effect.NOTHING),
    **dict.fromkeys(("source", "join", "expectations", "max_delay", "retire_after", "schedule"), Effect.DATA),
    **dict.fromkeys(("label", "fill"), _READING),
    **dict.fromkeys(("layout", "missing_values", "mask", "available_at"), _READING | Effect.PARSING),
    **dict.fromkeys(("frequency", "bounds"), _READING | Effect.TASK),
    **dict.fromkeys(("id", "time", "target", "timezone", "aggregate"), _READING | Effect.TASK | Effect.PARSING),
    **dict.fromkeys(("horizon", "gap", "holidays", "events", "exclude"), _ROLE),
    **dict.fromkeys(("static", "future", "past", "closed"), _ROLE | Effect.PARSING),
    "overrides": Effect.DATA,
    "compare": Effect.DATA,
    "scenarios": Effect.DATA | Effect.SERVING,
    "monotone": Effect.TASK | Effect.TRAINING,
    "explain": Effect.SERVING,
    "weight": Effect.DATA | Effect.PARSING | Effect.TRAINING,
    "quantiles": Effect.TASK | Effect.TRAINING,
    "hierarchy": _ROLE | Effect.TRAINING,
    "totals": Effect.TASK | Effect.TRAINING,
    **dict.fromkeys(("preset", "models", "ensemble", "metric", "season", "context", "outliers"), Effect.TRAINING),
    **dict.fromkeys(("tune", "backtest", "time_limit", "device"), Effect.TRAINING),
}
_IN_ANY_ORDER = ("static", "future", "past")
_LEFT_OUT_WHILE_UNSET = (
    "monotone",
    "scenarios",
    "explain",
    "hierarchy",
    "totals",
    "weight",
    "compare",
    "events",
    "overrides",
    "closed",
    "exclude",
)
"""So the digests of a pipeline from before these keys stay what they were."""


def settings_with(effect: Effect, pipeline: Record) -> dict[str, Any]:
    """The pipeline's values of the keys that have `effect`, as JSON."""
    keys = {key for key, effects in KEY_EFFECTS.items() if effect in effects}
    return pipeline.model_dump(
        mode="json", include=keys - {k for k in _LEFT_OUT_WHILE_UNSET if not getattr(pipeline, k)}
    )


def task_of(pipeline: Record, frequency: str) -> dict[str, Any]:
    """The question that a model answers. `frequency` is that of the data, which the file need not state."""
    task = settings_with(Effect.TASK, pipeline)
    if "events" in task:
        task["events"] = True  # Where they come from changes no question, and an address is not for the registry.
    return task | {role: sorted(task[role]) for role in _IN_ANY_ORDER} | {"frequency": frequency}


def changed_keys(trained_for: dict[str, Any], task: dict[str, Any]) -> list[str]:
    """The keys in which two tasks differ. A key that one of them lacks is unset in it."""
    return sorted(key for key in task | trained_for if (trained_for.get(key) or None) != (task.get(key) or None))
