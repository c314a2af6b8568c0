"""The table of named metrics. Among metrics that can have equal values, the likeliest is first."""

import math
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from erm_magic.core.metrics import baselines, counts, forecasts, losses, options, ranking
from erm_magic.core.metrics.metric import (
    ANY,
    POSITIVE,
    UNIT,
    Approximation,
    Metric,
    Ratio,
    Scored,
    Terms,
)
from erm_magic.core.metrics.options import Setting
from erm_magic.core.metrics.transforms import (
    COMPLEMENT,
    ROOT,
    f1_from_jaccard,
    log_unexplained,
    squared,
)

_RECALL: Terms = (1, 0, 0, 0), (0, 1, 0, 0)
_JACCARD: Terms = (1, 0, 0, 0), (-1, 1, 1, 0)


def _as_specificity(rows: Scored, _: Any) -> Scored:
    return counts.seen_from_one(rows, METRICS["specificity"])


def _with_beta(metric: Metric) -> Metric:
    weight = metric.level**2
    terms = (1 + weight, 0, 0, 0), (0, weight, 1, 0)
    return replace(metric, ratio=Ratio(terms, accuracy_under=("micro",), leans=True, exact=False))


def _with_scale(metric: Metric) -> Metric:
    return replace(metric, limits=(0.0, metric.level), loss_range=(0.0, metric.level))


def _entry(name: str, **parts: Any) -> Metric:
    setting = parts.get("setting")
    metric = Metric(name, name, level=setting and setting.usual[0], **parts)
    return metric.tune(metric) if metric.tune else metric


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
_hits = partial(_score, family="mean", loss_range=UNIT, transform=COMPLEMENT, hit_or_miss=True)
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
_log_error = partial(
    _numeric, loss=forecasts.squared_log_error, baseline=baselines.log_mean, symmetric=True
)
_deviance = partial(_numeric, baseline=baselines.mean, tail="skewed")
_of_errors = partial(_loss, family="errors", needs="numbers", baseline=baselines.median)

_ENTRIES = (
    _mistakes(
        "accuracy",
        stock="accuracy_score",
        loss=losses.any_wrong,
        higher_is_better=True,
        transform=COMPLEMENT,
        zero_one=True,
        as_loss="error_rate",
    ),
    _mistakes("error_rate", stock="zero_one_loss", loss=losses.any_wrong, zero_one=True),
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
        stock="balanced_accuracy_score",
        ratio=Ratio(_RECALL, every_class=True),
        baseline=baselines.majority,
        average="macro",
        averages=(),
        multilabel=False,
    ),
    _ratio(
        "precision",
        stock="precision_score",
        ratio=Ratio(((1, 0, 0, 0), (0, 0, 1, 0)), accuracy_under=("micro",), leans=True),
        baseline=baselines.positive,
    ),
    _ratio(
        "recall",
        stock="recall_score",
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
        stock="f1_score",
        ratio=Ratio(
            ((2, 0, 0, 0), (0, 1, 1, 0)),
            share=(_JACCARD, f1_from_jaccard),
            accuracy_under=("micro",),
            leans=True,
        ),
        baseline=baselines.positive,
        symmetric=True,
    ),
    _ratio(
        "jaccard",
        stock="jaccard_score",
        ratio=Ratio(_JACCARD, leans=True),
        baseline=baselines.positive,
        symmetric=True,
    ),
    _score(
        "mcc",
        stock="matthews_corrcoef",
        family="mcc",
        needs="labels",
        limits=(-1.0, 1.0),
        statistic=counts.mcc,
        baseline=baselines.majority,
        symmetric=True,
    ),
    _mistakes("hamming_loss", stock="hamming_loss", loss=losses.share_wrong),
    _ranking(
        "roc_auc",
        stock="roc_auc_score",
        statistic=ranking.roc_auc,
        over_pairs=True,
        approximation=Approximation(
            method="delong",
            note="DeLong's variance with a skewness correction, widened for one bad row.",
        ),
    ),
    _ranking(
        "average_precision",
        stock="average_precision_score",
        statistic=ranking.average_precision,
        positive_is_one=True,
    ),
    _forecast(
        "brier",
        stock="brier_score_loss",
        loss=losses.brier,
        limits=(0.0, 2.0),
        loss_range=(0.0, 2.0),
        settle=losses.halved_if_binary,
    ),
    _forecast(
        "log_loss",
        stock="log_loss",
        loss=losses.surprise,
        miss=losses.usual_surprise,
        tail="surprise",
    ),
    _error(
        "mse",
        stock="mean_squared_error",
        loss=losses.squared_error,
        baseline=baselines.mean,
        degree=2,
    ),
    _error(
        "rmse",
        stock="root_mean_squared_error",
        loss=losses.squared_error,
        baseline=baselines.mean,
        transform=ROOT,
        approximation=Approximation(squared),
        as_loss="mse",
    ),
    _error(
        "mae",
        stock="mean_absolute_error",
        loss=losses.absolute_error,
        baseline=baselines.median,
        approximation=Approximation(tail_rows=(25, 25)),
        tail="absolute error",
    ),
    _numeric(
        "mape",
        stock="mean_absolute_percentage_error",
        loss=losses.relative_error,
        baseline=baselines.median,
    ),
    _score(
        "r2",
        stock="r2_score",
        family="r2",
        needs="numbers",
        limits=(-math.inf, 1.0),
        statistic=losses.r2,
        baseline=baselines.mean,
        # R² also rests on the largest targets, and a sample that lacks them understates it.
        approximation=Approximation(
            log_unexplained,
            tail_rows=(25, 150),
            method="delta",
            note="The delta method on ln(1 − R²), with Hall's skewness correction.",
        ),
        as_loss="mse",
        tail="squared error",
    ),
    _ratio(
        "npv",
        ratio=Ratio(((1, -1, -1, 1), (0, 0, -1, 1))),
        baseline=baselines.negative,
        averages=(),
        multilabel=False,
        words="npv|negative.?predictive",
    ),
    _ratio(
        "fbeta",
        stock="fbeta_score",
        ratio=Ratio(_RECALL),
        baseline=baselines.positive,
        setting=Setting("beta", (2, 0.5), "above 0", options.is_positive),
        tune=_with_beta,
        words=r"f.?beta|f_?(2|0?[._]?5)\b|f2_",
    ),
    _score(
        "cohen_kappa",
        stock="cohen_kappa_score",
        family="mcc",
        needs="labels",
        limits=(-1.0, 1.0),
        statistic=counts.kappa,
        baseline=baselines.majority,
        symmetric=True,
        setting=Setting(
            "weights", (None, "quadratic", "linear"), "linear or quadratic", quiet=True
        ),
        words="kappa|qwk",
    ),
    _hits(
        "top_k_accuracy",
        stock="top_k_accuracy_score",
        needs="scores",
        loss=ranking.beyond_top,
        baseline=baselines.frequencies,
        setting=Setting("k", (2, 3, 5, 10), "a whole number from 1", options.is_count),
        words=r"top.?(k|\d)|(hits?|acc\w*)(@|_at)",
    ),
    _ranking(
        "sensitivity_at_specificity",
        statistic=ranking.sensitivity_at,
        # A constant scores 0, which random scores beat by 1 - specificity.
        baseline=baselines.none,
        averages=(),
        multilabel=False,
        setting=Setting("specificity", (0.9, 0.95, 0.99, 0.8), "between 0 and 1", options.is_share),
        quantile="of negatives",
        words=r"(?s)\A(?=.*(sens|tpr|recall))(?=.*(spec|fpr))",
    ),
    _of_errors(
        "wape",
        statistic=forecasts.wape,
        approximation=Approximation(tail_rows=(75, 100)),
        tail="absolute error",
        words="wm?ape",
    ),
    _numeric(
        "smape",
        loss=forecasts.symmetric_error,
        baseline=baselines.median,
        symmetric=True,
        setting=Setting("scale", (2, 1), "2, or 1 for the kind that ends at 100%", quiet=True),
        tune=_with_scale,
        words="smape|symmetric",
    ),
    _log_error("msle", stock="mean_squared_log_error", words="msle|squared.?log"),
    _log_error(
        "rmsle",
        stock="root_mean_squared_log_error",
        transform=ROOT,
        approximation=Approximation(squared),
        as_loss="msle",
        words="rmsle|squared.?log",
    ),
    _of_errors(
        "median_absolute_error",
        stock="median_absolute_error",
        statistic=forecasts.median_error,
        symmetric=True,
        degree=1,
        tail="",
        quantile="of errors",
        words="median|medae|mdae",
    ),
    _numeric(
        "pinball",
        stock="mean_pinball_loss",
        loss=forecasts.pinball,
        baseline=baselines.quantile,
        degree=1,
        tail="skewed",
        setting=Setting("alpha", (0.5, 0.9, 0.1, 0.95, 0.05), "between 0 and 1", options.is_share),
        words="pinball|quantile.?(loss|score)",
    ),
    _deviance(
        "poisson_deviance",
        stock="mean_poisson_deviance",
        loss=partial(forecasts.deviance, power=1),
        degree=1,
        words="deviance",
    ),
    _deviance(
        "gamma_deviance",
        stock="mean_gamma_deviance",
        loss=partial(forecasts.deviance, power=2),
        words="deviance",
    ),
    _deviance(
        "tweedie_deviance",
        stock="mean_tweedie_deviance",
        loss=forecasts.deviance,
        setting=Setting("power", (1.5,), "0 or less, or 1 or more", options.is_power),
        words="deviance|tweedie",
    ),
    _hits(
        "interval_coverage",
        needs="numbers",
        loss=forecasts.outside,
        baseline=baselines.none,
        takes_ends=True,
        words="cover|picp",
    ),
)
METRICS: dict[str, Metric] = {metric.name: metric for metric in _ENTRIES}
# Ready-made per-row losses, and scores of a metric that is not known.
LOSS = _loss(
    "loss", needs="numbers", limits=ANY, loss=attrgetter("y_pred"), baseline=baselines.none
)
UNNAMED = Metric("score", "", "function", "numbers", True, ANY)
