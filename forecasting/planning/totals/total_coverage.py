"""The record of backtested totals that a model's card and a manifest hold. Cheap to import."""

from forecasting.records import Record


class TotalCoverage(Record):
    """How the totals of one level and span held in the backtest, each made with only what its cutoff knew."""

    level: str
    span: str
    count: int
    """The totals that were scored."""
    coverage: float | None
    """The share of them from p10 to p90. None if there were none."""
    at_or_below: dict[str, float]
    """The share at or below the p95 and each of the pipeline's quantiles, by its column."""
