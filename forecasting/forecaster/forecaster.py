"""A recipe fitted on all the data: what is registered, loaded and asked for forecasts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from forecasting.checksums import checksum
from forecasting.errors import ForecastingError
from forecasting.forecaster.calibration import Calibration
from forecasting.forecaster.card import Card
from forecasting.forecaster.ensemble import blend
from forecasting.forecaster.output import Output
from forecasting.forecaster.recipe import Recipe
from forecasting.forecaster.rows import active, forecast_rows
from forecasting.ingest.from_frame import read_frame
from forecasting.models.contract import LEVELS, Forecast
from forecasting.models.member import Member, visible
from forecasting.panel.panel import Panel
from forecasting.records import Stored

_BATCH_CELLS = 4_000_000
"""Series are forecast in batches of about this many quantiles, which bounds the memory."""


class Blend(Stored):
    """How the members' quantiles become a forecast."""

    recipe: Recipe
    weights: dict[str, float]
    calibration: Calibration
    output: Output


def _checksums(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(folder.rglob("*")) if path.is_file()}


@dataclass(frozen=True)
class Forecaster:
    card: Card
    blend: Blend
    members: tuple[Member, ...]
    """Those that have weight, in the order of the weights."""
    device: str

    def predict(self, history: pd.DataFrame) -> pd.DataFrame:
        """The forecast that follows `history`: rows as in the source, with future rows for `future` columns."""
        panel = active(read_frame(history, self.card.pipeline, self.card.data_schema)[0])
        return forecast_rows(panel, self.forecast(panel), self.card.pipeline, self.card.name).to_pandas()

    def forecast(self, panel: Panel) -> Forecast:
        """From the panel's origin. A series' forecast does not depend on the other series in the panel."""
        problem = self.members[0].problem
        known = visible(panel, panel.length, problem)
        count = max(1, min(panel.series, -(-panel.series * problem.reach * len(LEVELS) // _BATCH_CELLS)))
        parts = [self._forecast_batch(known.select(rows)) for rows in np.array_split(np.arange(panel.series), count)]
        return Forecast(*map(np.concatenate, zip(*((p.mean, p.quantiles, p.failed) for p in parts), strict=True)))

    def _forecast_batch(self, known: Panel) -> Forecast:
        output = self.blend.output
        members, failures = zip(*(member.predict(known, self.device) for member in self.members), strict=True)
        quantiles = blend(members, list(self.blend.weights.values()))[:, output.gap :]
        return self.blend.calibration.apply(quantiles, np.any(failures, axis=0), output.floors(known), output)[0]

    def save(self, folder: Path) -> None:
        """Write the model into `folder`, without pickles."""
        parts = folder / "forecaster"
        parts.mkdir(parents=True)
        for position, member in enumerate(self.members):
            member.save(parts / f"member{position}")
        (parts / "forecaster.json").write_text(self.blend.model_dump_json(indent=1), encoding="utf-8")
        card = self.card.model_copy(update={"checksums": _checksums(parts)})
        (folder / "card.json").write_text(card.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        """Read what `save` wrote, on any device."""
        try:
            card = Card.model_validate_json((folder / "card.json").read_bytes())
        except (OSError, ValueError):
            raise ForecastingError("The model's card is missing, corrupt or from a later release.") from None
        parts = folder / "forecaster"
        if _checksums(parts) != card.checksums:
            raise ForecastingError("The model's files do not match their checksums.")
        stored = Blend.model_validate_json((parts / "forecaster.json").read_bytes())
        return cls(card, stored, tuple(Member.load(parts / f"member{n}") for n in range(len(stored.weights))), device)
