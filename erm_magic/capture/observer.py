"""What to do about each kind of call: read its arguments as it starts, its result as it ends."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from erm_magic.capture import folding, handwritten, metric_calls, surroundings
from erm_magic.capture.calls import Call, is_estimator
from erm_magic.capture.fitting import Models, rows_in, snapshot
from erm_magic.capture.metric_calls import Asked
from erm_magic.capture.predictions import Array, Link, Prediction, made_by, trace, unchanged
from erm_magic.capture.recorder import Cell, Ending, Subject
from erm_magic.capture.scoring import Look, Records, score_record
from erm_magic.capture.training import Allowance, Stopwatch
from erm_magic.core.metrics import METRICS, Scored, default_metric
from erm_magic.core.records.events import Place, Score
from erm_magic.core.records.rows import Rows, Step

# Short arrays that no model was seen to make are a demonstration of the metric.
_FEWEST_UNTRACED_ROWS = 20


class Observer:
    """Turns the user's calls in one cell into records."""

    def __init__(self, cell: Cell, models: Models) -> None:
        self.cell, self.models, self.lineage = cell, models, models.lineage
        self.records = Records()
        self.subject: Subject | None = None
        self._splitting: tuple[int, int] | None = None
        self._scored: set[int] = set()
        self._trained: dict[int, Subject] = {}
        self._tested: dict[int, Subject] = {}
        models.allowance = Allowance()

    def observe(self, call: Call) -> Ending | None:
        """Read a call that has just started, and return what to do with its result."""
        ending: Ending | None = getattr(self, f"_{call.role}")(call)
        return ending

    def read_by_hand(self, last_value: Any) -> None:
        """Record the metrics that the finished cell computed without scikit-learn."""
        source = self.cell.source
        variables = handwritten.named_values(source, self.cell.namespace)
        arithmetic = handwritten.arithmetic_of(source, variables)
        if arithmetic is None:
            return
        latest = (p for p in self.models.predictions if p.place.cell == self.cell.number)
        fresh = [p for p in latest if p.method == "predict" and p.folded is None][::-1]
        shown = [*variables.values(), *(last_value if type(last_value) is tuple else [last_value])]
        scored = self._scored.copy()
        for pair in handwritten.pairings(source, variables, arithmetic, self.models, fresh):
            link = pair.link
            # A fold loop's variables hold only its last fold.
            if (
                link.prediction.serial if link else pair.labels.in_order
            ) in scored or self._splitting:
                continue
            look = Look(Place(self.cell.number), pair.labels, link, pair.outputs)
            self._record(look, handwritten.written_scores(pair, arithmetic, shown), pair.truth)

    def _place(self, call: Call) -> Place:
        site = tuple((f.f_code.co_filename, f.f_lineno, f.f_lasti) for f in call.callers)
        return Place(self.cell.number, site, self._splitting, call.steered)

    def _fit(self, call: Call) -> Ending | None:
        model, X, y = call.owner, call.positional(0), call.positional(1)
        self.models.forget(model)
        estimator = is_estimator(type(model))
        if not rows_in(X):
            # statsmodels takes its labels in the constructor.
            if rows_in(labels := getattr(model, "__dict__", {}).get("endog")):
                self.models.training_labels.add(self.lineage.labels(labels).in_order, 0)
            return (lambda _: None) if estimator else None
        source, cell, place = self.lineage.read(X), self.cell.number, self._place(call)
        if call.name == "fit_resample":
            step = partial(Step, type(model).__name__, "rows", cell=cell)
            return lambda out: self.lineage.add_resampled(source, out[0], step(rows_in(out[0])))
        # A pipeline's class has predict whatever its last step; a stack has it only once fitted.
        predicts = hasattr(model if isinstance(model, Pipeline) else type(model), "predict")
        fitted = self.models.before_fit(call, source, y, cell) if predicts else None
        searched = fitted and folding.before_search(call, place, self.lineage)

        def end(result: Any) -> None:
            if fitted:
                fitted()
                if self.cell.keep_subject:
                    self.subject = self._trained[id(model)] = Subject(model, X, y)
            for record in searched() if searched else ():
                self.records.add(record)
            if estimator and hasattr(model, "transform"):
                self.models.after_step_fit(call, source, given_labels=y is not None, cell=cell)
                if call.name == "fit_transform":
                    self.models.after_transform(model, source, result)

        return end

    def _transform(self, call: Call) -> Ending | None:
        X = call.positional(0)
        if rows_in(X) < 2:
            return None
        return partial(self.models.after_transform, call.owner, self.lineage.read(X))

    def _split(self, call: Call) -> Ending | None:
        arrays = [value for name, value in call.arguments.items() if name.isdigit()]
        return partial(self.lineage.add_split, arrays) if all(map(rows_in, arrays)) else None

    def _fold(self, call: Call) -> None:
        X, groups = call.positional(0), call.arguments.get("groups")
        self._splitting = (self._splitting[0] + 1 if self._splitting else 0), rows_in(X)
        if rows_in(X) and rows_in(groups) == rows_in(X):
            self.lineage.add_groups(self.lineage.read(X).rows, groups)

    def _cv(self, call: Call) -> Ending | None:
        model, X, y = map(call.positional, range(3))
        if not rows_in(X) or rows_in(y) != rows_in(X):
            return None
        run = folding.Run.start(call, model, X, y, self._place(call), self.lineage)

        def end(result: Any) -> None:
            if call.name == "cross_val_predict":
                if prediction := run.predicted(result):
                    self.models.keep(prediction)
                return
            for record in run.scored(
                result, rooted=bool(metric_calls.ROOT.search(self.cell.source))
            ):
                self.records.add(record)
                if self.cell.keep_subject:
                    self.subject = Subject(model, X, y, metric=record.metric)

        return end

    def _predict(self, call: Call) -> Ending | None:
        X = call.positional(0)
        if rows_in(X) < (1 if self._splitting else 2):
            return None
        predicted = self._before_prediction(call, call.owner, X)
        return partial(predicted, call.name)

    def _before_prediction(
        self, call: Call, model: Any, X: Any
    ) -> Callable[[str, Any], Prediction | None]:
        rows, place, watch = self.lineage.read(X).rows, self._place(call), Stopwatch()

        def predicted(method: str, result: Any) -> Prediction | None:
            prediction = self.models.predicted(model, method, rows, result, place, watch.seconds)
            if prediction is None:
                return None
            prediction = replace(prediction, label=surroundings.label_of(model, call.callers))
            self.models.keep(prediction)
            if self.cell.keep_subject:
                data = self.models.training_data(model)
                if subject := self._trained.get(id(model)) or (data and Subject(model, *data)):
                    self._tested[prediction.serial] = replace(subject, X_test=X)
            return prediction

        return predicted

    def _score(self, call: Call) -> Ending | None:
        first = int(call.role == "display")
        model = call.positional(0) if first else call.owner
        X, y = call.positional(first), call.positional(first + 1)
        truth = snapshot(y)
        if truth is None or rows_in(X) != len(truth):
            return None
        predicted, labels = self._before_prediction(call, model, X), self.lineage.labels(y)

        def end(value: Any) -> None:
            made = [(c.name, result) for c, result in call.inner if c.role == "predict"]
            method, result = made[-1] if made else ("predict", self.models.predict_again(model, X))
            prediction = predicted(method, result)
            if prediction is None:
                return
            inner = next((c for c, _ in reversed(call.inner) if c.role == "metric"), None)
            outputs = prediction.outputs if inner is None else snapshot(_arrays(inner)[1])
            if outputs is None:
                return
            link = trace(outputs, None, [prediction], truth=truth)
            asked = Asked(truth, outputs, _weights(inner or call), _classes(link, outputs))
            if inner is not None and first:
                scores = list(metric_calls.scores_of(inner, asked, None))
            else:
                readings = metric_calls.readings(inner) if inner else [default_metric(model)]
                scored = asked.confirm([*readings, *metric_calls.usual_metrics(asked)], value)
                scores = [scored] if scored else []
            self._record(self._look(call, y, labels, link, outputs), scores, y)

        return end

    _display = _score

    def _evaluate(self, call: Call) -> Ending | None:
        """Read Keras's accuracy, which comes as a share of the rows and without predictions."""
        X, y = call.positional(0), call.positional(1)
        truth, partial_run = snapshot(y), call.arguments.get("steps") or _weights(call) is not None
        if truth is None or rows_in(X) != len(truth) or partial_run:
            return None
        if truth.ndim == 2 and not (truth.sum(axis=1) == 1).all():
            return None
        predicted, n = self._before_prediction(call, call.owner, X), len(truth)

        def end(_: Any) -> None:
            results = call.owner.get_metrics_result()
            names = [name for name in results if name.endswith(("acc", "accuracy"))]
            right = [float(results[name]) * n for name in names if "top" not in name]
            if not right or abs(right[0] - round(right[0])) > 0.01 + 1e-6 * n:
                return
            hits = np.arange(n) < round(right[0])
            prediction = predicted("evaluate", hits)
            link = None if prediction is None else Link(prediction, None)
            scored = Asked(np.ones(n, bool), hits).score(METRICS["accuracy"])
            look = self._look(call, y, self.lineage.labels(y), link, hits)
            self._record(look, [scored] if scored else [], y, rows_known=False)

        return end

    def _metric(self, call: Call) -> Ending | None:
        given = _arrays(call)
        first, second = map(snapshot, given)
        if first is None or second is None or len(first) != len(second):
            return None
        return partial(self._after_metric, call, given, first, second)

    def _after_metric(
        self, call: Call, given: tuple[Any, Any], first: Array, second: Array, result: Any
    ) -> None:
        predictions, cell = list(self.models.predictions), self.cell
        cuts = partial(
            surroundings.thresholds, (*cell.earlier, cell.source), call.callers, cell.namespace
        )
        labels = self.lineage.labels(given[0])
        link = trace(second, given[1], predictions, truth=first, thresholds=cuts)
        first_predicted = made_by(given[0], predictions) is not None
        if first_predicted and made_by(given[1], predictions):
            return  # How far two models agree is no score.
        swapped = None
        if first_predicted or (link is None and labels.part is None):
            swapped = trace(first, given[0], predictions, truth=second, thresholds=cuts)
        if swapped is not None:
            link, labels = swapped, self.lineage.labels(given[1])
        outputs, y = (second, given[0]) if swapped is None else (first, given[1])
        asked = Asked(first, second, _weights(call), _classes(link, second))
        scores = [
            shown
            for scored in metric_calls.scores_of(call, asked, result)
            for shown in metric_calls.with_roots(scored, call, cell.source, asked)
        ]
        look = self._look(call, y, labels, link, outputs)
        if swapped is None:
            self._record(look, scores, y)
            return
        for scored in scores:
            right = Asked(second, first, asked.weights).score(scored.metric)
            if right is not None and np.isclose(right.value, scored.value, rtol=1e-5):
                self._record(look, [replace(right, value=scored.value)], y)
            elif right is not None:
                self._record(look, [scored], y, unswapped=right.value, train=None, train_note=None)

    def _look(self, call: Call, y: Any, labels: Rows, link: Link | None, outputs: Array) -> Look:
        named = surroundings.is_named_validation(y, call.callers)
        return Look(self._place(call), labels, link, outputs, for_validation=named)

    def _record(self, look: Look, scores: Iterable[Scored], y: Any, **changes: Any) -> None:
        link, labels = look.link, look.labels
        known = link is not None or labels.part is not None or self._splitting is not None
        if not known and len(labels) < _FEWEST_UNTRACED_ROWS:
            return
        look = replace(look, training_labels=labels.in_order in self.models.training_labels)
        for scored in scores:
            record = score_record(look, scored, self.lineage)
            self._scored.add(link.prediction.serial if link else labels.in_order)
            if not isinstance(record, Score):
                self.records.add(record)
                continue
            self.records.add(replace(record, **changes))
            subject = self._tested.get(link.prediction.serial) if link else None
            if subject is not None and not record.on_training_rows:
                # A transformed prediction is scored against labels that the model does not give.
                direct = link is not None and link.carry is unchanged
                self.subject = replace(subject, y_test=y, metric=scored.metric if direct else None)


def _arrays(call: Call) -> tuple[Any, Any]:
    """Return a metric's truth and prediction, whose names vary but always start with y."""
    given = (v for name, v in call.arguments.items() if name.startswith("y") and rows_in(v))
    return next(given, None), next(given, None)


def _weights(call: Call) -> Array | None:
    return snapshot(call.arguments.get("sample_weight"))


def _classes(link: Link | None, outputs: Array) -> Array | None:
    return link.prediction.classes if link is not None and outputs.ndim == 2 else None
