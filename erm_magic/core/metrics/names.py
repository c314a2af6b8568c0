"""From whatever names a metric (a string, a function, a scorer) to its entry in the table."""

import difflib
import functools
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, as_targets
from erm_magic.core.metrics.table import ANY, METRICS, Metric, Needs

_ALIASES = {
    "auc": "roc_auc",
    "brier_score_loss": "brier",
    "error": "error_rate",
    "matthews_corrcoef": "mcc",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_error": "mse",
    "roc_auc_ovr": "roc_auc_macro",
    "roc_auc_ovr_weighted": "roc_auc_weighted",
    "root_mean_squared_error": "rmse",
    "sensitivity": "recall",
    "zero_one_loss": "error_rate",
}
_AVERAGES = {"ratio": ("macro", "weighted", "micro"), "ranking": ("macro", "weighted")}
_PLAIN_SCORER = re.compile(
    r"make_scorer\((?P<name>\w+)(?P<negated>, greater_is_better=False)?, response_method='predict'"
    r"(, average=(?P<average>binary|macro|micro|weighted))?\)"
)
_LOSS_WORDS = re.compile("loss|err|cost|deviance|risk|mse|mae|^neg_")


def resolve_metric(
    metric: Any,
    *,
    pos_label: Any = None,
    average: str | None = None,
    labels: Any = None,
    costs: Any = None,
    clip: float | None = None,
    loss_range: Any = None,
) -> Metric:
    """Return the metric that a name, a scikit-learn function or scorer, or any function means.

    >>> resolve_metric("neg_mean_squared_error").name, resolve_metric("f1", average="macro").name
    ('mse', 'f1_macro')
    """
    found = _lookup("cost" if metric is None and costs is not None else metric)
    if costs is not None:
        found = replace(found, costs=costs)
    if (found.base == "cost") != (found.costs is not None):
        raise InputError("costs= and the metric 'cost' go together. Pass costs= and no metric.")
    if average not in (None, "binary", found.average):
        found = _averaged(found, str(average))
    if pos_label is not None:
        found = replace(found, pos_label=pos_label)
    if labels is not None:
        names = as_targets(list(labels) if isinstance(labels, set) else labels, "labels")
        if names.ndim > 1 or len(np.unique(names)) < len(names):
            raise InputError(f"labels must name each class once; got {names.tolist()!r:.40}.")
        found = replace(found, labels=tuple(names.tolist()))
    return found if clip is None and loss_range is None else _bounded(found, clip, loss_range)


def _lookup(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return _tabled(metric) or _scoring_name(metric)
    if not callable(metric):
        raise InputError(f"metric must be a name or a function; got {metric!r:.40}. Try 'f1'.")
    function, options = metric, {}
    if isinstance(metric, functools.partial) and not metric.args:
        function, options = metric.func, metric.keywords
    name = getattr(function, "__name__", "score")
    known = _tabled(name) if getattr(metrics, name, None) is function else None
    if known and options.keys() <= {"pos_label", "average", "labels"}:
        return resolve_metric(known, **options)
    if _is_scorer(metric):
        return _tabled_scorer(repr(metric)) or _from_scorer(metric)
    name = "custom metric" if name == "<lambda>" else name
    needs = known.needs if known else "numbers"
    return Metric(name, "", "function", needs, not _LOSS_WORDS.search(name), ANY, function=metric)


def _tabled(name: str) -> Metric | None:
    name = name.lower().replace("-", "_").removeprefix("neg_").removesuffix("_score")
    name = _ALIASES.get(name, name)
    base, _, average = name.rpartition("_")
    if base in METRICS and average in _AVERAGES.get(METRICS[base].family, ()):
        return _averaged(METRICS[base], average)
    return METRICS.get(name)


def _averaged(metric: Metric, average: str) -> Metric:
    allowed = () if metric.average else _AVERAGES.get(metric.family, ())
    if average not in allowed:
        fix = f"Use one of {', '.join(allowed)}." if allowed else "Leave it out."
        raise InputError(f"average={average!r} does not apply to {metric.name}. {fix}")
    symmetric = metric.family == "ratio" and average == "micro"
    symmetric |= metric.symmetric and average == "macro"
    return replace(metric, name=f"{metric.base}_{average}", average=average, symmetric=symmetric)


def _scoring_name(name: str) -> Metric:
    stock = metrics.get_scorer_names()
    for spelling in (name, f"neg_{name}"):
        if spelling in stock:
            found = _from_scorer(metrics.get_scorer(spelling))
            return replace(found, name=spelling.removeprefix("neg_"))
    close = difflib.get_close_matches(name, [*METRICS, *stock], n=1)
    fix = f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(METRICS)}."
    raise InputError(f"Unknown metric {name!r}. {fix}")


def _is_scorer(function: Callable[..., Any]) -> bool:
    """Whether it takes (estimator, X, y) rather than (y_true, y_pred)."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # A compiled function need not have a signature.
        pass
    return False


@functools.cache
def _stock_scorers() -> dict[str, str]:
    return {repr(metrics.get_scorer(name)): name for name in metrics.get_scorer_names()}


def _tabled_scorer(text: str) -> Metric | None:
    """Return the table's entry for a scorer's repr, if the scorer changes nothing about it."""
    if text in _stock_scorers():
        return _lookup(_stock_scorers()[text])
    made = _PLAIN_SCORER.fullmatch(text)
    known = _tabled(made["name"]) if made and hasattr(metrics, made["name"]) else None
    if not (made and known) or known.higher_is_better == bool(made["negated"]):
        return None
    predicts = known.needs in ("labels", "numbers")
    return resolve_metric(known, average=made["average"]) if predicts else None


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer ready-made predictions, passed in the place of X."""

    def __init__(self, classes: Array) -> None:
        self.classes_ = classes

    def predict(self, X: Array) -> Array:
        return X

    def predict_proba(self, X: Array) -> Array:
        return X if X.ndim > 1 else np.c_[1 - X, X]

    def decision_function(self, X: Array) -> Array:
        return X[:, 1] if X.shape[1:] == (2,) else X


def _from_scorer(scorer: Callable[..., Any]) -> Metric:
    # A scorer's repr is the only public account of its name, sign and response method.
    text = repr(scorer)
    made = re.match(r"make_scorer\((\w+)", text)
    name = made[1] if made else getattr(scorer, "__name__", "score")
    higher = "greater_is_better=False" not in text
    needs: Needs = "probabilities" if "predict_proba" in text else "numbers"
    needs = "scores" if "decision_function" in text else needs

    def function(y_true: Array, y_pred: Array, **options: Any) -> float:
        score = float(scorer(_Replay(np.unique(y_true)), y_pred, y_true, **options))
        return score if higher else -score

    return Metric(name, "scorer", "function", needs, higher, ANY, function=function)


def _bounded(metric: Metric, clip: Any, loss_range: Any) -> Metric:
    """Declare the per-row loss's range, or cap the loss."""
    if metric.family not in ("mean", "function") or metric.needs == "labels":
        raise InputError(
            f"clip= and loss_range= bound a per-row loss such as mse or log_loss, "
            f"and do not apply to {metric.name}. Leave them out."
        )
    try:
        low, high = map(float, (0, 1) if loss_range is None else loss_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise InputError(
            f"loss_range must be two finite numbers with low < high; got {loss_range!r:.40}. "
            "For a loss with no upper limit, cap it, as in clip=10."
        )
    if clip is not None:
        if not isinstance(clip, int | float | np.number) or not low < clip < math.inf:
            raise InputError(f"clip must be a finite number above {low:g}; got {clip!r:.40}.")
        high = float(clip)
        metric = replace(metric, name=f"{metric.name} clipped at {high:g}", clip=high)
    limits = max(low, metric.limits[0]), high
    # An RMSE's cap and range are in its own units, while its per-row loss is the square.
    power = 2 if metric.base == "rmse" else 1
    return replace(metric, limits=limits, loss_range=(limits[0] ** power, high**power))
