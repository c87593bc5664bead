"""How an incumbent and the winner of a backtest did on the points that both forecast."""

from forecasting.records import Record


class IncumbentComparison(Record):
    winner: str
    metric: str
    """The pipeline's, or its like for point forecasts if that judges quantiles."""
    points: int
    """How many of the backtest's `all_points` the incumbent forecast. Each is a series, a cutoff and a step."""
    all_points: int
    series: int = 0
    scores: dict[str, float | None] = {}
    """The incumbent's. Empty if there is no such point."""
    winner_scores: dict[str, float | None] = {}
    gain: float | None = None
    """The share by which the winner's error lies below the incumbent's."""
    gain_margin: float | None = None
    """Half the width of its 90% interval; None where there is too little to resample."""
    older_by: float | None = None
    """By how many periods the incumbent's origins lay before the cutoffs, on average. None if it gave none."""
    notes: tuple[str, ...] = ()
    """Sentences on what a reader must know, such as why there are no points."""

    @property
    def shown_scores(self) -> list[str]:
        """The errors that a table of the two shows: the metric, and those that planners know best."""
        return list(dict.fromkeys((self.metric, "wape", "mase")))

    @property
    def verdict(self) -> str:
        """The gain as a sentence, or nothing if there is none."""
        if self.gain is None:
            return ""
        lead = f"The winner has {abs(self.gain):.0%} {'less' if self.gain >= 0 else 'more'} error"
        if self.gain_margin is None:
            return f"{lead}, on too few points to be sure."
        luck = "" if abs(self.gain) > self.gain_margin else ", so that may be luck"
        return f"{lead}, give or take {self.gain_margin:.0%}{luck}."
