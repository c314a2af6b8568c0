"""scikit-learn's metric functions, known by identity, and what their options make of them."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn import metrics

from erm_magic.core.metrics.arrays import Array, as_labels
from erm_magic.core.metrics.metric import ANY, POSITIVE, UNIT, Approximation, Metric, Needs
from erm_magic.core.metrics.options import spell_options
from erm_magic.core.metrics.table import METRICS
from erm_magic.core.metrics.variants import averaged, tuned

_TABLED = {metric.stock: metric for metric in METRICS.values() if metric.stock}


def _two_rows(y_true: Array, y_pred: Array, **_: Any) -> bool:
    return len(y_true) > 1


def _two_classes(y_true: Array, y_pred: Array, **_: Any) -> bool:
    return bool((y_true != y_true[0]).any())


def _both_kinds(y_true: Array, y_pred: Array, average: Any = None, **_: Any) -> bool:
    lines = y_true.T if average == "samples" else y_true
    return bool((lines != lines[0]).any(axis=0).all())


def _more_classes_than_k(y_true: Array, y_pred: Array, k: int = 2, **_: Any) -> bool:
    return len(set(y_true.tolist())) > k


def _only_true_classes(y_true: Array, y_pred: Array, **_: Any) -> bool:
    return _two_classes(y_true, y_pred) and set(y_pred.tolist()) <= set(y_true.tolist())


def _mixed_negatives(y_true: Array, y_pred: Array, **_: Any) -> bool:
    return _two_classes(y_true, y_pred) and _two_classes(y_pred[y_true == y_true.min()], y_pred)


class _Traits(NamedTuple):
    needs: Needs
    higher: bool
    limits: tuple[float, float]
    defined: Callable[..., bool] = _two_rows
    refusal: str = ""


_UP_TO_ONE = (-math.inf, 1.0)
_AGREEMENT = _Traits("labels", True, UNIT)
_ERROR = _Traits("numbers", False, POSITIVE)
_EXPLAINED = _Traits("numbers", True, _UP_TO_ONE)
_SKILL = _Traits("probabilities", True, _UP_TO_ONE, _two_classes)
_OTHERS = {
    "adjusted_mutual_info_score": _Traits("labels", True, _UP_TO_ONE),
    "adjusted_rand_score": _Traits("labels", True, (-0.5, 1.0)),
    "calinski_harabasz_score": _Traits("numbers", True, POSITIVE),
    "completeness_score": _AGREEMENT,
    "coverage_error": _Traits("scores", False, POSITIVE),
    "d2_absolute_error_score": _EXPLAINED,
    "d2_brier_score": _SKILL,
    "d2_log_loss_score": _SKILL,
    "d2_pinball_score": _EXPLAINED,
    "d2_tweedie_score": _EXPLAINED,
    "davies_bouldin_score": _ERROR,
    "dcg_score": _Traits("scores", True, ANY),
    "explained_variance_score": _EXPLAINED,
    "fowlkes_mallows_score": _AGREEMENT,
    "hinge_loss": _Traits("scores", False, POSITIVE, _two_classes),
    "homogeneity_score": _AGREEMENT,
    "label_ranking_average_precision_score": _Traits("scores", True, UNIT),
    "label_ranking_loss": _Traits("scores", False, UNIT),
    "max_error": _ERROR._replace(
        refusal="a sample cannot bound the largest error. Choose mae or rmse."
    ),
    "mutual_info_score": _Traits("labels", True, POSITIVE),
    "ndcg_score": _Traits("scores", True, UNIT),
    "negative_likelihood_ratio": _Traits("labels", False, POSITIVE, _mixed_negatives),
    "normalized_mutual_info_score": _AGREEMENT,
    "positive_likelihood_ratio": _Traits("labels", True, POSITIVE, _mixed_negatives),
    "rand_score": _AGREEMENT,
    "silhouette_score": _Traits("numbers", True, (-1.0, 1.0)),
    "v_measure_score": _AGREEMENT,
}
_DEFINED = {"cohen_kappa": _two_classes, "top_k_accuracy": _more_classes_than_k}
# Options that take a function out of its usual range.
_RANGES = {"normalize": POSITIVE, "adjusted": (-1.0, 1.0), "scale_by_half": (0.0, 2.0)}


def is_stock(function: Any) -> bool:
    """Whether it is one of scikit-learn's own metric functions, and not a namesake."""
    if not inspect.isfunction(function) or not function.__module__.startswith("sklearn.metrics."):
        return False
    # functools.wraps copies both names, so look the function up by them.
    home = getattr(inspect.getmodule(function), function.__name__, None)
    return home is function


def stock_function(name: str) -> Callable[..., Any] | None:
    """Return scikit-learn's function of that name, if it gives one score."""
    return getattr(metrics, name, None) if name in _TABLED or name in _OTHERS else None


@functools.cache
def stock_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the function's options with their defaults."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    return {parameter.name: parameter.default for parameter in parameters}


def stock_metric(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Metric:
    """Return the table's entry if it computes exactly this, and else the function itself."""
    options = _effective(function, keywords)
    if function.__name__ not in _TABLED:
        return as_function(function, keywords)
    metric, rest = _entry(function, options)
    return as_function(function, keywords) if rest else metric


def _effective(function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options without those that change nothing."""
    defaults = stock_defaults(function)
    options = {
        key: value
        for key, value in keywords.items()
        if key not in defaults or spell_options({key: value}) != spell_options({key: defaults[key]})
    }
    if "pos_label" in defaults and options.get("pos_label") is None:
        options.pop("pos_label", None)
    if "zero_division" in defaults and options.get("zero_division") == 0:
        del options["zero_division"]
    if defaults.get("average") == "binary":  # The function then ignores one of these two.
        options.pop("pos_label" if "average" in options else "labels", None)
    return options


def _entry(function: Callable[..., Any], options: dict[str, Any]) -> tuple[Metric, dict[str, Any]]:
    """Return the nearest entry, and the options that it does not cover."""
    metric, known = _TABLED[function.__name__], stock_defaults(function)
    rest = {key: value for key, value in options.items() if key in known}
    if setting := metric.setting:
        level = rest.get(setting.name, known[setting.name])
        if setting.takes(level):
            metric = tuned(metric, level)
            rest.pop(setting.name, None)
    if rest.get("multi_class") == "ovr":
        del rest["multi_class"]
        metric = replace(metric, needs="probabilities")
        rest.setdefault("average", "macro")
    if rest.get("average") in metric.averages:
        metric = averaged(metric, rest.pop("average"))
    if rest.get("zero_division") == 1:
        metric = replace(metric, zero_division=int(rest.pop("zero_division")))
    # scikit-learn takes columns in sorted order. Its kappa drops the rows of other labels.
    if "labels" in rest and metric.family != "mcc":
        metric = replace(metric, labels=tuple(sorted(as_labels(rest.pop("labels")))))
    if "pos_label" in rest:
        metric = replace(metric, pos_label=rest.pop("pos_label"))
    return metric, rest | {key: value for key, value in options.items() if key not in known}


def as_function(function: Callable[..., Any], keywords: Mapping[str, Any]) -> Metric:
    """Return a metric that calls scikit-learn's function."""
    options, defaults = _effective(function, keywords), stock_defaults(function)
    name, traits = function.__name__, _OTHERS.get(function.__name__, _Traits("numbers", True, ANY))
    if name in _TABLED:
        name, traits = _variant(_entry(function, options)[0], options)
    scorers = metrics.get_scorer_names()
    if name not in scorers and name.removesuffix("_score") in scorers:
        name = name.removesuffix("_score")
    # A zero_division of "warn" gives 0 too.
    quiet = (
        {"zero_division": options.get("zero_division", 0)} if "zero_division" in defaults else {}
    )
    return Metric(
        name,
        "",
        "function",
        traits.needs,
        traits.higher,
        traits.limits,
        pos_label=keywords.get("pos_label", defaults.get("pos_label")),
        keywords=spell_options({k: v for k, v in options.items() if k != "pos_label" or v != 1}),
        function=functools.partial(function, **{**keywords, **quiet}),
        defined=functools.partial(traits.defined, **keywords),
        approximation=Approximation(refusal=traits.refusal),
    )


def _variant(entry: Metric, options: dict[str, Any]) -> tuple[str, _Traits]:
    """Describe a tabled function with other options. Those that the name says are removed."""
    name, needs = entry.name, entry.needs
    if entry.average and options.get("average") == entry.average:
        del options["average"]
    if options.get("multi_class") == "ovo":
        name, needs = name.replace(entry.base, f"{entry.base}_ovo"), "probabilities"
        del options["multi_class"]
    if "normalize" in options:
        name = f"summed {name}"
    limits = next((_RANGES[key] for key in options if key in _RANGES), entry.limits)
    traits = _Traits(needs, entry.higher_is_better, limits, _DEFINED.get(entry.base, _two_rows))
    if entry.family == "ranking":
        return name, traits._replace(defined=_both_kinds)
    return name, traits._replace(defined=_only_true_classes) if "adjusted" in options else traits
