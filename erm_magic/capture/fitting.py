"""Observe fits, transforms and predictions, and remember them from cell to cell."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing

from erm_magic.capture.calls import Call, is_estimator
from erm_magic.capture.lineage import Input, Lineage
from erm_magic.capture.memory import PerFit, Recent
from erm_magic.capture.predictions import Array, Prediction
from erm_magic.capture.steps import step_of
from erm_magic.capture.training import (
    Allowance,
    Copies,
    Fitted,
    Stopwatch,
    Trained,
    predict_training,
    predict_unnoticed,
    predicts_quietly,
)
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics import as_targets
from erm_magic.core.records.events import Fit, Place
from erm_magic.core.records.fingerprints import Hashes, detached
from erm_magic.core.records.learners import last_step, learner_of, parameters, stopped_at
from erm_magic.core.records.rows import Rows, Sample, Step

_EARLIER_FITS = ("xgb_model", "init_model")
_VALIDATION_ARGUMENTS = ("eval_set", "validation_data")


def rows_in(data: Any) -> int:
    """Return the number of rows in data that can be read without using it up, or else 0."""
    readable = (
        hasattr(type(data), "__array__") or isinstance(data, list | tuple) or sparse.issparse(data)
    )
    on_gpu_or_lazy = getattr(data, "is_cuda", False) is True or hasattr(type(data), "compute")
    with suppress(InputError):
        return count_rows(data) if readable and not on_gpu_or_lazy else 0
    return 0


def snapshot(values: Any) -> Array | None:
    """Return a clean copy of labels or predictions, or None for what is not such an array."""
    with suppress(InputError):
        return np.array(as_targets(detached(values), "values")) if rows_in(values) else None
    return None


def _carries_on(call: Call, settings: dict[str, Any]) -> bool:
    """Whether the fit builds on an earlier one, whose rows it does not show."""
    if call.name == "partial_fit" or any(call.arguments.get(k) is not None for k in _EARLIER_FITS):
        return True
    return any(
        (name.endswith(("warm_start", "prefit")) and value is True)
        or (isinstance(value, str) and value == "prefit")
        or isinstance(value, FrozenEstimator)
        for name, value in settings.items()
    )


class Models:
    """The fits, preprocessing steps and predictions seen so far."""

    def __init__(self) -> None:
        self.lineage = Lineage()
        self.predictions: Recent[Prediction] = Recent(most=200, most_bytes=150_000_000)
        self.training_labels: Recent[int] = Recent(most=200, most_bytes=0)
        self.allowance = Allowance()
        self._fits: PerFit[Fitted] = PerFit()
        self._steps: PerFit[tuple[Step, Hashes]] = PerFit()
        self._copies = Copies()

    def forget(self, model: Any) -> None:
        """Forget a model that is about to be fitted again."""
        self._fits.drop(model)
        self._steps.drop(model)

    def before_fit(self, call: Call, source: Input, y: Any, cell: int) -> Callable[[], None] | None:
        """Read a model's training rows, and return what to do once it is fitted."""
        model, labels = call.owner, snapshot(y)
        if labels is None or len(labels) != len(source.rows):
            return None
        sample, settings = Sample(source.rows, self.lineage.labels(y)), parameters(model)
        self.training_labels.add(sample.labels.in_order, 0)
        quiet = predicts_quietly(model, settings)
        kept = self._copies.of(call.positional(0), source.rows) if quiet else None
        complete = is_estimator(type(model)) and not _carries_on(call, settings)
        weights = next((v for k, v in call.arguments.items() if k.endswith("sample_weight")), None)
        watch = Stopwatch()

        def after() -> None:
            seconds = watch.seconds
            best = vars(model).get("best_estimator_") if is_estimator(type(model)) else None
            fit = Fit(
                learner_of(model, settings) if best is None else learner_of(best, parameters(best)),
                sample,
                cell,
                complete=complete,
                stopped_at=stopped_at(model),
                stopped_on=self._stopped_on(call),
            )
            kept_rows = None if call.name == "partial_fit" else kept
            fitted = Fitted(fit, labels, snapshot(weights), kept_rows, seconds)
            for owner in (model,) if best is None else (model, best):
                self._fits.put(owner, fitted)

        return after

    def training_data(self, model: Any) -> tuple[Any, Array] | None:
        """Return a copy of all the rows that the model was fitted on, if one is at hand."""
        fitted = self._fits.get(model)
        kept = None if fitted is None or fitted.copy is None else fitted.copy.X
        return (kept, fitted.y) if fitted and rows_in(kept) == len(fitted.y) else None

    def predict_again(self, model: Any, X: Any) -> Any:
        """Return the predictions behind a ``score`` that made none to be seen, if that is safe."""
        return (
            predict_unnoticed(model, "predict", X)
            if predicts_quietly(model, parameters(model))
            else None
        )

    def after_step_fit(self, call: Call, source: Input, *, given_labels: bool, cell: int) -> None:
        """Remember the rows that a transformer was fitted on."""
        transformer = call.owner
        step = step_of(transformer, source.rows, given_labels=given_labels, cell=cell)
        if step is None:
            return
        self._steps.put(transformer, (step, source.rows.values))
        # People often pick a selector's columns themselves, and never call its transform.
        if call.name == "fit" and hasattr(transformer, "get_support"):
            kept = np.flatnonzero(transformer.get_support())
            table = call.positional(0) if source.table is None else source.table
            self.after_transform(transformer, source, _safe_indexing(table, kept, axis=1))

    def after_transform(self, transformer: Any, source: Input, output: Any) -> None:
        """Remember a transformer's output."""
        if rows_in(output):
            self.lineage.add_output(source, output, self._steps.get(transformer))

    def predicted(
        self, model: Any, method: str, rows: Rows, result: Any, place: Place, seconds: float | None
    ) -> Prediction | None:
        """Return a prediction, with the same on the training rows while this fit still stands.

        ``seconds`` is how long it took; without it, the training rows are left alone.
        """
        outputs = snapshot(result)
        if outputs is None or len(outputs) != len(rows):
            return None
        best = vars(model).get("best_estimator_", model) if is_estimator(type(model)) else model
        settings = parameters(best)
        learner, fitted = learner_of(best, settings), self._fits.get(model)
        trained: Trained | str | None = None
        if fitted is not None and seconds is not None:
            key = method, learner.key
            if rows.in_order == fitted.fit.sample.rows.in_order:
                fitted.trained[key] = Trained(fitted.y, outputs, fitted.weights)
            elif key not in fitted.trained:
                fitted.trained[key] = self._train(model, method, fitted, seconds / len(rows))
            trained = fitted.trained[key]
        classes = getattr(model, "classes_", None) if is_estimator(type(model)) else None
        return Prediction(
            place,
            learner,
            method,
            rows,
            outputs,
            original=weakref.ref(result) if isinstance(result, np.ndarray) else None,
            classes=np.array(classes) if isinstance(classes, np.ndarray) else None,
            fit=None if fitted is None else fitted.fit,
            trained=trained,
        )

    def keep(self, prediction: Prediction) -> None:
        """Keep a prediction, for a metric that may follow in a later cell."""
        trained, size = prediction.trained, prediction.outputs.nbytes + 16 * len(prediction.rows)
        size += 2 * trained.outputs.nbytes if isinstance(trained, Trained) else 0
        self.predictions.add(
            prediction, size + (32 * len(prediction.fit.sample) if prediction.fit else 0)
        )

    def _train(self, model: Any, method: str, fitted: Fitted, per_row: float) -> Trained | str:
        if fitted.copy is None:
            return "the model is not run again unless it is made of library code and fitted at once"
        if self.allowance.used_up:
            return "this cell fits many models, and their training scores would slow it"
        watch = Stopwatch()
        trained = predict_training(model, method, fitted, seconds_per_row=per_row)
        self.allowance.spent += watch.seconds
        return trained

    def _stopped_on(self, call: Call) -> Sample | None:
        """Return the rows that early stopping watched, in the boosters' and Keras's spellings."""
        arguments, step = call.arguments, last_step(call.owner)
        given = next((v for k, v in arguments.items() if k.endswith(_VALIDATION_ARGUMENTS)), None)
        if arguments.get("X_val") is not None:
            given = arguments["X_val"], arguments.get("y_val")
        if not given or not isinstance(given, list | tuple):
            return None
        X, y, *_ = given[-1] if isinstance(given[-1], tuple) else given
        callbacks = [type(callback).__name__ for callback in arguments.get("callbacks") or ()]
        stops = any("EarlyStopping" in name for name in callbacks) or any(
            getattr(step, name, None) for name in ("early_stopping_rounds", "do_early_stopping_")
        )
        return self.lineage.sample(X, y) if stops and rows_in(X) and rows_in(y) else None
