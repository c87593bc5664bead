"""The candidates and the training budget of each preset."""

from typing import NamedTuple

from forecasting.pipeline import Models


class Preset(NamedTuple):
    models: Models
    effort: float


_PER_SERIES: Models = {"theta": {}, "ets": {}}
_BALANCED: Models = _PER_SERIES | {"linear": {}, "random_forest": {}, "xgboost": {}, "lstm": {}}
_MORE: Models = {
    "arima": {},
    "gru": {"seed": 1},
    "xgboost_deep": {"family": "xgboost", "depth": 7, "learning_rate": 0.08, "seed": 1},
    "lstm_wide": {"family": "lstm", "hidden": 64, "seed": 2},
    "chronos": {},
}

PRESETS = {
    "fast": Preset(_PER_SERIES | {"linear": {}, "lstm": {}}, 0.65),
    "balanced": Preset(_BALANCED, 1.0),
    "best": Preset(_BALANCED | _MORE, 1.5),
}
