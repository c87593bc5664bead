"""What the terminal shows: results on standard output, progress and logs on standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.logging import RichHandler
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from forecasting.models.families import BASELINE

if TYPE_CHECKING:
    from forecasting.evaluation.override_scores import OverrideScore, OverrideScores
    from forecasting.forecaster.incumbent_comparison import IncumbentComparison
    from forecasting.planning.totals.total_coverage import TotalCoverage
    from forecasting.state.pipeline_status import PipelineStatus
    from forecasting.state.verdict import Validation
    from forecasting.steps.train import Leaderboard

_PLAIN: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
_errors = Console(stderr=True, **_PLAIN)


def show_logs(level: int) -> None:
    handler = (
        RichHandler(console=_errors, show_path=False, show_level=False, show_time=False)
        if sys.stderr.isatty()
        else logging.StreamHandler()
    )
    logger = logging.getLogger("forecasting")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)


def track(items: Sequence[Any], label: str) -> Iterator[Any]:
    """Go through `items` under a progress bar, where someone is watching."""
    if not sys.stderr.isatty():
        yield from items
        return
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=_errors, transient=True) as progress:
        yield from progress.track(items, description=label)


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value, inf_nan_mode="null"), indent=2))


def _print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int) -> None:
    table = Table(box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, pad_edge=False, show_edge=False)
    for position, header in enumerate(headers):
        table.add_column(header, justify="right" if position >= numbers_from else "left")
    for row in rows:
        table.add_row(*row)
    Console(width=None if sys.stdout.isatty() else 1000, **_PLAIN).print(table)


def _printable(text: str) -> str:
    """Text that comes from a file must not steer the terminal."""
    return "".join(filter(str.isprintable, text))


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None or value != value else format(value, form)


def _print_totals_coverage(coverage: Sequence["TotalCoverage"]) -> None:
    def row(total: "TotalCoverage") -> list[str]:
        shares = (_figure(share, ".0%") for share in (total.coverage, total.at_or_below.get("p95")))
        return [total.level, f"first {total.span}" if total.span.isdigit() else total.span, f"{total.count:,}", *shares]

    print("\nTotals in the winner's backtest")
    _print_table(["level", "span", "totals", "from p10 to p90", "up to p95"], map(row, coverage), numbers_from=2)


def _print_incumbent(name: str, comparison: "IncumbentComparison") -> None:
    def row(model: str, scores: dict[str, float | None]) -> list[str]:
        errors = (_figure(scores[metric], "#.4g") for metric in comparison.shown_scores)
        return [model, *errors, _figure(scores["bias"], "+.1%")]

    if comparison.points:
        print(f"\nAgainst {name}, on the {comparison.points:,} of {comparison.all_points:,} points that both forecast:")
        rows = [row(f"{comparison.winner} *", comparison.winner_scores), row(name, comparison.scores)]
        _print_table(["model", *comparison.shown_scores, "bias"], rows, numbers_from=1)
    else:
        print(f"\n{name} is not scored.")
    for sentence in filter(None, (comparison.verdict, *comparison.notes)):
        print(_printable(sentence))


def _beside_naive(scores: dict[str, float | None], error: float | None, naive: float | None) -> list[str]:
    """The columns `vs naive`, `bias` and `coverage`."""
    gain = error / naive - 1 if naive and error is not None else None
    return [_figure(gain, "+.0%"), _figure(scores["bias"], "+.1%"), _figure(scores["coverage"], ".0%")]


def _print_levels(board: "Leaderboard") -> None:
    def row(level: str, scores: dict[str, float | None]) -> list[str]:
        error, naive = scores[board.metric], board.levels.get(BASELINE, {}).get(level, {}).get(board.metric)
        return [level, _figure(scores["nodes"], ",.0f"), _figure(error, "#.4g"), *_beside_naive(scores, error, naive)]

    print(f"\nThese scores are means over the levels. By level, for {board.decision.winner}:")
    rows = (row(level, scores) for level, scores in board.levels[board.decision.winner].items())
    _print_table(["level", "nodes", board.metric, "vs naive", "bias", "coverage"], rows, numbers_from=1)


def _print_targets(board: "Leaderboard") -> None:
    def row(target: str, scores: dict[str, float | None]) -> list[str]:
        error, naive = scores[board.metric], board.targets.get(BASELINE, {}).get(target, {}).get(board.metric)
        errors = _figure(error, "#.4g"), _figure(scores["mae"], ",.6g")
        return [_printable(target), *errors, *_beside_naive(scores, error, naive)]

    print(f"\nEach target counts alike in these scores. By target, for the series of {board.decision.winner}:")
    rows = (row(target, scores) for target, scores in board.targets[board.decision.winner].items())
    _print_table(["target", board.metric, "mae", "vs naive", "bias", "coverage"], rows, numbers_from=1)


def print_leaderboard(board: "Leaderboard") -> None:
    metrics = list(dict.fromkeys([board.metric, "mase", "smape"]))
    naive = board.scores.get(BASELINE, {}).get(board.metric)

    def row(name: str, scores: dict[str, float | None]) -> list[str]:
        error, attempt = scores[board.metric], board.attempts.get(name)
        return [
            f"{name} *" if name == board.decision.winner else name,
            *(_figure(scores[metric], "#.4g") for metric in metrics),
            *_beside_naive(scores, error, naive),
            _figure(attempt.seconds if attempt else None, ".1f"),
        ]

    print(f"Leaderboard: {board.series:,} series, {board.windows} backtest windows; * wins")
    if board.weight:
        print(f"Series count by their '{board.weight}'.")
    if board.sampled:
        print(f"To save time, all are scored on a sample: {board.sampled:,} forecasts of one series from one cutoff.")
    headers = ["model", *metrics, "vs naive", "bias", "coverage", "seconds"]
    _print_table(headers, (row(name, scores) for name, scores in board.scores.items()), numbers_from=1)
    for name, attempt in board.attempts.items():
        if attempt.problem:
            print(f"{name}: {attempt.problem}")
        elif attempt.tuning:
            print(f"{name}: {attempt.tuning.summary}")
    if board.targets:
        _print_targets(board)
    if board.levels:
        _print_levels(board)
    if board.totals_coverage:
        _print_totals_coverage(board.totals_coverage)
    for name, comparison in board.incumbents.items():
        _print_incumbent(name, comparison)


def _print_overrides(pipeline: str, scores: "OverrideScores") -> None:
    def row(author: str, score: "OverrideScore") -> list[str]:
        errors = (_figure(error, "#.4g") for error in (score.error, score.model_error))
        return [author, f"{score.points:,}", *errors, _figure(score.value_added, "+.0%"), f"{score.closer:.0%}"]

    print(f"\n{pipeline}: overrides against the model since {scores.since:%Y-%m-%d}")
    rows = [row(_printable(name) or "(no author)", one) for name, one in scores.by_author.items()]
    rows += [row("(all)", scores.overall)] if len(rows) > 1 else []
    _print_table(["author", "periods", "MAE", "model's MAE", "error removed", "closer"], rows, numbers_from=1)


def _data_in_a_word(validation: "Validation | None") -> str:
    if validation is None:
        return "-"
    return "refused" if not validation.passed else "warned" if validation.warnings else "passed"


def print_status(statuses: Sequence["PipelineStatus"]) -> None:
    def row(status: "PipelineStatus") -> list[str]:
        name, view, champion = _printable(status.name), status.overview, status.champion
        if view is None:
            return [name, status.health.state]
        latest, accuracy = view.latest, view.accuracy
        live = accuracy.overall if accuracy else None
        return [
            name,
            status.health.state,
            f"{latest.as_of:%Y-%m-%d %H:%M}{' stale' if latest.stale else ''}" if latest else "none",
            f"{champion.model} v{champion.version}{' pinned' if view.champions.pinned else ''}" if champion else "none",
            _data_in_a_word(view.validation),
            ("decayed " if accuracy and accuracy.decay else "") + _figure(live.error if live else None, ".3f"),
            _figure(live.backtest if live else None, ".3f"),
            _figure(live.naive if live else None, ".3f"),
        ]

    headers = ["pipeline", "state", "forecast as of (UTC)", "champion", "data", "live MASE", "backtest", "naive"]
    _print_table(headers, map(row, statuses), numbers_from=5)
    for status in statuses:
        for concern in status.health.concerns:
            print(_printable(f"{status.name}, {concern.state}: {' '.join(concern.reason.split())}"))
    for status in statuses:
        if status.overview and status.overview.accuracy and status.overview.accuracy.overrides:
            _print_overrides(status.name, status.overview.accuracy.overrides)
