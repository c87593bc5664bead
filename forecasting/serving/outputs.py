"""What a pipeline file asks of each forecast. Cheap to import: DAG files do so."""

from forecasting.pipeline import Pipeline

FORECAST = "forecast"
"""Its name among the outputs, the others being tables."""


def reconciles(pipeline: Pipeline) -> bool:
    """Whether a series' forecast depends on those of other shards, through the upper nodes of a hierarchy."""
    return bool(pipeline.hierarchy)


def tables_of(pipeline: Pipeline) -> tuple[str, ...]:
    """The tables that are made with each forecast."""
    asked = {
        "totals": bool(pipeline.totals or pipeline.hierarchy),
        "scenarios": bool(pipeline.scenarios),
        "explanations": pipeline.explain,
    }
    return tuple(name for name, is_asked in asked.items() if is_asked)


def outputs_of(pipeline: Pipeline) -> tuple[str, ...]:
    return (FORECAST, *tables_of(pipeline))


def publishes_backtest(pipeline: Pipeline) -> bool:
    """The backtest's rows hold actual values, so consumers get them only from a pipeline with tables or incumbents."""
    return bool(tables_of(pipeline) or pipeline.compare)
