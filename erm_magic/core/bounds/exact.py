"""Intervals that a finite-sample theorem proves, for the metrics that have one."""

import functools
from dataclasses import replace

import numpy as np

from erm_magic.core.bounds import tails
from erm_magic.core.bounds.gaffke import condense, gaffke
from erm_magic.core.bounds.limits import End, Limits
from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import Metric, Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.counts import tally
from erm_magic.core.metrics.metric import Map
from erm_magic.core.results.spelling import metric_name

NOTES = {
    "clopper-pearson": "Clopper-Pearson: the exact binomial interval.",
    "gaffke": "Gaffke's bound for bounded losses. Its proof is a 2026 preprint, formalized in "
    "Lean; the method kl is the classical choice.",
    "kl": "The kl bound: Chernoff's inequality for bounded losses, inverted.",
    "hoeffding": "Hoeffding's inequality, which ignores the variance.",
    "empirical-bernstein": "Maurer and Pontil's empirical Bernstein inequality.",
    "realizable": "ln(M/δ)/n, which holds after no loss at all.",
}
OF_MEAN = {"kl": tails.kl, "hoeffding": tails.hoeffding, "realizable": tails.realizable}
# With fewer rows in a class, the delta method's variance is mostly noise.
_FEWEST_FOR_DELTA = 5
# Pooling classes pays from about four of equal size.
_LEAST_GAIN = 3.5


def check_method(method: str | None) -> None:
    """Refuse a method that does not exist."""
    if method is not None and method not in list(NOTES):
        raise InputError(f"method must be one of {', '.join(NOTES)}; got {got(method)}.")


def _upper(method: str, values: Array, counts: Array) -> End:
    """Return the upper end for losses in [0, 1] that take ``values`` with the given counts."""
    n = round(counts.sum())
    if not n:
        return lambda _: 1.0
    if method in ("gaffke", "clopper-pearson"):  # On 0-1 losses they are the same bound.
        return functools.partial(gaffke, values, counts)
    mean = float(counts @ values / n)
    if method == "empirical-bernstein":
        variance = float(counts @ (values - mean) ** 2 / n)
        return functools.partial(tails.empirical_bernstein, mean, variance, n)
    return functools.partial(OF_MEAN[method], mean, n)


def _ends(method: str, values: Array, counts: Array) -> tuple[End, End]:
    flipped = _upper(method, 1 - values, counts)
    return lambda log_delta: 1 - flipped(log_delta), _upper(method, values, counts)


def mean_limits(losses: Array, loss_range: tuple[float, float], method: str, report: Map) -> Limits:
    """Return limits on ``report`` of the true mean loss, for a monotone ``report``."""
    low, high = loss_range
    values, counts = condense(np.clip((losses - low) / (high - low), 0, 1))
    if method == "clopper-pearson" and ((values > 0) & (values < 1)).any():
        raise InputError("method='clopper-pearson' needs losses of 0 or 1. Use method='gaffke'.")
    if method == "realizable" and values.any():
        raise InputError("method='realizable' needs a loss of zero on every row. Use method='kl'.")
    return _reported(values, counts, loss_range, method, report)


def _reported(
    values: Array, counts: Array, loss_range: tuple[float, float], method: str, report: Map
) -> Limits:
    (low, high), ends = loss_range, _ends(method, values, counts)
    lower, upper = ends if report(low) < report(high) else ends[::-1]
    return Limits(
        lambda log_delta: report(low + (high - low) * lower(log_delta)),
        lambda log_delta: report(low + (high - low) * upper(log_delta)),
        method,
        "proved",
        NOTES[method],
    )


def count_limits(errors: int, n: int, metric: Metric) -> Limits:
    """Return Clopper-Pearson limits on accuracy or the error rate, from the counts alone.

    >>> from erm_magic.core.metrics import METRICS
    >>> round(count_limits(13, 100, METRICS["accuracy"]).interval(0.05).low, 3)
    0.788
    """
    if not metric.zero_one or not 0 <= errors <= n:
        raise InputError(f"{errors:,} errors in {n:,} rows give no {metric.name}. Pass the rows.")
    counts = np.array([n - errors, errors])
    return _reported(np.array([0.0, 1.0]), counts, (0, 1), "clopper-pearson", metric.from_loss)


def exact_limits(scored: Scored, method: str | None, groups: Array | None) -> Limits | None:
    """Return proved limits, or None when no theorem covers these rows and this metric."""
    metric = scored.metric
    if scored.weights is not None:
        return None
    if scored.losses is not None and metric.loss_range is not None:
        if groups is None:
            usual = "clopper-pearson" if is_zero_one(scored) else "gaffke"
            return mean_limits(scored.losses, metric.loss_range, method or usual, metric.from_loss)
        sizes = np.bincount(groups)
        if sizes.min() == sizes.max():
            means = np.bincount(groups, scored.losses) / sizes
            return mean_limits(means, metric.loss_range, method or "gaffke", metric.from_loss)
    if groups is not None or scored.coded is None or scored.coded.multilabel:
        return None
    if metric.ratio and method != "realizable":
        return _ratio_limits(scored, method)
    return _auc_limits(scored, method) if metric.over_pairs else None


def is_loose(scored: Scored) -> bool:
    """Whether the theorem pays for every class, where most have the rows for a narrower method.

    The choice reads only the classes' sizes.
    """
    if not (scored.metric.ratio and scored.metric.ratio.every_class):
        return False
    sizes = np.bincount(scored.codes.truth)
    return bool(np.median(sizes[sizes > 0]) >= _FEWEST_FOR_DELTA)


def is_zero_one(scored: Scored) -> bool:
    """Whether each row, all weighing the same, is either right or wrong."""
    return scored.weights is None and (scored.metric.zero_one or scored.metric.hit_or_miss)


def _ratio_limits(scored: Scored, method: str | None) -> Limits | None:
    """Bound each class's ratio given its denominator, and split δ over the classes."""
    metric, coded, ratio = scored.metric, scored.codes, scored.metric.ratio
    assert ratio is not None
    counts = tally(coded, np.ones(scored.n))
    report: Map = float
    if metric.average in ratio.accuracy_under and metric.labels is None:
        terms, note = np.array([[counts[0].sum()], [scored.n]]), "This average equals accuracy."
    elif metric.average is None and ratio.exact:
        share, report = ratio.share or (ratio.terms, report)
        terms = (share @ counts)[:, coded.focus]
        note = f"It rests on the {terms[1, 0]:,.0f} rows that enter {metric_name(metric.name)}."
    elif ratio.every_class:
        terms = ratio.terms @ counts
        if method in (None, "kl") and (together := _class_mean_limits(*terms)):
            return together
        note = "δ is split over the classes, and one with no rows counts as 0 to 1."
    else:
        return None
    method = method or "clopper-pearson"
    pairs, repeats = np.unique(terms.T, axis=0, return_counts=True)
    ends = [_ends(method, np.array([0.0, 1.0]), np.array([n - k, k])) for k, n in pairs]

    def end(side: int, log_delta: float) -> float:
        values = [pair[side](log_delta - np.log(repeats.sum())) for pair in ends]
        return report(float(np.average(values, weights=repeats)))

    lower, upper = functools.partial(end, 0), functools.partial(end, 1)
    return Limits(lower, upper, method, "proved", f"{NOTES[method]} {note}")


def _class_mean_limits(hits: Array, sizes: Array) -> Limits | None:
    """Bound the mean recall of many classes at once, where splitting δ would be far wider.

    The choice reads only the class sizes, on which both bounds are conditional, so it is free.
    """
    hits, sizes, absent = hits[sizes > 0], sizes[sizes > 0], float(np.mean(sizes == 0))
    rows = len(sizes) * sizes.min()
    if rows * np.mean(sizes**-0.5) ** 2 < _LEAST_GAIN:
        return None
    recall = float(np.mean(hits / sizes))
    return Limits(
        lambda log_delta: (1 - absent) * (1 - tails.kl(1 - recall, rows, log_delta)),
        lambda log_delta: 1 - (1 - absent) * (1 - tails.kl(recall, rows, log_delta)),
        "kl",
        "proved",
        f"{NOTES['kl']} Every class counts as if it had the smallest one's {sizes.min():,.0f} "
        "rows, and one with no rows counts as 0 to 1.",
    )


def _auc_limits(scored: Scored, method: str | None) -> Limits | None:
    """Bound AUC as a mean over disjoint pairs, as Hoeffding did for two-sample U-statistics."""
    coded = scored.codes
    if len(coded.focus) > 1 or method not in (None, "kl", "hoeffding"):
        return None
    positives = int(np.count_nonzero(coded.truth == coded.focus[0]))
    pairs = min(positives, scored.n - positives)
    if method is None and pairs >= _FEWEST_FOR_DELTA:
        return None
    found = mean_limits(np.full(pairs, scored.value), (0, 1), method or "kl", float)
    return replace(found, note=f"{found.note} It rests on {pairs:,} disjoint pairs of rows.")
