"""Learning and validation curves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.diagnosis.curves import make_curve, nothing_fitted, run_findings, usable
from erm_magic.core.diagnosis.data import Data, read_data
from erm_magic.core.diagnosis.readers import directed, score_reader
from erm_magic.core.diagnosis.splits import as_splits, fold_count, generators
from erm_magic.core.errors import InputError
from erm_magic.core.naming import describe
from erm_magic.core.refit import (
    Progress,
    RefitJob,
    Runner,
    SeededSplit,
    heeding_signals,
    refit,
    settings_for,
)
from erm_magic.core.results.report import Report

_SIZES = tuple(np.linspace(0.1, 1, 5).tolist())
_MAX_ROWS = 250_000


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
        Numbers of rows, or fractions of the largest training set.
    cv : int, splitter or list of splits, optional
        A number of folds (5 by default) is stratified for a classifier, and keeps ``groups`` whole.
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
    data, splits = _prepare(model, X, y, cv, groups, shuffle, random_state, max_rows, mix=shuffle)
    sizes = _sizes(train_sizes, len(splits[0].train), subsampled=data.kept is not None)
    return _run(model, data, splits, scoring, params, runner, sizes, None)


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
    data, splits = _prepare(model, X, y, cv, groups, shuffle, random_state, max_rows, mix=False)
    values = [s[param_name] for s in settings_for(model, param_name, param_range)]
    return _run(model, data, splits, scoring, params, runner, values, param_name)


def _prepare(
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
) -> tuple[Data, list[SeededSplit]]:
    legacy, rng = generators(random_state)
    whole = read_data(model, X, y, groups)
    data = whole.at_most(max_rows, rng)
    if fold_count(cv) is not None and (shuffle or groups is not None):
        return data, data.folds(cv, rng, mix=mix)
    pairs = data.pairs(cv, whole, groups)
    return data, as_splits([(legacy.permutation(a) if mix else a, b) for a, b in pairs], rng)


def _sizes(train_sizes: Any, most: int, *, subsampled: bool) -> list[int]:
    asked = np.asarray(train_sizes)
    fractions = asked.dtype.kind == "f"
    usable = asked.dtype.kind in "iuf" and asked.ndim == 1 and asked.size
    if not usable or not 0 < asked.min() <= asked.max() <= (1 if fractions else most):
        raise InputError(
            f"train_sizes must be fractions in (0, 1] or whole numbers of rows up to {most:,}; got "
            f"{asked.tolist()!r:.60}. "
            + ("Pass max_rows=None to use every row." if subsampled else "Try [0.1, 0.5, 1.0].")
        )
    return list(np.unique(np.maximum(asked * most if fractions else asked, 1).astype(int)).tolist())


def _run(
    model: Any,
    data: Data,
    splits: Sequence[SeededSplit],
    scoring: Any,
    params: Mapping[str, Any] | None,
    runner: Runner,
    x: Sequence[Any],
    param: str | None,
) -> Report:
    reader, metric, sign = score_reader(model, scoring)
    if data.y is None and reader.method is not None:
        raise InputError(f"y is missing, and {metric.name} needs it. Pass the targets after X.")
    job = RefitJob(model, data.X, data.y, reader, on_train=True, params=data.follow(params or {}))
    job = replace(job, sizes=x) if param is None else replace(job, settings=[{param: v} for v in x])
    with runner:
        outcomes = refit(job, splits, runner).reshape(len(splits), len(x))
    rows, points, skipped = usable(outcomes, x)
    if not points:
        raise nothing_fitted(model, skipped)
    curve = make_curve(
        np.array([[outcomes[i, j][:2] for i in rows] for j in points], float),
        [x[j] for j in points],
        [splits[i] for i in rows],
        directed(metric, data.y),
        sign=sign,
        model=describe(model),
        n=data.n,
        param=param,
        skipped=skipped,
    )
    label = "{} rows" if param is None else param + "={}"
    return Report(curve=curve, findings=run_findings(data, runner, outcomes, skipped, label))
