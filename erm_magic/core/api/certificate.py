"""Certificates: bounds on a classifier's error rate from its training rows alone."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.core.api.uniform import (
    ASSUMED,
    HYPERGEOMETRIC,
    Upper,
    growth_bounds,
    tabulate,
)
from erm_magic.core.bounds import forests, growth, tails
from erm_magic.core.bounds.estimators import HOLD_OUT, take_apart
from erm_magic.core.bounds.limits import check_count, check_delta, share
from erm_magic.core.errors import InputError
from erm_magic.core.findings import is_invalid, signatures
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import Metric, predict_for, resolve_metric, score_rows
from erm_magic.core.metrics.arrays import Array, as_targets, encode
from erm_magic.core.naming import describe
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Sample, sample_of
from erm_magic.core.records.scores import CrossValidation, Folds, Usage
from erm_magic.core.results.bounds import Theory
from erm_magic.core.results.evaluation import Bound, Evaluation, Finding, Guarantee
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

# The bounds with the chosen one first, a sentence on the method, and what it assumes.
Certificate = tuple[dict[str, Upper], str, tuple[str, ...]]
_COLUMNS = "the columns were chosen and encoded without looking at these rows"
_DATED = "The rows are dated, so they may not be independent, and the theorem may not apply."
_MOST_TREE_ROWS = 10**8
_MOST_TREES = 5000
_TELLING_COPIES = 0.1


@heeding_signals(Exception)
def certify(
    model: Any,
    X_train: Any,
    y_train: Any,
    *,
    delta: float = 0.05,
    n_models: int = 1,
    labels: Any = None,
) -> Report:
    """Prove a bound on a classifier's true error rate, with no test rows.

    Linear classifiers and decision trees get a bound from their growth function, and random
    forests one from their out-of-bag rows. Anything else is refused, with the reason. Held-out
    rows nearly always give a tighter bound, and the report says when they would.

    Parameters
    ----------
    model : fitted classifier or Pipeline
        Only fixed maps, and then per-column scalers, may come before the classifier.
    X_train, y_train : array-like
        Independent rows. For a forest, exactly its training rows, in the same order.
    delta : float
        The chance that the bound is wrong.
    n_models : int
        How many models were certified or tuned on these rows. Tuning one linear model or tree
        is free; tuning a forest is not.
    labels : array-like, optional
        Every class that can occur, if the rows lack some.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    >>> round(certify(stump, X, y).evaluations[0].bound.value, 2)
    0.17
    """
    delta, n_models = check_delta(delta), check_count(n_models, "n_models")
    shape, steps, final = take_apart(model)
    metric = resolve_metric("error_rate", labels=labels)
    predictions = predict_for(model, X_train, metric)
    if predictions.ndim > 1:
        raise InputError(f"No certificate covers a model with several outputs. {HOLD_OUT}")
    scored = score_rows(metric, y_train, predictions, classes=final.classes_)
    assert scored.coded is not None
    classes, n, features = max(len(scored.coded.classes), 2), scored.n, X_train
    for step in steps:
        features = step.transform(features)
    if shape == "forest":
        uppers, note, assumed = _forest(final, features, scored.y_true)
    else:
        uppers, note, assumed = (_linear if shape == "linear" else _tree)(final, features, classes)
        assumed = (*assumed, f"there are only {classes:,} classes (else pass labels)")
    method, log_delta = next(iter(uppers)), share(delta, n_models)
    value = uppers[method](scored.value, n, log_delta)
    rows = sample_of(X_train, y_train)
    dated, copies = rows.rows.in_time, _check_copies(rows)
    guarantee: Guarantee = "approximate" if dated or copies else "proved"
    evaluation = Evaluation(
        describe(model),
        "class",
        metric.name,
        scored.value,
        n,
        higher_is_better=False,
        bound=Bound(value, "upper", delta, method, guarantee, value >= 1 - 1 / classes),
        candidates=n_models,
        assumptions=(*ASSUMED, _COLUMNS, *assumed),
        notes=(note, _DATED) if dated else (note,),
    )
    theory = tabulate(uppers, method, scored.value, n, log_delta)
    theory = _with_holdout(theory, value, n // 5, log_delta)
    report = Report(evaluations=(evaluation,), theory=theory, findings=(copies,) if copies else ())
    return doubted(report, _leaks(rows, metric))


def doubted(report: Report, findings: Sequence[Finding]) -> Report:
    """Return a certificate with more findings: unproved if one spoils it, and gone if invalid."""
    (result,), findings = report.evaluations, (*findings, *report.findings)
    if is_invalid(findings):
        return Report(evaluations=(replace(result, bound=None, notes=()),), findings=findings)
    if result.bound and any(finding.spoils for finding in findings):
        result = replace(result, bound=replace(result.bound, guarantee="approximate"))
    return replace(report, evaluations=(result,), findings=findings)


def _leaks(rows: Sample, metric: Metric) -> list[Finding]:
    """Return the signs that columns were made from the labels. Any fifth of the rows shows them."""
    held = np.arange(len(rows)) % 5 == 0
    first = np.flatnonzero(~held), np.flatnonzero(held)
    folds = Folds(len(rows), (len(first[1]),), 1 / 4, rows, first=first)
    record = CrossValidation(Learner(""), folds, metric, np.array([np.nan]))
    return signatures.made_from_labels(Inspection(record, Usage()))


def _check_copies(rows: Sample) -> Finding | None:
    """Report many more copies of rows than columns with few values would give by chance."""
    n, copies = len(rows), len(rows) - len(np.unique(rows.pairs))
    if copies < _TELLING_COPIES * n or n * n * rows.rows.collision >= _TELLING_COPIES * copies:
        return None
    message = (
        f"{copies:,} of the {n:,} training rows are copies of others. If they were oversampled or "
        "recorded twice, the bound can be far too low. Fit and certify on one of each."
    )
    return Finding("overlap", "warning", message, copies)


def _with_holdout(theory: Theory, bound: float, rows: int, log_delta: float) -> Theory:
    """Add the most errors on held-out rows that would give a tighter bound."""
    looser = bisect.bisect_left(
        range(rows), bound, key=lambda k: tails.clopper_pearson(k, rows, log_delta)
    )
    return replace(theory, holdout_rows=rows, holdout_errors=looser - 1) if looser else theory


def _linear(model: Any, features: Any, classes: int) -> Certificate:
    width = model.n_features_in_
    note = f"{HYPERGEOMETRIC} It covers every linear classifier on {width:,} columns."
    return growth_bounds(growth.linear_growth(width, classes)), note, ()


def _tree(model: Any, features: Any, classes: int) -> Certificate:
    width, splits = model.n_features_in_, int(model.get_n_leaves()) - 1
    entries = features.tocsr().data if sparse.issparse(features) else np.asarray(features, float)
    missing = bool(np.isnan(entries).any())
    note = (
        f"{HYPERGEOMETRIC} It covers every tree with {splits:,} splits on {width:,} columns, "
        "and pays for the choice of that size."
    )
    assumed = () if missing else ("future rows have no missing values either",)
    return growth_bounds(growth.tree_growth(splits, width, classes, missing=missing)), note, assumed


def _forest(model: Any, features: Any, y: Array) -> Certificate:
    trees, n = len(model.estimators_), len(y)
    if not model.bootstrap:
        raise InputError(f"A forest with bootstrap=False has no out-of-bag rows. {HOLD_OUT}")
    if model.class_weight is not None:
        raise InputError(f"A forest's class_weight makes its bags depend on the labels. {HOLD_OUT}")
    if trees > _MOST_TREES or trees * n > _MOST_TREE_ROWS:
        raise InputError(
            f"A certificate takes at most {_MOST_TREES:,} trees and {_MOST_TREE_ROWS:,} trees "
            f"times rows; got {trees:,} trees on {n:,} rows. {HOLD_OUT}"
        )
    bags = forests.out_of_bag(*_tree_losses(model, features, y))
    if not bags.pair_rows:
        raise InputError(f"With {n:,} rows, some trees share no out-of-bag row. {HOLD_OUT}")

    def at(size: int) -> forests.OutOfBag:
        rows = (max(1.0, count * size / n) for count in (bags.tree_rows, bags.pair_rows))
        return forests.OutOfBag(bags.gibbs, bags.tandem, *rows)

    uppers: dict[str, Upper] = {
        "out-of-bag": lambda _, m, ld: forests.combined(at(m), ld),
        "pac-bayes-first-order": lambda _, m, ld: forests.first_order(at(m), ld),
        "pac-bayes-tandem": lambda _, m, ld: forests.tandem(at(m), ld),
    }
    note = (
        f"The better of a first-order and a tandem bound, each at δ/2. Out of bag, a tree's mean "
        f"loss is {bags.gibbs:.3g} (on {bags.tree_rows:,} rows or more) and a pair's joint loss "
        f"is {bags.tandem:.3g} (on {bags.pair_rows:,} or more)."
    )
    return uppers, note, ("the forest's settings and seed were not tuned on these rows",)


def _tree_losses(model: Any, features: Any, y: Array) -> tuple[Array, Array]:
    """Return each tree's out-of-bag losses and rows, after checking that these rows grew it."""
    classes, codes = encode({"y_train": y, "The model": as_targets(model.classes_, "classes_")})
    truth, n = codes["y_train"], len(y)
    wrong_rows = InputError(
        "The forest was not grown on these rows in this order, each with the same weight. "
        "Pass its training rows, or for a weighted forest score held-out rows."
    )
    if len(classes) != len(model.classes_):
        raise wrong_rows
    leaves = model.apply(features).T
    losses, outside = np.zeros(leaves.shape), np.zeros(leaves.shape, np.float32)
    for t, (tree, bag) in enumerate(zip(model.estimators_, model.estimators_samples_, strict=True)):
        # Sample weights tilt the draw in some releases and the leaves in others: replay both.
        if not np.array_equal(
            bag, np.random.RandomState(tree.random_state).randint(0, n, len(bag))
        ):
            raise wrong_rows
        shares, leaf = tree.tree_.value[:, 0], leaves[t]
        seen = np.bincount(leaf[bag] * len(classes) + truth[bag], minlength=shares.size)
        grown = shares * tree.tree_.weighted_n_node_samples[:, None]
        if np.abs(seen.reshape(shares.shape) - grown)[tree.tree_.children_left < 0].max() > 1e-3:
            raise wrong_rows
        outside[t] = np.bincount(bag, minlength=n) == 0
        losses[t] = outside[t] * (1 - shares[leaf, truth])
    return losses, outside
