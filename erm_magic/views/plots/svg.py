"""Small line charts as SVG, since importing matplotlib would slow a watched cell."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from erm_magic.views.palette import GRID, INK, TEST

Points = Iterable[tuple[float, float | None]]
# A value far outside the range is drawn this many heights away, where it is cut off.
_FARTHEST = 9


@dataclass(frozen=True)
class Chart:
    """A box of pixels, the ranges that it shows, and marks at values in those ranges."""

    left: int
    right: int
    top: int
    bottom: int
    x_range: tuple[float, float]
    y_range: tuple[float, float]

    def x(self, value: float) -> float:
        """Return how far across a value lies, in pixels."""
        low, high = self.x_range
        return round(self.left + (value - low) / (high - low) * (self.right - self.left), 1)

    def y(self, value: float) -> float:
        """Return how far down a value lies, in pixels."""
        low, high = self.y_range
        share = min(max((value - low) / (high - low), -_FARTHEST), _FARTHEST)
        return round(self.bottom - share * (self.bottom - self.top), 1)

    def level(self, value: float, label: str) -> str:
        """Return a line of the grid, with its label."""
        line = f'<path d="M{self.left} {self.y(value)}H{self.right}" stroke="{GRID}"/>'
        return line + text(self.left - 6, self.y(value) + 4, label, "end")

    def tick(self, value: float, label: str) -> str:
        """Return a label under the box."""
        return text(self.x(value), self.bottom + 15, label)

    def line(self, points: Points, colour: str) -> str:
        """Return a curve through the points that have a value."""
        look = f'fill="none" stroke="{colour}" stroke-width="1.6"'
        return f'<polyline points="{self._placed(points)}" {look}/>'

    def band(self, ends: Iterable[tuple[float, float | None, float | None]]) -> str:
        """Return the space between a low and a high end at each place."""
        ends = list(ends)
        edge = [*((x, low) for x, low, _ in ends), *((x, high) for x, _, high in ends[::-1])]
        return f'<polygon points="{self._placed(edge)}" fill="{TEST}" opacity=".2"/>'

    def dot(self, x: float, y: float) -> str:
        """Return the mark of the best point."""
        return f'<circle cx="{self.x(x)}" cy="{self.y(y)}" r="4" fill="{TEST}"/>'

    def _placed(self, points: Points) -> str:
        known = ((x, y) for x, y in points if y is not None and math.isfinite(y))
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in known)


def text(
    x: float, y: float, words: str, anchor: str = "middle", colour: str = INK, *, key: str = ""
) -> str:
    """Return a label. ``key`` is markup of our own that goes before the words."""
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{key}{escape(words)}</text>'


def document(width: int, height: int, parts: Iterable[str]) -> str:
    """Return the picture that holds the parts."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        f' font-family="system-ui,sans-serif" font-size="11">{"".join(parts)}</svg>'
    )


def round_step(least: float) -> float:
    """Return the smallest of 1, 2 and 5 times a power of ten that is as large.

    >>> round_step(0.3), round_step(20), round_step(70)
    (0.5, 20.0, 100.0)
    """
    power = 10.0 ** math.floor(math.log10(least))
    return next(m * power for m in (1, 2, 5, 10) if m * power >= least)
