"""The facts that travel with a fitted model."""

from forecasting.pipeline import Pipeline
from forecasting.records import Stored


class Card(Stored):
    """What a model is, and what its backtest promised."""

    name: str
    pipeline: Pipeline
    """With the frequency that the model was fitted on."""
    season: int
    backtest: dict[str, dict[str, float | None]]
    """Each candidate's scores, best first."""
    promise: tuple[float | None, ...]
    """The model's backtest MASE at each step."""
    checksums: dict[str, str] = {}
