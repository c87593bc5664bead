"""The charts, each from the record that holds its figures."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from forecasting.report.axes import Axis, count_axis, log_axis, time_axis, value_axis
from forecasting.report.drawing import Drawing, Note
from forecasting.report.traces import Fan, Trace, Values
from forecasting.report.words import interval_level, roughly

if TYPE_CHECKING:
    from forecasting.report.found_effects import FoundEffect
    from forecasting.report.patterns import Masking, Rhythm, Trend
    from forecasting.report.performance import Estimate, Example, Histogram

_MOST_STEPS = 200


def _array(values: Values) -> np.ndarray:
    return np.array(values, float)


def history_with_bands(history: Trace, fans: Iterable[tuple[Fan, str, str]], description: str) -> Drawing:
    """What happened, with forecasts that each have a style and a label."""
    fans = list(fans)
    times = [*history.times, *(time for fan, _, _ in fans for time in fan.times)]
    edges = [edge for fan, _, _ in fans for band in fan.bands for edge in (band.low, band.high)]
    values = value_axis(*map(_array, (history.values, *edges, *(fan.centre for fan, _, _ in fans))))
    drawing = Drawing(time_axis(min(times), max(times)), values, description)
    for fan, style, _ in fans:
        for band in fan.bands:
            drawing.band(fan.times, _array(band.low), _array(band.high), style)
    for fan, style, label in fans:
        drawing.line(fan.times, _array(fan.centre), style, label)
    drawing.line(history.times, _array(history.values), "truth", "What happened")
    if shares := [interval_level(band.share) for fan, _, _ in fans[-1:] for band in reversed(fan.bands)]:
        drawing.legend[f"{' and '.join(shares)} interval"] = f"area {fans[-1][1]}"
    return drawing


def example(series: "Example") -> Drawing:
    fans = [(series.backtest, "backtest", "Backtest")]
    fans += [(series.forecast, "forecast", "Forecast")] if series.forecast else []
    return history_with_bands(series.history, fans, f"History and forecast of {series.name}")


def by_step(
    lines: Mapping[str, tuple[Values, str]], description: str, goal: float | None = None, percent: bool = False
) -> Drawing:
    """Lines with their styles, by label. The axis starts at zero, and that of a `goal` above zero reaches 100%."""
    count = max(len(values) for values, _ in lines.values())
    anchors = [0, 1] if goal else [0] if goal is None else [-0.02, 0.02]
    values = value_axis(anchors, *(_array(values) for values, _ in lines.values()), percent=percent)
    drawing = Drawing(count_axis(1, count), values, description, "Steps ahead")
    shown = slice(None, None, -(-count // _MOST_STEPS))
    if goal is not None:
        drawing.level(goal, "goal")
    for label, (line, style) in lines.items():
        drawing.line(np.arange(1, len(line) + 1)[shown], _array(line)[shown], style, label)
    return drawing


def histograms(parts: Mapping[str, tuple["Histogram", str]], description: str, x_title: str) -> Drawing:
    """Histograms on the same edges, with their styles, by label."""
    edges = np.array(next(iter(parts.values()))[0].edges)
    shares = value_axis([0], *(part.shares for part, _ in parts.values()), percent=True)
    drawing = Drawing(value_axis(edges), shares, description, x_title)
    for label, (part, style) in parts.items():
        drawing.bars((edges[1:] + edges[:-1]) / 2, part.shares, 0.88 * (edges[1] - edges[0]), style, label)
    return drawing


def residuals(histogram: "Histogram", x_title: str) -> Drawing:
    drawing = histograms({"": (histogram, "forecast")}, "The distribution of the residuals", x_title)
    drawing.upright(0, "goal")
    return drawing


def masking(found: "Masking", x_title: str) -> Drawing:
    parts = {"Kept": (found.unmasked, "forecast"), "Masked": (found.masked, "backtest")}
    return histograms(parts, "The distributions of masked and kept values", x_title)


def trend(found: "Trend") -> Drawing:
    level, smooth = found.level, found.smooth
    drawing = Drawing(time_axis(level.times[0], level.times[-1]), value_axis(_array(level.values)), "The trend")
    drawing.line(level.times, _array(level.values), "faint")
    drawing.line(smooth.times, _array(smooth.values), "forecast")
    return drawing


def autocorrelation(rhythm: "Rhythm") -> Drawing:
    values = _array(rhythm.autocorrelation)
    lags = count_axis(1, len(values))
    drawing = Drawing(lags, value_axis(values, [-rhythm.chance, 1]), "Autocorrelation by lag", "Lag, in periods")
    drawing.band([lags.low, lags.high], [-rhythm.chance] * 2, [rhythm.chance] * 2, "faint")
    drawing.bars(np.arange(1, len(values) + 1), values, 0.7 if len(values) < 100 else 1, "forecast")
    return drawing


def periodogram(rhythm: "Rhythm") -> Drawing:
    periods, power = _array(rhythm.periods), _array(rhythm.power)
    heights = Axis(0, 1.15, [(0, "0"), (0.5, "0.5"), (1, "1")])
    drawing = Drawing(log_axis(2, periods.max()), heights, "The periodogram", "Length of the cycle, in periods")
    drawing.band(np.log10(periods), 0 * power, power, "forecast")
    drawing.line(np.log10(periods), power, "forecast")
    for cycle in rhythm.cycles:
        peak = np.abs(periods - cycle.periods).argmin()
        drawing.notes.append(Note(np.log10(periods[peak]), power[peak], f"{roughly(cycle.periods):g}"))
    return drawing


def effect_axis(effects: Iterable["FoundEffect"]) -> Axis:
    """For bars from zero, in a table of effects."""
    sizes = np.array([0, *(effect.size for effect in effects)])
    room = max(np.ptp(sizes), 0.05)
    return Axis(sizes.min() - 0.02 * room, sizes.min() + 1.02 * room, ())


def bar_axis(values: Iterable[float]) -> Axis:
    """For bars from zero in a table's rows, in the target's units."""
    sizes = np.array([0, *values])
    room = np.ptp(sizes) or 1
    return Axis(sizes.min() - 0.02 * room, sizes.min() + 1.02 * room, ())


def share_axis(estimates: Iterable["Estimate | None"]) -> Axis:
    """For bars from zero in a table's rows. Very wide intervals are cut off, so that the bars stay readable."""
    known = [estimate for estimate in estimates if estimate]
    values = np.array([0, *(estimate.value for estimate in known)])
    room = max(np.ptp(values), 0.05)
    ends = [e.value + sign * min(e.margin or 0, 2 * room) for e in known for sign in (-1, 1)]
    low, high = min([*values, *ends]), max([*values, *ends])
    return Axis(low - 0.02 * room, max(high, low + room) + 0.02 * room, ())
