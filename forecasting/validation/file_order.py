"""What the order of the rows tells: a file that is sorted by series and cut short ends within one of them."""

import pandas as pd

from forecasting.panel.durations import period_length, probation
from forecasting.panel.panel import Panel, series_names
from forecasting.pipeline import Pipeline
from forecasting.validation.rule import ACCEPT, Figure, Suite, figures_suite
from forecasting.validation.series_sample import KEY_SEPARATOR
from forecasting.validation.summary import named

_FEWEST_SERIES = 4
"""Among fewer, a series that has closed is too likely to be the last by chance."""


def last_series(pipeline: Pipeline, rows: pd.DataFrame) -> list[str]:
    """The series of the file's last row, if there are rows."""
    return series_names(rows[list(pipeline.id)].tail(1), KEY_SEPARATOR).tolist()


def _breaks_off(pipeline: Pipeline, rows: pd.DataFrame, sample: Panel) -> bool:
    """Whether the rows are sorted by series, and the last series ends far before all the others."""
    if not pipeline.id or sample.series < _FEWEST_SERIES:
        return False
    numbers = rows.groupby(list(pipeline.id), sort=False, dropna=False).ngroup()
    times = rows[pipeline.time_column].groupby(numbers)
    if not numbers.is_monotonic_increasing or times.ngroups < _FEWEST_SERIES:
        return False
    ends = times.max()
    lag = ends.iloc[:-1].min() - ends.iloc[-1]
    # Rare sellers have long gaps between their rows, and so has a sample of a large file.
    return bool(lag > probation(sample) * period_length(sample) and lag > 2 * times.diff().abs().max())


def first_file_suite(pipeline: Pipeline, rows: pd.DataFrame, sample: Panel) -> Suite:
    """For data with nothing to compare it with. `rows` are raw rows in the order of the file."""
    figure = Figure(
        "cut short",
        int(_breaks_off(pipeline, rows, sample)),
        0,
        "the file is sorted by series, and its last one ends far before all the others",
        named(pd.DataFrame({"series": last_series(pipeline, rows)}, dtype="str")),
        f"Check that the file is whole. {ACCEPT}",
    )
    return figures_suite("The end of the file", [figure])
