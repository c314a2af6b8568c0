"""What the explorer draws on top of a lesson's panels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from contourpy import FillType, contour_generator
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from erm_magic.views.palette import INK
from erm_magic.views.panels import Panel, dots, line, write
from erm_magic.views.plots.lesson_world import Curve

HEIGHT = 310
_NAMED_ZONES = ("underfitting", "overfitting")
# Half the width of a zone's name, as a share of the plot's.
_HALF_NAME = 0.125


def enlarged(panel: Panel, *more: Callable[[Axes], None], **frame: Any) -> Panel:
    """Return the panel at the explorer's size, with more marks, and what leaves it marked."""

    def marks(ax: Axes) -> None:
        for draw in (panel.marks, *more, _mark_beyond):
            draw(ax)

    return Panel(replace(panel.frame, height=HEIGHT, **frame), marks)


def _mark_beyond(ax: Axes) -> None:
    """Put an arrowhead on the edge for each point beyond it, and where each curve is furthest."""
    low, high = ax.get_ylim()
    if low > high:  # Rows of bars.
        return
    found: dict[tuple[Any, float, str], list[float]] = {}
    for drawn in ax.lines:
        if not drawn.get_clip_on():
            continue
        x, y = np.asarray(drawn.get_xdata()), np.asarray(drawn.get_ydata())
        for edge, marker, excess in ((high, "^", y - high), (low, "v", low - y)):
            beyond = np.flatnonzero(excess > 1e-9 * (high - low))
            if beyond.size and drawn.get_marker() == "None":
                runs = np.split(beyond, np.flatnonzero(np.diff(beyond) > 1) + 1)
                beyond = np.array([run[len(run) // 2] for run in runs])
            if beyond.size:
                found.setdefault((drawn.get_color(), edge, marker), []).extend(x[beyond])
    for (color, edge, marker), xs in found.items():
        dots(ax, xs, [edge] * len(xs), color, marker=marker, ms=6, clip_on=False, zorder=6)


def key(ax: Axes, curves: Sequence[Curve]) -> None:
    """List the curves in the right margin, each beside a piece of its own line."""
    pixel = 1 / ax.bbox.width * ax.figure.dpi / 96
    for row, (_, label, color, look) in enumerate(curves):
        y, look = 0.96 - 0.08 * row, look | {"transform": ax.transAxes}
        line(ax, [1 + 10 * pixel, 1 + 26 * pixel], [y, y], color, clip_on=False, **look)
        write(ax, 1 + 32 * pixel, y, label, transform=ax.transAxes)


def shade(ax: Axes, grid: NDArray[Any], chances: NDArray[Any], color: str) -> None:
    """Tint the part of the plane where a fit predicts class 1."""
    values = chances.reshape(len(grid), len(grid))
    contours = contour_generator(grid, grid, values, fill_type=FillType.ChunkCombinedCode)
    regions: Any = contours.filled(0.5, np.inf)
    [corners], [codes] = regions
    if corners is not None:
        ax.add_artist(PathPatch(Path(corners, codes), color=color, alpha=0.2, lw=0, zorder=0.5))


def name_zones(ax: Axes, x: Sequence[float], regimes: Sequence[str]) -> None:
    """Bracket and name, above the plot, the stretches that underfit and that overfit."""
    to_share = ax.transScale + ax.transLimits
    shares = to_share.transform([(at, 0) for at in x])[:, 0]
    edges = np.r_[shares[0], (shares[1:] + shares[:-1]) / 2, shares[-1]]
    zones = []
    for name, run in groupby(range(len(x)), regimes.__getitem__):
        if name in _NAMED_ZONES:
            places = list(run)
            zones.append((edges[places[0]], edges[places[-1] + 1], name))
    taken: list[float] = []
    # The widest stretches are named first, and one whose name finds no room goes unmarked.
    for start, end, name in sorted(zones, key=lambda zone: zone[0] - zone[1]):
        middle, reach = (start + end) / 2, 0.7 * _HALF_NAME
        free = [
            centre
            for centre in np.linspace(start - reach, end + reach, 41)
            if abs(centre - 0.5) < 0.6 - _HALF_NAME
            and all(abs(centre - other) > 2.2 * _HALF_NAME for other in taken)
        ]
        if not free:
            continue
        taken.append(free[np.abs(np.subtract(free, middle)).argmin()])
        xs, ys = np.repeat([start + 0.005, end - 0.005], 2), [1.02, 1.04, 1.04, 1.02]
        line(ax, xs, ys, INK, lw=1, transform=ax.transAxes, clip_on=False)
        write(ax, taken[-1], 1.08, name, ha="center", transform=ax.transAxes)
