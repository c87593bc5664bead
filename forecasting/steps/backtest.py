"""The contest: every candidate backtested on one sample of the data and the same cutoffs."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from forecasting.config.key_effects import Effect, settings_with, task_of
from forecasting.evaluation.plan import Plan, make_plan, same_model
from forecasting.evaluation.training_sample import draw_sample
from forecasting.forecaster.recipe import Recipe
from forecasting.forecaster.suspects import screen
from forecasting.models.candidates import BASELINE_CANDIDATE
from forecasting.models.contract import Candidate
from forecasting.models.search_space import Tuning
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from forecasting.records import Record, Stored, digest
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import read_if_valid, to_json
from forecasting.services.store.working_files import intact, reading_folder, writing_folder
from forecasting.state.champions import Champions, current_champion, read_champions
from forecasting.state.datasets import Dataset
from forecasting.state.keys import stamp
from forecasting.state.run import Run
from forecasting.state.verdict import read_verdict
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
    trusted: tuple[str, ...] = ()
    """The periods in which a person has accepted a change, from the dataset's verdict."""

    @property
    def candidates(self) -> list[str]:
        return [candidate.name for candidate in self.plan.candidates]


class Attempt(Record):
    """How one candidate's backtest went."""

    seconds: float = 0.0
    device: str | None = None
    unused_gpu: str | None = None
    """The error for which the worker's GPU was passed over."""
    problem: str | None = None
    """Why the candidate failed or was skipped."""
    tuning: Tuning | None = None


def _draw_sample(run: Run, dataset: Dataset, trusted: tuple[str, ...]) -> Panel:
    """Without its suspect values, which are neither learned from nor scored."""

    def sample_of(shard: int) -> Panel:
        return draw_sample([load_shard(run, dataset, shard)])

    with ThreadPoolExecutor(threads := dataset.shards_at_once()) as pool:
        samples = (pool.map if threads > 1 else map)(sample_of, range(dataset.shards))
        return screen(draw_sample(samples), trusted).panel


def load_sample(run: Run, contest: Contest) -> Panel:
    """The series that the contest trains and scores on: all of them, unless there are very many."""
    if contest.dataset.shards == 1:
        return _draw_sample(run, contest.dataset, contest.trusted)
    with reading_folder(run.store, run.keys.work(contest.id).training_sample) as folder:
        return load_panel(folder / "panel")


def _contest_id(run: Run, dataset: Dataset, champions: Champions, trusted: tuple[str, ...]) -> str:
    """A repeated run meets its own contest again, unless somebody else has become champion since."""
    settings = settings_with(Effect.TRAINING, run.pipeline)
    inputs = f"{stamp(run.as_of)}-{digest(dataset.key, settings, run.live, *trusted)}"
    appointment = champions.appointment
    if appointment and not champions.pinned and appointment.training.startswith(inputs):
        return appointment.training
    return f"{inputs}-{champions.appointments}"


def open_contest(run: Run, dataset: Dataset) -> Contest:
    """Fix the sample, the cutoffs and the candidates. Only a live run has the champion's recipe among them."""
    champions = read_champions(run.store, run.pipeline.name) if run.live else Champions()
    trusted = verdict.trusted if (verdict := read_verdict(run, dataset.key)) else ()
    name = _contest_id(run, dataset, champions, trusted)
    key = run.keys.work(name).contest
    contest = read_if_valid(run.store, key, Contest)
    if contest and (dataset.shards == 1 or intact(run.store, run.keys.work(contest.id).training_sample)):
        return contest

    sample = _draw_sample(run, dataset, trusted)
    champion = current_champion(champions, Registry(run.pipeline.name)) if run.live else None
    task = task_of(run.pipeline, sample.frequency)
    serves = champion and not champion.provenance.differences(task, dataset.data_schema.text_columns)
    recipe = champion.provenance.recipe if champion and serves else None
    contest = contest or Contest(
        id=name,
        dataset=dataset,
        plan=make_plan(sample, run.pipeline, recipe, dataset.series),
        frequency=sample.frequency,
        champion=recipe,
        against=champions.champion,
        trusted=trusted,
    )
    if dataset.shards > 1:
        with writing_folder(run.store, run.keys.work(contest.id).training_sample) as folder:
            save_panel(sample, folder / "panel")
    run.store.write(key, to_json(contest))
    return contest


def read_attempt(run: Run, contest: Contest, name: str) -> Attempt | None:
    return read_if_valid(run.store, run.keys.work(contest.id).attempt(name), Attempt)


def _out_of_time(run: Run, contest: Contest, candidate: Candidate) -> bool:
    """Seasonal naive and the champion's members always run: there is no fair decision without them."""
    needed = (BASELINE_CANDIDATE, *(contest.champion.members if contest.champion else ()))
    if not run.pipeline.time_limit or any(same_model(candidate, member) for member in needed):
        return False
    return datetime.now(UTC) - run.started > _BACKTEST_SHARE * run.pipeline.time_limit


def is_decided(run: Run, contest: Contest) -> bool:
    """Whether the winner is fitted and stored, so that the trials are needed no more."""
    record = read_if_valid(run.store, run.keys.training(contest.id).record, Stored)
    return record is not None and intact(run.store, run.keys.work(contest.id).model)


def backtest_candidate(run: Run, contest: Contest, name: str) -> None:
    """Backtest one candidate and store its trial. If the model fails, that is recorded and the others go on."""
    from forecasting.evaluation.selection import try_trial
    from forecasting.models.device import resolve_device, unused_gpu

    trial_key = run.keys.work(contest.id).trial(name)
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
        trial = try_trial(candidate, panel, run.pipeline, contest.plan, device)
        seconds = time.perf_counter() - began
        gpu_fault = unused_gpu(run.pipeline.device) if device == "cpu" else None
        if isinstance(trial, str):
            attempt = Attempt(device=device, unused_gpu=gpu_fault, problem=trial)
        else:
            attempt = Attempt(seconds=seconds, device=device, unused_gpu=gpu_fault, tuning=trial.tuning)
            log.info("Backtested %s in %.1f s on %s", name, attempt.seconds, device)
            with writing_folder(run.store, trial_key) as folder:
                trial.save(folder)
    run.store.write(run.keys.work(contest.id).attempt(name), to_json(attempt))
