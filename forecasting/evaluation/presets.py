"""The candidates and the training budget of each preset."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    models: dict[str, dict[str, Any]]
    effort: float


_BALANCED: dict[str, dict[str, Any]] = {
    "theta": {},
    "ets": {},
    "random_forest": {},
    "xgboost": {},
    "lstm": {},
}

PRESETS = {
    "fast": Preset({"theta": {}, "ets": {}, "lstm": {}}, 0.5),
    "balanced": Preset(_BALANCED, 1.0),
    "best": Preset(_BALANCED | {"arima": {}, "gru": {"seed": 1}, "chronos": {}}, 2.5),
}
