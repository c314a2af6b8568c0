"""Worlds for the rarer metrics. Their methods were chosen on ``TUNING`` alone."""

from dataclasses import replace

import coverage_reporting as reporting
import numpy as np
from coverage_worlds import Rows, World, labels, regression, scores

AT_90, AT_99 = "sensitivity_at_specificity(0.9)", "sensitivity_at_specificity(0.99)"


def changed(draw, **fields):
    """The same rows, with each named field made from them anew."""

    def redraw(rng, n):
        rows = draw(rng, n)
        return replace(rows, **{name: make(rng, rows) for name, make in fields.items()})

    return redraw


def weighted(draw):
    return changed(draw, weights=lambda rng, rows: rng.lognormal(0, 0.7, len(rows.y_true)))


def in_threes(draw):
    """Each row comes three times, as one group."""

    def redraw(rng, n):
        rows, groups = draw(rng, n), np.arange(n) // 3
        return replace(rows, y_true=rows.y_true[groups], y_pred=rows.y_pred[groups], groups=groups)

    return redraw


def lognormal(rng, n):
    prediction = rng.lognormal(3, 0.8, n)
    return Rows(prediction * rng.lognormal(0, 0.3, n), prediction)


def counts(rng, n):
    rate = rng.lognormal(-1, 0.7, n)
    return Rows(rng.poisson(rate).astype(float), rate)


def claims(rng, n):
    """Insurance: four policies in five cost nothing, and the others a sum of Gamma amounts."""
    rate = rng.uniform(0.1, 0.35, n)
    return Rows(rng.gamma(2 * rng.poisson(rate), 500), 1000 * rate)


def stars(rng, n):
    """Ratings from 1 to 5, mostly high, and guesses that are seldom far off."""
    y = rng.choice(5, n, p=[0.07, 0.08, 0.15, 0.3, 0.4])
    return Rows(y, (y + 0.8 * rng.standard_t(5, n)).round().clip(0, 4).astype(int))


def ranked_topics(rng, n):
    y = reporting.topics(rng, n).y_true
    return Rows(y, rng.gumbel(size=(n, 7)) + 2 * np.eye(7)[y], classes=range(7))


_whole_errors = changed(
    regression("Gaussian"),
    y_true=lambda _, r: r.y_true.round(),
    y_pred=lambda _, r: r.y_pred.round(),
)
_votes = changed(scores(0.3, 1.5), y_pred=lambda _, rows: (2 * rows.y_pred).round())
_banded = changed(reporting.prices, y_pred=lambda _, rows: np.outer(rows.y_pred, [0.7, 1.35]))
_high = changed(reporting.prices, y_pred=lambda _, rows: 1.25 * rows.y_pred)
_LABELS = {
    "rare positives": labels([0.9, 0.1], 0.1),
    "near-perfect": labels([0.6, 0.4], 0.02),
    "poor": labels([0.5, 0.5], 0.4),
}
_ERRORS = ("wape", "rmsle", "median_absolute_error", "pinball(0.9)", "poisson_deviance")
TUNING = [
    *(World("lognormal", m, lognormal) for m in (*_ERRORS, "gamma_deviance", "tweedie_deviance")),
    *(World("counts", metric, counts) for metric in _ERRORS),
    *(World(name, m, draw) for name, draw in _LABELS.items() for m in ("f2", "f0.5", "kappa")),
    *(
        World("5 classes", m, labels([0.2] * 5, e))
        for m in ("qwk", "f2_macro")
        for e in (0.03, 0.3)
    ),
    *(World(f"apart by {d}", m, scores(0.3, d)) for m in (AT_90, AT_99) for d in (1, 3)),
    World("tied scores", AT_90, _votes),
    World("weighted", AT_90, weighted(scores(0.3, 2))),
    World("in threes", AT_90, in_threes(scores(0.3, 2))),
    *(World("weighted", m, weighted(lognormal)) for m in ("wape", "median_absolute_error")),
    World("in threes", "median_absolute_error", in_threes(lognormal)),
    World("whole errors, weighted", "median_absolute_error", weighted(_whole_errors)),
]
REPORTING = [
    *(
        World("prices", m, reporting.prices)
        for m in ("wape", "smape", "rmsle", "msle", "median_absolute_error", "gamma_deviance")
    ),
    World("prices, 90th percentile", "pinball(0.9)", _high),
    World("prices, a band", "interval_coverage", _banded),
    *(
        World("demand", m, reporting.demand)
        for m in ("wape", "smape", "rmsle", "pinball(0.1)", "poisson_deviance")
    ),
    World("demand, whole forecasts", "median_absolute_error", reporting.rounded_demand),
    World("claims", "tweedie_deviance", claims),
    *(World("churn", m, reporting.churn_labels) for m in ("npv", "f2", "f0.5", "cohen_kappa")),
    *(World("churn", metric, reporting.churn) for metric in (AT_90, AT_99)),
    *(World("7 topics", metric, reporting.topics) for metric in ("cohen_kappa", "f2_macro")),
    World("7 topics", "top_3_accuracy", ranked_topics),
    World("stars", "cohen_kappa(quadratic)", stars),
    World("churn, survey weights", AT_90, reporting.surveyed(reporting.churn)),
    *(
        World("prices, survey weights", m, reporting.surveyed(reporting.prices))
        for m in ("wape", "median_absolute_error")
    ),
    World("patients", "median_absolute_error", reporting.patients),
    World("a week ahead, in time", "median_absolute_error", reporting.weekly),
]
