"""What a forecaster is fitted from."""

from forecasting.models.contract import Candidate
from forecasting.records import Record


class Recipe(Record):
    """What to fit. It holds nothing learned from data, so it compares equal from week to week."""

    name: str
    members: tuple[Candidate, ...]
