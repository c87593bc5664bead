"""Whether planners' overrides were closer to what happened than the model was.

The ledger has one row for each overridden period of a series, as the last forecast that covered the period had it:
`ids`, `time`, `mean`, `model_mean`, `author`, the forecast's `as_of`, and the `truth` once that has arrived.
Where the pipeline has a `weight`, so have the rows, and they count by it.
"""

from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from forecasting.evaluation.weighted_rows import counting, mean_over
from forecasting.records import Record

KEPT_ROWS = 50_000
"""For each author, the ledger keeps this many rows that lie ahead, and this many of the newest that are past."""


class OverrideScore(Record):
    """Errors are the mean absolute errors of the planner's and the model's means, in the target's units."""

    points: int
    error: float
    model_error: float
    value_added: float | None
    """The share of the model's error that the overrides removed; negative if they added to it."""
    closer: float
    """The share of points at which the override was closer than the model."""
    bias: float | None
    """The summed overrides over the summed truth, less one."""


class OverrideScores(Record):
    since: datetime
    """The earliest period that was scored."""
    overall: OverrideScore
    by_author: dict[str, OverrideScore]
    """Those who removed the most error come first. Overrides without an author are under the empty name."""


def updated_ledger(ledger: pd.DataFrame | None, published: pd.DataFrame, first_time: datetime) -> pd.DataFrame:
    """The `published` overrides replace those from the forecast's `first_time` on, so a withdrawn one is not scored."""
    # A hash samples the same series in every run.
    by_hash = published.iloc[np.argsort(pd.util.hash_array(published["ids"].to_numpy()), kind="stable")]
    parts = [by_hash.groupby("author").head(KEPT_ROWS).assign(truth=np.nan)]
    if ledger is not None:
        past = ledger[ledger["time"] < first_time].sort_values("time", kind="stable")
        parts.append(past.groupby("author").tail(KEPT_ROWS))
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _score(rows: pd.DataFrame) -> OverrideScore:
    planner, model = ((rows[column] - rows["truth"]).abs() for column in ("mean", "model_mean"))
    mean = partial(mean_over, rows)
    size = mean(rows["truth"].abs())
    return OverrideScore(
        points=len(rows),
        error=mean(planner),
        model_error=mean(model),
        value_added=1 - mean(planner) / mean(model) if model.any() else None,
        closer=mean(planner < model),
        bias=mean(rows["mean"] - rows["truth"]) / size if size else None,
    )


def override_scores(ledger: pd.DataFrame) -> OverrideScores | None:
    """None while no truth has arrived."""
    rows = counting(ledger.dropna(subset="truth"))
    if rows.empty:
        return None
    scores = {str(author): _score(own) for author, own in rows.groupby("author")}
    counts = rows.get("weight", pd.Series(1.0, rows.index)).groupby(rows["author"]).sum()
    ranked = sorted(scores.items(), key=lambda item: counts[item[0]] * (item[1].error - item[1].model_error))
    return OverrideScores(since=rows["time"].min(), overall=_score(rows), by_author=dict(ranked))
