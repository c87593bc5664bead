"""A recipe fitted on all the data: what is registered, loaded and asked for forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from forecasting.checksums import checksum
from forecasting.errors import ForecastingError
from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.card import Card
from forecasting.forecaster.ensemble import Combined, blend, combine
from forecasting.forecaster.far_forecasts import find_far
from forecasting.forecaster.output import Output
from forecasting.forecaster.recipe import Recipe
from forecasting.forecaster.reference import Results, check_reference, save_reference
from forecasting.forecaster.upper_levels import UpperLevels
from forecasting.models.contract import LEVELS, Forecast
from forecasting.models.device import batch_size
from forecasting.models.effects.date_effects import DateEffects
from forecasting.models.families import find_family
from forecasting.models.member import Member, fallback_quantiles, visible
from forecasting.models.recent_results import one_forecast
from forecasting.models.series_groups import ALONE, group_numbers
from forecasting.panel.event_list import EventList
from forecasting.panel.panel import CLOSED, Panel
from forecasting.planning.monotone.responses import Responses
from forecasting.planning.totals.totals_model import TotalsModel
from forecasting.records import Stored

_CELLS_PER_QUANTILE = 4
"""For sizing batches: a quantile is held by each of several members, and by their blend."""
_OVERRIDES = "overrides.parquet"
_FORECAST = "the forecast"
"""Its key among the reference results, which no member can have for a name."""


class Blend(Stored):
    """How the members' quantiles become a forecast."""

    recipe: Recipe
    weights: dict[str, float]
    calibration: Calibration
    output: Output
    plain_average: bool = True
    """True only in older models, whose intervals do not widen where the members disagree."""
    effects: DateEffects = DateEffects()
    responses: Responses = Responses()
    labels: dict[str, tuple[float, ...]] = {}
    """The codes that the fit saw in each future column of text, unless they are very many. Scenarios keep to them."""
    events: EventList = EventList()
    """As declared at the fit. They serve where a forecast is asked for without any."""
    upper: UpperLevels | None = None
    """For the nodes of a hierarchy."""

    @property
    def for_nodes_only(self) -> list[str]:
        """The members that have weight for the nodes of a hierarchy, and none for the series."""
        return [name for name in (self.upper.weights if self.upper else ()) if name not in self.weights]

    totals: TotalsModel = TotalsModel()


def _checksums(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(folder.rglob("*")) if path.is_file()}


@dataclass(frozen=True)
class Forecaster:
    card: Card
    blend: Blend
    members: tuple[Member, ...]
    """Those that have weight, in the order of the weights."""
    device: str
    reference: Panel | None = None
    """The generated series of its reference case. None in format 1."""
    overrides: pa.Table | None = None
    """As declared at the fit. They serve where a frame is given without any; a pipeline's run pulls its own."""
    for_nodes_only: tuple[Member, ...] = ()
    """As in `Blend`."""

    @property
    def node_members(self) -> list[Member]:
        """Those that forecast the nodes of a hierarchy, in the order of their weights."""
        names = [*self.blend.weights, *self.blend.for_nodes_only]
        by_name = dict(zip(names, (*self.members, *self.for_nodes_only), strict=True))
        return [by_name[name] for name in (self.blend.upper.weights if self.blend.upper else ())]

    def grouped(self, panel: Panel) -> np.ndarray:
        """(series,): whether a member reads the series together with others, which must then be forecast with it."""
        return np.any([group_numbers(member.state, panel) != ALONE for member in self.members], axis=0)

    def needed_for(self, panel: Panel, rows: np.ndarray) -> np.ndarray:
        """The sorted positions of the series at `rows`, and of those that must be forecast with them."""
        grouped = self.grouped(panel)
        return np.union1d(rows, np.flatnonzero(grouped)) if grouped[rows].any() else np.unique(rows)

    def forecast(self, panel: Panel) -> Forecast:
        """From the panel's origin. A series' forecast depends on no other series, unless it is `grouped`."""
        reach, grouped = self.members[0].problem.reach, self.grouped(panel)
        count = max(1, ceil(panel.series / batch_size(_CELLS_PER_QUANTILE * reach * len(LEVELS), self.device)))
        batches = [np.flatnonzero(grouped), *np.array_split(np.flatnonzero(~grouped), count)]
        batches = [rows for rows in batches if len(rows)] or batches[:1]
        unplanned = self.without_plan(panel)
        parts = [
            self._combined(self._predictions(part), part, part.counted()) for part in map(unplanned.select, batches)
        ]
        return self.with_plan(Forecast.concat(parts).select(np.concatenate(batches).argsort()), panel)

    def without_plan(self, panel: Panel) -> Panel:
        """The panel without its monotone columns and their effects. No plan for them can change its forecast."""
        return self.blend.responses.separate(panel, panel.length)[0]

    def with_plan(self, forecast: Forecast, panel: Panel) -> Forecast:
        """A `forecast` of the panel `without_plan`, with the effect of the plan for its monotone columns."""
        if not (effect := self.blend.responses.separate(panel, panel.length)[1]):
            return forecast
        floors = self.blend.output.floors(panel.known_at(panel.length))
        return effect.put_into(
            forecast, floors, self.blend.output.high, panel.counted() & self.blend.calibration.rounded
        )

    def with_fallbacks(self, forecast: Forecast, panel: Panel) -> Forecast:
        """Seasonal naive takes the place of each forecast that is far from its history, and is marked as `failed`."""
        far = find_far(panel, forecast.mean, self.blend.output.gap)
        if not far.any():
            return forecast
        series, problem = panel.select(np.flatnonzero(far)), self.members[0].problem
        quantiles = fallback_quantiles(series.known_at(series.length), problem)
        failed = np.ones(series.series, bool)
        fallback = self._calibrated(Combined(quantiles, quantiles), failed, series, series.counted())
        return forecast.replaced(far, fallback)

    def _predictions(self, panel: Panel, members: Sequence[Member] = ()) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each member's quantiles, with the effects of dates and events, and the series on which it failed.

        The `members` are by default those that forecast the series.
        """
        adjustment = self.blend.effects.adjustment(panel.known_at(panel.length))
        known = visible(panel, panel.length, self.members[0].problem, adjustment)
        predictions = (member.predict(known, self.device) for member in members or self.members)
        with one_forecast():
            return [(adjustment.put_back(quantiles, panel.length), failed) for quantiles, failed in predictions]

    def _combined(
        self, predictions: Sequence[tuple[np.ndarray, np.ndarray]], panel: Panel, counts: np.ndarray
    ) -> Forecast:
        """The members' predictions, blended and calibrated."""
        members, failures = zip(*predictions, strict=True)
        weights, families = list(self.blend.weights.values()), [member.candidate.family for member in self.members]
        if self.blend.plain_average:
            average = blend(members, weights)
            combined = Combined(average, average)
        else:
            combined = combine(members, weights, families, self.members[0].problem)
        return self._calibrated(combined, np.any(failures, axis=0), panel, counts)

    def _calibrated(self, raw: Combined, failed: np.ndarray, panel: Panel, counts: np.ndarray) -> Forecast:
        """The forecast from `raw` quantiles (series, reach, LEVELS). A closed period is zero, whatever the bounds."""
        output = self.blend.output
        raw, floors = Combined(*(part[:, output.gap :] for part in raw)), output.floors(panel.known_at(panel.length))
        # Counts are rounded only once, after the plan's effect.
        calibration = self.blend.calibration.model_copy(
            update={"rounded": False} if self.blend.responses.curves else {}
        )
        forecast = calibration.apply(raw, failed, floors, output, counts)[0]
        closed = panel.during(CLOSED)[:, panel.length + output.gap :][:, : forecast.mean.shape[1]]
        forecast.mean[closed], forecast.quantiles[closed] = 0, 0
        return forecast

    def _reference_results(self, panel: Panel) -> Results:
        """Each member's own quantiles, since a small weight or a bound could hide it, and the forecast."""
        predictions = self._predictions(panel, (*self.members, *self.for_nodes_only))
        # The generated series stand for counts too, though they have fractions.
        forecast = self._combined(predictions[: len(self.members)], panel, np.ones(panel.series, bool))
        names = (*self.blend.weights, *self.blend.for_nodes_only)
        results = {name: quantiles for name, (quantiles, _) in zip(names, predictions, strict=True)}
        return results | {_FORECAST: np.concatenate([forecast.mean[..., None], forecast.quantiles], axis=-1)}

    def save(self, folder: Path) -> None:
        """Write the model into `folder`, without pickles."""
        parts = folder / "forecaster"
        parts.mkdir(parents=True)
        for position, member in enumerate((*self.members, *self.for_nodes_only)):
            member.save(parts / f"member{position}")
        if self.reference:
            save_reference(parts, self.reference, self._reference_results(self.reference))
        if self.overrides is not None:
            pq.write_table(self.overrides, parts / _OVERRIDES)
        (parts / "forecaster.json").write_text(self.blend.model_dump_json(indent=1), encoding="utf-8")
        card = self.card.model_copy(update={"checksums": _checksums(parts)})
        (folder / "card.json").write_text(card.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        """Read what `save` wrote, on any device. Raises unless it still gives its reference forecast."""
        try:
            card = Card.model_validate_json((folder / "card.json").read_bytes())
        except (OSError, ValueError):
            raise ForecastingError("The model's card is missing, corrupt or from a later release.") from None
        parts = folder / "forecaster"
        if _checksums(parts) != card.checksums:
            raise ForecastingError("The model's files do not match their checksums.")
        stored = Blend.model_validate_json((parts / "forecaster.json").read_bytes())
        count = len(stored.weights)
        loaded = tuple(Member.load(parts / f"member{n}") for n in range(count + len(stored.for_nodes_only)))
        members = loaded[:count]
        overrides = pq.ParquetFile(parts / _OVERRIDES).read() if _OVERRIDES in card.checksums else None
        model = cls(card, stored, members, device, overrides=overrides, for_nodes_only=loaded[count:])
        if card.format_version == 1:
            return model
        rounding = {member.candidate.name: find_family(member.candidate.family).rounding for member in loaded}
        rounding[_FORECAST] = max(rounding.values())
        return replace(model, reference=check_reference(parts, model._reference_results, rounding, card.versions))
