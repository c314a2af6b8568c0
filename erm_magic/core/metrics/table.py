"""The table of named metrics. Among metrics that can have equal values, the likeliest is first."""

import math
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import baselines, counts, losses, ranking
from erm_magic.core.metrics.metric import (
    ANY,
    POSITIVE,
    UNIT,
    Approximation,
    Map,
    Metric,
    Ratio,
    Scored,
    Terms,
    Transform,
    unscaled,
)

__all__ = ["ANY", "LOSS", "METRICS", "POSITIVE", "UNNAMED", "averaged", "tabled"]

_RECALL: Terms = (1, 0, 0, 0), (0, 1, 0, 0)
_JACCARD: Terms = (1, 0, 0, 0), (-1, 1, 1, 0)


# The parts are named functions, so that a metric can be pickled for a worker.
def _complement(value: float) -> float:
    return 1 - value


def _falling(_: float) -> float:
    return -1.0


def _square(value: float) -> float:
    return value * value


def _root_slope(loss: float) -> float:
    return 0.5 / math.sqrt(loss or math.inf)


def _f1_from_jaccard(jaccard: float) -> float:
    return 2 * jaccard / (1 + jaccard)


def _as_specificity(rows: Scored, _: Any) -> Scored:
    return counts.seen_from_one(rows, METRICS["specificity"])


def _squared(value: float) -> tuple[Map, float, Map]:
    return _square, 2 * value, lambda v: math.sqrt(max(v, 0))


def _log_unexplained(value: float) -> tuple[Map, float, Map]:
    if value >= 1:
        return unscaled(value)
    return (
        lambda v: -math.log(1 - v),
        1 / (1 - value),
        lambda v: 1 - math.exp(-v) if v > -700 else -math.inf,
    )


def _entry(name: str, **parts: Any) -> Metric:
    return Metric(name, name, **parts)


_COMPLEMENT = Transform(_complement, _complement, _falling)
_ROOT = Transform(math.sqrt, _square, _root_slope, linear=False)
_score = partial(_entry, higher_is_better=True, limits=UNIT)
_loss = partial(_entry, family="mean", higher_is_better=False, limits=POSITIVE)
_mistakes = partial(
    _loss,
    needs="labels",
    limits=UNIT,
    loss_range=UNIT,
    baseline=baselines.majority,
    symmetric=True,
    multilabel=True,
)
_ratio = partial(
    _score,
    family="ratio",
    needs="labels",
    statistic=counts.ratio,
    averages=("macro", "weighted", "micro", "samples"),
    multilabel=True,
    positive_is_one=True,
)
_ranking = partial(
    _score,
    family="ranking",
    needs="scores",
    baseline=baselines.chance,
    averages=("macro", "weighted", "micro"),
    multilabel=True,
)
_forecast = partial(_loss, needs="probabilities", baseline=baselines.frequencies)
_numeric = partial(_loss, needs="numbers", miss=losses.after_perfect_fit)
_error = partial(_numeric, symmetric=True, tail="squared error", degree=1)

_ENTRIES = (
    _mistakes(
        "accuracy",
        loss=losses.any_wrong,
        higher_is_better=True,
        transform=_COMPLEMENT,
        zero_one=True,
        as_loss="error_rate",
    ),
    _mistakes("error_rate", loss=losses.any_wrong, zero_one=True),
    _loss(
        "cost",
        needs="labels",
        limits=ANY,
        loss=losses.cost,
        baseline=baselines.cheapest,
        settle=losses.with_cost_table,
        takes_costs=True,
    ),
    _ratio(
        "balanced_accuracy",
        ratio=Ratio(_RECALL, every_class=True),
        baseline=baselines.majority,
        average="macro",
        averages=(),
        multilabel=False,
    ),
    _ratio(
        "precision",
        ratio=Ratio(((1, 0, 0, 0), (0, 0, 1, 0)), accuracy_under=("micro",), leans=True),
        baseline=baselines.positive,
    ),
    _ratio(
        "recall",
        ratio=Ratio(_RECALL, accuracy_under=("micro", "weighted")),
        baseline=baselines.majority_if_averaged,
        settle=_as_specificity,
    ),
    _ratio(
        "specificity",
        ratio=Ratio(((1, -1, -1, 1), (0, -1, 0, 1))),
        baseline=baselines.majority_if_averaged,
    ),
    _ratio(
        "f1",
        ratio=Ratio(
            ((2, 0, 0, 0), (0, 1, 1, 0)),
            share=(_JACCARD, _f1_from_jaccard),
            accuracy_under=("micro",),
            leans=True,
        ),
        baseline=baselines.positive,
        symmetric=True,
    ),
    _ratio(
        "jaccard", ratio=Ratio(_JACCARD, leans=True), baseline=baselines.positive, symmetric=True
    ),
    _score(
        "mcc",
        family="mcc",
        needs="labels",
        limits=(-1.0, 1.0),
        statistic=counts.mcc,
        baseline=baselines.majority,
        symmetric=True,
    ),
    _mistakes("hamming_loss", loss=losses.share_wrong),
    _ranking(
        "roc_auc",
        statistic=ranking.roc_auc,
        over_pairs=True,
        approximation=Approximation(
            method="delong",
            note="DeLong's variance with a skewness correction, widened for one bad row.",
        ),
    ),
    _ranking("average_precision", statistic=ranking.average_precision, positive_is_one=True),
    _forecast(
        "brier",
        loss=losses.brier,
        limits=(0.0, 2.0),
        loss_range=(0.0, 2.0),
        settle=losses.halved_if_binary,
    ),
    _forecast("log_loss", loss=losses.surprise, miss=losses.usual_surprise, tail="surprise"),
    _error("mse", loss=losses.squared_error, baseline=baselines.mean, degree=2),
    _error(
        "rmse",
        loss=losses.squared_error,
        baseline=baselines.mean,
        transform=_ROOT,
        approximation=Approximation(_squared),
        as_loss="mse",
    ),
    _error(
        "mae",
        loss=losses.absolute_error,
        baseline=baselines.median,
        approximation=Approximation(tail_rows=(25, 25)),
    ),
    _numeric("mape", loss=losses.relative_error, baseline=baselines.median),
    _score(
        "r2",
        family="r2",
        needs="numbers",
        limits=(-math.inf, 1.0),
        statistic=losses.r2,
        baseline=baselines.mean,
        # R² also rests on the largest targets, and a sample that lacks them understates it.
        approximation=Approximation(
            _log_unexplained,
            tail_rows=(25, 150),
            method="delta",
            note="The delta method on ln(1 − R²), with Hall's skewness correction.",
        ),
        as_loss="mse",
        tail="squared error",
    ),
)
METRICS: dict[str, Metric] = {metric.name: metric for metric in _ENTRIES}
# Ready-made per-row losses, and scores of a metric that is not known.
LOSS = _loss(
    "loss", needs="numbers", limits=ANY, loss=attrgetter("y_pred"), baseline=baselines.none
)
UNNAMED = Metric("score", "", "function", "numbers", True, ANY)
_ALIASES = {"auc": "roc_auc", "error": "error_rate", "sensitivity": "recall"}


def tabled(name: str) -> Metric | None:
    """Return the entry of that name, with the average that the name ends in."""
    name = name.lower().replace("-", "_").removeprefix("neg_").removesuffix("_score")
    name = _ALIASES.get(name, name)
    base, _, average = name.rpartition("_")
    if base in METRICS and average in METRICS[base].averages:
        return averaged(METRICS[base], average)
    return METRICS.get(name)


def averaged(metric: Metric, average: str) -> Metric:
    """Return the metric averaged over the classes, or for ``samples`` over each row's labels."""
    allowed = () if metric.average else metric.averages
    if average not in allowed:
        fix = f"Use one of {', '.join(allowed)}." if allowed else "Leave it out."
        raise InputError(f"average={got(average)} does not apply to {metric.name}. {fix}")
    symmetric = metric.symmetric and average != "weighted"
    metric = replace(metric, name=f"{metric.base}_{average}", average=average, symmetric=symmetric)
    if average == "samples":
        loss = counts.row_shortfall
        return replace(metric, family="mean", loss=loss, loss_range=UNIT, transform=_COMPLEMENT)
    return metric
