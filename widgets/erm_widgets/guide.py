"""The way in: a title, a few words on what to do, and a tour."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import ipywidgets as widgets

from erm_magic.views.html import safe_text
from erm_widgets.controls import ROW, button


@dataclass(frozen=True)
class Stop:
    """A step of the tour: how it differs from the opening settings, and what to try there."""

    settings: Mapping[str, Any]
    text: str


TOUR = {
    "too simple": Stop(
        {"capacity": 1},
        "A straight line cannot bend with the grey truth, so every sample gives the same kind of "
        "wrong answer. Drag the degree up to 3, and watch the pink approximation error vanish.",
    ),
    "too flexible": Stop(
        {"capacity": 12},
        "This curve chases its 30 points, and the faint fits to other samples disagree. Training "
        "error is below the noise, while the risk soars. Press Resample, then lower the degree.",
    ),
    "add data": Stop(
        {"capacity": 12, "against": "n"},
        "The same flexible model, now plotted against the number of rows. Press Play sample size: "
        "the faint fits close in on the truth, and the blue estimation error melts away.",
    ),
    "regularise": Stop(
        {"family": "ridge", "capacity": 12, "penalty": 1e-8, "against": "penalty"},
        "Without more rows, a penalty on large weights calms the fit. Drag the penalty up to 0.01. "
        "Then go on to 100, where it flattens the curve and underfits.",
    ),
    "stop early": Stop(
        {"capacity": 12, "steps": 1, "against": "steps"},
        "Gradient descent starts from a flat line, and learns the broad shape before the noise. "
        "Press Play steps: the risk falls, and rises again on the way to the exact fit.",
    ),
    "double descent": Stop(
        {"view": "double descent"},
        "The U is not the whole story. Risk peaks where there are as many features as rows, and "
        "then falls again. Drag the sample size to move the peak, and add a penalty to flatten it.",
    ),
}


class Guide:
    """A title above a paragraph. With ``visit``, the tour's buttons stand between them."""

    def __init__(self, visit: Callable[[str], object] | None = None) -> None:
        self._title, self._text = widgets.HTML(), widgets.HTML()
        self._stops = {
            name: button(f"{place}. {name}", partial(visit, name), f"Tour: {name}")
            for place, name in enumerate(TOUR, 1)
            if visit
        }
        label = widgets.HTML("Tour", layout={"margin": "2px 8px 2px 2px"}) if visit else None
        tour = [widgets.Box([label, *self._stops.values()], layout=ROW)] if visit else []
        self.box = widgets.VBox([self._title, *tour, self._text])

    def show(self, title: str, text: str, stop: str | None = None) -> None:
        """Show these words, and mark the tour's current step."""
        self._title.value = (
            '<div role="heading" aria-level="3" style="font-size:17px;font-weight:600;'
            f'line-height:1.5">{safe_text(title)}</div>'
        )
        self._text.value = f'<div style="line-height:1.5;min-height:3em">{safe_text(text)}</div>'
        for name, shown in self._stops.items():
            shown.button_style = "primary" if name == stop else ""
