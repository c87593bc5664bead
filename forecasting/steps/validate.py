"""Clean each shard, then judge the raw rows and the cleaned panel with Great Expectations."""

import io
import json
import logging
from collections import Counter
from zipfile import ZipFile

import pandas as pd

from forecasting.errors import DataRefused
from forecasting.forecaster.named_series import Departures
from forecasting.panel.by_target import split_by_target
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from forecasting.services.expectations.data_docs import render_data_docs
from forecasting.services.expectations.suites import check_suites
from forecasting.services.store import to_json
from forecasting.services.store.working_files import read_sealed, write_sealed
from forecasting.state.accepted_schema import read_schema, write_schema
from forecasting.state.baseline import meaning, read_baseline, write_baseline
from forecasting.state.datasets import Dataset
from forecasting.state.published import read_latest
from forecasting.state.run import Run
from forecasting.state.verdict import Validation, read_verdict, record_verdict, refusal_recorded
from forecasting.steps.ingest import cleaned_shard, read_part, scratch
from forecasting.validation import change_rules, own_rules
from forecasting.validation.dataset_profile import Baseline
from forecasting.validation.gate import Cleaning, Inspection
from forecasting.validation.rule import RuleResult
from forecasting.validation.summary import SUMMARY_TABLES, Summary, merge_summaries, summarise_panel

log = logging.getLogger(__name__)

KEPT_ROWS = 10_000
"""The rows set aside that are kept for inspection; all are counted."""
_MERGED_AT_ONCE = 32
"""Each shard's summary holds a sample of series, so only this many are in memory together."""


def _to_bytes(panel: Panel) -> bytes:
    with scratch() as folder:
        save_panel(panel, folder / "panel")
        return (folder / "panel").read_bytes()


def _to_panel(content: bytes) -> Panel:
    with scratch() as folder:
        (folder / "panel").write_bytes(content)
        return load_panel(folder / "panel")


def _folder_of(run: Run, target: str) -> str:
    """Where a target's summary lies in the archive of a shard."""
    return f"{run.pipeline.targets.index(target)}/" if run.pipeline.several_targets else ""


def _read_summary(archive: ZipFile, folder: str) -> Summary:
    series, periods, stretches = (
        pd.read_parquet(io.BytesIO(archive.read(f"{folder}{name}.parquet"))) for name in SUMMARY_TABLES
    )
    return Summary(series, periods, stretches, _to_panel(archive.read(f"{folder}sample")))


def _clean(run: Run, dataset: Dataset, shard: int) -> bytes:
    """Store what cleaning a shard finds, and return it. The panel is not kept: it would cost all the history a run."""
    with refusal_recorded(run):
        cleaned = cleaned_shard(run, dataset, shard)
    with ZipFile(cleaning := io.BytesIO(), "w") as archive:
        for target, panel in split_by_target(cleaned.panel, run.pipeline):
            summary, folder = summarise_panel(panel, cleaned.twins), _folder_of(run, target)
            for name in SUMMARY_TABLES:
                archive.writestr(f"{folder}{name}.parquet", getattr(summary, name).to_parquet())
            archive.writestr(f"{folder}sample", _to_bytes(summary.sample))
        archive.writestr("set_aside.parquet", cleaned.set_aside.to_parquet())
        archive.writestr("repairs.json", json.dumps(cleaned.repairs))
    write_sealed(run.store, run.keys.dataset(dataset.key).cleaning(shard), cleaning.getvalue())
    return cleaning.getvalue()


def _cleaning(run: Run, dataset: Dataset, shard: int) -> bytes:
    """What `_clean` stored, made now if it is absent or damaged."""
    return read_sealed(run.store, run.keys.dataset(dataset.key).cleaning(shard)) or _clean(run, dataset, shard)


def clean_shard(run: Run, dataset: Dataset, shard: int) -> None:
    """Put one shard on the grid, and store its summary."""
    _cleaning(run, dataset, shard)


def load_shard(run: Run, dataset: Dataset, shard: int) -> Panel:
    """The panel of one shard."""
    return cleaned_shard(run, dataset, shard).panel


def _read_rows(run: Run, dataset: Dataset, key: str) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(read_part(run, dataset, key)))


def cleaning_of_all(run: Run, dataset: Dataset) -> Cleaning:
    keys, repairs = run.keys.dataset(dataset.key), Counter(dataset.repairs)
    summaries: dict[str, list[Summary]] = {target: [] for target in run.pipeline.targets}
    set_aside = _read_rows(run, dataset, keys.unread_rows)
    for shard in range(dataset.shards):
        with ZipFile(io.BytesIO(_cleaning(run, dataset, shard))) as archive:
            for target, own in summaries.items():
                if f"{(folder := _folder_of(run, target))}sample" in archive.namelist():
                    own.append(_read_summary(archive, folder))
                if len(own) == _MERGED_AT_ONCE:
                    own[:] = [merge_summaries(own)]
            rows = pd.read_parquet(io.BytesIO(archive.read("set_aside.parquet")))
            repairs.update(json.loads(archive.read("repairs.json")))
        if len(rows):
            set_aside = pd.concat([set_aside, rows] if len(set_aside) else [rows], ignore_index=True).head(KEPT_ROWS)
    by_target = {target: merge_summaries(own) for target, own in summaries.items()}
    whole = merge_summaries(list(by_target.values()))
    return Cleaning(whole, +repairs, set_aside, by_target if run.pipeline.several_targets else {})


def _check_rules(run: Run, dataset: Dataset, inspection: Inspection) -> list[RuleResult]:
    """The results of the built-in rules, then those of the pipeline's own expectations."""
    suites, sample = inspection.suites(), inspection.raw_sample
    if not run.backfill and (inspection.stored is None or inspection.baseline):
        suites.append(change_rules.schema_suite(dataset.data_schema, read_schema(run)))
    suites += own_rules.own_suites(run.pipeline, sample, dataset.rows, chunked=dataset.raw_chunks > 0)
    results = check_suites([suite for suite in suites if suite.rules])
    if dataset.raw_chunks and (rules := own_rules.row_rules(run.pipeline, sample)):
        keys = run.keys.dataset(dataset.key)
        chunks = (_read_rows(run, dataset, keys.raw_chunk(number)) for number in range(dataset.raw_chunks))
        by_chunk = [check_suites([suite]) for suite in own_rules.chunk_suites(rules, chunks)]
        results += map(own_rules.overall, rules, zip(*by_chunk, strict=True))
    return results


def _unpublished_departures(run: Run, baseline: Baseline | None) -> Departures:
    """Those of the baseline, unless a manifest has named them: a retrain moves the baseline and publishes nothing."""
    if baseline is None or baseline.profile.left == Departures():
        return Departures()
    latest = read_latest(run.store, run.pipeline.name)
    return Departures() if latest and latest.as_of >= baseline.profile.as_of else baseline.profile.left


def _earlier_pass(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation | None:
    """The stored verdict, if this very dataset has been made the baseline and there is nothing more to accept."""
    if not stored or stored.profile.dataset != dataset.key:
        return None
    found = read_verdict(run, dataset.key)
    if not found or not found.passed:
        return None
    all_accepted = not found.suspect.count and str(dataset.grid.origin) in found.trusted
    return found if all_accepted or not run.accept else None


def _log_series(validation: Validation) -> None:
    """Name the series that get no forecast, or only a cautious one."""
    for series, fate in (
        (validation.left.gone, "gone from the feed, and left out of the forecast"),
        (validation.left.retired, "retired after a long silence, and left out of the forecast"),
        (validation.suspect, "suspect, with values that are many times off (--accept believes them)"),
    ):
        if series.count:
            log.warning("%s series %s: %s", f"{series.count:,}", fate, series)


def _judge(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation:
    keys, cleaning = run.keys.dataset(dataset.key), cleaning_of_all(run, dataset)
    inspection = Inspection(
        pipeline=run.pipeline,
        as_of=run.as_of,
        dataset=dataset.key,
        meaning=meaning(run.pipeline),
        grid=dataset.grid,
        rows=dataset.rows,
        raw_sample=_read_rows(run, dataset, keys.raw_sample),
        cleaning=cleaning,
        stored=stored,
        backfill=run.backfill,
    )
    outcomes = _check_rules(run, dataset, inspection)

    failed = [outcome for outcome in outcomes if not outcome.passed]
    warned = [outcome for outcome in failed if outcome.rule.only_warns]
    accepted = [outcome for outcome in failed if run.accept and outcome.rule.acceptable]
    failures = tuple(outcome.message for outcome in failed if outcome not in warned + accepted)
    for outcome in warned:
        own = outcome.rule.name == "expectations"
        log.warning("Warning: %s", outcome.message if own else outcome.rule.fault)
    validation = Validation(
        dataset=dataset.key,
        as_of=run.as_of,
        passed=not failures,
        stale=any(outcome.rule.name == "freshness" for outcome in failed),
        failures=failures,
        warnings=tuple(outcome.message for outcome in warned),
        accepted=tuple(outcome.message for outcome in accepted),
        repairs=cleaning.repairs,
        set_aside=inspection.profile.set_aside,
        left=inspection.departures(_unpublished_departures(run, inspection.baseline)),
        suspect=inspection.suspects(run.accept),
        trusted=inspection.trusted(run.accept),
        rescaled=inspection.rescaled(run.accept),
    )
    if len(cleaning.set_aside):
        run.store.write(keys.set_aside, cleaning.set_aside.to_parquet(index=False))
    run.store.write(keys.data_docs, render_data_docs(run.pipeline.name, validation, outcomes, cleaning.set_aside))
    run.store.write(keys.validation, to_json(validation))
    if validation.passed and run.live:
        write_schema(run, dataset.data_schema)
        write_baseline(run, inspection.as_baseline(run.accept, validation.left))
    if validation.passed and run.pipeline.expectations:  # These hold all rows, and are soon made again.
        for key in (keys.raw_sample, *map(keys.raw_chunk, range(dataset.raw_chunks))):
            run.store.delete(key)
    counts = len(outcomes), len(failures), len(accepted), validation.set_aside
    log.info("Judged %d rules. Failed: %d; accepted: %d; rows set aside: %d", *counts)
    return validation


def validate(run: Run, dataset: Dataset) -> Validation:
    """The verdict, or `DataRefused`. Either way it is stored, with its Data Docs."""
    stored = read_baseline(run)
    if stored and stored.profile.meaning != meaning(run.pipeline):
        stored = None
    validation = _earlier_pass(run, dataset, stored) or _judge(run, dataset, stored)
    record_verdict(run, validation)
    if not validation.passed:
        docs = run.store.address(run.keys.dataset(dataset.key).data_docs)
        listed = "".join(f"\n- {failure}" for failure in validation.failures)
        raise DataRefused(f"The data of '{run.pipeline.name}' is refused.{listed}", dataset.key, docs)
    _log_series(validation)
    return validation
