"""What a person is asked before a champion is replaced."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial

from forecasting.records import Record
from forecasting.report import words
from forecasting.services.mlflow.model_versions import Version
from forecasting.services.mlflow.registry import Registry
from forecasting.services.store import read_if_valid
from forecasting.state.champions import current_champion, new_event, read_champions
from forecasting.state.run import Run
from forecasting.steps.backtest import Contest
from forecasting.steps.promote import obstacle
from forecasting.steps.register import load_version
from forecasting.steps.report import write_awaited_report
from forecasting.steps.train import Leaderboard, Training, optional_report

_OTHER_SCORES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "mae": ("Typical miss (MAE)", words.number),
    "bias": ("Bias", partial(words.figure, form="+.1%")),
    "coverage": ("Truths inside the interval", partial(words.figure, form=".0%")),
}


class Question(Record):
    subject: str
    body: str
    """In Markdown."""
    summary: str
    """In plain text, for the pages and the webhook."""


def _escaped(text: str) -> str:
    """The names of columns and models are the user's, and must not become links or markup."""
    return re.sub(r"[\\`*_\[\]<>|~&!@$]|(?<=www)\.|:(?=//)", r"\\\g<0>", " ".join(text.split()))


def _error(board: Leaderboard, entry: str | None) -> str:
    error = board.scores[entry][board.metric] if entry else None
    return words.DASH if error is None else f"{board.metric.upper()} {words.number(error)}"


def _comparison(run: Run, training: Training, champion: Version, version: Version) -> Iterator[tuple[str, ...]]:
    """The rows of a table, with a column for each version."""
    board, both = training.leaderboard, (champion.provenance, version.provenance)
    entries = (board.champion, board.decision.winner)
    yield "", f"Champion: version {champion.number}", f"New: version {version.number}"
    yield "Model", *(provenance.recipe.name for provenance in both)
    yield "Trained as of", *(words.moment(provenance.as_of) for provenance in both)
    yield "Error in this backtest", *(_error(board, entry) for entry in entries)
    for score, (title, shown) in _OTHER_SCORES.items():
        if score != board.metric:
            yield title, *(shown(board.scores[entry].get(score) if entry else None) for entry in entries)
    if earlier := read_if_valid(run.store, run.keys.training(champion.provenance.training).record, Training):
        boards = (earlier.leaderboard, board)
        yield "Error when it was trained", *(_error(own, own.decision.winner) for own in boards)


def _table(rows: Iterator[tuple[str, ...]]) -> str:
    head, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return "\n".join([head, "|---|---|---|", *body])


def _basis(training: Training, champion: Version) -> str:
    """How far the table's errors can be compared."""
    board = training.leaderboard
    if board.champion is None:
        return f"Version {champion.number} could not be scored in this backtest, so there is no fair comparison."
    if board.champion == board.decision.winner:
        return "Both have the same recipe, and so the same backtest. The new version has learned from newer data."
    return f"Both recipes were refitted and scored on the same {words.counted(board.windows, 'window')}."


def _setting(value: object) -> str:
    return "none" if value in (None, [], {}) else json.dumps(value, ensure_ascii=False)


def _other_changes(champion: Version, version: Version, pinned: bool) -> Iterator[str]:
    if pinned:
        yield f"The pin that a rollback put on version {champion.number} is released."
    old, new = champion.provenance, version.provenance
    for key in old.differences(new.task, new.text_columns):
        before, after = _setting(old.task.get(key)), _setting(new.task.get(key))
        # A column's type is no key of the task.
        yield f"The {key} changes." if before == after else f"'{key}' changes from {before} to {after}."


def prepare_question(run: Run, contest: Contest, training: Training, version: Version, report: str) -> Question | None:
    """Write the report, and the question that links to it at `report`. None if there is nothing to approve."""
    if not run.pipeline.approval:
        return None
    registry, champions = Registry(run.pipeline.name), read_champions(run.store, run.pipeline.name)
    champion = current_champion(champions, registry)
    if champion is None or obstacle(run, contest, training, champions, champion):
        return None
    load_version(registry, version, "cpu")  # Nobody is asked about a version that could not be promoted.
    board = training.leaderboard
    with optional_report():
        write_awaited_report(run, training, version, new_event(registry, version, "kept", board.decision.reason))

    changes = list(_other_changes(champion, version, champions.pinned))
    otherwise = f"If you reject it, or nobody answers, version {champion.number} stays the champion."
    if contest.champion is None:
        otherwise += " It no longer fits the pipeline, so forecasts fail until it is replaced or the change is undone."
    paragraphs = [
        f"{_escaped(board.decision.reason)} [Open the report]({report})",
        _table(_comparison(run, training, champion, version)),
        _basis(training, champion),
        "**What else will change:**" + ("".join(f"\n- {_escaped(change)}" for change in changes) or " nothing."),
        otherwise,
    ]
    new, old = (f"{one.number} ({one.provenance.recipe.name})" for one in (version, champion))
    errors = f"Its backtest error is {_error(board, board.decision.winner)}"
    errors += f", and that of the champion's recipe {_error(board, board.champion)}." if board.champion else "."
    return Question(
        subject=f"Make version {new} the champion of {run.pipeline.name}?",
        body="\n\n".join(paragraphs),
        summary=" ".join([f"Version {new} awaits approval to replace version {old}.", errors, *changes]),
    )
