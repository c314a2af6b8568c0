"""Where a model's risk comes from, and what to do next."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from erm_magic.core.api.containers import rows_in
from erm_magic.core.diagnosis.columns import used_columns
from erm_magic.core.diagnosis.curves import (
    fold_findings,
    make_curve,
    nothing_fitted,
    run_findings,
    usable,
)
from erm_magic.core.diagnosis.data import Data, read_data
from erm_magic.core.diagnosis.decomposition import StudyLosses, decompose, measured_advice
from erm_magic.core.diagnosis.fixes import Tried, try_fixes
from erm_magic.core.diagnosis.labels import variable_of
from erm_magic.core.diagnosis.readers import (
    asked_metric,
    directed,
    loss_metric,
    loss_name,
    units_of,
)
from erm_magic.core.diagnosis.splits import as_splits, fold_count, generators, remixed
from erm_magic.core.diagnosis.stand_ins import StandIn, stand_in
from erm_magic.core.diagnosis.study import FEWEST_SIZES, Study
from erm_magic.core.errors import InputError
from erm_magic.core.findings import before_refits
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.inputs import take_rows
from erm_magic.core.metrics import Metric, as_numbers
from erm_magic.core.naming import describe
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import fingerprint, sample_of
from erm_magic.core.records.scores import CrossValidation, Folds, Usage
from erm_magic.core.refit import (
    Positions,
    Progress,
    Runner,
    SeededSplit,
    heeding_signals,
    settings_for,
)
from erm_magic.core.refit.progress import provisional_card
from erm_magic.core.results.diagnosis import Curve
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report

_FEWEST_ROWS = 20
_MAX_ROWS = 40_000
_MOST_CLASSES = 200
_MOST_SPLITS = 50
# Up to this many rows the folds are drawn twice, since one draw is noisy and a second is cheap.
_REPEATED_ROWS = 2000
_UNSTABLE = 0.25
# From so many rows the first split takes seconds, and a sample gives a provisional card sooner.
_SLOW_ROWS, _GLIMPSE_ROWS = 5000, 1200
_PATIENCE = 1.0  # Seconds.
_PROVISIONAL = Finding(
    "provisional", "note", "Still refitting and trying fixes. This card will be replaced."
)
_SHUFFLED_TIME = Finding(
    "non-iid-time",
    "warning",
    "The rows carry times, and shuffled folds train on the future. That flatters flexible learners "
    "most, so the floor may be too low. Pass cv=TimeSeriesSplit().",
)


@heeding_signals(Exception)
def diagnose(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    metric: Any = None,
    cv: Any = None,
    groups: Any = None,
    fixes: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    max_rows: int | None = _MAX_ROWS,
    progress: Progress = True,
) -> Report:
    """Try changes to a model and return the code of those that work, with the reason why.

    Other settings and other learners race the model on the same folds. One is a fix if its gain
    is clear after allowing for all that were tried.

    The risk is split into a floor, and approximation, estimation and optimization error. All are
    estimates, from clones refitted at six sizes and from reference learners on the same folds.
    Structure that no reference learner finds counts as floor.

    Parameters
    ----------
    model, X, y
        A scikit-learn-compatible regressor, classifier or pipeline, fitted or not, and its data.
        Or a native booster, whose ``X`` may be a DMatrix, a Dataset or a Pool with the labels.
    metric : str or callable, optional
        By default what the model's ``score`` gives. Accuracy is decomposed as the error rate, R²
        and RMSE as the MSE, and any other score as one minus it. Where the model gives
        probabilities, ``"brier"`` is less noisy than the error rate. The card converts back.
    fixes : bool
        With False, no change is tried, which takes a fraction of the time.
    cv, groups, random_state, n_jobs, time_budget, max_rows, progress
        As in `learning_curve`.

    Returns
    -------
    Report
        With a ``decomposition`` and the learning ``curve``; only the curve if the run was stopped
        before one split had been measured, or if ``cv`` divides groups or copies of a row.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.linear_model import Ridge
    >>> found = diagnose(Ridge(), *make_friedman1(300, noise=1, random_state=0)).decomposition
    >>> found.advice, found.fixes[0].low > 0
    ('model', True)
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    X, y = rows_in(X, y)
    subject = stand_in(model)
    study = _study(subject, X, y, [{}], metric, cv, groups, random_state, max_rows)
    # With little time, a fix is worth more than the later splits of the decomposition.
    race_after = study.stages()[0 if time_budget else -1] if fixes and not study.leaks else None
    tried, is_slow = Tried(), study.data.size > _SLOW_ROWS
    with runner, provisional_card(wanted=progress is True and not study.leaks) as show:
        if show and is_slow:
            glimpse, quick = study.glimpse(_GLIMPSE_ROWS), Runner(n_jobs=1, time_budget=_PATIENCE)
            glimpse.measure(0, 1, quick)
            show(_worded(_report(glimpse, 0, quick), subject, study, metric, None))
        if is_slow and fixes:
            runner.warm_up()
        for end in _measure(study, runner):
            if end == race_after and not runner.stopped:
                if show and runner.seconds > _PATIENCE:
                    show(_worded(_report(study, 0, runner), subject, study, metric, None))
                tried = try_fixes(subject, study, runner)
    report = _worded(_report(study, 0, runner), subject, study, metric, tried)
    if report.curve is None:
        raise nothing_fitted(model, usable(study.own[..., 0], study.sizes)[2])
    if fold_count(cv) is not None and groups is None and fingerprint(X).times is not None:
        return replace(report, findings=(*report.findings, _SHUFFLED_TIME))
    return report


def _worded(
    report: Report, subject: StandIn, study: Study, metric: Any, tried: Tried | None
) -> Report:
    """Add the fixes, and the user's names and units. Without ``tried``, it is provisional."""
    curve, found = report.curve and replace(report.curve, model=subject.name), report.decomposition
    if found is not None:
        units = units_of(asked_metric(subject.model, metric), study.metric, study.data.y)
        found = replace(found, model=subject.name, units=units, variable=variable_of(subject.given))
        found = replace(found, **(tried or Tried())._asdict())
    if tried is None:
        if found is None:
            return Report()
        return Report(decomposition=replace(found, finished=False), findings=(_PROVISIONAL,))
    findings = report.findings + subject.findings
    return replace(report, decomposition=found, curve=curve, findings=findings)


def diagnose_stages(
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
    max_rows: int | None = _MAX_ROWS,
    runner: Runner | None = None,
) -> Iterator[tuple[Report, ...]]:
    """Yield a diagnosis for each of a parameter's values: from one split first, then from more.

    The values share their splits and one reference panel. One that cannot be fitted gets a report
    with findings alone.
    """
    runner = runner or Runner()
    settings = [{}] if param is None else settings_for(model, param, values)
    subject = stand_in(model, may_stop=False)
    study = _study(subject, X, y, settings, metric, cv, groups, random_state, max_rows)
    with runner:
        for _ in _measure(study, runner):
            yield tuple(_report(study, j, runner) for j in range(len(settings)))


def _measure(study: Study, runner: Runner) -> Iterator[int]:
    for start, end in pairwise([0, *study.stages()]):
        study.measure(start, end, runner)
        yield end
        if runner.stopped:
            return


def _study(
    subject: StandIn,
    X: Any,
    y: Any,
    settings: Any,
    metric: Any,
    cv: Any,
    groups: Any,
    random_state: Any,
    max_rows: int | None,
) -> Study:
    model = subject.model
    rng, whole = generators(random_state)[1], read_data(model, X, y, groups).with_copies()
    data, loss = whole.at_most(max_rows, rng), loss_metric(model, metric)
    if data.y is None or (data.y.ndim > 1 and loss.needs != "numbers"):
        raise InputError("y must hold one label, or numbers, for each row. Pass one label column.")
    if data.size < _FEWEST_ROWS:
        raise InputError(f"A diagnosis needs {_FEWEST_ROWS} rows or more; got {data.size}.")
    if data.classes is None:
        as_numbers(data.y, "y")
    elif not 2 <= len(data.classes) <= _MOST_CLASSES:
        raise InputError(
            f"y must hold from 2 to {_MOST_CLASSES} classes for a diagnosis; got "
            f"{len(data.classes):,}. learning_curve takes any number."
        )
    splits = _splits(data, whole, cv, groups, rng)
    if (first := len(splits)) > _MOST_SPLITS:
        raise InputError(f"cv must make at most {_MOST_SPLITS} splits; got {first:,}. Try cv=5.")
    if fold_count(cv) is not None and data.size <= _REPEATED_ROWS:
        splits += data.folds(cv, rng)
    findings = fold_findings(data, splits, ours=fold_count(cv) is not None)
    seen = replace(whole, X=used_columns(model, whole))
    findings += _leaks(seen, y, data.kept, loss, splits[0])
    X, loss = seen.X if data.kept is None else take_rows(seen.X, data.kept), directed(loss, data.y)
    return Study(model, data, loss, settings, splits, min(first, 10), findings, X)


def _leaks(
    data: Data, y: Any, kept: Positions | None, loss: Metric, split: SeededSplit
) -> tuple[Finding, ...]:
    """Return what the values show on one split. Refits would take a leak for a low floor."""
    sample = sample_of(data.X, y if hasattr(y, "iloc") else data.y)
    sample = sample.declare(groups=None if data.groups is None else hash_rows(data.groups))
    train, test = (
        np.sort(rows if kept is None else kept[rows]) for rows in (split.train, split.test)
    )
    folds = Folds(data.size, (len(test),), 1, sample, first=(train, test), y=data.y)
    record = CrossValidation(Learner(""), folds, loss, np.array([math.nan]))
    return before_refits(Inspection(record, Usage()))


def _splits(
    data: Data, whole: Data, cv: Any, groups: Any, rng: np.random.Generator
) -> list[SeededSplit]:
    if fold_count(cv) is not None:
        return data.folds(cv, rng)
    pairs = data.pairs(cv, whole, groups)
    # Every split is cut to the smallest, so the first few of a time series would cost most rows.
    most = max(len(train) for train, _ in pairs)
    pairs = [(train, test) for train, test in pairs if 2 * len(train) > most]
    return as_splits(remixed(pairs, data.strata, data.units, rng), rng)


def _report(study: Study, j: int, runner: Runner) -> Report:
    outcomes = study.own[..., j]
    splits, sizes, skipped = usable(outcomes, study.sizes)
    findings = study.findings + run_findings(study.data, runner, outcomes, skipped, "{} rows")
    if not sizes:
        return Report(findings=findings)
    curve = replace(_curve(study, j, splits, sizes), skipped=skipped)
    if min(curve.test.mean) < 0:
        raise InputError(
            f"{curve.metric} is negative here, so it has no floor at zero. "
            "Choose a loss, or a score that is at most 1."
        )
    if study.leaks:
        return Report(curve=curve, findings=findings)
    if (evidence := study.evidence(j)) is None:
        text = (
            f"No decomposition: it needs {FEWEST_SIZES} sizes and the reference learners on one "
            f"split. {'Allow more time.' if runner.stopped else study.trouble(j)}"
        )
        return Report(curve=curve, findings=(*findings, Finding("no-diagnosis", "warning", text)))
    longer = ", ".join(f"{k.rpartition('__')[2]}={v}" for k, v in study.lift(j).items())
    found = decompose(evidence, model=curve.model, metric=curve.metric, longer=longer or None)
    if runner.stopped:
        found = replace(found, finished=False, advice=measured_advice(found, evidence))
    # The optimization term says more than this note does.
    findings = tuple(f for f in findings if not (longer and f.code == "not-converged"))
    return Report(decomposition=found, curve=curve, findings=findings + _unstable(evidence))


def _curve(study: Study, j: int, splits: list[int], sizes: list[int]) -> Curve:
    means = [[[rows.mean() for rows in study.own[i, k, j][:2]] for i in splits] for k in sizes]
    return make_curve(
        np.array(means),
        [study.sizes[k] for k in sizes],
        [study.splits[i] for i in splits],
        replace(
            study.metric, name=loss_name(study.metric), higher_is_better=False, limits=(0, math.inf)
        ),
        model=describe(study.models[j]),
        n=study.data.n,
        param=None,
    )


def _unstable(evidence: StudyLosses) -> tuple[Finding, ...]:
    losses = np.concatenate([rows[:, -1] for rows in evidence.own.rows])
    mean, error = (values[-1] for values in evidence.own.summary())
    if evidence.ceiling < math.inf or mean <= evidence.negligible or error < _UNSTABLE * mean:
        return ()
    text = (
        f"A few rows or splits dominate the loss: its mean is {mean:.3g} and its median "
        f"{np.median(losses):.3g}. Every term is unstable. Regularize, or try metric='mae'."
    )
    return (Finding("heavy-tail", "warning", text),)
