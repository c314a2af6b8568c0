"""The fits, preprocessing steps and predictions seen so far, remembered from cell to cell."""

import math
import weakref
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from erm_magic.capture import facts
from erm_magic.capture.arrays import key_of, rows_in, snapshot
from erm_magic.capture.attribution import Prediction
from erm_magic.capture.calls import packages_of
from erm_magic.capture.columns import Table
from erm_magic.capture.lineage import Lineage, table_of
from erm_magic.capture.memory import PerFit, Recent
from erm_magic.capture.purity import is_pure
from erm_magic.capture.steps import step_of, step_on
from erm_magic.capture.training_score import (
    Allowance,
    Copies,
    Copy,
    TrainingOutputs,
    left_out,
    predicting_again,
)
from erm_magic.core.metrics import factorize
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import describe_value
from erm_magic.core.records.fingerprints import Hashes
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import last_step, learner_of, parameters
from erm_magic.core.records.rows import Rows, Sample, Step
from erm_magic.core.records.scores import CallSite

# A model that builds on more fits than this, or on more rows, is no longer known in full.
_MOST_EARLIER_FITS, _MOST_EARLIER_ROWS = 1000, 2_000_000
# The fits of these libraries take all that they learn from the rows that they are given.
_FROM_SCRATCH = {"sklearn", "xgboost", "lightgbm", "catboost"}


@dataclass(frozen=True, eq=False)
class Input:
    """A call's rows, read before the call could change them in place.

    ``y`` holds a container's labels. ``prior`` is the model's last fit, or else whether it had one.
    """

    rows: Rows
    data: Any = None
    table: Table | None = None
    y: Array | None = None
    copy: Copy | None = None
    prior: Fit | bool = False


@dataclass(eq=False)
class _Memory:
    """A fit, with what is needed to predict on its training rows while the model lives."""

    fit: Fit
    y: Array
    weights: Array | None
    copy: Copy | None
    data: "weakref.ref[Any] | None"
    outputs: dict[tuple[str, int], TrainingOutputs | str] = field(default_factory=dict)


class Models:
    """Turns the facts about fits, steps and predictions into what later scores need."""

    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self.predictions: Recent[Prediction] = Recent(most=200, most_bytes=60_000_000)
        self.training_labels: Recent[int] = Recent(most=200, most_bytes=0)
        self.bagged_labels: Recent[int] = Recent(most=200, most_bytes=0)
        self.allowance = Allowance()
        self._fits: PerFit[_Memory] = PerFit()
        self._steps: PerFit[tuple[Step, Hashes]] = PerFit()
        self._containers: PerFit[Input] = PerFit()
        self._copies = Copies()

    def read(self, data: Any, owner: Any = None, *, learns: bool = False) -> Input | None:
        """Return a call's rows. A model that ``learns`` from them is forgotten until it has."""
        source, memory = self._containers.get(data), self._fits.get(owner)
        compared = learns or memory is None or memory.fit.sample.rows.hashed
        if source is None and rows_in(data):
            is_step = hasattr(type(owner), "transform") or hasattr(type(owner), "fit_resample")
            rows = self.lineage.read(data, compared=compared)
            source = Input(rows, data, table_of(data) if is_step else None)
        if not learns:
            return source
        held = getattr(last_step(owner), "__dict__", {})
        prior = (
            memory.fit if memory else any(name.endswith("_") and name[0] != "_" for name in held)
        )
        self._fits.drop(owner)
        self._steps.drop(owner)
        if source is None or source.data is None or not hasattr(type(owner), "predict"):
            return source and replace(source, prior=prior)
        has_steps = any(name.endswith("steps") for name in parameters(owner))
        kept = self._copies.of(data, source.rows, has_steps=has_steps) if is_pure(owner) else None
        return replace(source, copy=kept, prior=prior)

    def learns_unseen(self, model: Any) -> None:
        """Take note that a model goes on learning from rows that are not read."""
        if (memory := self._fits.get(model)) is not None:
            memory = replace(
                memory,
                fit=replace(memory.fit, complete=False) if memory.fit.complete else memory.fit,
                outputs={},
            )
            self._fits.put(model, memory, changing=True)

    def wrapped(self, fact: facts.Wrapped) -> None:
        """Remember the rows inside a library's container."""
        if fact.source is not None:
            self._containers.put(
                fact.container, Input(fact.source.rows, y=snapshot(fact.y)), changing=True
            )

    def fitted(self, fact: facts.Fitted, cell: int) -> None:
        """Remember a fit."""
        source, training, model = fact.source, fact.training, fact.model
        given = source.y if source is not None and fact.y is None else fact.y
        if (y := snapshot(given)) is None:
            return
        labels = self.lineage.labels(given)
        if source is None or len(y) != len(source.rows):
            self.training_labels.add(labels.in_order, 0)
            return
        bases = [self._fits.get(base) for base in training.bases]
        if not training.learns:
            if bases[0] is not None:
                self._fits.put(model, replace(bases[0], outputs={}))
            return
        sample, kept = Sample(source.rows, labels), source.copy
        stopped_on = [self._sample(X, y) for X, y in training.stopped_on]
        if training.held_back:
            cut = math.floor(len(y) * (1 - training.held_back))
            stopped_on += [sample.take(np.arange(cut, len(y)))] * training.stopped_on_held_back
            sample, y, kept = sample.take(np.arange(cut)), y[:cut], None
        priors = [base.fit if base else True for base in bases] + [source.prior] * training.resumes
        fit = _built_on(Fit(sample, cell, stopped_on=tuple(filter(None, stopped_on))), priors)
        from_scratch = not _FROM_SCRATCH.isdisjoint(packages_of(type(model)))
        fit = replace(fit, complete=fit.complete and from_scratch)
        self.training_labels.add(sample.labels.in_order, 0)
        if "oob_score_" in getattr(last_step(model), "__dict__", ()):
            self.bagged_labels.add(sample.labels.in_order, 0)
        data = weakref.ref(source.data) if type(source.data).__weakrefoffset__ else None
        memory = _Memory(fit, y, snapshot(fact.weights), None if fit.earlier else kept, data)
        for owner in (model, getattr(model, "__dict__", {}).get("best_estimator_", model)):
            self._fits.put(owner, memory)

    def transformed(self, fact: facts.Transformed, cell: int) -> None:
        """Remember the rows that a step was fitted on, and what it made of rows."""
        source, owner, output = fact.source, fact.step, fact.output
        if source is None or len(source.rows) < 2:
            return
        rows, step = source.rows, self._steps.get(owner)
        if fact.resamples:
            made = Step(type(owner).__name__, "rows", rows_in(output), cell)
            self.lineage.add_resampled(rows, source.table, output, made)
            return
        if isinstance(owner, str):
            step = step_on(rows, owner, "inputs", cell), rows.values
        elif fact.fitted and (
            new := step_of(owner, rows, given_labels=fact.given_labels, cell=cell)
        ):
            self._steps.put(owner, step := (new, rows.values))
            # People often pick a selector's columns themselves, and never call its transform.
            if output is None and source.table is not None and _is_stock_selector(owner):
                output = _safe_indexing(source.table, np.flatnonzero(owner.get_support()), axis=1)
        if rows_in(output):
            self.lineage.add_output(rows, source.table, output, step)

    def predicted(
        self, fact: facts.Predicted, site: CallSite, *, again: bool = True
    ) -> Prediction | None:
        """Return a prediction, and the same made ``again`` on the training rows."""
        model, outputs = fact.model, snapshot(fact.output)
        if fact.source is None or outputs is None or len(outputs) != len(fact.source.rows):
            return None
        learner, memory, rows = learner_of(model), self._fits.get(model), fact.source.rows
        trained: TrainingOutputs | str | None = None
        if fact.arguments:
            given = ", ".join(f"{k}={describe_value(v)}" for k, v in fact.arguments.items())
            learner = replace(learner, name=f"{learner.name} with {given}")
            trained = left_out("the prediction had arguments of its own")
        elif memory is not None and again:
            key = fact.method, learner.key
            if rows.in_order == memory.fit.sample.rows.in_order:
                memory.outputs[key] = TrainingOutputs(memory.y, outputs, memory.weights)
            elif key not in memory.outputs:
                memory.outputs[key] = self._on_training_rows(model, fact.method, memory)
            trained = memory.outputs[key]
        classes = (
            getattr(model, "classes_", None)
            if _is_stock(model)
            else getattr(model, "__dict__", {}).get("classes_")
        )
        return Prediction(
            site,
            learner,
            fact.method,
            rows,
            outputs,
            original=weakref.ref(fact.output) if isinstance(fact.output, np.ndarray) else None,
            classes=np.array(classes) if isinstance(classes, np.ndarray) else None,
            fit=memory.fit if memory else None,
            trained=trained,
            again=predicting_again(model, fact.method, rows.columns),
            training_labels=memory.y if memory else None,
            called_on=tuple(
                weakref.ref(o) if type(o).__weakrefoffset__ else None
                for o in (model, fact.source.data)
            ),
        )

    def fit_of(self, model: Any) -> Fit | None:
        """Return the model's fit, if it was seen and still stands."""
        memory = self._fits.get(model)
        return memory.fit if memory else None

    def unseen_prediction(
        self, model: Any, source: Input, site: CallSite, correct: int
    ) -> Prediction:
        """Return a prediction of which only the number of correct rows is known."""
        memory = self._fits.get(model)
        return Prediction(
            site,
            learner_of(model),
            "count",
            source.rows,
            np.array([correct]),
            fit=memory.fit if memory else None,
        )

    def keep(self, prediction: Prediction) -> None:
        """Keep a prediction, for a metric that may follow in a later cell."""
        trained, size = prediction.trained, prediction.outputs.nbytes + 16 * len(prediction.rows)
        size += 2 * trained.outputs.nbytes if isinstance(trained, TrainingOutputs) else 0
        self.predictions.add(prediction, size)

    def training_data(self, model: Any) -> tuple[Any, Array] | None:
        """Return all the rows that the model was fitted on, if they or a copy are at hand."""
        if (memory := self._fits.get(model)) is None:
            return None
        kept, own = memory.copy and memory.copy.X, memory.data and memory.data()
        if rows_in(kept) == len(memory.y):
            return kept, memory.y
        unchanged = rows_in(own) and key_of(own) == memory.fit.sample.rows.key
        return (own, memory.y) if unchanged else None

    def _sample(self, X: Any, y: Any) -> Sample | None:
        source = self.read(X)
        y = source.y if source and y is None else y
        return (
            Sample(source.rows, self.lineage.labels(y))
            if source and rows_in(y) == len(source.rows)
            else None
        )

    def _on_training_rows(self, model: Any, method: str, memory: _Memory) -> TrainingOutputs | str:
        if memory.copy is None or not is_pure(model):
            return left_out(
                "a model is run again only where that is known to be harmless and cheap"
            )
        classes = getattr(model, "classes_", None)
        if (
            isinstance(classes, np.ndarray)
            and memory.y.ndim == 1
            and len(factorize(memory.y)[0]) > len(classes)
        ):
            return left_out("some training rows have no label")
        return self.allowance.predict(model, method, memory.copy, memory.y, memory.weights)


def _built_on(fit: Fit, priors: list[Fit | bool]) -> Fit:
    """Return the fit with those before it; True stands for one that was not seen."""
    seen = [prior for prior in priors if isinstance(prior, Fit)]
    samples = [sample for prior in seen for sample in (*prior.earlier, prior.sample)]
    samples = [
        sample
        for sample in samples
        if sample.rows.key != fit.sample.rows.key or not sample.rows.key
    ]
    most = min(_MOST_EARLIER_FITS, max(1, _MOST_EARLIER_ROWS // len(fit.sample)))
    complete = True not in priors and len(samples) <= most and all(p.complete for p in seen)
    stopped_on = (*(rows for prior in seen for rows in prior.stopped_on), *fit.stopped_on)
    return replace(
        fit, earlier=tuple(samples[-most:]), complete=complete, stopped_on=stopped_on[-4:]
    )


def _is_stock(model: Any) -> bool:
    """Whether a model's class is a known library's own, so that its properties only read."""
    return packages_of(type(model))[0] in {*_FROM_SCRATCH, "imblearn", "skorch", "mlxtend"}


def _is_stock_selector(step: Any) -> bool:
    return _is_stock(step) and hasattr(step, "get_support")
