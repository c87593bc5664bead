"""Whether planners' overrides were closer to what happened than the model was.

The ledger has one row for each overridden period of a series, as the last forecast that covered the period had it:
`ids`, `time`, `mean`, `model_mean`, `author`, the forecast's `as_of`, and the `truth` once that has arrived.
Where the pipeline has a `weight`, so have the rows, and they count by it. With several targets, they name theirs.
"""

from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from forecasting.config.targets import TARGET_COLUMN
from forecasting.evaluation.weighted_rows import counting, mean_over, ratio_over
from forecasting.records import Record

KEPT_ROWS = 50_000
"""For each author, the ledger keeps this many rows that lie ahead, and this many of the newest that are past."""


class OverrideScore(Record):
    """Errors are the mean absolute errors of the planner's and the model's means, in the target's units."""

    points: int
    error: float | None
    """None, as is `model_error`, where the overrides are for several targets."""
    model_error: float | None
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


def _misses(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The planner's and the model's."""
    return (rows["mean"] - rows["truth"]).abs(), (rows["model_mean"] - rows["truth"]).abs()


def _score(rows: pd.DataFrame) -> OverrideScore:
    planner, model = _misses(rows)
    mean = partial(mean_over, rows)
    error_left = ratio_over(rows, planner, model)
    one_unit = TARGET_COLUMN not in rows or rows[TARGET_COLUMN].nunique() == 1
    return OverrideScore(
        points=len(rows),
        error=mean(planner) if one_unit else None,
        model_error=mean(model) if one_unit else None,
        value_added=None if error_left is None else 1 - error_left,
        closer=mean(planner < model),
        bias=ratio_over(rows, rows["mean"] - rows["truth"], rows["truth"].abs()),
    )


def override_scores(ledger: pd.DataFrame) -> OverrideScores | None:
    """None while no truth has arrived."""
    rows = counting(ledger.dropna(subset="truth"))
    if rows.empty:
        return None
    scores = {str(author): _score(own) for author, own in rows.groupby("author")}
    planner, model = _misses(rows)
    unit = (planner + model).groupby(rows[TARGET_COLUMN]).transform("mean") if TARGET_COLUMN in rows else 1
    added = ((planner - model) / unit * rows.get("weight", 1)).groupby(rows["author"]).sum()
    ranked = sorted(scores.items(), key=lambda item: added[item[0]])
    return OverrideScores(since=rows["time"].min(), overall=_score(rows), by_author=dict(ranked))
