"""The explorer of the user's own model. Refits run in the background; sliders only look up."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from erm_magic.core.api.diagnose import diagnose
from erm_magic.core.api.lessons.own_model import Surface, refinements, value_names, view
from erm_magic.core.diagnosis.capacity import capacity_range
from erm_magic.core.diagnosis.data import read_data
from erm_magic.core.diagnosis.labels import variable_of
from erm_magic.core.errors import InputError
from erm_magic.core.naming import describe
from erm_magic.core.refit import Runner
from erm_magic.core.results.diagnosis import Decomposition
from erm_magic.core.theory.limits import whole
from erm_widgets import advice, scenes
from erm_widgets.background import BackgroundJob
from erm_widgets.controls import Knob
from erm_widgets.explorer import Explorer, State, setting
from erm_widgets.guide import Guide

_FIRST_PICTURE_SECONDS = 1.6
_GROWTH = (1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 1.5, 2, 3, 4, 6, 8, 12, 16)


class ModelExplorer(Explorer):
    """An explorer whose ``capacity`` is one of the ``values`` of ``param``, at ``n`` rows."""

    capacity, n = setting(), setting()

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        *,
        param: str | None = None,
        values: Any = None,
        metric: Any = None,
        cv: Any = None,
        groups: Any = None,
        fixes: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        time_budget: float | None = None,
    ) -> None:
        self._variable = variable_of(model)
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
            self._variable = self._variable and f"{self._variable}.best_estimator_"
        rows = read_data(model, X, y, groups).n
        columns = math.prod(np.shape(X[:1] if isinstance(X, list) else X)[1:])
        self.param, self.values = capacity_range(model, columns=columns, param=param, values=values)
        own = model.get_params()[self.param] if self.param else None
        names = value_names(model, self.param, self.values)
        self._surface = Surface(self.param, self.values, names, self.values.index(own), rows)
        # Copies, since the user's next cell may change the originals while refits still run.
        X, y, groups = deepcopy((X, y, groups))
        options = {"metric": metric, "cv": cv, "groups": groups, "random_state": random_state}
        name, model = describe(model), clone(model)
        self._surfaces = partial(refinements, model, X, y, self._surface, **options)
        self._diagnose = partial(diagnose, model, X, y, n_jobs=n_jobs, **options) if fixes else None
        self._n_jobs, self._stages_shown = n_jobs, 0
        super().__init__(Guide())
        self._screen.text = name
        self._introduce()
        self._screen.say("Fitting the first copies of the model…")
        self._change({"capacity": own, "n": rows})
        try:
            self._start(time_budget)
        except BaseException:
            self.close()
            raise

    def _introduce(self) -> None:
        dragged = (
            f"{self.param.rpartition('__')[2]} to try other settings, and " if self.param else ""
        )
        self._guide.show(
            f"Where does the error of {self._screen.text} come from?",
            "Copies of your model are refitted on parts of your rows, and its error on the others "
            f"is taken apart. Drag {dragged}the training rows to see what more data would buy.",
        )

    def _start(self, time_budget: float | None) -> None:
        """Start refitting, and wait a little for a first picture or for a fault in the input."""
        first = threading.Event()
        job = self._launch(time_budget, first.set)
        first.wait(_FIRST_PICTURE_SECONDS)
        job.deliver()
        if job.error and not self._surface.reports:
            raise job.error

    def _take_up(self) -> None:
        self._launch(None, lambda: None)

    def _launch(self, time_budget: float | None, shown: Callable[[], object]) -> BackgroundJob:
        def work(job: BackgroundJob) -> str:
            try:
                finished = self._measure(job, time_budget, shown)
            except Exception as error:
                job.error = error
                raise
            finally:
                shown()
            return "" if finished else "The time budget ran out before the end. Resume has none."

        job = self._refine(work)
        job.on_rerun = self.cancel
        return job

    def _measure(
        self, job: BackgroundJob, budget: float | None, shown: Callable[[], object]
    ) -> bool:
        """Refit, and then try fixes, as far as that is still to do; return whether all was done."""
        progress = partial(self._advance, job, unit="refits")
        runner = Runner(
            n_jobs=self._n_jobs, time_budget=budget, progress=progress, cancel=job.cancelled
        )
        surface = self._surface
        if surface.basis or not surface.reports:
            for stage, surface in enumerate(self._surfaces(runner=runner), 1):
                job.post(partial(self._take, surface, stage))
                shown()
                if not job.pause():
                    return False
        if runner.stopped:
            return False
        if self._diagnose is None or not surface.reports[surface.own].decomposition:
            return True
        left = None if budget is None else budget - runner.seconds
        return (left is None or left > 0) and self._try_fixes(job, left)

    def _try_fixes(self, job: BackgroundJob, budget: float | None) -> bool:
        def progress(done: int, total: int) -> None:
            if not self._advance(job, done, total, "refits in search of fixes"):
                raise KeyboardInterrupt  # Which ends a diagnosis at once.

        assert self._diagnose is not None
        found = None
        with suppress(KeyboardInterrupt):
            found = self._diagnose(time_budget=budget, progress=progress).decomposition
        if found and found.tried:
            job.post(partial(self._take_fixes, found))
        return bool(found and found.finished)

    def _take(self, surface: Surface, stage: int) -> None:
        # Resumed work goes through the rough stages again, which must not replace a better one.
        if stage >= self._stages_shown:
            self._surface, self._stages_shown = surface, stage
            self._try({})

    def _take_fixes(self, found: Decomposition) -> None:
        reports, own = list(self._surface.reports), self._surface.own
        before = reports[own].decomposition
        assert before is not None
        tried: State = {name: getattr(found, name) for name in ("fixes", "tried", "closest")}
        after = replace(before, **tried, variable=self._variable, finished=found.finished)
        reports[own] = replace(reports[own], decomposition=after)
        self._take(replace(self._surface, reports=reports), self._stages_shown)

    def _apply(self, changes: State) -> State:
        state, surface = self._state | changes, self._surface
        for name in state.keys() - {"capacity", "n"}:
            raise InputError(f"This explorer has no setting {name}. Use capacity or n.")
        if state["capacity"] not in self.values:
            raise InputError(
                f"capacity must be one of {', '.join(surface.names)}. "
                "Pass values=[...] to explore for others."
            )
        n = whole("n", state["n"], 1, 16 * surface.n)
        if surface.reports:
            place = self.values.index(state["capacity"])
            self._report = report = view(surface, place, n)
            if report.lesson:
                self._show(report, scenes.of_model(report))
                self._advise(place)
            else:
                reasons = " ".join(finding.message for finding in report.findings)
                self._screen.say("Still fitting…" if surface.basis else reasons)
        return state

    def _advise(self, place: int) -> None:
        surface, code = self._surface, ""
        if self.param:
            value, name = self.values[place], surface.names[place]
            code = advice.setting_code(self._variable, self.param, value, name)
        found = surface.reports[surface.own].decomposition
        self._screen.appendix.value = advice.appendix(code, found)

    def _knobs(self) -> dict[str, Knob]:
        sizes = sorted({max(1, round(self._surface.n * growth)) for growth in _GROWTH})
        knobs = {"n": Knob("training rows", sizes, lambda n: f"{n:,}", plays=True)}
        if self.param is None:
            return knobs
        return {"capacity": Knob(self.param.rpartition("__")[2], self.values, self._name)} | knobs

    def _name(self, value: Any) -> str:
        return self._surface.names[self.values.index(value)]
