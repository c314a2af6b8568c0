"""Read a cross-validation or a search: its folds, its metrics and its scores."""

import copy
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv

from erm_magic.capture.calls import Call, is_home_made
from erm_magic.capture.fitting import rows_in, snapshot
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.predictions import Array, Prediction
from erm_magic.capture.surroundings import label_of
from erm_magic.core.analysis.folds import unsigned
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.metrics import METRICS, Metric, default_metric, is_search, resolve_metric
from erm_magic.core.records.events import Folded, Place, Positions, Search, Validation
from erm_magic.core.records.fingerprints import Hashes, hash_rows, locate, set_digest
from erm_magic.core.records.learners import last_step, learner_of, parameters
from erm_magic.core.records.rows import Rows, Sample

Folds = list[tuple[Positions, Positions]]
_MOST_FOLDS = 25


@dataclass(frozen=True)
class Run:
    """A cross-validation that has started, with its first folds."""

    call: Call
    model: Any
    place: Place
    sample: Sample
    folds: Folds
    groups: Hashes | None

    @classmethod
    def start(cls, call: Call, model: Any, X: Any, y: Any, place: Place, lineage: Lineage) -> "Run":
        """Read the rows and the folds of a ``cross_val_*`` call, or of a search's fit."""
        sample = lineage.sample(X, y)
        given = (call.arguments.get("params") or {}).get("groups", call.arguments.get("groups"))
        if rows_in(given):
            lineage.add_groups(sample.rows, given)
        groups = hash_rows(given) if rows_in(given) else lineage.groups(sample.rows)
        cv = call.arguments.get("cv") if call.role == "cv" else model.cv
        return cls(call, model, place, sample, _folds(cv, model, X, y, given), groups)

    def rows(self, count: int) -> Folded:
        """Return the rows of ``count`` folds; unknown folds are taken to be equal ones."""
        sizes = [len(test) for _, test in self.folds] or [len(self.sample) // max(count, 1)]
        fold = self.folds[len(self.folds) // 2] if self.folds else None
        return Folded(self.sample, tuple(np.resize(sizes, count).tolist()), fold, self.groups)

    def scored(self, result: Any, *, rooted: bool) -> Iterator[Validation]:
        """Yield a record for each metric of ``cross_val_score`` or ``cross_validate``.

        Where the user's code takes roots, each fold's MSE is also given as its RMSE.
        """
        results = result if isinstance(result, dict) else {"test_score": result}
        learner = learner_of(self.model, parameters(self.model))
        for key, metric in _metrics(self.call.arguments.get("scoring"), self.model).items():
            test, train = (
                _unsigned(results.get(f"{on}_{key}"), metric) for on in ("test", "train")
            )
            if test and np.isfinite(test).any():
                label, rows = label_of(self.model, self.call.callers), self.rows(len(test))
                if rooted and metric.name == "mse":
                    roots = [tuple(np.sqrt(s).tolist()) for s in (test, train or ())]
                    rmse = METRICS["rmse"]
                    yield Validation(
                        self.place, learner, rows, rmse, roots[0], roots[1] or None, label
                    )
                yield Validation(self.place, learner, rows, metric, test, train, label)

    def predicted(self, result: Any) -> Prediction | None:
        """Return the result of ``cross_val_predict``, to be scored later."""
        outputs = snapshot(result)
        if outputs is None:
            return None
        all_folds = self.folds if len(self.folds) < _MOST_FOLDS else []
        return Prediction(
            self.place,
            learner_of(self.model, parameters(self.model)),
            self.call.arguments["method"],
            self.sample.rows,
            outputs,
            original=weakref.ref(result) if isinstance(result, np.ndarray) else None,
            label=label_of(self.model, self.call.callers),
            folded=self.rows(len(all_folds)),
            folds=[test for _, test in all_folds],
        )


def before_search(
    call: Call, place: Place, lineage: Lineage
) -> Callable[[], Iterator[Search]] | None:
    """If the call fits a search, return what yields its record once it has finished."""
    search = call.owner
    if not is_search(search):
        return None
    run = Run.start(call, search, call.positional(0), call.positional(1), place, lineage)

    def after() -> Iterator[Search]:
        best = getattr(search, "best_params_", None)
        if best is None or not hasattr(search, "cv_results_"):
            return
        winner = getattr(search, "best_estimator_", None)
        if winner is None:
            winner = clone(search.estimator).set_params(**clone(best, safe=False))
        learner, tried = learner_of(winner, parameters(winner)), len(search.cv_results_["params"])
        rows = run.rows(search.n_splits_)
        yield Search(place, copy.copy(search), rows, learner, frozenset(best), tried)

    return after


def fold_loops(predictions: Iterable[Prediction], n: int) -> list[list[Prediction]]:
    """Return the latest runs of one line's predictions by new fits that add up to ``n`` rows."""
    runs: dict[Hashable, list[Prediction]] = defaultdict(list)
    for prediction in predictions:
        if prediction.fit is not None and len(prediction.rows) < n:
            run = runs[prediction.place.site, prediction.place.splitting, prediction.learner.key]
            if _total(run) < n and all(prediction.fit is not other.fit for other in run):
                run.insert(0, prediction)
    return [run for run in runs.values() if _total(run) == n and _are_folds(*run[:2])]


def _are_folds(first: Prediction, second: Prediction) -> bool:
    trained = second.fit.sample.rows.origin if second.fit else first.rows.origin[:0]
    return bool(np.mean(locate(first.rows.origin, trained) >= 0) > 0.3)


def _total(predictions: Iterable[Prediction]) -> int:
    return sum(len(prediction.rows) for prediction in predictions)


def pooled(
    loop: Sequence[Prediction], array: Array, labels: Rows, place: Place
) -> Prediction | None:
    """Return an array as out-of-fold predictions, if it holds just what the loop's fits gave."""
    outputs = np.concatenate([prediction.outputs for prediction in loop])
    outputs = outputs[:, -1] if outputs.ndim > array.ndim else outputs
    values, given = hash_rows(outputs), hash_rows(array)
    if outputs.shape != array.shape or set_digest(values) != set_digest(given):
        return None
    sizes = [len(prediction.rows) for prediction in loop]
    positions = locate(values, given)
    if np.array_equal(values, given):
        positions = np.arange(len(given))
    known = len(np.unique(positions)) == len(positions)
    if not known:  # Ties hide the folds, and any others give the spread as well.
        positions = np.random.default_rng(0).permutation(len(given))
    fold = (positions[sizes[0] :], positions[: sizes[0]]) if known else None
    leaked = {
        step: np.ones(len(given), bool)
        for step in loop[0].rows.steps
        if all(step in p.rows.steps and p.rows.steps[step].all() for p in loop)
    }
    inputs = np.concatenate([prediction.rows.values for prediction in loop])[np.argsort(positions)]
    rows = Rows(inputs, inputs, steps=leaked)
    return Prediction(
        place,
        loop[0].learner,
        loop[0].method,
        rows,
        array,
        classes=loop[0].classes,
        label=loop[0].label,
        folded=Folded(Sample(rows, labels), tuple(sizes), fold),
        folds=np.split(positions, np.cumsum(sizes)[:-1]),
    )


def _folds(cv: Any, model: Any, X: Any, y: Any, groups: Any) -> Folds:
    """Return the first folds that ``cv`` is about to give, leaving it as it is.

    A generator cannot be read twice, and a home-made splitter may do anything: they give none.
    """
    if isinstance(cv, Iterator) or is_home_made(cv):
        return []
    # The call itself will tell the user what is wrong with its arguments, and warn as it likes.
    with kept_random_state(), warnings.catch_warnings(action="ignore"), suppress(Exception):
        splitter = check_cv(copy.deepcopy(cv), y, classifier=is_classifier(model))
        folds = islice(splitter.split(X, y, groups), _MOST_FOLDS)
        return [(np.asarray(train), np.asarray(test)) for train, test in folds]
    return []


def _metrics(scoring: Any, model: Any) -> dict[str, Metric]:
    """Return the metric behind each name in ``cross_validate``'s result."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    found = {}
    for key, scorer in (scoring if isinstance(scoring, dict) else {"score": scoring}).items():
        # What a home-made score method returns is anybody's guess.
        if scorer is None and is_home_made(getattr(type(last_step(model)), "score", None)):
            continue
        with suppress(InputError):
            found[key] = default_metric(model) if scorer is None else resolve_metric(scorer)
    return found


def _unsigned(scores: Any, metric: Metric) -> tuple[float, ...] | None:
    return None if scores is None else tuple(unsigned(scores, metric).tolist())
