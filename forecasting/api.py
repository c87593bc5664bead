"""Backtest, fit and predict on a DataFrame, with no services. The steps run the same code."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from forecasting.config.incumbents import ROLE_PREFIX, by_name
from forecasting.config.table_names import known_table
from forecasting.errors import UsageError
from forecasting.evaluation.backtest_rows import BacktestRows
from forecasting.evaluation.final_fit import fit_winner
from forecasting.evaluation.plan import make_plan
from forecasting.evaluation.selection import Selection, select_winner, try_trial
from forecasting.evaluation.side_by_side import side_by_side
from forecasting.evaluation.training_sample import draw_sample
from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.forecaster.suspects import screen
from forecasting.ingest.formats.frames import Frame
from forecasting.ingest.from_frame import Events, FrameOrPath, read_frames
from forecasting.models.device import resolve_device
from forecasting.panel.panel import Panel
from forecasting.panel.schema import Schema
from forecasting.pipeline import Pipeline, parse_pipeline
from forecasting.report.plot import Chart, plot, series_to_draw
from forecasting.serving.in_memory import predict_frame, predict_some, read_history, sample_paths
from forecasting.serving.stages import Job

Names = str | Sequence[str]


def _table(
    scores: dict[str, dict[str, float | None]],
    tuned: dict[str, dict[str, Any]],
    incumbents: dict[str, IncumbentComparison],
) -> pd.DataFrame:
    """The candidates, then each incumbent with the winner on the same `points`."""
    for name, comparison in incumbents.items():
        scores = scores | {name: comparison.scores | {"points": comparison.points}}
        if comparison.points:
            winners = comparison.winner_scores | {"points": comparison.points}
            scores[f"{comparison.winner} on the points of {name}"] = winners
    table = pd.DataFrame.from_dict(scores, orient="index", dtype=float).rename_axis("model")
    return table.assign(tuned=[tuned.get(name) for name in scores]) if tuned else table


@dataclass(frozen=True, repr=False)
class Model:
    """The winner of a backtest, fitted on all the data."""

    forecaster: Forecaster
    _rows: BacktestRows | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<forecasting.Model: {self.name}, {self.forecaster.card.pipeline.horizon} steps>"

    @property
    def name(self) -> str:
        """The winner's name on the leaderboard."""
        return self.forecaster.card.name

    @property
    def leaderboard(self) -> pd.DataFrame:
        """Each candidate's backtest scores, best first, and below them those of the incumbents."""
        card = self.forecaster.card
        return _table(card.backtest, card.tuned, card.incumbents)

    def backtest_rows(self) -> pd.DataFrame:
        """The table `backtest`: every forecast that was scored, of the winner, its rivals and the incumbents."""
        if self._rows is None:
            raise UsageError(
                "The backtest's rows are not saved with a model. Ask the model that `fit` returned, or make them "
                "again with `backtest(..., table='backtest')`."
            )
        return self._rows.as_table().to_pandas()

    @property
    def totals_coverage(self) -> pd.DataFrame:
        """How the totals held in the backtest, with a row for each level and span.

        Of `count` totals, the share `coverage` lay from p10 to p90. Each quantile's column has the share up to it.
        """
        coverage = self.forecaster.card.totals_coverage
        return pd.DataFrame([each.model_dump(exclude={"at_or_below"}) | each.at_or_below for each in coverage])

    @property
    def targets(self) -> pd.DataFrame:
        """With several targets, each candidate's backtest scores for each. `leaderboard` has their means."""
        by_model = self.forecaster.card.targets
        return pd.DataFrame(
            [{"model": name, "target": target} | own[target] for name, own in by_model.items() for target in own]
        )

    @property
    def levels(self) -> pd.DataFrame:
        """With a hierarchy, each candidate's backtest scores at each level. `leaderboard` has their means."""
        levels = self.forecaster.card.levels
        rows = [{"model": name, "level": level} | levels[name][level] for name in levels for level in levels[name]]
        return pd.DataFrame(rows)

    def predict(
        self,
        history: Frame,
        events: Events | None = None,
        table: str | None = None,
        overrides: FrameOrPath | None = None,
        **keys: Any,
    ) -> pd.DataFrame:
        """The forecast that follows `history`, with the published columns but `revision`.

        Args:
            history: A table like the `data` of `fit`. It may be newer, and have new series. For `future` columns it
                needs rows beyond the last target.
            events: A table or a path. They replace those given at the fit, but for past ones that came earlier.
            table: "totals", "scenarios" or "explanations", for that table in place of the forecast.
            overrides: A table or a path. They take the place of all that were given at the fit.
            **keys: Those keys of the pipeline file that need no new fit, such as `scenarios`.
        """
        return predict_frame(self.forecaster, history, events, table, keys, overrides)

    def sample_paths(
        self,
        history: Frame,
        count: int = 100,
        seed: int = 0,
        events: Events | None = None,
        overrides: FrameOrPath | None = None,
    ) -> pd.DataFrame:
        """Possible futures of each series, one in each column, indexed by the ids and the time.

        They follow the forecast that `predict` gives. Sum them over time as you like, but not over series, which are
        drawn apart. The model must have been fitted with `totals`.

        Args:
            history: As for `predict`.
            count: How many futures to draw.
            seed: The same seed gives the same paths.
            events: As for `predict`.
            overrides: As for `predict`.
        """
        return sample_paths(self.forecaster, history, count, seed, events, overrides)

    def plot(self, history: Frame, series: str | Sequence[str] | None = None, events: Events | None = None) -> Chart:
        """A chart of the history and the forecast's bands. It shows itself in a notebook, and has `save(path)`.

        Args:
            history: As for `predict`.
            series: The name of a series, or several. By default, those that were largest of late.
            events: As for `predict`.
        """
        job, panel = read_history(Job(self.forecaster, self.forecaster.card.pipeline), history, events)
        rows = series_to_draw(panel, series, job.pipeline)
        return plot(panel, rows, predict_some(job, panel, rows), job.pipeline)

    def save(self, folder: str | Path) -> None:
        """Write the model to disk, without pickles.

        Args:
            folder: One that holds no model yet. It is created if it is absent.
        """
        if Path(folder, "card.json").exists():
            raise UsageError(f"{folder} holds a model already. Name a new folder.")
        self.forecaster.save(Path(folder))

    @classmethod
    def load(cls, folder: str | Path, device: str = "auto") -> Self:
        """Read a model that `save` has written.

        Args:
            folder: The folder that `save` was given.
            device: Where it forecasts: "auto", "cpu" or "cuda".
        """
        return cls(Forecaster.load(Path(folder), resolve_device(device)))


def _as_source(given: Any, role: str, rows: dict[str, FrameOrPath]) -> Any:
    """What a pipeline file would hold for a side source. Its frame or path goes into `rows`."""
    if isinstance(given, dict):  # A source with options for reading, as in a pipeline file.
        rows[role] = str(given.get("uri"))
        return given
    rows[role] = given
    return role


def _with_side_sources(keys: dict[str, Any]) -> tuple[dict[str, Any], dict[str, FrameOrPath]]:
    """The keys as a pipeline file has them, and the frame or path of each side source."""
    keys, rows = dict(keys), dict[str, FrameOrPath]()
    for role in ("events", "overrides"):
        if keys.get(role) is not None:
            keys[role] = _as_source(keys[role], role, rows)
    if keys.get("compare") is not None:
        named = by_name(keys["compare"])
        keys["compare"] = {name: _as_source(given, f"{ROLE_PREFIX}{name}", rows) for name, given in named.items()}
    return keys, rows


def _contest(data: Frame, keys: dict[str, Any]) -> tuple[Selection, Panel, Pipeline, Schema, str, dict[str, pa.Table]]:
    keys, side_sources = _with_side_sources(keys)
    pipeline = parse_pipeline({"name": "data", "source": "data"} | keys, "The arguments")
    whole, schema, side_tables = read_frames(data, side_sources, pipeline, require_future=False)
    device = resolve_device(pipeline.device)
    panel = screen(draw_sample([whole])).panel
    plan = make_plan(panel, pipeline, series=whole.series)
    outcomes = side_by_side(
        lambda candidate: try_trial(candidate, panel, pipeline, plan, device), plan.candidates, device
    )
    selection = select_winner(outcomes, panel, pipeline, plan).with_incumbents(side_tables.get, panel, pipeline)
    return selection, panel, pipeline, schema, device, side_tables


def backtest(
    data: Frame, *, time: Names, target: Names, horizon: int, id: Names = (), table: str | None = None, **keys: Any
) -> pd.DataFrame:
    """Backtest the candidates, and return their scores as a pandas DataFrame, best first.

    Args:
        data: The history: a DataFrame of pandas or Polars, a LazyFrame, or an Arrow table. All its rows count as known.
        time: The time column, or the columns that hold its parts.
        target: The column to forecast, or several.
        horizon: How many periods to forecast.
        id: The column or columns that name a series. Leave it out for a single series.
        table: "backtest", for the forecasts that were scored in place of the scores.
        **keys: Any further keys of the pipeline file, such as `preset`, `models`, `future` or `quantiles`.
            `events`, `overrides` and each entry of `compare` take a table or a path.

    Raises:
        UsageError: An argument is wrong.
        DataRefused: The data cannot be read in one way only, or is too little.
    """
    if table is not None and known_table(table) != "backtest":
        raise UsageError(f"A backtest gives only the table 'backtest'. Ask `Model.predict` for '{table}'.")
    keys |= {"id": id, "time": time, "target": target, "horizon": horizon}
    selection, panel, pipeline, *_ = _contest(data, keys)
    if table:
        return BacktestRows.of(selection, panel, pipeline).as_table().to_pandas()
    return _table(selection.scores, selection.tuned, selection.comparisons)


def fit(data: Frame, *, time: Names, target: Names, horizon: int, id: Names = (), **keys: Any) -> Model:
    """Backtest the candidates, and return the best, fitted on all the data.

    Args:
        data: The history: a DataFrame of pandas or Polars, a LazyFrame, or an Arrow table. All its rows count as known.
        time: The time column, or the columns that hold its parts.
        target: The column to forecast, or several.
        horizon: How many periods to forecast.
        id: The column or columns that name a series. Leave it out for a single series.
        **keys: Any further keys of the pipeline file, such as `preset`, `models`, `future` or `quantiles`.
            `events`, `overrides` and each entry of `compare` take a table or a path.

    Raises:
        UsageError: An argument is wrong.
        DataRefused: The data cannot be read in one way only, or is too little.
    """
    keys |= {"id": id, "time": time, "target": target, "horizon": horizon}
    selection, panel, pipeline, schema, device, side_tables = _contest(data, keys)
    forecaster = replace(fit_winner(selection, panel, pipeline, schema, device), overrides=side_tables.get("overrides"))
    return Model(forecaster, BacktestRows.of(selection, panel, pipeline))
