"""The contest: every candidate backtested on one sample of the data and the same cutoffs."""

import logging
import time
from datetime import UTC, datetime

from forecasting.data.panel import Panel
from forecasting.data.panel_file import load_panel, save_panel
from forecasting.evaluation.plan import BASELINE, Plan, Recipe, make_plan, same_model
from forecasting.evaluation.sample import draw_sample
from forecasting.models.contract import Candidate
from forecasting.records import Record, Stored, digest
from forecasting.services.archive import intact, reading_folder, writing_folder
from forecasting.services.registry import Registry
from forecasting.services.store import encode, recall
from forecasting.steps.ingest import Dataset
from forecasting.steps.run import Run, stamp, training_key
from forecasting.steps.standing import Standing, current_champion, read_standing
from forecasting.steps.task import changed_keys, task_of
from forecasting.steps.validate import load_shard

log = logging.getLogger(__name__)

_BACKTEST_SHARE = 0.6
"""Of `time_limit`; the rest is for the final fit and the forecast."""


class Contest(Stored):
    id: str
    dataset: Dataset
    plan: Plan
    frequency: str
    champion: Recipe | None
    """The recipe to beat; None if no champion answers the pipeline's present task."""
    against: int | None
    """The version that was champion when the contest opened."""

    @property
    def candidates(self) -> list[str]:
        return [candidate.name for candidate in self.plan.candidates]

    def key(self, run: Run, path: str) -> str:
        """A key among the contest's intermediate files."""
        return run.key(f"work/{self.id}/{path}")


class Attempt(Record):
    """How one candidate's backtest went."""

    seconds: float = 0.0
    device: str | None = None
    problem: str | None = None
    """Why the candidate failed or was skipped."""


def _draw_sample(run: Run, dataset: Dataset) -> Panel:
    return draw_sample((load_shard(run, dataset, shard) for shard in range(dataset.shards)), dataset.series)


def load_sample(run: Run, contest: Contest) -> Panel:
    """The series that the contest trains and scores on: all of them, unless there are very many."""
    if contest.dataset.shards == 1:
        return _draw_sample(run, contest.dataset)
    with reading_folder(run.store, contest.key(run, "sample.zip")) as folder:
        return load_panel(folder / "panel")


def _contest_id(run: Run, dataset: Dataset, standing: Standing) -> str:
    """A repeated run meets its own contest again, unless somebody else has become champion since."""
    inputs = f"{stamp(run.as_of)}-{digest(dataset.key, run.pipeline.models, run.pipeline.preset, run.live)}"
    crowning = standing.crowning
    if crowning and not standing.pinned and crowning.training.startswith(inputs):
        return crowning.training
    return f"{inputs}-{sum(event.crowned for event in standing.events)}"


def open_contest(run: Run, dataset: Dataset) -> Contest:
    """Fix the sample, the cutoffs and the candidates. Only a live run has the champion's recipe among them."""
    standing = read_standing(run.store, run.pipeline.name) if run.live else Standing()
    name = _contest_id(run, dataset, standing)
    key = run.key(f"work/{name}/contest.json")
    contest = recall(run.store, key, Contest)
    if contest and (dataset.shards == 1 or intact(run.store, contest.key(run, "sample.zip"))):
        return contest

    sample = _draw_sample(run, dataset)
    champion = current_champion(standing, Registry(run.pipeline.name)) if run.live else None
    task = task_of(run.pipeline, sample.frequency)
    recipe = champion.provenance.recipe if champion and not changed_keys(champion, task) else None
    contest = contest or Contest(
        id=name,
        dataset=dataset,
        plan=make_plan(sample, run.pipeline, recipe, dataset.series),
        frequency=sample.frequency,
        champion=recipe,
        against=standing.champion,
    )
    if dataset.shards > 1:
        with writing_folder(run.store, contest.key(run, "sample.zip")) as folder:
            save_panel(sample, folder / "panel")
    run.store.write(key, encode(contest))
    return contest


def read_attempt(run: Run, contest: Contest, name: str) -> Attempt | None:
    return recall(run.store, contest.key(run, f"attempts/{name}.json"), Attempt)


def _out_of_time(run: Run, contest: Contest, candidate: Candidate) -> bool:
    """Seasonal naive and the champion's members always run: there is no fair decision without them."""
    needed = (BASELINE, *(contest.champion.members if contest.champion else ()))
    if not run.pipeline.time_limit or any(same_model(candidate, member) for member in needed):
        return False
    return datetime.now(UTC) - run.started > _BACKTEST_SHARE * run.pipeline.time_limit


def model_key(run: Run, training: str) -> str:
    """Where a contest's fitted winner lies until it is registered; a backfill's stays here."""
    return run.key(f"work/{training}/model.zip")


def is_decided(run: Run, contest: Contest) -> bool:
    """Whether the winner is fitted and stored, so that the trials are needed no more."""
    record = recall(run.store, training_key(run.pipeline.name, contest.id), Stored)
    return record is not None and intact(run.store, model_key(run, contest.id))


def backtest_candidate(run: Run, contest: Contest, name: str) -> None:
    """Backtest one candidate and store its trial. If the model fails, that is recorded and the others go on."""
    from forecasting.evaluation.judge import try_backtest
    from forecasting.models.device import resolve_device

    trial_key = contest.key(run, f"trials/{name}.zip")
    if read_attempt(run, contest, name) and (
        intact(run.store, trial_key) or (not run.dry and is_decided(run, contest))
    ):
        return

    candidate = contest.plan.candidates[contest.candidates.index(name)]
    if _out_of_time(run, contest, candidate):
        attempt = Attempt(problem="Skipped: the time limit was near.")
        log.warning("Leaving out %s: the time limit is near", name)
    else:
        device, panel = resolve_device(run.pipeline.device), load_sample(run, contest)
        began = time.perf_counter()
        trial = try_backtest(candidate, panel, run.pipeline, contest.plan, device)
        if isinstance(trial, str):
            attempt = Attempt(device=device, problem=trial)
        else:
            attempt = Attempt(seconds=time.perf_counter() - began, device=device)
            log.info("Backtested %s in %.1f s on %s", name, attempt.seconds, device)
            with writing_folder(run.store, trial_key) as folder:
                trial.save(folder)
    run.store.write(contest.key(run, f"attempts/{name}.json"), encode(attempt))
