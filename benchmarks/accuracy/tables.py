"""The results as Markdown. A figure that was not measured is a dash."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.runners import OURS, PEERS, PRESETS, RIVALS
from benchmarks.accuracy.suite import LARGE, Suite
from benchmarks.markdown import table

_FIELDS = ["sql", "mase", "coverage", "seconds", "peak_gib", "backtest_bias"]


def collect(suite: Suite, results: Path) -> dict[str, pd.DataFrame]:
    """Each runner's figures by set. A peer's scores are those in the suite's peers.csv, where it has them."""
    stored = suite.folder / "peers.csv"
    published = pd.read_csv(stored).set_index(["model", "task"]) if stored.exists() else pd.DataFrame()
    figures = {}
    for runner in (*OURS, *PEERS):
        found: dict[str, dict] = {}
        for name in (*suite.tasks, LARGE):
            record, found[name] = results / f"{name}.{runner}.json", {}
            if record.exists():
                found[name] = json.loads(record.read_text())
                if name != LARGE:
                    found[name] |= suite.score(name, pd.read_parquet(record.with_suffix(".parquet")))
            if runner in PEERS and (runner, name) in published.index:
                found[name] |= published.loc[(runner, name), ["sql", "mase", "coverage"]].to_dict()
        figures[runner] = pd.DataFrame(list(found.values()), list(found), _FIELDS).astype(float)
    return figures


def _cell(value: float, form: str) -> str:
    return "-" if np.isnan(value) else form.format(value)


def _by_set(columns: dict[str, tuple[pd.Series, str]]) -> str:
    values = pd.DataFrame({title: column for title, (column, _) in columns.items()}).dropna(how="all")
    forms = [form for _, form in columns.values()]
    return table(["Set", *columns], [[str(name), *map(_cell, row, forms)] for name, row in values.iterrows()])


def _geometric(ratios: pd.Series, form: str) -> str:
    ratios = ratios.dropna()
    return f"{form.format(np.exp(np.log(ratios).mean()))} (n={len(ratios)})" if len(ratios) else "-"


def _summary(figures: dict[str, pd.DataFrame]) -> str:
    rows = []
    for runner in OURS:
        peer = RIVALS.get(runner, "autogluon")
        metric = "mase" if peer.startswith("mlforecast") else "sql"
        ours, theirs = figures[runner].drop(LARGE), figures[peer].drop(LARGE)
        errors, speeds = (ours[metric] / theirs[metric]).dropna(), theirs["seconds"] / ours["seconds"]
        lost = errors[errors > 1].sort_values(ascending=False)
        rows.append(
            [
                f"`{runner}` against `{peer}`",
                f"{metric.upper()} {_geometric(errors, '{:.3f}')}",
                _geometric(speeds, "{:.1f}x"),
                _cell(speeds.min(), "{:.1f}x"),
                ", ".join(f"{name} {ratio:.3f}" for name, ratio in lost.items()) or ("none" if len(errors) else "-"),
            ]
        )
    return table(["Comparison", "Error ratio", "Speed", "Slowest", "Sets lost"], rows)


def render(figures: dict[str, pd.DataFrame]) -> str:
    peer, balanced = figures["autogluon"], figures["balanced"]
    accuracy = {"AutoGluon's SQL": (peer["sql"], "{:.4f}")}
    accuracy |= {f"`{preset}`, ratio": (figures[preset]["sql"] / peer["sql"], "{:.3f}") for preset in PRESETS}
    accuracy |= {
        "`balanced` MASE": (balanced["mase"], "{:.3f}"),
        "`balanced` coverage": (balanced["coverage"], "{:.2f}"),
        "`balanced` backtest bias": (balanced["backtest_bias"], "{:+.1%}"),
    }
    time = {f"`{runner}`": (figures[runner]["seconds"], "{:.1f}") for runner in ("autogluon", *PRESETS)}
    time |= {f"`{preset}` GiB": (figures[preset]["peak_gib"], "{:.2f}") for preset in PRESETS}
    pairs = [runner for pair in RIVALS.items() for runner in pair]
    misses = (
        f"`{runner}` {_cell((figures[runner]['coverage'] - 0.8).abs().mean(), '{:.3f}')}"
        for runner in (*PRESETS, "autogluon")
    )
    return "\n\n".join(
        [
            "Ratios are geometric means over the n sets that both sides have a figure for. An error ratio below 1 "
            "and a speed above 1x favour us. A preset's time is the whole `forecasting run` process; every other "
            "time is fit and predict, without imports.",
            _summary(figures),
            "Accuracy by set, on the last horizon:",
            _by_set(accuracy),
            f"Mean distance of the 80% interval's coverage from 0.80: {', '.join(misses)}.",
            "Seconds, and peak memory:",
            _by_set(time),
            f"Single families, in seconds. `{LARGE}` is the biggest set repeated with noise to over 5 million rows.",
            _by_set({f"`{runner}`": (figures[runner]["seconds"], "{:.1f}") for runner in pairs}),
        ]
    )
