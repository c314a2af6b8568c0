"""The explorer of worlds where the truth is known, and of the lessons that suit a slider."""

import threading
import time
from dataclasses import replace
from typing import Any

from erm_magic.core.api.lessons.decomposition import SPLITS, survey, sweep
from erm_magic.core.errors import InputError
from erm_magic.core.results.report import Report
from erm_magic.core.theory.families import FAMILIES
from erm_magic.core.theory.limits import one_of
from erm_magic.core.theory.simulation import DRAWS, Setup, Simulator, set_up
from erm_magic.core.theory.worlds import TAILS, WORLDS, as_world
from erm_magic.views.panels import tick
from erm_widgets import scenes
from erm_widgets.background import BackgroundJob
from erm_widgets.controls import Knob, button
from erm_widgets.explorer import Explorer, State, setting
from erm_widgets.guide import TOUR, Guide
from erm_widgets.lessons import EXAMPLE_LOSSES, EXAMPLE_MEANINGS, HINTS, LESSONS

_COARSE_DRAWS = 3
_COARSE_SECONDS = 0.05
_PAUSE_SECONDS = 0.15
_NAMES = {
    "gaussian": "Gaussian",
    "heavy": "heavy tails",
    "knn": "kNN",
    "errors": "four terms",
    "bias-variance": "bias and variance",
    None: "exact",
}
_TITLE = "Where does a model's error come from?"
_INTRODUCTION = (
    "Here the truth is known, so a model's risk, its error on new rows, can be taken apart. "
    "Drag the {} from end to end to see underfitting and overfitting, or take the tour."
)
VIEWS = ("decomposition", *LESSONS)
_START: State = {
    **{"world": "sine", "family": "polynomial", "capacity": None, "n": 30, "noise": None},
    **{"tails": "gaussian", "penalty": None, "steps": None, "seed": 0, "draws": DRAWS},
    **{"against": "capacity", "split": "errors"},
}


class WorldExplorer(Explorer):
    """An explorer whose traits are the arguments of the functions in ``erm_magic.theory``.

    ``view`` picks the function. A trait that the view does not take is None.
    """

    view, world, family, against, split = (setting() for _ in range(5))
    capacity, n, noise, tails, penalty, steps, seed, draws = (setting() for _ in range(8))
    outliers, prior_scale, n_models, epsilon, losses = (setting() for _ in range(5))

    def __init__(self, **settings: Any) -> None:
        self._simulator, self._turn = Simulator(), threading.Lock()
        self._own_world: Any = None
        self._stop_shown: str | None = None
        self._resample = button(
            "Resample", lambda: self._picked("seed", self.seed + 1), "Draw new samples"
        )
        super().__init__(Guide(self.tour), self._resample)
        try:
            self.update(**settings)
        except InputError:
            self.close()
            raise

    @property
    def degree(self) -> Any:
        """Another name for ``capacity``."""
        return self.capacity

    @degree.setter
    def degree(self, value: int) -> None:
        self.capacity = value

    def tour(self, step: str) -> None:
        """Set the controls for one of the tour's steps, such as "too flexible"."""
        settings = dict(TOUR[one_of("step", step, TOUR)].settings)
        view = settings.setdefault("view", VIEWS[0])
        self.update(**(LESSONS[view].start if view in LESSONS else _START) | settings)
        self._stop_shown = step
        self._introduce(self._state)

    def _introduce(self, state: State) -> None:
        if lesson := LESSONS.get(state["view"]):
            title, text = lesson.title, EXAMPLE_LOSSES if _is_example(state) else lesson.text
        else:
            title, text = _TITLE, _INTRODUCTION.format(FAMILIES[state["family"]].capacity_name)
        stop = self._stop_shown
        self._guide.show(title, TOUR[stop].text if stop else text, stop)

    def _take_up(self) -> None:
        self._change({})

    def _is_ready(self) -> bool:
        return not self.busy

    def _play(self, name: str, value: Any) -> bool:
        # Plotted against the slider that plays, one sweep serves every frame.
        return self._try({name: value} | ({} if self.view in LESSONS else {"against": name}))

    def _apply(self, changes: State) -> State:
        changes = {"capacity" if name == "degree" else name: v for name, v in changes.items()}
        view = one_of("view", changes.pop("view", self._state.get("view", VIEWS[0])), VIEWS)
        start = LESSONS[view].start if view in LESSONS else _START
        for name in changes.keys() - start.keys():
            raise InputError(f"The {view} view has no setting {name}. Use {', '.join(start)}.")
        if view == self._state.get("view"):
            start = {name: self._state[name] for name in start}
        if view in LESSONS:
            state = start | changes
            report = LESSONS[view].run(**state)
            meanings = {
                **LESSONS[view].meanings,
                **(EXAMPLE_MEANINGS if _is_example(state) else {}),
            }
            self._show(report, scenes.of_lesson(report, meanings))
            self._stop()
        else:
            state = self._decompose(start, changes)
        self._resample.layout.display = None if "seed" in state else "none"
        state = state | {"view": view}
        if any(state.get(name) != self._state.get(name) for name in ("view", "world", "family")):
            self._stop_shown = None
        self._introduce(state)
        return state

    def _decompose(self, before: State, changes: State) -> State:
        state = before | _follow_ons(before, before | changes) | changes
        against, split = state.pop("against"), state.pop("split")
        setup = set_up(**state)
        if "against" not in changes and against not in setup.grids:
            against = "capacity"
        self._survey(setup, against=against, split=split)
        self._setup = setup
        if callable(state["world"]):
            self._own_world = state["world"]
        resolved = {
            "capacity": setup.capacity,
            "noise": setup.noise,
            "penalty": setup.penalty or None,
        }
        return state | resolved | {"against": against, "split": split}

    def _survey(self, setup: Setup, **shown: Any) -> None:
        """Show the final picture if that is quick, or else a coarse one while it is computed."""
        simulator, points = self._simulator, [setup, *sweep(setup, shown["against"])]
        quick = setup.family in ("polynomial", "ridge") and setup.world.dimension == 1

        def show(report: Report, of: Setup) -> None:
            self._show(report, scenes.of_world(report, simulator.run(of).curves))

        if (quick and setup.n * setup.draws <= 1000 * DRAWS) or all(map(simulator.knows, points)):
            show(survey(simulator, setup, **shown), setup)
            self._stop()
            return
        deadline, rough = time.monotonic() + _COARSE_SECONDS, replace(setup, draws=_COARSE_DRAWS)
        show(
            survey(simulator, rough, **shown, carry_on=lambda *_: time.monotonic() < deadline),
            rough,
        )

        def refine(job: BackgroundJob) -> str:
            def carry_on(done: int, total: int) -> bool:
                return self._advance(job, done, total, "settings")

            # The pause lets a drag pass by, and the turn keeps abandoned jobs from piling up.
            job.cancelled.wait(_PAUSE_SECONDS)
            with self._turn:
                if carry_on(0, len(points) - 1):
                    report = survey(simulator, setup, **shown, carry_on=carry_on)
                    scene = scenes.of_world(report, simulator.run(setup).curves)
                    job.post(lambda: self._show(report, scene))
            return ""

        self._refine(refine)

    def _knobs(self) -> dict[str, Knob]:
        view = {"view": Knob("View", VIEWS, str, menu=True)}
        if self.view in LESSONS:
            return view | dict(LESSONS[self.view].knobs)
        grids = self._setup.grids
        labels = {"capacity": FAMILIES[self.family].capacity_name, "n": "sample size"}
        labels = {name: labels.get(name, name) for name in grids}
        hints = HINTS | {"capacity": HINTS[labels["capacity"]]}
        worlds: dict[Any, str] = {
            name: name + " (2-D)" * (world.dimension == 2) for name, world in WORLDS.items()
        }
        if self._own_world:
            worlds[self._own_world] = "your function"
        if "steps" in grids:
            grids["steps"] = (*grids["steps"], None)
        return view | {
            "world": Knob("World", list(worlds), worlds.__getitem__, "The truth", menu=True),
            "family": Knob("Model", list(FAMILIES), _name, menu=True),
            "against": Knob("Plot against", list(grids), labels.__getitem__, menu=True),
            "tails": Knob("Noise", TAILS, _name, menu=True, folded=True),
            "split": Knob("Split the risk into", SPLITS, _name, menu=True, folded=True),
            **{
                name: Knob(labels[name], grid, _name, hints[name], plays=name in ("n", "steps"))
                for name, grid in grids.items()
            },
        }


def _is_example(state: State) -> bool:
    """Return whether the view takes a table of losses, and was given none."""
    return state.get("losses", ()) is None


def _name(value: Any) -> str:
    return _NAMES.get(value) or (value if isinstance(value, str) else tick(value))


def _follow_ons(before: State, after: State) -> State:
    """Return the settings that start afresh because the family or the kind of world changed."""
    fresh: State = {}
    if after["family"] != before["family"]:
        fresh |= dict.fromkeys(("capacity", "penalty", "steps"))
    if after["world"] != before["world"]:
        old, new = as_world(before["world"]), as_world(after["world"])
        if new.unit != old.unit:
            fresh["noise"] = None
        if new.dimension != old.dimension:
            fresh |= {"capacity": None, "n": 150 if new.dimension == 2 else _START["n"]}
    return fresh
