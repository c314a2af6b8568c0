"""Sliders and menus that offer a list of values, and report the one that the reader picks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets as widgets

from erm_magic.views.panels import tick

ROW = {"flex_flow": "row wrap", "align_items": "center"}


@dataclass(frozen=True)
class Knob:
    """What a slider or a menu offers, and how each value is named.

    One that is ``folded`` shows only on request, and one that ``plays`` gets a play button.
    """

    label: str
    values: Sequence[Any]
    name: Callable[[Any], str] = tick
    hint: str = ""
    menu: bool = False
    folded: bool = False
    plays: bool = False

    def including(self, value: Any) -> list[Any]:
        """Return the values, with a number that was set from code put in its place."""
        if value in self.values:
            return list(self.values)
        return sorted([*self.values, value], key=lambda v: float("inf") if v is None else v)


def button(label: str, action: Callable[[], object], hint: str = "") -> Any:
    """Return a button that is as wide as its label."""
    layout = {"width": "auto", "flex": "none", "margin": "2px 6px 2px 0"}
    made = widgets.Button(description=label, tooltip=hint or label, layout=layout)
    made.on_click(lambda _: action())
    return made


def release(owned: Iterable[Any]) -> None:
    """Close widgets, with all that they hold."""
    for widget in owned:
        release(getattr(widget, "children", ()))
        release(getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name))
        widget.close()


class Controls:
    """Menus, sliders, buttons and a fold. Each row wraps in a narrow pane."""

    def __init__(self, picked: Callable[[str, Any], None], *buttons: Any) -> None:
        self._picked = picked
        self._knobs: Mapping[str, Knob] = {}
        self._state: Mapping[str, Any] = {}
        self._offered: dict[str, list[Any]] = {}
        self._kinds: dict[str, object] = {}
        self._showing = False
        self.by_name: dict[str, Any] = {}
        self._menus, self._fold = widgets.Box(layout=ROW), widgets.Box(layout=ROW)
        columns = "repeat(auto-fill, minmax(min(380px, 100%), 1fr))"
        self._sliders = widgets.GridBox(layout={"grid_template_columns": columns})
        # Core sliders cannot name their handles for a screen reader, but menus have names.
        self._as_menus = widgets.Checkbox(
            description="Menus for sliders, for keyboards and screen readers",
            indent=False,
            layout={"width": "auto", "max_width": "100%"},
        )
        self._as_menus.observe(lambda _: self.show(self._knobs, self._state), "value")
        self._more = button("More settings", self._unfold)
        self._fold.layout.display = "none"
        actions = widgets.Box([*buttons, self._more], layout=ROW)
        self.box = widgets.VBox([self._menus, self._sliders, actions, self._fold])

    def show(self, knobs: Mapping[str, Knob], state: Mapping[str, Any]) -> None:
        """Show these controls at these values, without reporting any as picked."""
        before, self._knobs, self._state, self._showing = self.by_name, knobs, state, True
        try:
            self.by_name = {name: self._control(name, knobs[name], state[name]) for name in knobs}
        finally:
            self._showing = False
        rows: dict[Any, list[Any]] = {self._menus: [], self._sliders: [], self._fold: []}
        for name, knob in knobs.items():
            row = self._fold if knob.folded else self._menus if knob.menu else self._sliders
            rows[row].append(self.by_name[name])
        rows[self._fold].append(self._as_menus)
        for row, children in rows.items():
            row.children = children
        release(old for name, old in before.items() if old is not self.by_name.get(name))

    def _unfold(self) -> None:
        hidden = self._fold.layout.display == "none"
        self._fold.layout.display = "flex" if hidden else "none"
        self._more.description = self._more.tooltip = f"{'Fewer' if hidden else 'More'} settings"

    def _control(self, name: str, knob: Knob, value: Any) -> Any:
        """Return the control at this value: a new one if it must offer other values.

        A browser keeps a slider's first range, whatever becomes of its options.
        """
        is_menu = knob.menu or self._as_menus.value
        kind = is_menu, knob.label, tuple(map(knob.name, knob.values))
        if name in self.by_name and kind == self._kinds[name] and value in self._offered[name]:
            self.by_name[name].index = self._offered[name].index(value)
            return self.by_name[name]
        self._kinds[name] = kind
        offered = self._offered[name] = knob.including(value)
        control = (widgets.Dropdown if is_menu else widgets.SelectionSlider)(
            options=tuple(map(knob.name, offered)),
            index=offered.index(value),
            description=knob.label,
            tooltip=knob.hint or knob.label,
            layout={"width": "auto", "margin": "2px 12px 2px 0", "max_width": "100%"},
            style={
                "description_width": "initial"
                if knob.menu
                else f"{max(100, 8 * len(knob.label))}px"
            },
        )
        control.observe(lambda new: self._showing or self._picked(name, offered[new.new]), "index")
        return control
