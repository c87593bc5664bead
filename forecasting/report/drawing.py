"""Marks on two axes, as inline SVG that fills its box while its text keeps one size."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forecasting.report.axes import Axis
from forecasting.report.page import render

SIDE = 2000
"""Paths are drawn on a square of this many units, which is stretched to the box."""


class Note(NamedTuple):
    x: float
    y: float
    text: str


def _runs(present: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(present, prepend=False, append=False))
    return [slice(*pair) for pair in edges.reshape(-1, 2)]


@dataclass
class Drawing:
    """Each mark has a `style`, its CSS classes, and may have a `label` in the legend. NaN leaves a gap."""

    x: Axis
    y: Axis
    description: str
    """For those who cannot see it."""
    x_title: str = ""
    paths: list[tuple[str, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        across, down = (np.rint(SIDE * share).tolist() for share in (self.x.place(x), 1 - self.y.place(y)))
        return [f"{a:.0f} {d:.0f}" for a, d in zip(across, down, strict=True)]

    def _add(self, style: str, pieces: list[str], label: str) -> None:
        if pieces:
            self.paths.append((style, "".join(pieces)))
            if label:
                self.legend.setdefault(label, style)

    def line(self, x: ArrayLike, y: ArrayLike, style: str, label: str = "") -> None:
        """A value with no neighbour is a dot."""
        points = self._points(x, y)
        runs = [points[run] for run in _runs(np.isfinite(np.asarray(y, float)))]
        self._add(f"line {style}", [f"M{' '.join(run)}" for run in runs if len(run) > 1], label)
        self._add(f"line dot {style}", [f"M{run[0]}h0" for run in runs if len(run) == 1], label)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str, label: str = "") -> None:
        """The area between two lines. At a single place it is a stroke."""
        lower, upper = self._points(x, low), self._points(x, high)
        runs = _runs(np.isfinite(np.asarray(low, float) + np.asarray(high, float)))
        pieces = [f"M{' '.join(upper[run] + lower[run][::-1])}z" for run in runs]
        self._add(f"area {'lone ' if len(lower) == 1 else ''}{style}", pieces, label)

    def bars(self, x: ArrayLike, y: ArrayLike, width: float, style: str, label: str = "", start: ArrayLike = 0) -> None:
        """From `start` to `y`, centred on `x`."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        x, start, y = (values[np.isfinite(y)] for values in np.broadcast_arrays(x, start, y))
        left, right = x - width / 2, x + width / 2
        corners = (self._points(*pair) for pair in ((left, start), (left, y), (right, y), (right, start)))
        self._add(f"bar {style}", [f"M{' '.join(four)}z" for four in zip(*corners, strict=True)], label)

    def level(self, y: float, style: str = "rule", label: str = "") -> None:
        self.line([self.x.low, self.x.high], [y, y], style, label)

    def upright(self, x: float, style: str = "rule", label: str = "") -> None:
        self.line([x, x], [self.y.low, self.y.high], style, label)

    def __html__(self) -> str:
        return render("drawing.html", drawing=self, side=SIDE)
