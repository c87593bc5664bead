"""A fitted model with all that is needed to use it elsewhere: what the registry stores."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from forecasting.data.frame import panel_from_frame
from forecasting.data.panel import Panel
from forecasting.errors import ForecastingError
from forecasting.evaluation.card import Card, without_addresses
from forecasting.evaluation.forecaster import Forecaster, fit
from forecasting.evaluation.judge import Judgement
from forecasting.evaluation.rows import active, forecast_rows
from forecasting.pipeline import Pipeline


def _checksums(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


@dataclass(frozen=True)
class FittedModel:
    card: Card
    forecaster: Forecaster

    @classmethod
    def fit(cls, judgement: Judgement, panel: Panel, pipeline: Pipeline, device: str) -> Self:
        """Fit the judgement's winner on all of `panel`."""
        winner = judgement.winner
        card = Card(
            name=winner.recipe.name,
            pipeline=without_addresses(pipeline).model_copy(update={"frequency": panel.frequency}),
            season=judgement.plan.season,
            backtest=judgement.scores,
            promise=tuple(winner.by_step["mase"]),
        )
        return cls(card, fit(winner, judgement.trials, panel, pipeline, judgement.plan, device))

    def predict(self, history: pd.DataFrame) -> pd.DataFrame:
        """The forecast that follows `history`: rows as in the source, with future rows for `future` columns."""
        panel = active(panel_from_frame(history, self.card.pipeline))
        return forecast_rows(panel, self.forecaster.predict(panel), self.card.pipeline, self.card.name).to_pandas()

    def save(self, folder: Path) -> None:
        """Write the model into `folder`, without pickles."""
        (folder / "forecaster").mkdir(parents=True)
        self.forecaster.save(folder / "forecaster")
        card = self.card.model_copy(update={"checksums": _checksums(folder / "forecaster")})
        (folder / "card.json").write_text(card.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        """Read what `save` wrote, on any device."""
        try:
            card = Card.model_validate_json((folder / "card.json").read_bytes())
        except (OSError, ValueError):
            raise ForecastingError("The model's card is missing, corrupt or from a later release.") from None
        if _checksums(folder / "forecaster") != card.checksums:
            raise ForecastingError("The model's files do not match their checksums.")
        return cls(card, Forecaster.load(folder / "forecaster", device))
