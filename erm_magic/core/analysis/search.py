"""What a fitted parameter search shows, without any refit."""

import copy
import math
import warnings
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from erm_magic.core.analysis.folds import evaluate_folds
from erm_magic.core.bounds.folds import fold_margin, fold_model_limits, winners_luck
from erm_magic.core.bounds.limits import check_count, check_delta, share
from erm_magic.core.errors import InputError
from erm_magic.core.findings.dependence import check_order
from erm_magic.core.inputs import count_rows, kept_random_state
from erm_magic.core.metrics import Metric, default_metric, resolve_metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.table import UNNAMED
from erm_magic.core.naming import describe
from erm_magic.core.records.rows import sample_of
from erm_magic.core.results.bounds import Candidate, Selection
from erm_magic.core.results.evaluation import Bound, Evaluation, Finding
from erm_magic.core.results.report import Report

_FIXED_GRIDS = (model_selection.GridSearchCV, model_selection.RandomizedSearchCV)
_LABEL_BLIND = (model_selection.KFold, model_selection.RepeatedKFold, model_selection.ShuffleSplit)
_STAND_IN_ROWS = 10_000
_MOST_SAVED = 200
_TELLING_SCORES = 8
# Where a `score` means accuracy, R² or D².
_USUAL_SCORES = ("sklearn.base", "sklearn.linear_model", "sklearn.neighbors._cl", "sklearn.dummy")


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
    findings: tuple[Finding, ...] = (),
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
    findings : tuple of Finding
        Faults that are known from elsewhere, such as a leak before the search.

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
    delta = check_delta(delta)
    if not hasattr(search, "cv_results_"):
        raise InputError(f"{describe(search)} is not a fitted search. Pass one after its fit.")
    results, (key, resolved) = search.cv_results_, _scoring(search, metric)
    tried = int(sum(getattr(search, "n_candidates_", [len(results["params"])])))
    count = max(check_count(n_models, "n_models"), tried)
    scores, best = _fold_scores(search, "test", key, resolved), _winner(search, key)
    n = count_rows(X) if X is not None else None if n is None else check_count(n, "n", least=2)
    n, sizes, ratio = _folds(search, scores, resolved, n, y, groups)
    train = _fold_scores(search, "train", key, resolved) if f"mean_train_{key}" in results else None
    evaluation = evaluate_folds(
        scores[best],
        metric=resolved,
        model=describe(search),
        n=n,
        test_sizes=sizes,
        train_scores=None if train is None else train[best],
        delta=delta,
        candidates=count,
        findings=findings,
        ratio=ratio,
    )
    evaluation = replace(evaluation, kind="search")
    if evaluation.interval is None:
        return Report(evaluations=(evaluation,), findings=findings)
    fold_bound = _fold_bound(search, evaluation.value, resolved, sizes, delta, count)
    # Weighted accuracies, or the wrong rows, show as fractions of a row.
    errors = scores[best] * sizes if sizes and resolved.needs == "labels" else np.zeros(1)
    dated = X is not None and y is not None and check_order(None, sample_of(X, y))
    if fold_bound and (
        findings or dated or count > tried or np.abs(errors - errors.round()).max() > 1e-6
    ):
        fold_bound = replace(fold_bound, guarantee="approximate")
    selection = _selection(results, scores, best, evaluation, ratio, share(delta, count))
    selection = replace(selection, fold_bound=fold_bound)
    return Report(evaluations=(evaluation,), selection=selection, findings=findings)


def _selection(
    results: dict[str, Any],
    scores: Array,
    best: int,
    winner: Evaluation,
    ratio: float,
    log_delta: float,
) -> Selection:
    """Test every setting against the winner, fold by fold."""
    gains, rivals = scores if winner.higher_is_better else -scores, _rivals(results, scores)
    margins = fold_margin(gains[best] - gains[rivals], ratio, log_delta)
    settings = [
        _candidate(results["params"][i], scores[i], gains[best] - gains[i], margin, won=i == best)
        for i, margin in zip(rivals, margins.tolist(), strict=True)
    ]
    settings.sort(key=lambda setting: (setting.standing != "best", setting.behind))
    return Selection(
        settings[0].label,
        winner.metric,
        winner.candidates,
        sum(setting.standing == "tied" for setting in settings),
        inflation=winners_luck(gains[rivals], ratio),
        settings=tuple(settings[:_MOST_SAVED]),
    )


def _scoring(search: Any, metric: Any) -> tuple[str, Metric]:
    """Return the key of the scores in ``cv_results_``, and their metric."""
    keys = [k.removeprefix("mean_test_") for k in search.cv_results_ if k.startswith("mean_test_")]
    scoring = getattr(search, "scoring", None)

    def metric_of(key: str) -> Metric:
        if isinstance(scoring, dict | list | tuple | set):
            return resolve_metric(scoring[key] if isinstance(scoring, dict) else key)
        if scoring is not None:
            return resolve_metric(scoring) if keys == ["score"] else replace(UNNAMED, name=key)
        final = search.estimator[-1] if isinstance(search.estimator, Pipeline) else search.estimator
        stock = getattr(type(final), "score", None).__module__.startswith(_USUAL_SCORES)
        return default_metric(final) if stock else UNNAMED

    if metric is None or metric in keys:
        key = metric or (search.refit if search.refit in keys else keys[0])
        return key, metric_of(key)
    wanted = resolve_metric(metric).name
    for key in keys:
        if metric_of(key).name == wanted:
            return key, metric_of(key)
    scored = ", ".join(metric_of(key).name for key in keys)
    raise InputError(f"The search scored {scored}, not {wanted}. Pass held-out rows X and y.")


def _fold_scores(search: Any, side: str, key: str, metric: Metric) -> Array:
    """Return a row of fold scores per candidate."""
    folds = [search.cv_results_[f"split{i}_{side}_{key}"] for i in range(search.n_splits_)]
    return np.transpose(folds) if metric.higher_is_better else 0.0 - np.transpose(folds)


def _winner(search: Any, key: str) -> int:
    if hasattr(search, "best_index_"):
        return int(search.best_index_)
    return int(np.argmin(search.cv_results_[f"rank_test_{key}"]))


def _rivals(results: dict[str, Any], scores: Array) -> list[int]:
    """Return the candidates that can be compared: of a halving search, those in its last round."""
    rounds = np.asarray(results.get("iter", np.zeros(len(scores))))
    return list(np.flatnonzero(np.isfinite(scores).all(axis=1) & (rounds == rounds.max())).tolist())


def _candidate(
    params: dict[str, Any], scores: Array, deficits: Array, margin: float, *, won: bool
) -> Candidate:
    def show(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4g}"
        return describe(value) if hasattr(value, "fit") or callable(value) else f"{value!s:.30}"

    label = ", ".join(f"{name.split('__')[-1]}={show(value)}" for name, value in params.items())
    behind = float(deficits.mean())
    worse = behind > margin
    return Candidate(
        label, float(scores.mean()), behind, margin, "best" if won else "worse" if worse else "tied"
    )


def _splitter(search: Any) -> Any:
    """Return a copy of the search's splitter, so that its own random state does not move."""
    cv = getattr(search, "cv", None)
    if cv is None or isinstance(cv, int | np.integer):
        stratified = is_classifier(search.estimator)
        kind = model_selection.StratifiedKFold if stratified else model_selection.KFold
        return kind(search.n_splits_)
    return copy.deepcopy(cv) if hasattr(cv, "split") else cv


def _split_sizes(search: Any, n: int, y: Any, groups: Any) -> Array:
    """Return the training and test size of each fold, with stand-ins for what is not at hand."""
    cv, rows = _splitter(search), np.arange(n)
    data = rows, rows % 2 if y is None else y, rows if groups is None else groups
    try:
        with kept_random_state(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            splits = cv.split(*data) if hasattr(cv, "split") else cv
            sizes = np.array([[len(train), len(test)] for train, test in splits])
    except (ValueError, TypeError, IndexError):  # A custom splitter may need the real rows.
        sizes = np.empty((0, 2), int)
    return sizes if len(sizes) == search.n_splits_ else np.empty((0, 2), int)


def _folds(
    search: Any, scores: Array, metric: Metric, n: int | None, y: Any, groups: Any
) -> tuple[int, list[int], float]:
    """Return the rows (0 if not known), the test sizes, and the ratio of test to training rows."""
    split = _split_sizes(search, n or _STAND_IN_ROWS, y, groups)
    ratio = split[:, 1].sum() / split[:, 0].sum() if len(split) else 1 / max(scores.shape[1] - 1, 1)
    if hasattr(search, "n_resources_") and search.resource == "n_samples":
        return n or 0, [], float(ratio)
    if n or metric.base not in ("accuracy", "error_rate"):
        return n or 0, split[:, 1].tolist() if n else [], float(ratio)
    k_fold = type(_splitter(search)) in (model_selection.KFold, model_selection.StratifiedKFold)
    return (*_sizes_from_accuracies(scores), float(ratio)) if k_fold else (0, [], float(ratio))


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


def _fold_bound(
    search: Any, value: float, metric: Metric, sizes: list[int], delta: float, count: int
) -> Bound | None:
    """Return the bound on the fold models: proved for a fixed grid and folds that ignore y."""
    if (limits := fold_model_limits(value, metric, min(sizes, default=0))) is None:
        return None
    if type(search) not in _FIXED_GRIDS or type(_splitter(search)) not in _LABEL_BLIND:
        limits = replace(limits, guarantee="approximate")
    higher = metric.higher_is_better
    return limits.bound(delta, count, higher_is_better=higher, worst=metric.limits[not higher])
