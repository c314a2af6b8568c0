"""What a fitted parameter search shows, without any refit."""

import copy
import math
import warnings
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from erm_magic.core.api.request import declared
from erm_magic.core.assess import assess
from erm_magic.core.bounds.limits import check_count
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows, kept_random_state
from erm_magic.core.metrics import as_targets, resolve_metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import describe
from erm_magic.core.records.rows import sample_of
from erm_magic.core.records.scores import Folds, Search, Usage, Witness
from erm_magic.core.records.searches import FoldLog, read_search, search_metrics
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

_K_FOLDS = (KFold, StratifiedKFold)
_STAND_IN_ROWS = 10_000
# So many distinct accuracies hardly share a denominator that is smaller than their fold.
_TELLING_SCORES = 8


@heeding_signals(Exception)
def bound_search(
    search: Any,
    X: Any = None,
    y: Any = None,
    *,
    n: int | None = None,
    groups: Any = None,
    metric: Any = None,
    delta: float = 0.05,
    n_models: int = 1,
    method: str | None = None,
    findings: tuple[Finding, ...] = (),
    watched: Witness | None = None,
) -> Report:
    """Say how inflated a search's ``best_score_`` may be, and which settings tie with the winner.

    It reads ``cv_results_`` and fits nothing. The results are about the winning setting at the
    folds' training size; only held-out rows can bound the refitted ``best_estimator_``.

    Parameters
    ----------
    search : fitted GridSearchCV, RandomizedSearchCV or the like
    X, y, groups : array-like, optional
        The rows that it was fitted on, which give the exact fold sizes.
    n : int, optional
        Their number, where the rows are not at hand.
    metric : str, optional
        Which of several scorings to report; by default the one that picked the winner.
    delta : float
        The chance that the interval, or a bound, is wrong.
    n_models : int
        How many settings were tried on these rows in all, if more than in this search.
    method : str, optional
        ``"kl"`` gives the far wider interval on the winner's fold models, which can be proved.
    findings : tuple of Finding
        Faults that are known from elsewhere, such as a leak before the search.
    watched : optional
        What watched cells know of this search. The magics pass it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}).fit(X, y)
    >>> bound_search(search).selection.candidates
    3
    """
    if not hasattr(search, "cv_results_"):
        raise InputError(f"{describe(search)} is not a fitted search. Pass one after its fit.")
    key, count = _key(search, metric), check_count(n_models, "n_models")
    n = count_rows(X) if X is not None else None if n is None else check_count(n, "n", least=2)
    seen = watched.folds_of(search) if watched else None
    record = read_search(search, key, seen or _replayed(search, X, y, n, groups))
    record = record if record.winner.folds.n else _sized(record, search)
    winner = watched.surround(record.winner) if watched else record.winner
    record = replace(record, winner=replace(winner, known=findings))
    usage = watched.usages([record])[0] if watched and seen else Usage()
    usage = replace(usage, candidates=max(count, usage.candidates))
    return assess(record, usage, delta=delta, method=method)


def _key(search: Any, metric: Any) -> str:
    """Return the key of the scores in ``cv_results_``."""
    names = {key: found.name for key, (found, _) in search_metrics(search).items()}
    if metric is None or (isinstance(metric, str) and metric in names):
        return metric or next(iter(names))
    wanted = resolve_metric(metric).name
    if wanted not in names.values():
        scored = ", ".join(names.values())
        raise InputError(f"The search scored {scored}, not {wanted}. Pass held-out rows X and y.")
    return next(key for key, name in names.items() if name == wanted)


def _splitter(search: Any, y: Any) -> Any:
    """Return a copy of the search's splitter, so that its own random state does not move."""
    return check_cv(copy.deepcopy(search.cv), y, classifier=is_classifier(search.estimator))


def _replayed(search: Any, X: Any, y: Any, n: int | None, groups: Any) -> Folds:
    """Return the folds that the search's splitter makes, with stand-ins for what is not at hand."""
    log, rows = FoldLog(), np.arange(n or _STAND_IN_ROWS)
    data = rows, rows % 2 if y is None else y, rows if groups is None else groups
    quiet = warnings.catch_warnings(action="ignore")
    # A generator is used up, and a splitter of the user's may need the real rows.
    with kept_random_state(), quiet, suppress(ValueError, TypeError, IndexError):
        splitter = _splitter(search, data[1])
        for train, test in splitter.split(*data):
            # One split of groups that are not at hand would have rows of another number.
            if search.n_splits_ > 1 or groups is not None or "Group" not in type(splitter).__name__:
                log.add(train, test, splitter)
    if y is None or n is None:
        return replace(log.folds(search.n_splits_, None, None, n=n or 0), tests=(), first=None)
    if (labels := count_rows(y, "y")) != n:
        raise InputError(f"There are {n:,} rows and {labels:,} labels. Pass the same rows.")
    sample = declared(sample_of(X, y), groups)
    return log.folds(search.n_splits_, sample, as_targets(y, "y"))


def _sized(record: Search, search: Any) -> Search:
    """Return the record with the sizes that a k-fold's accuracies give away."""
    winner = record.winner
    k_fold = isinstance(search.cv, int | np.integer | None) or type(search.cv) in _K_FOLDS
    if not k_fold or not winner.metric.zero_one:
        return record
    n, sizes = _sizes_from_accuracies(record.scores)
    folds = replace(winner.folds, n=n, test_sizes=tuple(sizes))
    return replace(record, winner=replace(winner, folds=folds))


def _sizes_from_accuracies(scores: Array) -> tuple[int, list[int]]:
    """Return the rows and fold sizes of a k-fold, whose sizes differ by at most one.

    An accuracy's denominator divides its fold's size, so sizes read this way are never too
    large. With many distinct scores they are exact; otherwise the rows are returned as 0.
    """
    divisors = [_common_denominator(fold[np.isfinite(fold)]) for fold in scores.T]
    if not min(divisors) or (largest := max(divisors)) < 3:
        return 0, []
    sizes = [
        next((m for m in (largest, largest - 1, largest + 1) if not m % d), 0) for d in divisors
    ]
    if min(divisors) > 1 and np.ptp(sizes) <= 1 and len(np.unique(scores)) >= _TELLING_SCORES:
        return sum(sizes), sizes
    return 0, [largest - 1] * len(sizes)


def _common_denominator(values: Array) -> int:
    """Return the least common denominator, or 0 if the values are not plain fractions."""
    distinct = np.unique(values)[:50]
    exact = [Fraction(value).limit_denominator(10**6) for value in distinct.tolist()]
    if np.abs(np.array(exact, dtype=float) - distinct).max(initial=0) > 1e-15:
        return 0
    return math.lcm(*(fraction.denominator for fraction in exact))
