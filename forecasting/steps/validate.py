"""Clean each shard, then judge the raw rows and the cleaned panel with Great Expectations."""

import io
import json
import logging
from collections import Counter
from typing import NamedTuple
from zipfile import ZipFile

import pandas as pd

from forecasting.errors import DataRefused
from forecasting.ingest.repairs import count_set_aside
from forecasting.ingest.shards.clean import clean
from forecasting.panel.panel import Panel
from forecasting.panel.panel_file import load_panel, save_panel
from forecasting.services.expectations.data_docs import render_data_docs
from forecasting.services.expectations.suites import check_suites
from forecasting.services.store import read_if_valid, to_json
from forecasting.services.store.working_files import read_sealed, write_sealed
from forecasting.state.accepted_schema import read_schema, write_schema
from forecasting.state.baseline import meaning, read_baseline, write_baseline
from forecasting.state.datasets import Dataset
from forecasting.state.run import Run
from forecasting.state.verdict import Validation, record_verdict, refusal_recorded
from forecasting.steps.ingest import read_part, scratch
from forecasting.validation import change_rules, data_rules
from forecasting.validation.profile import Baseline, Profile
from forecasting.validation.rule import Suite
from forecasting.validation.summary import Summary, merge_summaries, summarise_panel

log = logging.getLogger(__name__)

KEPT_ROWS = 10_000
"""The rows set aside that are kept for inspection; all are counted."""


class Cleaning(NamedTuple):
    """What cleaning found, in one shard or in all."""

    summary: Summary
    repairs: Counter[str]
    set_aside: pd.DataFrame


def _clean(run: Run, dataset: Dataset, shard: int) -> dict[str, bytes]:
    """Store the shard's panel, then what cleaning it found. Both are returned too, by their keys."""
    keys = run.keys.dataset(dataset.key)
    with scratch() as folder, refusal_recorded(run):
        (folder / "rows").write_bytes(read_part(run, dataset, keys.rows(shard)))
        cleaned = clean(run.pipeline, dataset.grid, folder / "rows")
        save_panel(cleaned.panel, folder / "panel")
        panel = (folder / "panel").read_bytes()
    tables = summarise_panel(cleaned.panel)._asdict() | {"set_aside": cleaned.set_aside}
    with ZipFile(cleaning := io.BytesIO(), "w") as archive:
        for name, table in tables.items():
            archive.writestr(f"{name}.parquet", table.to_parquet())
        archive.writestr("repairs.json", json.dumps(cleaned.repairs))
    files = {keys.panel(shard): panel, keys.cleaning(shard): cleaning.getvalue()}
    for key, content in files.items():
        write_sealed(run.store, key, content)
    return files


def _cleaned(run: Run, dataset: Dataset, shard: int, key: str) -> bytes:
    """One of a cleaned shard's files, made now if it is absent or damaged."""
    return read_sealed(run.store, key) or _clean(run, dataset, shard)[key]


def clean_shard(run: Run, dataset: Dataset, shard: int) -> None:
    """Put one shard on the grid, and store its panel and summary."""
    _cleaned(run, dataset, shard, run.keys.dataset(dataset.key).cleaning(shard))


def load_shard(run: Run, dataset: Dataset, shard: int) -> Panel:
    """The panel of one shard."""
    with scratch() as folder:
        (folder / "panel").write_bytes(_cleaned(run, dataset, shard, run.keys.dataset(dataset.key).panel(shard)))
        return load_panel(folder / "panel")


def _cleaning_of_all(run: Run, dataset: Dataset) -> Cleaning:
    keys, summaries, repairs = run.keys.dataset(dataset.key), [], Counter(dataset.repairs)
    set_aside = pd.read_parquet(io.BytesIO(read_part(run, dataset, keys.unread_rows)))
    for shard in range(dataset.shards):
        with ZipFile(io.BytesIO(_cleaned(run, dataset, shard, keys.cleaning(shard)))) as archive:
            series, periods, rows = (
                pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet"))) for name in (*Summary._fields, "set_aside")
            )
            repairs.update(json.loads(archive.read("repairs.json")))
        summaries.append(Summary(series, periods))
        if len(rows):
            set_aside = pd.concat([set_aside, rows] if len(set_aside) else [rows], ignore_index=True).head(KEPT_ROWS)
    return Cleaning(merge_summaries(summaries), +repairs, set_aside)


def _profile(run: Run, dataset: Dataset, cleaning: Cleaning, sample: pd.DataFrame, scale: pd.DataFrame) -> Profile:
    observations, missing = (int(cleaning.summary.series[name].sum()) for name in ("observations", "missing"))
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
        set_aside=count_set_aside(cleaning.repairs),
        observations=observations,
        held_back=cleaning.repairs["after_origin"],
        missing_share=missing_share,
        blank_share=min(blank_share, missing_share),
        jumps=change_rules.near_jumps(scale),
    )


def _suites(
    run: Run,
    dataset: Dataset,
    now: Profile,
    stored: Baseline | None,
    cleaning: Cleaning,
    sample: pd.DataFrame,
    scale: pd.DataFrame,
) -> list[Suite]:
    pipeline, summary = run.pipeline, cleaning.summary
    # What was accepted later is no yardstick for an earlier time, but it need not be accepted twice.
    accepted = stored.profile if stored else None
    suites = [
        data_rules.reading_suite(dataset.rows, cleaning.repairs, cleaning.set_aside),
        data_rules.raw_suite(pipeline, now, accepted, sample),
        *data_rules.own_suites(pipeline, sample, dataset.rows),
        data_rules.panel_suite(pipeline, now, accepted, summary),
        data_rules.freshness_suite(pipeline, dataset.grid, run.as_of),
    ]
    if not run.backfill and (stored is None or stored.profile.as_of <= run.as_of):
        suites.append(change_rules.schema_suite(dataset.data_schema, read_schema(run)))
    since = None
    if stored and stored.profile.as_of <= run.as_of and not run.backfill:
        since = round((now.observed_until - stored.profile.observed_until) / dataset.period)
        suites += [change_rules.totals_suite(now, stored.profile), change_rules.series_suite(summary, stored)]
    return [*suites, change_rules.jump_suite(summary, scale, accepted.jumps if accepted else (), since)]


def _earlier_pass(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation | None:
    """The stored verdict, if this very dataset has been accepted and made the baseline."""
    if not stored or stored.profile.dataset != dataset.key:
        return None
    found = read_if_valid(run.store, run.keys.dataset(dataset.key).validation, Validation)
    return found if found and found.passed else None


def _judge(run: Run, dataset: Dataset, stored: Baseline | None) -> Validation:
    cleaning = _cleaning_of_all(run, dataset)
    sample = pd.read_parquet(io.BytesIO(read_part(run, dataset, run.keys.dataset(dataset.key).raw_sample)))
    scale = change_rules.scale_by_period(cleaning.summary)
    now = _profile(run, dataset, cleaning, sample, scale)
    outcomes = check_suites(
        [suite for suite in _suites(run, dataset, now, stored, cleaning, sample, scale) if suite.rules]
    )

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
        repairs=cleaning.repairs,
        set_aside=now.set_aside,
    )
    if len(cleaning.set_aside):
        run.store.write(run.keys.dataset(dataset.key).set_aside, cleaning.set_aside.to_parquet(index=False))
    page = render_data_docs(run.pipeline.name, validation, outcomes, cleaning.set_aside)
    run.store.write(run.keys.dataset(dataset.key).data_docs, page)
    run.store.write(run.keys.dataset(dataset.key).validation, to_json(validation))
    if validation.passed and run.live:
        write_schema(run, dataset.data_schema)
        write_baseline(run, Baseline(now, cleaning.summary.series))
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
        raise DataRefused(f"The data of '{run.pipeline.name}' is refused.{listed}\nData Docs: {docs}")
    return validation
