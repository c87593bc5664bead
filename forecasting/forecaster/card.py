"""The facts that travel with a fitted model."""

from typing import Any, Literal

from pydantic import Field

from forecasting.config.incumbents import ROLE_PREFIX
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.records import Record


def without_addresses(pipeline: Pipeline) -> Pipeline:
    """The pipeline as it is stored: with its reading options, but no address or query, in case one holds a secret."""
    blank: dict[str, object] = {"uri": "withheld", "query": None, "window": None, "connection": None, "headers": {}}
    source, *join = (source.model_copy(update=blank) for source in (pipeline.source, *pipeline.join))
    side = {role: source.model_copy(update=blank) for role, source in pipeline.side_sources.items()}
    compare = {name: side.pop(ROLE_PREFIX + name) for name in pipeline.compare}
    sources = {"source": source, "join": tuple(join), "compare": compare} | side
    return pipeline.model_copy(update=sources | {"publish": None})


class Card(Record):
    """What a model is, and how it did in its backtest."""

    format_version: Literal[1, 2] = 2
    """From 2 on, members record their features, and the model has a reference case."""
    name: str
    pipeline: Pipeline
    """With the frequency that the model was fitted on."""
    data_schema: Schema | None = Field(None, alias="schema")
    """How the model's data was read. None in format 1."""
    season: int
    backtest: dict[str, dict[str, float | None]]
    """Each candidate's scores, best first."""
    levels: dict[str, dict[str, dict[str, float | None]]] = {}
    """With a hierarchy, each candidate's scores at each level."""
    targets: dict[str, dict[str, dict[str, float | None]]] = Field({}, exclude_if=lambda targets: not targets)
    """With several targets, each candidate's scores for each of them."""
    incumbents: dict[str, IncumbentComparison] = {}
    """By their names under `compare`."""
    totals_coverage: tuple[TotalCoverage, ...] = ()
    tuned: dict[str, dict[str, Any]] = {}
    """The values that each search chose, by the name of its candidate."""
    backtest_mase: tuple[float | None, ...] = Field(alias="promise")
    """The model's backtest MASE at each step."""
    versions: dict[str, str] = {}
    """Of the packages that made it. Empty in format 1."""
    checksums: dict[str, str] = {}
