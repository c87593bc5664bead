"""One function per command. Each imports the steps that it runs, so that the light ones start fast."""

import sys
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from forecasting import settings
from forecasting.cli.terminal import print_json, print_leaderboard, print_status, track
from forecasting.errors import ForecastingError, InTrouble, UsageError
from forecasting.pipeline import Pipeline, load_pipeline, pipeline_files
from forecasting.services.disk import make_private_file, naming_a_full_disk
from forecasting.services.store import Store, open_store, read_record
from forecasting.services.webhook import warn_if_unreachable
from forecasting.state.keys import Keys
from forecasting.state.published import Manifest, is_latest, read_published, require_latest
from forecasting.state.run import Run

if TYPE_CHECKING:
    from forecasting.state.health_record import Job
    from forecasting.steps.flows import Forecasted, Retrained
    from forecasting.steps.retention import Retention


_JOBS: dict[str, tuple["Job", ...]] = {
    "run": ("retrain", "forecast"),
    "retrain": ("retrain",),
    "forecast": ("forecast",),
    "rollback": ("forecast",),
}
"""What each command does for a pipeline's health. The others only look."""


def _start(options: Namespace, pipeline: Pipeline) -> Run:
    from forecasting.steps.start import start

    if pipeline.device == "cuda":
        from forecasting.models.device import resolve_device

        resolve_device(pipeline.device)  # Refuses a machine without a GPU before any work is done.
    flags = {
        key: value for key, value in vars(options).items() if key in ("as_of", "accept", "release", "models", "preset")
    }
    trains_only, rolls_back = options.command in ("retrain", "backtest"), options.command == "rollback"
    return start(pipeline, dry=options.command not in _JOBS, trains_only=trains_only, rolls_back=rolls_back, **flags)


@contextmanager
def _started(options: Namespace) -> Iterator[Run]:
    """The run that the flags ask for. If it fails, that is recorded and announced."""
    from forecasting.steps.record_health import FailedRun, record_broken_file, record_failure, record_place_of_file

    jobs, began, started = _JOBS[options.command], datetime.now(UTC), None
    try:
        pipeline = load_pipeline(options.file)
    except UsageError:
        record_broken_file(options.file)
        raise
    try:
        with naming_a_full_disk():
            record_place_of_file(options.file)
            yield (started := _start(options, pipeline))
    except BrokenPipeError:
        raise  # The work is done, and the reader of its results has left.
    except Exception as error:
        as_of = vars(options).get("as_of")
        record_failure(
            FailedRun.of(started, jobs, error)
            if started
            else FailedRun.at_its_start(pipeline, jobs, error, began, as_of)
        )
        raise


def _print_results(
    options: Namespace,
    started: Run,
    retrained: "Retrained | None" = None,
    forecasted: "Forecasted | None" = None,
) -> None:
    if options.json:
        print_json({key: value for part in (retrained, forecasted) if part for key, value in part._asdict().items()})
        return
    if retrained:
        print_leaderboard(retrained.training.leaderboard)
        print(
            retrained.event.sentence
            if retrained.event
            else "A later forecast or champion exists, so this backfill promotes nothing."
        )
    if forecasted:
        manifest = forecasted.manifest
        published = started.keys.published
        newest = is_latest(started.store, manifest)
        key = published.latest_parquet if newest else published.file(manifest.files[0].key)
        counts = ", ".join(f"{count:,} {status}" for status, count in manifest.status.items() if count)
        print(f"Forecast by {manifest.model.name} from {manifest.origin:%Y-%m-%d %H:%M}; series: {counts}.")
        print(f"{manifest.rows:,} rows in {started.store.address(key)}")
        if not newest:
            print("This is a backfill: it joins the history, and `latest` stays as it is.")
        if manifest.data_as_of:
            print(f"It was made from the last accepted data, that of {manifest.data_as_of:%Y-%m-%d %H:%M} UTC.")


def run(options: Namespace) -> None:
    with _started(options) as started:
        from forecasting.steps import flows

        dataset, validation = flows.prepare(started, track)
        # A backfill's forecast finds or fits the model of its time by itself.
        retrained = None if started.backfill else flows.retrain(started, dataset, track, options.approve)
        _print_results(options, started, retrained, flows.forecast(started, dataset, validation, track))


def retrain(options: Namespace) -> None:
    with _started(options) as started:
        from forecasting.steps import flows

        dataset, _ = flows.prepare(started, track)
        _print_results(options, started, retrained=flows.retrain(started, dataset, track, options.approve))


def forecast(options: Namespace) -> None:
    with _started(options) as started:
        from forecasting.steps import flows

        _print_results(options, started, forecasted=flows.forecast(started, *flows.prepare(started, track), track))


def rollback(options: Namespace) -> None:
    with _started(options) as started:
        from forecasting.steps import flows, promote

        promote.roll_back(started, options.to)
        _print_results(options, started, forecasted=flows.forecast(started, *flows.prepare(started, track), track))


def backtest(options: Namespace) -> None:
    from forecasting.cli.rows_file import writing_rows

    with writing_rows(options.rows) if options.rows else nullcontext() as rows:
        started = _start(options, load_pipeline(options.file))
        from forecasting.steps import flows, train

        dataset, _ = flows.prepare(started, track)
        board = train.rank(started, flows.hold_contest(started, dataset, track), rows)
    if options.json:
        print_json(board)
    else:
        print_leaderboard(board)


def check(options: Namespace) -> None:
    started = _start(options, load_pipeline(options.file))
    from forecasting.models.candidates import candidates_of
    from forecasting.steps.flows import prepare

    candidates_of(started.pipeline)  # Refuses those that cannot run, as a retrain would.
    dataset, validation = prepare(started, track)
    warn_if_unreachable(started.pipeline)
    if started.pipeline.publish:
        from forecasting.services.sql_table import check_destination

        check_destination(started.pipeline.publish, Path(started.pipeline.folder))
    if options.json:
        print_json({"dataset": dataset, "validation": validation})
        return
    print(
        f"The data passes: {dataset.rows:,} rows, {dataset.series:,} series, frequency {dataset.grid.frequency}, "
        f"origin {dataset.grid.origin:%Y-%m-%d %H:%M}{' (stale)' if validation.stale else ''}."
    )
    print("It is read as:")
    for part, reading in dataset.data_schema.in_words():
        print(f"  {part}: {reading}")
    for repair, count in validation.repairs.items():
        print(f"{repair.replace('_', ' ')}: {count:,}")
    print(f"Data Docs: {started.store.address(started.keys.dataset(dataset.key).data_docs)}")


def show(options: Namespace) -> None:
    import pyarrow as pa

    from forecasting.services.spreadsheet import csv_chunks

    store, name = open_store(), load_pipeline(options.file).name
    content = read_published(store, require_latest(store, name), options.table)
    sys.stdout.buffer.writelines(csv_chunks(pa.BufferReader(content)))
    sys.stdout.buffer.flush()


def init(options: Namespace) -> None:
    from forecasting.steps.init import write_pipeline_file

    path = write_pipeline_file(options.data, options.output)
    print(path.read_text(encoding="utf-8"))
    print(f"Written to {path}. Check the roles, then: forecasting run {path}", file=sys.stderr)


def up(options: Namespace) -> None:
    from forecasting.local.up import serve

    serve(options.folder or settings.pipelines_folder(), options.port, options.mlflow_port)


def _names(options: Namespace, store: Store) -> list[str]:
    from forecasting.state.overview import pipeline_names

    named = [load_pipeline(path).name for path in options.files]
    return named or sorted({*pipeline_names(store), *(p.stem for p in pipeline_files(settings.pipelines_folder()))})


def status(options: Namespace) -> None:
    from forecasting.state.overview import pipeline_names
    from forecasting.state.pipeline_status import known_pipelines, read_statuses

    store = open_store()
    for path in options.files:
        if not path.is_file() and path.stem not in pipeline_names(store):
            raise UsageError(f"There is no pipeline file {path}. Check the path.")
    files = {path.stem: path for path in options.files} or known_pipelines(store)
    statuses = read_statuses(store, files, whole_history=True)
    nothing = f"No pipeline has run against {store.address('')} yet."
    if options.json:
        print_json([one.as_json() for one in statuses])
    elif statuses:
        print_status(statuses)
    elif not options.check:
        print(f"{nothing} Start with `forecasting init DATA`.")
    if options.check and (troubled := [f"{one.name} ({one.health.state})" for one in statuses if one.health.trouble]):
        raise InTrouble(f"In trouble: {', '.join(troubled)}.")
    if options.check and not pipeline_names(store):  # In a mistyped store, every file would pass as `new`.
        raise ForecastingError(f"{nothing} Check FORECASTING_STORE.")
    if unreadable := [one.health.reason for one in statuses if one.overview is None]:
        raise ForecastingError(unreadable[0])


def report(options: Namespace) -> None:
    from forecasting.steps.report import read_report

    name = load_pipeline(options.file).name
    page, path = (
        read_report(open_store(), name, options.version),
        options.output or settings.home() / f"{name}.html",
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not options.output:
            make_private_file(path)
        path.write_bytes(page)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --output.") from None
    print(path)
    if not options.output and sys.stdout.isatty():
        webbrowser.open(path.as_uri())


def _manifest(options: Namespace) -> Manifest:
    if options.file.suffix == ".json":
        store, key = open_store(str(options.file.parent)), options.file.name
    else:
        published = Keys(load_pipeline(options.file).name).published
        store, key = open_store(), published.manifest(options.run) if options.run else published.latest
    if (manifest := read_record(store, key, Manifest)) is None:
        raise ForecastingError(f"There is no manifest at {store.address(key)}. Name a published run.")
    return manifest


def replay(options: Namespace) -> None:
    manifest = _manifest(options)
    from forecasting.steps.replay import replay

    change = replay(manifest, track)
    if options.json:
        print_json({"run": manifest.run, "sha256": manifest.files[0].sha256, "code_change": change})
    else:
        print(f"Run {manifest.run} is reproduced to the bit (sha256 {manifest.files[0].sha256}).")
        if change:
            print(change)


def _retention(options: Namespace, store: Store, name: str) -> "Retention":
    """That of the flag, else of the pipeline's `keep`, else the usual one."""
    from forecasting.steps.prune import last_stated_keep
    from forecasting.steps.retention import USUAL_KEEP, Retention

    if options.keep_days:
        age = timedelta(days=min(options.keep_days, 36_500))
        return Retention(age, age)
    files = [path for path in options.files or pipeline_files(settings.pipelines_folder()) if path.stem == name]
    keep = load_pipeline(files[0]).keep if files else last_stated_keep(store, name)
    return Retention.stated(keep or USUAL_KEEP)


def prune(options: Namespace) -> None:
    from forecasting.steps.prune import prune, removable

    store, act = open_store(), prune if options.yes else removable
    retentions = {name: _retention(options, store, name) for name in _names(options, store)}
    entries = [entry for name in track(list(retentions), "Pruning") for entry in act(store, name, retentions[name])]
    for entry in [] if options.json else entries:
        print(store.address(entry.key))
    size = sum(entry.size for entry in entries)
    if options.json:
        print_json({"removed": options.yes, "bytes": size, "keys": [entry.key for entry in entries]})
    else:
        outcome = "removed" if options.yes else "would be removed; add --yes to do it"
        print(f"{len(entries):,} files ({size / 1e6:,.1f} MB) {outcome}." if entries else "Nothing to remove.")


def adopt(options: Namespace) -> None:
    from forecasting.services.mlflow.failures import shown_uri
    from forecasting.state.pairing import adopt

    adopt(name := load_pipeline(options.file).name)
    print(f"'{name}' in the store {open_store().address('')} now belongs to the registry {shown_uri()}.")
