"""Replay real feeds through the gate, and print its false refusals and its misses."""

import argparse
import logging
from pathlib import Path

import pandas as pd

from benchmarks.year.feeds import OTHERS, SHAPED_ON, Feed
from benchmarks.year.runs import replay, with_great_expectations, with_pandas

DAYS_BETWEEN_ACCIDENTS = 4
SUB_DAILY_RUNS = 90
"""Their runs cost the most, so only the last quarter is replayed unless `--runs` says otherwise."""


def _counts(outcomes: pd.DataFrame, by: str, verdicts: list[str]) -> pd.DataFrame:
    counts = pd.crosstab(outcomes[by], outcomes["verdict"]).reindex(columns=verdicts, fill_value=0)
    return pd.concat([counts, counts.sum().to_frame("all").T])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.year", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite/, more/ and raw/")
    parser.add_argument("--only", nargs="+", choices=[*SHAPED_ON, *OTHERS], default=[*SHAPED_ON, *OTHERS])
    parser.add_argument("--runs", type=int, help="replay only this many of each feed's last runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--great-expectations", action="store_true", help="let it judge the rules, as in a real run")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    judge, parts = with_great_expectations if options.great_expectations else with_pandas, []
    for name in options.only:
        feed = Feed.read(options.data, (SHAPED_ON | OTHERS)[name])
        every = DAYS_BETWEEN_ACCIDENTS if feed.period <= pd.Timedelta(days=1) else 1
        runs = options.runs or (SUB_DAILY_RUNS if feed.period < pd.Timedelta(days=1) else None)
        parts.append(pd.DataFrame(replay(feed, judge, every, runs, options.seed)).assign(feed=name))
        print(name, parts[-1].fillna("healthy").value_counts(["accident", "verdict"], sort=False).to_dict(), flush=True)
        for run in parts[-1].itertuples():
            if run.verdict == ("refused" if pd.isna(run.accident) else "missed"):
                print(name, run.moment, run.verdict, ", ".join(run.rules) or run.accident, flush=True)
    outcomes = pd.concat(parts, ignore_index=True)
    healthy, accidents = outcomes[outcomes["accident"].isna()], outcomes.dropna(subset="accident")
    print(_counts(healthy, "feed", ["passed", "stale", "refused"]), end="\n\n")
    for by in ("feed", "accident"):
        print(_counts(accidents, by, ["harmless", "refused", "repaired", "missed"]), end="\n\n")


if __name__ == "__main__":
    main()
