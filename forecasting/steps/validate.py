"""Clean each shard, then judge the raw rows and the cleaned panel with Great Expectations."""

import io
import json
import logging
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import pandas as pd

from forecasting.data.clean import clean
from forecasting.data.ledger import count_set_aside
from forecasting.data.panel import Panel
from forecasting.data.panel_file import load_panel, save_panel
from forecasting.data.summary import Summary, combine, summarise
from forecasting.errors import DataRefused
from forecasting.services.data_docs import render_data_docs
from forecasting.services.quality import Suite, judge
from forecasting.services.store import encode, recall
from forecasting.steps import changes, rules
from forecasting.steps.baseline import Baseline, Profile, meaning, read_baseline, write_baseline
from forecasting.steps.checked import restore_checked, save_checked
from forecasting.steps.ingest import Dataset, restore_part, scratch
from forecasting.steps.run import Run
from forecasting.steps.verdict import Validation, record_verdict, refusal_recorded

log = logging.getLogger(__name__)

KEPT_ROWS = 10_000
"""The rows set aside that are kept for inspection; all are counted."""


class Findings(NamedTuple):
    """What cleaning found, in one shard or in all."""

    summary: Summary
    repairs: Counter[str]
    set_aside: pd.DataFrame


def _clean(run: Run, dataset: Dataset, shard: int, folder: Path) -> None:
    """Store the shard's panel, then its findings. Both also stay in `folder`."""
    with refusal_recorded(run):
        cleaned = clean(run.pipeline, dataset.grid, restore_part(run, dataset, f"rows-{shard}", folder))
    save_panel(cleaned.panel, folder / f"panel-{shard}")
    tables = summarise(cleaned.panel)._asdict() | {"set_aside": cleaned.set_aside}
    with ZipFile(folder / f"findings-{shard}.zip", "w") as archive:
        for name, table in tables.items():
            archive.writestr(f"{name}.parquet", table.to_parquet())
        archive.writestr("repairs.json", json.dumps(cleaned.repairs))
    for name in (f"panel-{shard}", f"findings-{shard}.zip"):
        save_checked(run.store, run.key(dataset.path(name)), folder / name)


def _cleaned(run: Run, dataset: Dataset, shard: int, name: str, folder: Path) -> Path:
    """One of a cleaned shard's files, made now if it is absent or damaged."""
    if not restore_checked(run.store, run.key(dataset.path(name)), folder / name):
        _clean(run, dataset, shard, folder)
    return folder / name


def clean_shard(run: Run, dataset: Dataset, shard: int) -> None:
    """Put one shard on the grid, and store its panel and summary."""
    with scratch() as folder:
        _cleaned(run, dataset, shard, f"findings-{shard}.zip", folder)


def load_shard(run: Run, dataset: Dataset, shard: int) -> Panel:
    """The panel of one shard."""
    with scratch() as folder:
        return load_panel(_cleaned(run, dataset, shard, f"panel-{shard}", folder))


def _findings(run: Run, dataset: Dataset, folder: Path) -> Findings:
    summaries, repairs = [], Counter(dataset.repairs)
    set_aside = pd.read_parquet(restore_part(run, dataset, "unread.parquet", folder))
    for shard in range(dataset.shards):
        with (
            scratch() as own,
            ZipFile(_cleaned(run, dataset, shard, f"findings-{shard}.zip", own)) as archive,
        ):
            series, periods, rows = (
                pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet"))) for name in (*Summary._fields, "set_aside")
            )
            repairs.update(json.loads(archive.read("repairs.json")))
        summaries.append(Summary(series, periods))
        if len(rows):
            set_aside = pd.concat([set_aside, rows] if len(set_aside) else [rows], ignore_index=True).head(KEPT_ROWS)
    return Findings(combine(summaries), +repairs, set_aside)


def _profile(run: Run, dataset: Dataset, findings: Findings, sample: pd.DataFrame, scale: pd.DataFrame) -> Profile:
    observations, missing = (int(findings.summary.series[name].sum()) for name in ("observations", "missing"))
    missing_share = missing / max(observations + missing, 1)
    # An empty row is no missing period if it comes before its series starts, or shares its period with others.
    blank_share = sample[run.pipeline.target].isna().mean() if len(sample) else 0.0
    return Profile(
        dataset=dataset.key,
        as_of=run.as_of,
        meaning=meaning(run.pipeline),
        period=dataset.period,
        periods=dataset.grid.length,
        observed_until=dataset.observed_until,
        rows=dataset.rows,
        set_aside=count_set_aside(findings.repairs),
        observations=observations,
        held_back=findings.repairs["after_origin"],
        missing_share=missing_share,
        blank_share=min(blank_share, missing_share),
        jumps=changes.near_jumps(scale),
    )


def _suites(
    run: Run,
    dataset: Dataset,
    now: Profile,
    stored: Baseline | None,
    findings: Findings,
    sample: pd.DataFrame,
    scale: pd.DataFrame,
) -> list[Suite]:
    pipeline, summary = run.pipeline, findings.summary
    # What was accepted later is no yardstick for an earlier time, but it need not be accepted twice.
    accepted = stored.profile if stored else None
    suites = [
        rules.reading_suite(dataset.rows, findings.repairs, findings.set_aside),
        rules.raw_suite(pipeline, now, accepted, sample),
        *rules.own_suites(pipeline, sample, dataset.rows),
        rules.panel_suite(pipeline, now, accepted, summary),
        rules.freshness_suite(pipeline, dataset.grid, run.as_of),
    ]
    since = None
    if stored and stored.profile.as_of <= run.as_of and not run.backfill:
        since = round((now.observed_until - stored.profile.observed_until) / dataset.period)
        suites += [changes.totals_suite(now, stored.profile), changes.series_suite(summary, stored)]
    return [*suites, changes.jump_suite(summary, scale, accepted.jumps if accepted else (), since)]


def _earlier_pass(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation | None:
    """The stored verdict, if this very dataset has been accepted and made the baseline."""
    if not stored or stored.profile.dataset != dataset.key:
        return None
    found = recall(run.store, run.key(dataset.path("validation.json")), Validation)
    return found if found and found.passed else None


def _judge(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation:
    with scratch() as folder:
        findings = _findings(run, dataset, folder)
        sample = pd.read_parquet(restore_part(run, dataset, "sample.parquet", folder))
    scale = changes.scale_by_period(findings.summary)
    now = _profile(run, dataset, findings, sample, scale)
    outcomes = judge([suite for suite in _suites(run, dataset, now, stored, findings, sample, scale) if suite.rules])

    failed = [outcome for outcome in outcomes if not outcome.passed]
    warned = [outcome for outcome in failed if outcome.rule.arguments.get("severity") in ("warning", "info")]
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
        accepted=tuple(outcome.message for outcome in accepted),
        repairs=findings.repairs,
        set_aside=now.set_aside,
    )
    if len(findings.set_aside):
        run.store.write(run.key(dataset.path("set_aside.parquet")), findings.set_aside.to_parquet(index=False))
    page = render_data_docs(run.pipeline.name, validation, outcomes, findings.set_aside)
    run.store.write(run.key(dataset.path("data_docs.html")), page)
    run.store.write(run.key(dataset.path("validation.json")), encode(validation))
    if validation.passed and run.live:
        write_baseline(run, Baseline(now, findings.summary.series))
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
        docs = run.store.address(run.key(dataset.path("data_docs.html")))
        listed = "".join(f"\n- {failure}" for failure in validation.failures)
        raise DataRefused(f"The data of '{run.pipeline.name}' is refused.{listed}\nData Docs: {docs}")
    return validation
