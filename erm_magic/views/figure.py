"""Figures in the shared style, kept outside pyplot so that the user's plots are untouched."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from erm_magic.views.card import Picture
from erm_magic.views.palette import GRID, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CSS_DPI = 96
SHARPNESS = 1.5


def literal(text: object) -> str:
    """Return a user's text so that matplotlib does not typeset it as mathematics."""
    return str(text).replace("$", r"\$")


def style(ax: "Axes") -> None:
    """Give the axes the shared look: a light grid, no box, and ink that suits either theme."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(INK)
    ax.tick_params(which="both", colors=INK, labelsize=9)
    ax.grid(visible=True, color=GRID, linewidth=0.6)
    ax.set_axisbelow(True)
    for label in (ax.xaxis.label, ax.yaxis.label, ax.title):
        label.set(color=INK, fontsize=9.5)


@contextmanager
def drawing() -> Iterator[None]:
    """Draw in matplotlib's default style, whatever the user's is."""
    from matplotlib import style as styles

    with styles.context("default"), warnings.catch_warnings():
        # The text beside a picture holds every label, so a glyph that the font lacks loses nothing.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def picture(
    draw: Callable[["Axes"], object], alt: str, *, size: tuple[int, int] = (600, 260)
) -> Picture:
    """Return a card's picture of what ``draw`` plots; ``size`` is in CSS pixels."""

    def png() -> bytes:
        from matplotlib.figure import Figure

        buffer = io.BytesIO()
        with drawing():
            figure = Figure((size[0] / CSS_DPI, size[1] / CSS_DPI), layout="constrained")
            draw(figure.add_subplot())
            figure.savefig(buffer, format="png", dpi=CSS_DPI * SHARPNESS, transparent=True)
        return buffer.getvalue()

    return Picture(png, alt, size[0])
