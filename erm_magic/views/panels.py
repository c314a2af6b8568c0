"""Pictures made of panels, each a fixed frame and the marks on it.

The explorer draws a frame once and only its marks thereafter, so marks never touch the axes'
limits, and are added as bare artists: ``ax.plot`` and its kin take several times as long.
"""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from erm_magic.views.figure import CSS_DPI, SHARPNESS, drawing, literal, style
from erm_magic.views.palette import INK

_TOP, _BOTTOM = 26, 40
_LABEL_SIZE = 8.5
_LABEL_GAP = 0.075
DASHED = (0, (3.5, 2))

Ticks = tuple[tuple[float, str], ...]
Label = tuple[str, float, str]


@dataclass(frozen=True)
class Scale:
    """An axis. Without ``ticks`` it gets round numbers."""

    low: float
    high: float
    log: bool = False
    ticks: Ticks | None = None


@dataclass(frozen=True)
class Frame:
    """All of a panel that stays put. ``width`` and the side ``margins`` are in CSS pixels."""

    title: str
    label: str
    x: Scale
    y: Scale
    width: int = 375
    margins: tuple[int, int] = (44, 94)
    bare: bool = False
    height: int = 250
    # Room between the title and the plot.
    headroom: int = 0


@dataclass(frozen=True)
class Panel:
    """A frame, and the function that puts the data on it."""

    frame: Frame
    marks: Callable[[Axes], None]

    def draw(self, ax: Axes) -> None:
        """Draw the frame and the marks on axes of any size."""
        frame, pad = self.frame, 7 + self.frame.headroom * 72 / CSS_DPI
        style(ax)
        ax.set_title(literal(frame.title), loc="left", color=INK, size=9.5, weight="bold", pad=pad)
        ax.set_xlabel(literal(frame.label), size=9, labelpad=3)
        for name, axis, scale in (("x", ax.xaxis, frame.x), ("y", ax.yaxis, frame.y)):
            ax.set(**{f"{name}scale": "log" if scale.log else "linear"})
            ax.set(**{f"{name}lim": (scale.low, scale.high)})
            axis.set_minor_locator(NullLocator())
            if scale.ticks is not None:
                axis.set_ticks([at for at, _ in scale.ticks], [literal(t) for _, t in scale.ticks])
            else:
                steps = MaxNLocator(5, steps=[1, 2, 5, 10])
                axis.set_major_locator(LogLocator(numticks=6) if scale.log else steps)
                axis.set_major_formatter(lambda value, _: tick(value))
        ax.tick_params(labelsize=8.5, length=0 if frame.bare else 2.5, pad=3)
        if frame.bare:
            ax.grid(visible=False)
            ax.spines[:].set_visible(False)
        self.marks(ax)


def tick(value: float) -> str:
    """Return a short label for a round number.

    >>> tick(0.5), tick(1e-6), tick(30000)
    ('0.5', '1e-6', '30k')
    """
    if 1e4 <= abs(value) < 1e9:
        return f"{value / 1e3:g}k" if abs(value) < 1e6 else f"{value / 1e6:g}M"
    return f"{value:g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def around(values: ArrayLike, *, log: bool = False) -> Scale:
    """Return a scale that holds the finite values, with a little air."""
    kept = np.array(values, dtype=float)
    kept = np.log10(kept[kept > 0]) if log else kept
    kept = kept[np.isfinite(kept)]
    low, high = (kept.min(), kept.max()) if kept.size else (0.0, 1.0)
    air = 0.06 * (high - low) or 0.5
    ends = np.array([low - air, high + air])
    return spanning(*(10**ends if log else ends), log=log)


def spanning(low: float, high: float, *, log: bool = False) -> Scale:
    """Return a scale with these ends. A short logarithmic one is ticked at 1, 2 and 5."""
    if not log or not 4 * low < high <= 150 * low:
        return Scale(low, high, log and high > 4 * low)
    round_ones = LogLocator(subs=(1, 2, 5)).tick_values(low, high)
    return Scale(low, high, True, tuple((at, tick(at)) for at in round_ones if low <= at <= high))


def line(ax: Axes, x: ArrayLike, y: ArrayLike, color: str, **look: Any) -> None:
    """Draw a curve."""
    look = {"lw": 1.7} | look
    ax.add_artist(Line2D(np.asarray(x, float), np.asarray(y, float), color=color, **look))


def dots(ax: Axes, x: ArrayLike, y: ArrayLike, color: str, **look: Any) -> None:
    """Draw points."""
    line(ax, x, y, color, **{"ls": "", "marker": "o", "ms": 5, "mew": 0} | look)


def band(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, **look: Any) -> None:
    """Fill the space between two curves."""
    xs, lows, highs = np.broadcast_arrays(np.asarray(x), np.asarray(low), np.asarray(high))
    corners = np.column_stack([np.r_[xs, xs[::-1]], np.r_[lows, highs[::-1]]])
    look = {"lw": 0, "alpha": 0.85} | look
    ax.add_artist(Polygon(corners, color=color, **look))


def write(ax: Axes, x: float, y: float, text: str, color: str = INK, **look: Any) -> None:
    """Write a label."""
    ax.add_artist(
        Text(
            x,
            y,
            text,
            color=color,
            size=_LABEL_SIZE,
            va="center",
            clip_on=False,
            parse_math=False,
            **look,
        )
    )


def name_ends(ax: Axes, labels: Sequence[Label]) -> None:
    """Write (text, height, colour) labels in the right margin, moved apart where they collide."""
    to_share = ax.transScale + ax.transLimits
    shares = to_share.transform([(ax.get_xlim()[1], height) for _, height, _ in labels])[:, 1]
    shares = np.clip(np.nan_to_num(shares), 0.03, 0.97)
    order, room = np.argsort(shares, kind="stable"), _LABEL_GAP * np.arange(len(labels))
    slack = shares[order] - room
    spread = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    for index, share in zip(order, np.clip(spread, 0.03, 0.97 - room[-1]) + room, strict=True):
        text, _, color = labels[index]
        write(ax, 1.025, share, text, color, transform=ax.transAxes)


def compose(panels: Sequence[Panel]) -> Figure:
    """Return a transparent figure of the panels side by side, unknown to pyplot."""
    width, start = sum(panel.frame.width for panel in panels), 0
    height = max(panel.frame.height for panel in panels)
    with drawing():
        size = (width / CSS_DPI, height / CSS_DPI)
        # Transparent grey, not black: scaling an image blends its edges with hidden pixels.
        figure = Figure(size, dpi=CSS_DPI * SHARPNESS, facecolor=(INK, 0))
        for panel in panels:
            left, right = panel.frame.margins
            tall = height - _TOP - _BOTTOM - panel.frame.headroom
            box = (start + left, _BOTTOM, panel.frame.width - left - right, tall)
            x, y, w, h = np.divide(box, (width, height) * 2)
            panel.draw(figure.add_axes((x, y, w, h), facecolor="none"))
            start += panel.frame.width
    return figure


class Canvas:
    """One frame, drawn once, on which marks are redrawn quickly."""

    def __init__(self, frame: Frame) -> None:
        canvas: Any = FigureCanvasAgg(compose([Panel(frame, lambda ax: None)]))
        with drawing():
            canvas.draw()
        self._canvas, self._background = canvas, canvas.copy_from_bbox(canvas.figure.bbox)

    def paint(self, marks: Callable[[Axes], None]) -> Image.Image:
        """Return the frame's picture with these marks."""
        [ax] = self._canvas.figure.axes
        self._canvas.restore_region(self._background)
        marks(ax)
        for artist in sorted([*ax.collections, *ax.patches, *ax.lines], key=Artist.get_zorder):
            ax.draw_artist(artist)
            artist.remove()
        image = Image.fromarray(np.array(self._canvas.buffer_rgba()))
        for text in list(ax.texts):
            x, y = text.get_transform().transform(text.get_position())
            stamp = _stamp(text.get_text(), text.get_color(), text.get_fontweight())
            x -= stamp.width * ("left", "center", "right").index(text.get_horizontalalignment()) / 2
            image.alpha_composite(stamp, (round(x), round(image.height - y - stamp.height / 2)))
            text.remove()
        return image


@lru_cache(maxsize=256)
def _stamp(text: str, color: str, weight: str) -> Image.Image:
    """Return a label's pixels. Typesetting labels in matplotlib took half of every frame."""
    path = findfont(FontProperties(family=["DejaVu Sans"], style="normal", weight=weight))
    font = ImageFont.truetype(str(path), round(_LABEL_SIZE * CSS_DPI * SHARPNESS / 72))
    image = Image.new("RGBA", (int(font.getlength(text)) + 1, 2 * int(font.size)), f"{color}00")
    ImageDraw.Draw(image).text((0, font.size), text, color, font, anchor="lm")
    return image


def as_png(images: Sequence[Image.Image], *, effort: int = 6) -> bytes:
    """Return the images side by side as a PNG, whose 256 colours make it small and quick."""
    joined, buffer = Image.fromarray(np.hstack([*map(np.asarray, images)])), io.BytesIO()
    joined.quantize(method=Image.Quantize.FASTOCTREE).save(buffer, "png", compress_level=effort)
    return buffer.getvalue()
