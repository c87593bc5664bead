"""All that a report shows of a training, small enough to be kept for good."""

from datetime import datetime, timedelta

from forecasting.records import Stored
from forecasting.report.found_effects import FoundEffects
from forecasting.report.importance import Importance
from forecasting.report.patterns import Patterns
from forecasting.report.performance import Performance


class Findings(Stored):
    rows: int
    series: int
    """In all the data; the backtest may have had a sample."""
    origin: datetime
    period: timedelta
    repairs: dict[str, int]
    set_aside: int
    accepted: tuple[str, ...]
    """The failed rules that a person accepted."""
    performance: Performance
    importance: Importance
    patterns: Patterns
    effects: FoundEffects = FoundEffects()
