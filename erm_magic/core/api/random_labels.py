"""Train on shuffled labels, to see how much of a training score is memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.api.holdout import bound
from erm_magic.core.diagnosis.curves import nothing_fitted, run_findings
from erm_magic.core.diagnosis.data import read_data
from erm_magic.core.diagnosis.splits import as_splits, generators
from erm_magic.core.errors import InputError
from erm_magic.core.refit import Progress, Reader, RefitJob, Runner, heeding_signals, refit
from erm_magic.core.results.diagnosis import Skipped
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import metric_name


@heeding_signals(Exception)
def random_labels(
    model: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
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
    rng, data = generators(random_state)[1], read_data(model, X_train, y_train, part="_train")
    if data.y is None:
        raise InputError("y_train is missing. Pass the training labels.")
    labels = {"real labels": data.y, "shuffled labels": rng.permutation(data.y)}
    splits = as_splits([(np.arange(data.n), np.arange(1))], rng)
    with runner:
        jobs = [RefitJob(model, X_train, y, Reader(None, _itself)) for y in labels.values()]
        outcomes = np.concatenate([refit(job, splits, runner).ravel() for job in jobs])
    if (real := outcomes[0]) is None or real.error:
        raise nothing_fitted(model, [Skipped(None, real.error)] if real else [])
    reports = {
        label: bound(fit.test, X_test, y_test, train=(X_train, y), metric=metric, delta=delta)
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


def _reading(real: Evaluation, shuffled: Evaluation) -> Finding:
    text = (
        f"{real.model} reaches a training {metric_name(real.metric)} of "
        f"{shuffled.train_value:.3g} on labels that hold nothing to learn, and "
        f"{real.train_value:.3g} on the real ones. The closer these are, the less its training "
        "score says: trust the held-out score."
    )
    return Finding("random-labels", "note", text)


def _itself(fitted: Any, *_: Any) -> Any:
    return fitted
