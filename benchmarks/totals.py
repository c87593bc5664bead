"""How often totals over the horizon hold on held-out rows, and what they cost.

python -m benchmarks.totals coverage FOLDER [--sets NAME ...] [--series N] [--earlier N] [--preset NAME]
python -m benchmarks.totals cost [--series N]
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import forecasting
from benchmarks.accuracy.suite import ROLES, Suite
from benchmarks.markdown import table
from forecasting.config.total_spans import SERIES
from forecasting.models.contract import FINE_LEVELS, Forecast
from forecasting.models.levels import expectation, interpolate, normal_scores
from forecasting.panel.panel import Panel
from forecasting.pipeline import Pipeline
from forecasting.planning.totals.elapsed import Elapsed
from forecasting.planning.totals.step_dependence import StepDependence
from forecasting.planning.totals.total_rows import Summands, total_rows
from forecasting.planning.totals.total_windows import total_windows
from forecasting.planning.totals.totals_model import TotalsModel

SETS = ("favorita", "wiki_pages", "city_temperature", "m3_monthly")


def coverage_row(suite: Suite, name: str, options: argparse.Namespace) -> list[str]:
    """Series with a missing value among their held-out rows have no total, and are not scored."""
    task, rows = suite.task(name), suite.rows(name).astype({"unique_id": str})
    horizon, ids, times = task["horizon"], rows["unique_id"].drop_duplicates(), np.sort(rows["ds"].unique())
    rows = rows[rows["unique_id"].isin(ids.sample(min(len(ids), options.series or len(ids)), random_state=0))]
    ahead = times[-(options.earlier + 1) * horizon :][:horizon]
    rows = rows[rows["ds"] <= ahead[-1]]
    held_out = rows["ds"] >= ahead[0]
    given = rows.assign(**{column: rows[column].mask(held_out) for column in ("y", *task.get("past", []))})
    given = given if task.get("future") else given[~held_out]
    keys = {role: task[role] for role in ROLES if role in task} | {"totals": [horizon], "quantiles": [0.1, 0.9, 0.95]}
    model = forecasting.fit(given, id="unique_id", time="ds", target="y", preset=options.preset, **keys)

    truth = rows[held_out].groupby("unique_id")["y"].sum(min_count=horizon).dropna()
    totals = model.predict(given, table="totals").set_index("unique_id")
    summed = model.predict(given).groupby("unique_id")[["p10", "p90"]].sum()
    truth = truth[truth.index.isin(totals.index)]
    totals, summed, backtest = totals.loc[truth.index], summed.loc[truth.index], model.totals_coverage.iloc[0]
    shares = (
        truth.between(totals["p10"], totals["p90"]).mean(),
        (truth <= totals["p95"]).mean(),
        backtest["coverage"],
        backtest["p95"],
        truth.between(summed["p10"], summed["p90"]).mean(),
    )
    return [name, f"{len(truth):,}", str(horizon), *(f"{share:.3f}" for share in shares)]


def cost(series: int) -> str:
    """Weekly totals from a generated forecast of 28 days, whose origin lies in the middle of a week."""
    pipeline = Pipeline(name="cost", source="none", id="id", time="date", target="y", horizon=28, totals="week")
    random, ids = np.random.default_rng(0), pd.DataFrame({"id": np.arange(series).astype(str)})
    times = pd.date_range("2025-01-01", periods=120 + 28)
    panel = Panel(ids, times, "D", random.poisson(5, (series, 120)).astype(float), ids[[]])
    distribution = random.gamma(2, 2, (series, 28, 1)) * np.exp(0.5 * normal_scores(FINE_LEVELS))
    quantiles = interpolate(distribution, FINE_LEVELS, pipeline.quantiles)
    forecast = Forecast(expectation(distribution[..., 1:-1]), quantiles, np.zeros(series, bool), None, distribution)
    model, windows = TotalsModel(dependence={SERIES: StepDependence()}, whole=True), total_windows(panel, pipeline)

    def totals() -> int:
        summands = Summands(SERIES, ids, Elapsed.of(panel, windows), forecast, np.arange(series))
        return len(total_rows(summands, windows, model, times, pipeline))

    began = time.process_time()
    rows, seconds = totals(), time.process_time() - began
    tracemalloc.start()
    totals()
    return f"{rows:,} totals in {seconds:.1f} CPU seconds, with {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    held = commands.add_parser("coverage")
    held.add_argument("folder", type=Path, help="the accuracy suite")
    held.add_argument("--sets", nargs="+", default=SETS)
    held.add_argument("--series", type=int, help="a sample of so many from each set")
    held.add_argument("--earlier", type=int, default=0, help="score the horizon that lies so many before the last")
    held.add_argument("--preset", default="balanced")
    commands.add_parser("cost").add_argument("--series", type=int, default=42_000)
    options = parser.parse_args()
    if options.command == "cost":
        print(cost(options.series))
        return
    header = [
        "Set",
        "Series",
        "Steps",
        "In 80%",
        "Under p95",
        "Backtest: 80%",
        "Backtest: p95",
        "Summed quantiles: 80%",
    ]
    print(table(header, [coverage_row(Suite(options.folder), name, options) for name in options.sets]))


if __name__ == "__main__":
    main()
