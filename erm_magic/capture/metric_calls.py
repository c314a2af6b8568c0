"""Which metrics a call computed. Each is confirmed by computing it again."""

import inspect
import linecache
import math
import numbers
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from erm_magic.capture.calls import SUMMARIES, Call
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import METRICS, Metric, Scored, factorize, resolve_metric, score_rows

_TABLED_OPTIONS = ("pos_label", "average", "labels")
_PER_CLASS = {"precision_score": ("precision",), "recall_score": ("recall",), "f1_score": ("f1",)}
ROOT = re.compile(r"sqrt|\*\*\s*\(?\s*(0?\.5|1\.?0?\s*/\s*2)")


@dataclass(frozen=True, eq=False)
class Asked:
    """Labels and predictions as they were passed, ready to be scored in any metric."""

    y_true: Any
    y_pred: Any
    weights: Any = None
    classes: Any = None

    def score(self, metric: Metric) -> Scored | None:
        """Return the metric on these rows, or None where it does not apply to them."""
        with suppress(InputError):
            rows = self.y_true, self.y_pred
            return score_rows(metric, *rows, weights=self.weights, classes=self.classes)
        return None

    def confirm(self, candidates: Sequence[Metric], shown: Any) -> Scored | None:
        """Return the first of the metrics that gives the number that the user saw, up to sign."""
        if not isinstance(shown, numbers.Real):
            return None
        for scored in filter(None, map(self.score, candidates)):
            # Single precision leaves scikit-learn's own sums this far off.
            if math.isclose(abs(scored.value), abs(float(shown)), rel_tol=1e-5, abs_tol=1e-9):
                return replace(scored, value=math.copysign(float(shown), scored.value))
        return None


def usual_metrics(asked: Asked) -> list[Metric]:
    """Return the metrics that people write by hand for such predictions."""
    whole = asked.y_pred.dtype.kind != "f" or (asked.y_pred == asked.y_pred.round()).all()
    names = ("accuracy", "error_rate") * bool(whole) + ("r2", "mse", "rmse", "mae", "mape")
    return [METRICS[name] for name in names]


def _is_summary(call: Call) -> bool:
    """Whether the call shows a table or a curve, and not one number."""
    return _name(call) in SUMMARIES or (
        call.name in _PER_CLASS and call.arguments.get("average") is None
    )


def scores_of(call: Call, asked: Asked, result: Any) -> Iterator[Scored]:
    """Yield what a scikit-learn metric, report or display showed."""
    if _is_summary(call):
        yield from filter(None, map(asked.score, _summary_metrics(call, asked)))
    elif call.arguments.get("normalize") is False and call.name == "accuracy_score":
        yield from filter(None, [asked.score(METRICS["accuracy"])])
    elif call.name != "from_predictions" and (scored := asked.confirm(readings(call), result)):
        yield scored


def readings(call: Call) -> list[Metric]:
    """Return the metrics that a function may have computed: a tabled one, else itself."""
    function = getattr(metrics, call.name, None)
    if function is None or call.arguments.get("normalize") is False:
        return []
    options = {
        name: call.arguments[name]
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
        and name not in ("sample_weight", "y_pred", "y_prob", "y_proba")
        and repr(call.arguments[name]) != repr(parameter.default)
    }
    tabled = {name: options[name] for name in _TABLED_OPTIONS if name in options}
    found = []
    with suppress(InputError):
        metric = resolve_metric(partial(function, **tabled))
        found += [metric] if metric.family != "function" else []
    return [*found, resolve_metric(partial(function, **options))]


def with_roots(scored: Scored, call: Call, source: str, asked: Asked) -> list[Scored]:
    """Return an MSE as the RMSE that the user reads, where their code takes its root."""
    if scored.metric.name != "mse" or not call.callers:
        return [scored]
    caller = call.callers[0]
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
    code = "".join(linecache.getlines(caller.f_code.co_filename)) or source
    root = asked.score(METRICS["rmse"]) if ROOT.search(code) else None
    return [scored] if root is None else [root] if ROOT.search(line) else [root, scored]


def _name(call: Call) -> str:
    return str(call.owner.__name__) if isinstance(call.owner, type) else call.name


def _summary_metrics(call: Call, asked: Asked) -> Iterator[Metric]:
    classes = factorize(asked.y_true)[0]
    average = call.arguments.get("average") or ("macro" if len(classes) > 2 else "binary")
    positive = call.arguments.get("pos_label")
    if positive is None or (average == "binary" and not np.isin(positive, classes)):
        positive = None if classes.dtype.kind in "biuf" else classes[-1]
    for name in (SUMMARIES | _PER_CLASS)[_name(call)]:
        if METRICS[name].family == "mean":
            yield METRICS[name]
        elif average == "binary" or METRICS[name].family == "ranking":
            yield resolve_metric(name, pos_label=positive)
        elif average != "samples":
            yield resolve_metric(name, average=average)
