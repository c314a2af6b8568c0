"""The fits and predictions seen so far, remembered from cell to cell."""

import glob
import math
import os
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from erm_magic.capture import facts
from erm_magic.capture.adapters import is_stock, learns_afresh, weights_of
from erm_magic.capture.arrays import distinct, key_of, rows_in, snapshot
from erm_magic.capture.inputs import Input, Inputs
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.memory import PerFit, Recent, weakly
from erm_magic.capture.predictions import Prediction
from erm_magic.capture.purity import is_pure
from erm_magic.capture.runs import in_run
from erm_magic.capture.steps import Steps
from erm_magic.capture.training_score import (
    Allowance,
    Copies,
    Copy,
    TrainingOutputs,
    left_out,
    predicting_again,
)
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import describe_value
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import last_step, learner_of, parameters
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CallSite

# A model that builds on more fits than this, or on more rows, is no longer known in full.
_MOST_EARLIER_FITS, _MOST_EARLIER_ROWS, _MOST_EARLIER_STOPS = 1000, 2_000_000, 4


@dataclass(eq=False)
class _Memory:
    """A fit, with what is needed to predict on its training rows while the model lives."""

    fit: Fit
    y: Array
    weights: Array | None = None
    copy: Copy | None = None
    data: "weakref.ref[Any] | None" = None
    outputs: dict[tuple[str, int], TrainingOutputs | str] = field(default_factory=dict)
    held_back: Sample | None = None
    learnt: int | None = None


class Models:
    """Turns the facts about fits and predictions into what later scores need."""

    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self.predictions: Recent[Prediction] = Recent(most=200, most_bytes=60_000_000)
        self.training_labels: Recent[int] = Recent(most=200, most_bytes=0)
        # Labels that were predicted while a model learnt them: out of bag, or batch by batch.
        self.met_in_training: Recent[int] = Recent(most=200, most_bytes=0)
        self.allowance = Allowance()
        self._fits: PerFit[_Memory] = PerFit()
        self.inputs, self.steps = Inputs(lineage), Steps(lineage)
        self._checkpoints: Recent[tuple[str, Fit, Array]] = Recent(most=8, most_bytes=30_000_000)
        self._copies = Copies()
        self.unread: PerFit[tuple[int, bool]] = PerFit()

    def read(self, data: Any, owner: Any = None, *, learns: bool = False) -> Input | None:
        """Return a call's rows. A model that ``learns`` from them is forgotten until it has."""
        memory = self._fits.get(owner)
        source = self.inputs.read(
            data,
            compared=learns or memory is None or memory.fit.sample.rows.hashed,
            by_step=hasattr(type(owner), "transform") or hasattr(type(owner), "fit_resample"),
        )
        if not learns:
            return source
        held = getattr(last_step(owner), "__dict__", {})
        prior = (
            memory.fit if memory else any(name.endswith("_") and name[0] != "_" for name in held)
        )
        if memory and memory.learnt is not None and memory.learnt != weights_of(owner):
            prior = True  # The weights were set back, or are another fit's.
        self._fits.drop(owner)
        self.steps.drop(owner)
        if source is None or source.data is None or not hasattr(type(owner), "predict"):
            return source and replace(source, prior=prior)
        has_steps = any(name.endswith("steps") for name in parameters(owner))
        kept = self._copies.of(data, source.rows, has_steps=has_steps) if is_pure(owner) else None
        return replace(source, copy=kept, prior=prior)

    def learns_unseen(self, model: Any, passes: int = 0) -> None:
        """Take note that a model goes on learning from rows that are not read."""
        if (memory := self._fits.get(model)) is not None:
            fit = replace(memory.fit, complete=False, epoch=memory.fit.epoch + passes)
            self._fits.put(model, replace(memory, fit=fit, outputs={}), changing=True)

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
        sample, kept, held = Sample(source.rows, labels), source.copy, None
        if training.held_back:
            cut = math.floor(len(y) * (1 - training.held_back))
            held = sample.take(np.arange(cut, len(y)))
            sample, y, kept = sample.take(np.arange(cut)), y[:cut], None
        priors = [base.fit if base else True for base in bases] + [source.prior] * training.resumes
        whole = source.rows.as_set if held else None
        fit = _built_on(Fit(sample, cell, complete=learns_afresh(model), given=whole), priors)
        fit = in_run(self._stopped(fit, training.stopped_on, held), training, source.prior)
        for path, rows in training.checkpoints.items():
            self._checkpoints.add((_pattern(path), self._stopped(fit, rows, held), y), 32 * len(y))
        self.training_labels.add(sample.labels.in_order, 0)
        if "oob_score_" in getattr(last_step(model), "__dict__", ()):
            self.met_in_training.add(sample.labels.in_order, 0)
        data = weakly(source.data)
        memory = _Memory(fit, y, snapshot(fact.weights), None if fit.earlier else kept, data)
        memory.held_back, memory.learnt = held, weights_of(model)
        for owner in (model, getattr(model, "__dict__", {}).get("best_estimator_", model)):
            self._fits.put(owner, memory)
        if training.booster is not None and last_step(model) is model:
            self._fits.put(training.booster, replace(memory, outputs={}))

    def loaded(self, fact: facts.Loaded) -> None:
        """Give a model the fit that wrote a checkpoint. Other weights are of no known fit."""
        path = Path(fact.path).resolve() if isinstance(fact.path, str | os.PathLike) else ""
        saved = (_Memory(fit, y) for pattern, fit, y in self._checkpoints if fnmatch(path, pattern))
        if memory := next(saved, None):
            self._fits.put(fact.model, memory)
        else:
            self.learns_unseen(fact.model)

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
            if is_stock(model)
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
            called_on=(weakly(model), weakly(fact.source.data)),
        )

    def fit_of(self, model: Any) -> Fit | None:
        """Return the model's fit, if it was seen and still stands."""
        memory = self._fits.get(model)
        return memory.fit if memory else None

    def learnt(self, model: Any) -> int | None:
        """Return a hash of the weights that the model's fit ended in, if its library can tell."""
        memory = self._fits.get(model)
        return memory.learnt if memory else None

    def held_back(self, model: Any) -> Sample | None:
        """Return the rows that the model's fit was given, and did not train on."""
        memory = self._fits.get(model)
        return memory.held_back if memory else None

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

    def _stopped(self, fit: Fit, given: Sequence[facts.Labelled], held: Sample | None) -> Fit:
        """Return the fit with the rows that stopped it. Those that cannot be read may be any."""
        samples = [held if rows is facts.HELD_BACK else self.inputs.sample(*rows) for rows in given]
        stopped_on = (*fit.stopped_on[-_MOST_EARLIER_STOPS:], *filter(None, samples))
        return replace(fit, stopped_on=stopped_on, complete=fit.complete and all(samples))

    def _on_training_rows(self, model: Any, method: str, memory: _Memory) -> TrainingOutputs | str:
        if memory.copy is None or not is_pure(model):
            return left_out(
                "a model is run again only where that is known to be harmless and cheap"
            )
        classes = getattr(model, "classes_", None)
        if (
            isinstance(classes, np.ndarray)
            and memory.y.ndim == 1
            and memory.y.dtype.kind in "if"
            and len(distinct(memory.y)) > len(classes)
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
    complete = True not in priors and len(samples) <= most and all(p.complete for p in (fit, *seen))
    stopped_on = tuple(rows for prior in seen for rows in prior.stopped_on)
    return replace(fit, earlier=tuple(samples[-most:]), complete=complete, stopped_on=stopped_on)


def _pattern(path: str) -> str:
    """Return what matches the files of a path with fields, such as ``{epoch}``."""
    return re.sub(r"\{.*?\}", "*", glob.escape(str(Path(path).resolve())))
