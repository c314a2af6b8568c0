"""Sliders and menus that offer a list of values, and report the one that the reader picks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets as widgets

from erm_magic.views.panels import tick


@dataclass(frozen=True)
class Knob:
    """What a slider or a menu offers, and how each value is named."""

    label: str
    values: Sequence[Any]
    name: Callable[[Any], str] = tick
    menu: bool = False

    def including(self, value: Any) -> list[Any]:
        """Return the values, with a number that was set from code put in its place."""
        if value in self.values:
            return list(self.values)
        return sorted([*self.values, value], key=lambda v: float("inf") if v is None else v)


class Controls:
    """A row of menus above a grid of sliders. Both wrap in a narrow pane."""

    def __init__(self, picked: Callable[[str, Any], None], *buttons: Any) -> None:
        self._picked, self._buttons = picked, buttons
        self._offered: dict[str, list[Any]] = {}
        self.by_name: dict[str, Any] = {}
        self.menus = widgets.Box(layout={"flex_flow": "row wrap", "margin": "0 0 4px 0"})
        columns = "repeat(auto-fill, minmax(min(370px, 100%), 1fr))"
        self.sliders = widgets.GridBox(layout={"grid_template_columns": columns})

    def show(self, knobs: Mapping[str, Knob], state: Mapping[str, Any]) -> None:
        """Show these controls at these values, without reporting any as picked."""
        self._offered = {}
        offered = {name: knob.including(state[name]) for name, knob in knobs.items()}
        for name, knob in knobs.items():
            if name not in self.by_name:
                self.by_name[name] = self._build(name, knob)
            control, names = self.by_name[name], tuple(map(knob.name, offered[name]))
            with control.hold_sync():
                if control.options != names:
                    control.options = names
                control.description, control.index = knob.label, offered[name].index(state[name])
        menus = [self.by_name[name] for name, knob in knobs.items() if knob.menu]
        self.sliders.children = [self.by_name[n] for n, knob in knobs.items() if not knob.menu]
        self.menus.children, self._offered = [*menus, *self._buttons], offered

    def _build(self, name: str, knob: Knob) -> Any:
        kind = widgets.Dropdown if knob.menu else widgets.SelectionSlider
        margin = "2px 8px 2px 0"
        control = kind(
            options=[""],
            layout={"width": "auto", "margin": margin, "max_width": "100%"},
            style={"description_width": "initial" if knob.menu else "115px"},
        )

        def moved(change: Any) -> None:
            if name in self._offered:
                self._picked(name, self._offered[name][change.new])

        control.observe(moved, "index")
        return control
