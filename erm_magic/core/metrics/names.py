"""From whatever names a metric (a string, a function, a scorer) to its entry in the table."""

import difflib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics

from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics.arrays import as_labels
from erm_magic.core.metrics.metric import Metric
from erm_magic.core.metrics.scorers import callable_metric, unwrapped
from erm_magic.core.metrics.stock import stock_defaults, stock_function, stock_metric
from erm_magic.core.metrics.table import METRICS
from erm_magic.core.metrics.variants import averaged, tabled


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
    if found.takes_costs != (found.costs is not None):
        raise InputError("costs= and the metric 'cost' go together. Pass costs= and no metric.")
    given = {"pos_label": pos_label, "average": average, "labels": labels}
    if given := {key: value for key, value in given.items() if value is not None}:
        found = (_bound_to_function if found.family == "function" else _for_classes)(found, given)
    return found if clip is None and loss_range is None else _bounded(found, clip, loss_range)


def per_output(metric: Metric, y_true: Any) -> list[Metric]:
    """Return a metric for each column if ``multioutput="raw_values"``, and else the one given.

    >>> from functools import partial
    >>> raw = partial(metrics.r2_score, multioutput="raw_values")
    >>> per_output(resolve_metric(raw), np.eye(2))
    [Metric(r2, output 0), Metric(r2, output 1)]
    """
    function, keywords = unwrapped(metric.function)
    raw = keywords.get("multioutput")
    if metric.own or not (isinstance(raw, str) and raw == "raw_values"):
        return [metric]
    plain = stock_metric(function, {k: v for k, v in keywords.items() if k != "multioutput"})
    columns = math.prod(np.shape(y_true)[1:])
    return [replace(plain, output=j) for j in range(columns)] if columns > 1 else [plain]


def _lookup(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return tabled(metric) or _stock_name(metric)
    if not callable(metric):
        raise InputError(f"metric must be a name or a function; got {got(metric)}. Try 'f1'.")
    return callable_metric(metric)


def _stock_name(given: str) -> Metric:
    """Return the metric of one of scikit-learn's scoring names or functions."""
    stock, name = metrics.get_scorer_names(), given.lower().replace("-", "_").removeprefix("neg_")
    for spelling in (name, f"neg_{name}"):
        if spelling in stock:
            return callable_metric(metrics.get_scorer(spelling))
    if function := stock_function(name) or stock_function(f"{name}_score"):
        return stock_metric(function, {})
    close = difflib.get_close_matches(given, [*METRICS, *stock], n=1)
    fix = f"Did you mean {close[0]!r}?" if close else f"Use one of {', '.join(METRICS)}."
    raise InputError(f"Unknown metric {got(given)}. {fix}")


def _for_classes(metric: Metric, given: dict[str, Any]) -> Metric:
    if given.get("average") not in (None, "binary", metric.average):
        metric = averaged(metric, str(given["average"]))
    labels = as_labels(given["labels"]) if "labels" in given else metric.labels
    return replace(metric, pos_label=given.get("pos_label", metric.pos_label), labels=labels)


def _bound_to_function(metric: Metric, given: dict[str, Any]) -> Metric:
    """Hand the options to scikit-learn's function. ``labels`` is only a hint to any other."""
    function, keywords = unwrapped(metric.function)
    known = {} if metric.own or function is None else stock_defaults(function)
    for key, value in given.items():
        if key not in known and key != "labels" and (key, value) != ("average", "binary"):
            raise InputError(f"{key}={got(value)} does not apply to {metric.name}. Leave it out.")
    if not (taken := {key: value for key, value in given.items() if key in known}):
        return metric
    found = stock_metric(function, keywords | taken)
    return replace(found, needs=metric.needs) if found.family == "function" else found


def _bounded(metric: Metric, clip: Any, loss_range: Any) -> Metric:
    """Declare the per-row loss's range, or cap the loss."""
    if metric.family not in ("mean", "function") or metric.needs == "labels" or metric.hit_or_miss:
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
            f"loss_range must be two finite numbers with low < high; got {got(loss_range)}. "
            "For a loss with no upper limit, cap it, as in clip=10."
        )
    if clip is not None:
        if not isinstance(clip, int | float | np.number) or not low < clip < math.inf:
            raise InputError(f"clip must be a finite number above {low:g}; got {got(clip)}.")
        high = float(clip)
        metric = replace(metric, name=f"{metric.name} clipped at {high:g}", clip=high)
    limits = max(low, metric.limits[0]), high
    # An RMSE's cap and range are in its own units, while its per-row loss is the square.
    to_loss = metric.transform.to_loss
    return replace(metric, limits=limits, loss_range=(to_loss(limits[0]), to_loss(high)))
