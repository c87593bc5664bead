"""Made-up series with a model's covariates. They draw only on what the model stores anyway, never on users' rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from forecasting.forecaster.output import Output
from forecasting.models.contract import Problem
from forecasting.models.features.encoding import Channel, Encoding
from forecasting.models.member import Member
from forecasting.panel.panel import Panel

_SERIES = 4
_CONTEXTS = 3
"""The history is this many contexts long, or one long season and a context, so that every feature has a value."""
_FEWEST_PERIODS, _MOST_PERIODS = 16, 10_000
_MOST_COVARIATE_CELLS = 50_000
"""With many covariates the history is cut short, to keep the file small."""
_MISSING_SHARE = 0.05
_USUAL_SIZE = 100.0


def _target(random: np.random.Generator, length: int, problem: Problem, output: Output) -> np.ndarray:
    """Seasons, a wandering level, noise and a few gaps, within the declared bounds. The first series has zeros."""
    periods, shape = np.arange(length), (_SERIES, length)
    values = random.normal(size=shape) + random.normal(size=shape).cumsum(axis=1) * 4 / np.sqrt(length)
    for season in (problem.season, *problem.long_seasons):
        values += 2 * np.sin(2 * np.pi * (periods / season + random.random((_SERIES, 1))))
    shares = (values - values.min()) / np.ptp(values)
    shares[0] *= random.random(length) < 0.5

    size = _USUAL_SIZE * (problem.log_offset or 1)
    low = output.low if output.low is not None else 0 if output.high is None or output.high > 0 else output.high - size
    high = output.high if output.high is not None else low + max(size, abs(low))
    values = low + (high - low) * shares
    values[:, 1:-1][random.random((_SERIES, length - 2)) < _MISSING_SHARE] = np.nan
    return values


def _covariate(random: np.random.Generator, channels: list[Channel], coded: bool, shape: tuple[int, ...]) -> np.ndarray:
    """Values on the scale, or among the codes, that the model reads the column by."""
    if coded:
        return random.choice([channel.code for channel in channels if channel.code is not None] or [0.0, 1.0], shape)
    centre, spread = (channels[0].centre, channels[0].spread) if channels else (1.0, 0.25)
    return random.normal(centre, spread, shape)


def reference_panel(like: Panel, members: Sequence[Member], output: Output) -> Panel:
    """A few generated series. Of `like` only the calendar and the columns' names and types are used."""
    random, problem = np.random.default_rng(0), members[0].problem
    encodings = [Encoding.from_state(member.state) for member in members if "encoding" in member.state]
    channels: dict[str, list[Channel]] = {}
    for encoding in encodings:
        for channel in (*encoding.future, *encoding.past, *encoding.static):
            channels.setdefault(channel.column, []).append(channel)
    labels = {name: known for encoding in encodings for name, known in encoding.categories.items() if known}

    wanted = max(_CONTEXTS * problem.context, max(problem.long_seasons, default=0) + problem.context)
    affordable = _MOST_COVARIATE_CELLS // (_SERIES * max(len(like.future) + len(like.past), 1))
    length = max(min(wanted, affordable, like.length, _MOST_PERIODS), _FEWEST_PERIODS)
    periods = length + problem.reach
    times = like.times[-periods:]
    if len(times) < periods:
        times = pd.date_range(end=times[-1], periods=periods, freq=like.frequency)

    def generated(name: str, *shape: int) -> np.ndarray:
        return _covariate(random, channels.get(name, []), name in like.categorical, (_SERIES, *shape))

    def static(name: str) -> np.ndarray:
        if not pd.api.types.is_numeric_dtype(like.static[name]):
            return random.choice(labels.get(name, ("a", "b")), _SERIES)
        return random.choice(labels[name], _SERIES).astype(float) if name in labels else generated(name)

    index = pd.RangeIndex(_SERIES)
    return Panel(
        ids=pd.DataFrame({name: [f"reference {row}" for row in index] for name in like.ids}, index),
        times=times,
        frequency=like.frequency,
        target=_target(random, length, problem, output),
        static=pd.DataFrame({name: static(str(name)) for name in like.static}, index),
        future={name: generated(name, periods) for name in like.future},
        past={name: generated(name, length) for name in like.past},
        categorical=like.categorical,
        calendar=like.calendar,
    )
