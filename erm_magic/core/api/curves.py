"""Learning and validation curves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from erm_magic.core.api.containers import rows_in
from erm_magic.core.diagnosis.curves import (
    fold_findings,
    make_curve,
    nothing_fitted,
    run_findings,
    usable,
)
from erm_magic.core.diagnosis.data import Data, read_data
from erm_magic.core.diagnosis.labels import shown_values
from erm_magic.core.diagnosis.readers import directed, score_reader
from erm_magic.core.diagnosis.splits import as_splits, fold_count, generators
from erm_magic.core.diagnosis.stand_ins import StandIn, stand_in
from erm_magic.core.errors import InputError, got
from erm_magic.core.refit import (
    Progress,
    RefitJob,
    Runner,
    SeededSplit,
    refit,
    settings_for,
)
from erm_magic.core.refit.job import MOST_VALUES
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

_SIZES = tuple(np.linspace(0.1, 1, 5).tolist())
_MAX_ROWS = 250_000
_SOME_SIZES = "Try [0.1, 0.5, 1.0]."
# Folds differ by a row or a group. Training sets a quarter larger are worth a note: a time series.
_UNEVEN = 1.25


class _Splitting(NamedTuple):
    data: Data
    splits: Sequence[SeededSplit]
    findings: tuple[Finding, ...]


@heeding_signals(Exception)
def learning_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    train_sizes: Any = _SIZES,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    shuffle: bool = True,
    random_state: Any = 0,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    max_rows: int | None = _MAX_ROWS,
    progress: Progress = True,
) -> Report:
    """Return training and test scores against the number of training rows.

    For the same splits these are the numbers of scikit-learn's ``learning_curve``. A size that
    cannot be fitted is skipped and reported. Only clones of the model are fitted.

    Parameters
    ----------
    model, X, y
        A scikit-learn-compatible estimator, fitted or not, and its data.
    train_sizes : sequence
        Numbers of rows, or fractions of the first split's training rows. Numbers beyond those
        use only the splits that have enough.
    cv : int, splitter or list of splits, optional
        A number of folds (5 by default) is stratified for a classifier, and keeps ``groups`` whole
        and copies of a row together. A splitter that divides either gets a finding.
    scoring : str or callable, optional
        A metric or a scorer. By default, the model's own ``score``.
    shuffle : bool
        Shuffle the rows. With False, the splits and subsets are scikit-learn's.
    params : dict, optional
        Passed to ``fit``; a value with one entry per row follows the rows.
    n_jobs : int, optional
        Workers. By default all cores are used when that pays. Results do not depend on it.
    time_budget : float, optional
        Seconds after which no more refits start. As on an interrupt, finished work is kept.
    max_rows : int or None
        Larger data is subsampled, and the report says so.
    progress : bool or callable
        Show a bar during long work, or call ``progress(done, total)``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> learning_curve(Ridge(), *load_diabetes(return_X_y=True)).curve.x
    (35, 114, 194, 273, 353)
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    subject, (X, y) = stand_in(model, may_stop=shuffle and not params), rows_in(X, y)
    folds = _fold(subject.model, X, y, cv, groups, shuffle, random_state, max_rows, mix=shuffle)
    sizes = _sizes(train_sizes, folds)
    return _run(subject, _reaching(folds, sizes[-1]), scoring, params, runner, sizes, None)


@heeding_signals(Exception)
def validation_curve(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    param_name: str,
    param_range: Any,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    shuffle: bool = True,
    random_state: Any = 0,
    params: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    max_rows: int | None = _MAX_ROWS,
    progress: Progress = True,
) -> Report:
    """Return training and test scores against the values of one parameter.

    For the same splits these are the numbers of scikit-learn's ``validation_curve``. A value that
    cannot be fitted is skipped and reported. The other options are those of `learning_curve`.

    Parameters
    ----------
    param_name : str
        A name from ``model.get_params()``, such as ``"ridge__alpha"``.
    param_range : sequence
        Its values.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> curve = validation_curve(Ridge(), X, y, param_name="alpha", param_range=[0.01, 1, 9]).curve
    >>> curve.x[curve.best]
    0.01
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    subject, (X, y) = stand_in(model, may_stop=False), rows_in(X, y)
    folds = _fold(subject.model, X, y, cv, groups, shuffle, random_state, max_rows, mix=False)
    values = [s[param_name] for s in settings_for(subject.model, param_name, param_range)]
    return _run(subject, folds, scoring, params, runner, values, param_name)


def _fold(
    model: Any,
    X: Any,
    y: Any,
    cv: Any,
    groups: Any,
    shuffle: bool,
    random_state: Any,
    max_rows: int | None,
    *,
    mix: bool,
) -> _Splitting:
    legacy, rng = generators(random_state)
    whole = read_data(model, X, y, groups).with_copies()
    data = whole.at_most(max_rows, rng)
    if ours := fold_count(cv) is not None and (shuffle or groups is not None):
        splits = data.folds(cv, rng, mix=mix)
    else:
        pairs = data.pairs(cv, whole, groups)
        splits = as_splits([(legacy.permutation(a) if mix else a, b) for a, b in pairs], rng)
    return _Splitting(data, splits, fold_findings(data, splits, ours=ours))


def _sizes(train_sizes: Any, folds: _Splitting) -> list[int]:
    """Return numbers of rows. As in scikit-learn, fractions are of the first training set."""
    first, most = len(folds.splits[0].train), max(len(split.train) for split in folds.splits)
    listed = list(islice(train_sizes, MOST_VALUES + 1)) if np.iterable(train_sizes) else []
    if len(listed) > MOST_VALUES:
        raise InputError(f"train_sizes must hold at most {MOST_VALUES:,} sizes. {_SOME_SIZES}")
    asked = np.array(listed if all(isinstance(size, Real) for size in listed) else [])
    fractions = asked.dtype.kind == "f"
    numeric = asked.dtype.kind in "iuf" and asked.size
    if not numeric or not 0 < asked.min() <= asked.max() <= (1 if fractions else most):
        raise InputError(
            f"train_sizes must be fractions in (0, 1] or whole numbers of rows up to {most:,}; got "
            f"{got(listed or train_sizes)}. "
            + (_SOME_SIZES if folds.data.kept is None else "Pass max_rows=None to use every row.")
        )
    return list(
        np.unique(np.maximum(asked * first if fractions else asked, 1).astype(int)).tolist()
    )


def _reaching(folds: _Splitting, size: int) -> _Splitting:
    """Return the splits that serve a curve up to ``size`` rows, and say where that matters."""
    lengths = [len(split.train) for split in folds.splits]
    first, most, splits = lengths[0], max(lengths), folds.splits
    if size > first:
        splits = [split for split in splits if len(split.train) >= size]
        text = (
            f"The curve rests on the {len(splits):,} of the {len(lengths):,} splits that train "
            f"on {size:,} rows or more."
        )
    elif size == first and most > _UNEVEN * first:
        text = (
            f"The curve stops at {first:,} rows, the first split's, though others train on up to "
            f"{most:,}. To go further on the splits that can, pass numbers of rows: "
            f"train_sizes={[most * k // 5 for k in (1, 2, 3, 4)]}."
        )
    else:
        return folds
    return _Splitting(folds.data, splits, (*folds.findings, Finding("uneven-splits", "note", text)))


def _run(
    subject: StandIn,
    folds: _Splitting,
    scoring: Any,
    params: Mapping[str, Any] | None,
    runner: Runner,
    x: Sequence[Any],
    param: str | None,
) -> Report:
    model, (data, splits, findings) = subject.model, folds
    reader, metric, sign = score_reader(model, scoring)
    if data.y is None and reader.method is not None:
        raise InputError(f"y is missing, and {metric.name} needs it. Pass the targets after X.")
    job = RefitJob(model, data.X, data.y, reader, on_train=True, params=data.follow(params or {}))
    job = replace(job, sizes=x) if param is None else replace(job, settings=[{param: v} for v in x])
    with runner:
        outcomes = refit(job, splits, runner).reshape(len(splits), len(x))
    shown = shown_values(model, param, x)
    rows, points, skipped = usable(outcomes, shown)
    if not points:
        raise nothing_fitted(model, skipped)
    curve = make_curve(
        np.array([[outcomes[i, j][:2] for i in rows] for j in points], float),
        [shown[j] for j in points],
        [splits[i] for i in rows],
        directed(metric, data.y),
        sign=sign,
        model=subject.name,
        n=data.n,
        param=param,
        skipped=skipped,
        requested=True,
    )
    label = "{} rows" if param is None else param + "={}"
    findings += subject.findings + run_findings(data, runner, outcomes, skipped, label)
    return Report(curve=curve, findings=findings)
