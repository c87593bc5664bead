"""A shard's rows of the table `explanations`."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from forecasting.forecaster.forecaster import Forecaster
from forecasting.forecaster.rows import key_columns, published_steps
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.features.encoding import Encoding
from forecasting.panel.closed_times import closed_steps
from forecasting.panel.panel import Panel
from forecasting.pipeline import HOLIDAYS
from forecasting.planning.explanations.attribution import unused_name, with_interplay
from forecasting.planning.explanations.seasonal_part import level_of, without_covariates
from forecasting.planning.explanations.usual_covariates import departures, usual_values, with_usual
from forecasting.planning.monotone.plan_effect import PlanEffect
from forecasting.planning.monotone.responses import Responses
from forecasting.serving.outputs import reconciles
from forecasting.serving.stages import Finished, Job


class _Cause(NamedTuple):
    kind: Literal["covariate", "event", "dates"]
    name: str = ""


_DATES, _HOLIDAYS = _Cause("dates"), _Cause("covariate", HOLIDAYS)
"""Both belong to the calendar."""


def _first_acting_periods(model: Forecaster, known: Panel) -> dict[str, int]:
    """By covariate: the period from which its values act on the forecast, and no longer on the history."""
    lags: dict[str, int] = {}
    for encoding in (Encoding.from_state(member.state) for member in model.members if "encoding" in member.state):
        for channel in encoding.future:
            lags[channel.column] = max(channel.lag, lags.get(channel.column, 0))
    reach = len(known.times) - known.length
    past = {name: max(known.length - lags.get(name, reach), 0) for name in known.past}
    return dict.fromkeys(known.future, known.length) | past


class _Counterfactuals:
    """What the model would forecast for a shard if only some causes acted, and no monotone column did.

    Means are (series, horizon).
    """

    def __init__(self, job: Job, finished: Finished) -> None:
        model, self._shard, self._draft = job.model, finished.shard, finished.draft.forecast
        self._job = replace(job, model=replace(model, blend=model.blend.model_copy(update={"effects": DateEffects()})))
        known = model.without_plan(self._shard.together).known_at(self._shard.together.length)
        whole, of_dates, of_events = model.blend.effects.adjustments_by_cause(known)
        self._adjustments = {_DATES: of_dates} | {_Cause("event", name): of_events[name] for name in known.events}
        closures = {name: spans for name, spans in known.spans.items() if name not in known.events}
        self._ordinary = replace(whole.take_out(known), spans=closures)
        self._usual, self._since = usual_values(known), _first_acting_periods(model, known)

    @property
    def history(self) -> np.ndarray:
        """On ordinary dates."""
        return self._ordinary.target[self._shard.own]

    def departures(self, name: str) -> np.ndarray:
        """(series, periods) of a covariate."""
        panel, own = self._ordinary, self._shard.own
        return departures((panel.future | panel.past)[name][own], self._usual[name][own], name in panel.categorical)

    def _predicted(self, rows: np.ndarray, acting: str | None, otherwise: np.ndarray) -> np.ndarray:
        """The means of the series `rows` on ordinary dates, with all covariates but one at their usual values."""
        mean = otherwise.copy()
        if rows.any():
            since = {name: period for name, period in self._since.items() if name != acting}
            part = self._shard.part(self._job.model, with_usual(self._ordinary, self._usual, since), rows)
            mean[rows] = self._job.model.forecast(part.together).mean[part.own]
        return mean

    def _on_dates(self, cause: _Cause) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the shift of the dates or of an event."""
        factor, shift = self._adjustments[cause].ahead(self._ordinary)
        own = np.s_[self._shard.own, self._job.pipeline.gap :]
        return factor[own], shift[own]

    def effects(self) -> tuple[np.ndarray, dict[_Cause, np.ndarray]]:
        """The mean if no cause acted, and what each would add alone. A fallback knows of none.

        A series is forecast once without any cause, and once with each of its covariates that is not as usual, unless
        its own forecast already gives the answer.
        """
        sound, drafted = ~self._draft.failed, self._draft.mean
        unusual = {name: self.departures(name)[:, first:].any(axis=1) & sound for name, first in self._since.items()}
        causes, on_dates = sum(unusual.values(), np.zeros(len(sound), int)), {}
        for cause in self._adjustments:
            factor, shift = self._on_dates(cause)
            if (touched := ((factor != 1) | (shift != 0)).any(axis=1) & sound).any():
                causes, on_dates[cause] = causes + touched, (factor, shift)
        plain = self._predicted(causes > 0, None, drafted)
        alone = {cause: (plain * (factor - 1) + shift) * sound[:, None] for cause, (factor, shift) in on_dates.items()}
        for name, rows in unusual.items():
            mean = self._predicted(rows & (causes > 1), name, np.where(rows[:, None], drafted, plain))
            alone[_Cause("covariate", name)] = mean - plain
        return plain, alone


class _Causes(NamedTuple):
    """Each (series, horizon)."""

    level: np.ndarray
    plain: np.ndarray
    """The level with its seasons."""
    alone: dict[_Cause, np.ndarray]
    """What each cause would add to `plain` if it were the only one."""


def _causes_in_models(job: Job, finished: Finished, closed: np.ndarray) -> _Causes:
    counterfactuals = _Counterfactuals(job, finished)
    plain, alone = counterfactuals.effects()
    planned = (cause for cause in alone if cause.kind == "covariate" and cause.name in finished.shard.panel.future)
    history = without_covariates(
        counterfactuals.history, ((counterfactuals.departures(cause.name), alone[cause]) for cause in planned)
    )
    level = level_of(np.where(closed, np.nan, plain), history, job.model.members[0].problem, job.pipeline.gap)
    return _Causes(level, plain, alone)


def _with_monotone_columns(causes: _Causes, responses: Responses, panel: Panel) -> _Causes:
    """Their effects need no prediction."""
    if not responses.curves:
        return causes
    known = panel.known_at(panel.length)
    usual = usual_values(known)

    def effect_of(acting: str | None) -> PlanEffect:
        since = {name: known.length for name in responses.columns if name != acting}
        effect = responses.separate(with_usual(known, usual, since), known.length)[1]
        assert effect is not None
        return effect

    as_usual = effect_of(None).applied
    plain = as_usual(causes.plain)
    alone = {cause: as_usual(causes.plain + effect) - plain for cause, effect in causes.alone.items()}
    alone |= {_Cause("covariate", name): effect_of(name).applied(causes.plain) - plain for name in responses.columns}
    return _Causes(as_usual(causes.level), plain, alone)


def _columns(job: Job, finished: Finished, closed: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """Each column's name, kind and values (series, horizon)."""
    panel, nothing = finished.shard.panel, np.zeros(closed.shape)
    by_model = job.model.with_plan(finished.draft.forecast, panel).mean
    causes = _with_monotone_columns(_causes_in_models(job, finished, closed), job.model.blend.responses, panel)
    effects, seasons = with_interplay(causes.alone, by_model - causes.plain), causes.plain - causes.level
    columns = [
        ("base", "level", by_model - seasons - sum(effects.values())),
        ("calendar", "effect", seasons + effects.get(_DATES, 0) + effects.get(_HOLIDAYS, 0)),
    ]
    covariates = [_Cause("covariate", name) for name in (*panel.future, *panel.past) if name != HOLIDAYS]
    for cause in (*covariates, *(_Cause("event", name) for name in panel.events)):
        columns.append((cause.name, cause.kind, effects.get(cause, nothing)))
    if reconciles(job.pipeline):
        columns.append(("hierarchy", "effect", finished.reconciled.mean - by_model))
    if finished.overridden:
        columns.append(("override", "effect", finished.forecast.mean - finished.reconciled.mean))
    return columns


def explanation_rows(job: Job, finished: Finished) -> pa.Table:
    """For each row of the forecast, columns that add up to its mean. On a closed step all are zero."""
    panel, gap = finished.shard.panel, job.pipeline.gap
    published, closed = published_steps(panel, gap)[0], closed_steps(panel)[:, gap:]
    table = key_columns(panel, job.pipeline, published)
    for name, kind, values in _columns(job, finished, closed):
        table[unused_name(name, kind, table)] = pa.array(np.where(closed, 0.0, values)[published])
    return pa.table(table)
