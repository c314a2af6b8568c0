"""Scorer objects, and the user's own functions, as metrics."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, fractions
from erm_magic.core.metrics.metric import ANY, Metric, Needs
from erm_magic.core.metrics.options import spell_options
from erm_magic.core.metrics.stock import (
    as_function,
    is_stock,
    stock_function,
    stock_metric,
)
from erm_magic.core.metrics.variants import tabled

_MADE = type(metrics.get_scorer("accuracy"))
_NEEDS: dict[str, Needs] = {"decision_function": "scores", "predict_proba": "probabilities"}
_LOSS_WORDS = re.compile("loss|err|cost|deviance|risk|mse|mae|^neg_")


def is_made(scoring: Any) -> bool:
    """Whether it came from ``make_scorer`` or ``get_scorer``."""
    return type(scoring) is _MADE


def unwrapped(function: Any) -> tuple[Any, dict[str, Any]]:
    """Return a function and the keywords that ``functools.partial`` bound to it."""
    if type(function) is functools.partial and not function.args:
        return function.func, function.keywords
    return function, {}


def read_scorer(scorer: Any) -> tuple[Metric, int]:
    """Return the metric of a scorer from ``make_scorer``, and the sign that the scorer gives it.

    This reads private attributes. The public repr names the function, but cannot tell
    scikit-learn's from a namesake.
    """
    function, keywords = unwrapped(scorer._score_func)
    keywords, sign = keywords | scorer._kwargs, int(scorer._sign)
    method = str(np.ravel(scorer._response_method)[0])
    needs = _NEEDS.get(method, "numbers")
    if method != "predict" and method not in _NEEDS:
        return _replayed(scorer, _own_name(function), sign), sign
    if is_stock(function):
        metric = stock_metric(function, keywords)
        if needs == metric.needs or (needs, metric.needs) == ("numbers", "labels"):
            return metric, sign
        if (needs, metric.needs) == ("probabilities", "scores"):
            return replace(metric, needs=needs), sign
        metric = as_function(function, keywords)
        text = ", ".join(filter(None, [metric.keywords, f"response_method={method!r}"]))
        metric = replace(metric, keywords=text)
    else:
        metric = replace(own_metric(function, keywords), base="scorer", higher_is_better=sign > 0)
    return replace(metric, needs=needs, pos_label=_positive_class(scorer)), sign


def _positive_class(scorer: Any) -> Any:
    """Return the class whose column of scores the scorer hands to its function."""
    try:
        return scorer._get_pos_label()
    except ValueError:  # A compiled function need not have a signature.
        return None


def callable_metric(given: Callable[..., Any]) -> Metric:
    """Return the metric that a scorer or a function means."""
    if is_made(given):
        metric, sign = read_scorer(given)
        if metric.higher_is_better == (sign > 0):
            return metric
        # The scorer turns the metric's direction around, and whoever made it said so.
        function, keywords = unwrapped(given._score_func)  # type: ignore[attr-defined]
        plain = as_function(function, keywords | given._kwargs)  # type: ignore[attr-defined]
        return replace(plain, needs=metric.needs, higher_is_better=sign > 0)
    function, keywords = unwrapped(given)
    if is_stock(function):
        return stock_metric(function, keywords)
    if _takes_a_model(given):
        return _replayed(given, _own_name(function), 1)
    return own_metric(function, keywords)


def _own_name(function: Any, name: str | None = None) -> str:
    """Return the function's name, marked as a call where it could pass for a known metric."""
    name = name or (function.__name__ if inspect.isroutine(function) else "score")
    known = tabled(name) or stock_function(name) or stock_function(f"{name}_score")
    if known or name in metrics.get_scorer_names():
        return f"{name}()"
    return "custom metric" if name == "<lambda>" else name


def own_metric(
    function: Callable[..., Any], keywords: dict[str, Any], name: str | None = None
) -> Metric:
    """Return the metric that calls the user's function."""
    name = _own_name(function, name)
    return Metric(
        name,
        "",
        "function",
        "numbers",
        not _LOSS_WORDS.search(name),
        ANY,
        keywords=spell_options(keywords, private=True),
        function=functools.partial(function, **keywords) if keywords else function,
        own=True,
    )


def _takes_a_model(function: Callable[..., Any]) -> bool:
    """Whether it takes (estimator, X, y) rather than (y_true, y_pred)."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # A compiled function need not have a signature.
        pass
    return False


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer ready-made predictions, passed in the place of X."""

    def __init__(self, classes: Array) -> None:
        self.classes_ = classes

    def predict(self, X: Array) -> Array:
        return X

    def predict_proba(self, X: Array) -> Array:
        return _scores(X) if X.ndim > 1 else np.c_[1 - _scores(X), X]

    def decision_function(self, X: Array) -> Array:
        return _scores(X)[:, 1] if X.shape[1:] == (2,) else _scores(X)


def _scores(predictions: Array) -> Array:
    if not len(fractions(predictions)):
        raise InputError("it asks for scores, and has labels; use make_scorer with response_method")
    return predictions


def _replayed(scorer: Callable[..., Any], name: str, sign: int) -> Metric:
    def function(y_true: Array, y_pred: Array, **options: Any) -> float:
        return sign * float(scorer(_Replay(np.unique(y_true)), y_pred, y_true, **options))

    return Metric(name, "scorer", "function", "numbers", sign > 0, ANY, function=function, own=True)
