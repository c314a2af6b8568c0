"""The explorer of worlds where the truth is known, and of the lessons that suit a slider."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import ipywidgets as widgets

from erm_magic.core.api.lessons.decomposition import SPLITS, survey, sweep
from erm_magic.core.api.lessons.linear import double_descent, likelihood_and_prior
from erm_magic.core.api.lessons.selection import best_of, finite_class
from erm_magic.core.api.lessons.tables import basic_inequality
from erm_magic.core.errors import InputError
from erm_magic.core.results.report import Report
from erm_magic.core.theory.families import FAMILIES
from erm_magic.core.theory.limits import one_of
from erm_magic.core.theory.simulation import DRAWS, Setup, Simulator, set_up
from erm_magic.core.theory.worlds import TAILS, WORLDS, as_world
from erm_magic.views.panels import tick
from erm_widgets.background import BackgroundJob
from erm_widgets.controls import Knob
from erm_widgets.explorer import Explorer, State, setting

_COARSE_DRAWS = 3
_COARSE_SECONDS = 0.05
_PAUSE_SECONDS = 0.15
_NAMES = {
    "gaussian": "Gaussian noise",
    "heavy": "heavy tails",
    "knn": "kNN",
    "errors": "four terms",
    "bias-variance": "bias and variance",
    None: "exact",
}


@dataclass(frozen=True)
class View:
    """A lesson, the settings that it opens with, and the sliders for some of them."""

    run: Callable[..., Report]
    start: State
    knobs: Mapping[str, Knob]


_NOISE = Knob("noise", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5))
LESSONS = {
    "double descent": View(
        lambda **settings: double_descent(draws=12, **settings),
        {"n": 40, "noise": 0.2, "penalty": 0.0, "seed": 0},
        {
            "n": Knob("sample size", (10, 15, 20, 30, 40, 60, 80)),
            "noise": _NOISE,
            "penalty": Knob("penalty", (0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0)),
        },
    ),
    "likelihood and prior": View(
        lambda capacity, **settings: likelihood_and_prior(degree=capacity, **settings),
        {"capacity": 5, "n": 40, "noise": 0.2, "outliers": 0, "prior_scale": 1.0, "seed": 0},
        {
            "capacity": Knob("degree", range(1, 16)),
            "n": Knob("sample size", (20, 30, 40, 60, 100, 200, 400)),
            "noise": _NOISE,
            "outliers": Knob("outliers", range(9)),
            "prior_scale": Knob("prior scale", (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1e3)),
        },
    ),
    "best of many": View(
        lambda **settings: best_of((1, 3, 10, 30, 100, 300, 1000), draws=400, **settings),
        {"n": 200, "seed": 0},
        {"n": Knob("validation rows", (50, 100, 200, 500, 1000, 2000, 5000, 10_000))},
    ),
    "finite class": View(
        lambda **settings: finite_class(draws=100, **settings),
        {"n_models": 1000, "epsilon": 0.1, "seed": 0},
        {
            "n_models": Knob("rules", (3, 10, 30, 100, 300, 1000, 2000)),
            "epsilon": Knob("ε", (0.02, 0.05, 0.1, 0.15, 0.2, 0.3)),
        },
    ),
    "basic inequality": View(
        basic_inequality,
        {"n": 4, "losses": None},
        {"n": Knob("sample size", (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128))},
    ),
}
VIEWS = ("decomposition", *LESSONS)
_START: State = {
    **{"world": "sine", "family": "polynomial", "capacity": None, "n": 30, "noise": None},
    **{"tails": "gaussian", "penalty": None, "steps": 100, "seed": 0, "draws": DRAWS},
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
        self._resample = widgets.Button(description="Resample", layout={"width": "auto"})
        self._resample.on_click(lambda _: self._picked("seed", self.seed + 1))
        super().__init__(self._resample)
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
            self._show(LESSONS[view].run(**state))
            self._stop()
        else:
            state = self._decompose(start, changes)
        self._resample.disabled = "seed" not in state
        return state | {"view": view}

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
        if (quick and setup.n * setup.draws <= 1000 * DRAWS) or all(map(simulator.knows, points)):
            self._show(survey(simulator, setup, **shown))
            self._stop()
            return
        deadline, rough = time.monotonic() + _COARSE_SECONDS, replace(setup, draws=_COARSE_DRAWS)
        self._show(
            survey(simulator, rough, **shown, carry_on=lambda *_: time.monotonic() < deadline)
        )

        def refine(job: BackgroundJob) -> None:
            def carry_on(done: int, total: int) -> bool:
                return self._advance(job, done, total, "settings")

            # The pause lets a drag pass by, and the turn keeps abandoned jobs from piling up.
            job.cancelled.wait(_PAUSE_SECONDS)
            with self._turn:
                if carry_on(0, len(points) - 1):
                    report = survey(simulator, setup, **shown, carry_on=carry_on)
                    job.post(lambda: self._show(report))

        self._refine(refine)

    def _knobs(self) -> dict[str, Knob]:
        view = {"view": Knob("", VIEWS, str, menu=True)}
        if self.view in LESSONS:
            return view | dict(LESSONS[self.view].knobs)
        grids = self._setup.grids
        labels = {"capacity": FAMILIES[self.family].capacity_name, "n": "sample size"}
        labels = {name: labels.get(name, name) for name in grids}
        worlds: dict[Any, str] = {
            name: name + " (2-D)" * (world.dimension == 2) for name, world in WORLDS.items()
        }
        if self._own_world:
            worlds[self._own_world] = "your function"
        if "steps" in grids:
            grids["steps"] = (*grids["steps"], None)
        return view | {
            "world": Knob("", list(worlds), lambda world: worlds[world], menu=True),
            "tails": Knob("", TAILS, _name, menu=True),
            "family": Knob("", list(FAMILIES), _name, menu=True),
            "split": Knob("", SPLITS, _name, menu=True),
            "against": Knob("", list(grids), lambda name: f"against {labels[name]}", menu=True),
            **{name: Knob(labels[name], grid, _name) for name, grid in grids.items()},
        }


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
