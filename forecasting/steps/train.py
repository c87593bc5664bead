"""Judge the contest, and fit its winner on all the data."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from forecasting.errors import Unavailable
from forecasting.evaluation.promotion import Decision
from forecasting.forecaster.incumbent_comparison import IncumbentComparison
from forecasting.forecaster.recipe import Recipe
from forecasting.panel.panel import Panel
from forecasting.planning.totals.total_coverage import TotalCoverage
from forecasting.records import Record, Stored
from forecasting.services.memory import return_freed_memory
from forecasting.services.pyfunc import MODEL_FOLDER
from forecasting.services.store import clear, read_if_valid, to_json
from forecasting.services.store.working_files import reading_folder, write_sealed, writing_folder
from forecasting.state.run import Run
from forecasting.steps.backtest import Attempt, Contest, is_decided, load_sample, read_attempt
from forecasting.steps.ingest import side_table
from forecasting.steps.report import gather_findings

if TYPE_CHECKING:
    from forecasting.evaluation.selection import Selection

log = logging.getLogger(__name__)


class Leaderboard(Record):
    metric: str
    weight: str | None = None
    """The column by which series count in the scores."""
    windows: int
    series: int
    sampled: int | None = None
    """How many pairs of a series and a window were scored, if only a sample of them was."""
    scores: dict[str, dict[str, float | None]]
    """By candidate, best first."""
    levels: dict[str, dict[str, dict[str, float | None]]] = {}
    """With a hierarchy, by candidate and level: the number of `nodes`, and the scores whose mean is in `scores`."""
    targets: dict[str, dict[str, dict[str, float | None]]] = Field({}, exclude_if=lambda targets: not targets)
    """With several targets, each candidate's scores for each of them."""
    attempts: dict[str, Attempt]
    """By candidate, with those that failed or were skipped."""
    champion: str | None = None
    """The name in `scores` of the champion's recipe, if that took part."""
    decision: Decision
    totals_coverage: tuple[TotalCoverage, ...] = ()
    """How the winner's totals held, for each level and span."""
    incumbents: dict[str, IncumbentComparison] = {}
    """By their names under `compare`."""


class Training(Stored):
    id: str
    as_of: datetime
    snapshot: str
    dataset: str
    leaderboard: Leaderboard
    fair: bool
    """False if there is a champion whose recipe could not be refitted."""
    recipe: Recipe
    weights: dict[str, float]
    device: str


def _judge(run: Run, contest: Contest, panel: Panel) -> tuple["Selection", Leaderboard]:
    from forecasting.evaluation.selection import select_winner
    from forecasting.evaluation.trial import Trial

    lost = Attempt(problem="Failed: its task did not finish.")
    attempts = {name: read_attempt(run, contest, name) or lost for name in contest.candidates}

    def outcome(name: str) -> Trial | str:
        if problem := attempts[name].problem:
            return problem
        with reading_folder(run.store, run.keys.work(contest.id).trial(name)) as folder:
            return Trial.load(folder)

    selection = select_winner([outcome(name) for name in attempts], panel, run.pipeline, contest.plan, contest.champion)
    selection = selection.with_incumbents(partial(side_table, run, contest.dataset), panel, run.pipeline)
    skipped = {name: Attempt(problem=f"Skipped: {reason}") for name, reason in contest.plan.skipped.items()}
    return selection, Leaderboard(
        metric=run.pipeline.metric,
        weight=run.pipeline.weight,
        windows=len(contest.plan.cutoffs),
        series=panel.series,
        sampled=selection.sampled,
        scores=selection.scores,
        levels=selection.levels,
        targets=selection.targets,
        attempts=attempts | skipped,
        champion=selection.champion,
        decision=selection.decision,
        totals_coverage=selection.totals_coverage,
        incumbents=selection.comparisons,
    )


def rank(run: Run, contest: Contest, rows: Path | None = None) -> Leaderboard:
    """The leaderboard alone. The backtest's rows are written to the file `rows`, if one is named."""
    from forecasting.evaluation.backtest_rows import BacktestRows

    panel = load_sample(run, contest)
    selection, leaderboard = _judge(run, contest, panel)
    if rows:
        BacktestRows.of(selection, panel, run.pipeline).write(rows)
    return leaderboard


def _keep_rows(run: Run, contest: Contest, selection: "Selection", panel: Panel) -> None:
    from forecasting.evaluation.backtest_rows import MOST_STORED_ROWS, BacktestRows

    BacktestRows.of(selection, panel, run.pipeline).write(content := io.BytesIO(), MOST_STORED_ROWS)
    write_sealed(run.store, run.keys.training(contest.id).backtest_rows, content.getvalue())


@contextmanager
def optional_report() -> Iterator[None]:
    """A fault in drawing the report must not cost a pipeline its new model."""
    try:
        yield
    except Unavailable:
        raise
    except Exception:
        log.exception("This retrain gets no report")


def train(run: Run, contest: Contest) -> Training:
    """Decide, fit the winner and store it."""
    from forecasting.evaluation.final_fit import fit_winner
    from forecasting.models.device import resolve_device

    key = run.keys.training(contest.id).record
    if (done := read_if_valid(run.store, key, Training)) and is_decided(run, contest):
        return done

    panel, device = load_sample(run, contest), resolve_device(run.pipeline.device)
    selection, leaderboard = _judge(run, contest, panel)
    return_freed_memory()
    model = fit_winner(selection, panel, run.pipeline, contest.dataset.data_schema, device)
    model = replace(model, overrides=side_table(run, contest.dataset, "overrides"))
    with writing_folder(run.store, run.keys.work(contest.id).model) as folder:
        model.save(folder / MODEL_FOLDER)
    return_freed_memory()
    _keep_rows(run, contest, selection, panel)
    with optional_report():
        gather_findings(run, contest, selection, model, panel)
    training = Training(
        id=contest.id,
        as_of=run.as_of,
        snapshot=contest.dataset.snapshot,
        dataset=contest.dataset.key,
        leaderboard=leaderboard,
        fair=selection.fair,
        recipe=selection.winner.recipe,
        weights=selection.winner.weights,
        device=device,
    )
    run.store.write(key, to_json(training))
    clear(run.store, run.keys.work(contest.id).trials)
    log.info("Fitted %s on all the data", training.recipe.name)
    return training
