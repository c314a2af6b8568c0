"""Train on shuffled labels, to see how much of a training score is memory."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.api.holdout import bound
from erm_magic.core.diagnosis.curves import nothing_fitted, run_findings
from erm_magic.core.diagnosis.data import Data, read_data
from erm_magic.core.diagnosis.splits import as_splits, generators
from erm_magic.core.diagnosis.straddling import shared_groups
from erm_magic.core.errors import InputError
from erm_magic.core.refit import Progress, Reader, RefitJob, Runner, refit
from erm_magic.core.results.diagnosis import Skipped
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import figure, metric_name
from erm_magic.core.signals import heeding_signals


@heeding_signals(Exception)
def random_labels(
    model: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    groups_train: Any = None,
    groups_test: Any = None,
    metric: Any = None,
    delta: float = 0.05,
    random_state: Any = 0,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    progress: Progress = True,
) -> Report:
    """Refit a clone on the real training labels and another on shuffled ones, and score both.

    Shuffled labels hold nothing to learn. A model that still scores well on its training rows can
    memorize, so its training score says nothing about new rows. Both are tested on real labels.

    Parameters
    ----------
    groups_train, groups_test : array-like, optional
        Each row's group. The intervals then count groups, and a group on both sides is a finding.
        Where every group has one label, the labels are shuffled among whole groups.
    metric, delta
        As in `bound`.
    random_state, n_jobs, time_budget, progress
        As in `learning_curve`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> report = random_labels(DecisionTreeClassifier(), X[::2], y[::2], X[1::2], y[1::2])
    >>> [(e.label, e.train_value, e.value > 0.8) for e in report.evaluations]
    [('real labels', 1.0, True), ('shuffled labels', 1.0, False)]
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    rng = generators(random_state)[1]
    data = read_data(model, X_train, y_train, groups_train, part="_train")
    if data.y is None:
        raise InputError("y_train is missing. Pass the training labels.")
    shared = shared_groups(groups_train, groups_test)
    labels = {"real labels": data.y, "shuffled labels": _shuffled(data.y, data.with_copies(), rng)}
    splits = as_splits([(np.arange(data.n), np.arange(1))], rng)
    with runner:
        jobs = [RefitJob(model, X_train, y, Reader(None, _itself)) for y in labels.values()]
        outcomes = np.concatenate([refit(job, splits, runner).ravel() for job in jobs])
    if (real := outcomes[0]) is None or real.error:
        raise nothing_fitted(model, [Skipped(None, real.error)] if real else [])
    options = {"metric": metric, "delta": delta, "groups": groups_test, "findings": shared}
    reports = {
        label: bound(fit.test, X_test, y_test, train=(X_train, y), **options)
        for (label, y), fit in zip(labels.items(), outcomes, strict=True)
        if fit and not fit.error
    }
    evaluations = [replace(report.evaluations[0], label=label) for label, report in reports.items()]
    # That shuffled labels overfit and lose to a baseline is the point, not a finding.
    findings = reports["real labels"].findings
    if any(finding.severity == "invalid" for finding in findings):
        evaluations = [replace(e, interval=None, bound=None) for e in evaluations]
    if len(evaluations) == 2:
        findings = (_reading(*evaluations), *(f for f in findings if f.code != "overfit"))
    return Report(tuple(evaluations), findings=findings + run_findings(data, runner, outcomes))


def _shuffled(y: NDArray[Any], data: Data, rng: np.random.Generator) -> NDArray[Any]:
    """Return the labels in a random order.

    Copies, and groups that have one label, keep sharing one. Shuffled row by row, they would
    contradict each other, and hide that a model can memorize them.
    """
    for units in (data.units, data.copies):
        if units is not None:
            _, first, codes = np.unique(units, return_index=True, return_inverse=True)
            if np.array_equal(y[first][codes], y):
                return np.asarray(y[rng.permutation(first)][codes])
    return rng.permutation(y)


def _reading(real: Evaluation, shuffled: Evaluation) -> Finding:
    assert real.train_value is not None
    assert shuffled.train_value is not None
    text = (
        f"{real.model} reaches a training {metric_name(real.metric)} of "
        f"{figure(shuffled.train_value)} on labels that hold nothing to learn, and "
        f"{figure(real.train_value)} on the real ones. The closer these are, the less its "
        "training score says: trust the held-out score."
    )
    return Finding("random-labels", "note", text)


def _itself(fitted: Any, *_: Any) -> Any:
    return fitted
