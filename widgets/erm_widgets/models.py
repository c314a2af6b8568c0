"""The explorer of the user's own model. Refits run in the background; sliders only look up."""

import math
import threading
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from erm_magic.core.api.lessons.own_model import Surface, refinements, value_names, view
from erm_magic.core.diagnosis.capacity import capacity_range
from erm_magic.core.diagnosis.data import read_data
from erm_magic.core.errors import InputError
from erm_magic.core.naming import describe
from erm_magic.core.refit import Runner
from erm_magic.core.theory.limits import whole
from erm_widgets.background import BackgroundJob
from erm_widgets.controls import Knob
from erm_widgets.explorer import Explorer, State, setting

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
        random_state: Any = 0,
        n_jobs: int | None = None,
        time_budget: float | None = None,
    ) -> None:
        model = getattr(model, "best_estimator_", model)
        rows = read_data(model, X, y, groups).n
        columns = math.prod(np.shape(X[:1] if isinstance(X, list) else X)[1:])
        self.param, self.values = capacity_range(model, columns=columns, param=param, values=values)
        own = model.get_params()[self.param] if self.param else None
        names = value_names(model, self.param, self.values)
        self._surface = blank = Surface(
            self.param, self.values, names, self.values.index(own), rows
        )
        # Copies, since the user's next cell may change the originals while refits still run.
        X, y, groups = deepcopy((X, y, groups))
        options = {"metric": metric, "cv": cv, "groups": groups, "random_state": random_state}
        super().__init__()
        self._screen.text = describe(model)
        self._screen.say("Fitting the first copies of the model…")
        self._change({"capacity": own, "n": rows})
        try:
            self._start(
                partial(refinements, clone(model), X, y, blank, **options),
                partial(Runner, n_jobs=n_jobs, time_budget=time_budget),
            )
        except BaseException:
            self.close()
            raise

    def _start(
        self, surfaces: Callable[..., Iterator[Surface]], runner: Callable[..., Runner]
    ) -> None:
        """Start refitting, and wait a little for a first picture or for a fault in the input."""
        first = threading.Event()

        def refine(job: BackgroundJob) -> None:
            progress = partial(self._advance, job, unit="refits")
            try:
                for surface in surfaces(runner(progress=progress, cancel=job.cancelled)):
                    job.post(partial(self._take, surface))
                    first.set()
                    if not job.pause():
                        return
            except Exception as error:
                job.error = error
                raise
            finally:
                first.set()

        job = self._refine(refine)
        job.on_rerun = self.cancel
        first.wait(_FIRST_PICTURE_SECONDS)
        job.deliver()
        if job.error and not self._surface.reports:
            raise job.error

    def _take(self, surface: Surface) -> None:
        self._surface = surface
        self._change({})
        self._settle()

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
            self._report = report = view(surface, self.values.index(state["capacity"]), n)
            if report.lesson:
                self._show(report)
            else:
                reasons = " ".join(finding.message for finding in report.findings)
                self._screen.say("Still fitting…" if surface.basis else reasons)
        return state

    def _knobs(self) -> dict[str, Knob]:
        sizes = sorted({max(1, round(self._surface.n * growth)) for growth in _GROWTH})
        knobs = {"n": Knob("training rows", sizes, lambda n: f"{n:,}")}
        if self.param is None:
            return knobs
        return {"capacity": Knob(self.param.rpartition("__")[2], self.values, self._name)} | knobs

    def _name(self, value: Any) -> str:
        return self._surface.names[self.values.index(value)]
