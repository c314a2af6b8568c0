"""Two models on the same rows."""

from dataclasses import replace
from typing import Any

from erm_magic.core.analysis.evaluation import discounted, is_invalid, range_from_rows
from erm_magic.core.analysis.trials import Trial, choose_metric, try_model, try_predictions
from erm_magic.core.bounds.exact import is_zero_one
from erm_magic.core.bounds.heldout import difference_limits, lone_errors
from erm_magic.core.bounds.limits import check_count
from erm_magic.core.results.bounds import Comparison
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report

_NAMES = ("A", "B")


def compare(
    model_a: Any,
    model_b: Any,
    X: Any,
    y: Any,
    *,
    train: tuple[Any, Any] | None = None,
    metric: Any = None,
    delta: float = 0.05,
    n_models: int = 1,
    adaptive: bool = False,
    weights: Any = None,
    groups: Any = None,
    ordered: bool = False,
    costs: Any = None,
    clip: float | None = None,
    loss_range: tuple[float, float] | None = None,
    pos_label: Any = None,
    average: str | None = None,
    labels: Any = None,
    findings: tuple[Finding, ...] = (),
) -> Report:
    """Put an interval on the first model's true score minus the second's.

    The rows are paired, so errors that both models make cancel, and the interval is far
    narrower than two separate ones suggest. It is proved for a bounded per-row loss. The options
    are those of `bound`; ``n_models`` counts the models from which the pair was picked.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> X, y = load_digits(return_X_y=True)
    >>> models = SVC().fit(X[::2], y[::2]), GaussianNB().fit(X[::2], y[::2])
    >>> compare(*models, X[1::2], y[1::2]).comparison.winner
    'A'
    """
    shape = {"pos_label": pos_label, "average": average, "labels": labels, "costs": costs}
    resolved = choose_metric(model_a, X, y, metric, clip=clip, loss_range=loss_range, **shape)
    a, b = (
        try_model(m, X, y, resolved, train=train, weights=weights).knowing(findings)
        for m in (model_a, model_b)
    )
    return _report(a, b, delta, n_models, adaptive=adaptive, groups=groups, ordered=ordered)


def compare_predictions(
    y_true: Any,
    y_pred_a: Any,
    y_pred_b: Any,
    *,
    metric: Any = None,
    delta: float = 0.05,
    n_models: int = 1,
    adaptive: bool = False,
    weights: Any = None,
    groups: Any = None,
    ordered: bool = False,
    costs: Any = None,
    clip: float | None = None,
    loss_range: tuple[float, float] | None = None,
    pos_label: Any = None,
    average: str | None = None,
    labels: Any = None,
    findings: tuple[Finding, ...] = (),
) -> Report:
    """Compare two arrays of predictions for the same rows, as `compare` does two models.

    Examples
    --------
    >>> a, b = [0] * 20 + [1] * 980, [1] * 960 + [0] * 40
    >>> interval = compare_predictions([1] * 1000, a, b).comparison.interval
    >>> round(interval.low, 4), round(interval.high, 4)
    (0.0039, 0.0365)
    """
    shape = {"pos_label": pos_label, "average": average, "labels": labels, "costs": costs}
    a, b = try_predictions(
        y_true, [y_pred_a, y_pred_b], metric, weights, clip=clip, loss_range=loss_range, **shape
    )
    a, b = a.knowing(findings), b.knowing(findings)
    return _report(a, b, delta, n_models, adaptive=adaptive, groups=groups, ordered=ordered)


def _report(a: Trial, b: Trial, delta: float, n_models: int, **options: Any) -> Report:
    count, metric = check_count(n_models, "n_models"), a.test.metric
    results = [trial.evaluate(delta=delta, candidates=max(count, 2), **options) for trial in (a, b)]
    units, given = a.units(options["groups"], options["ordered"]), a.findings + b.findings
    doubted = options["ordered"] or (options["adaptive"] and count > 1)
    doubted = doubted or range_from_rows(a.test) or range_from_rows(b.test)
    limits = discounted(difference_limits(a.test, b.test, units), given, doubted=doubted)
    # Any two of the candidates, or one of them and an outside rival, could have been the pair.
    interval = limits.interval(delta, count * (count + 1) // 2)
    difference = a.test.value - b.test.value
    ahead = int(difference < 0 if metric.higher_is_better else difference > 0)
    decided = interval is not None and not interval.low <= 0 <= interval.high
    comparison = Comparison(
        _NAMES,
        metric.name,
        difference,
        interval,
        _NAMES[ahead] if decided else None,
        limits.note,
        lone_errors(a.test, b.test) if is_zero_one(a.test) else None,
    )
    evaluations = (
        replace(e, label=f"{name}: {e.model}") for name, (e, _) in zip(_NAMES, results, strict=True)
    )
    findings = {f.code: f for f in given}.values() if is_invalid(given) else results[ahead][1]
    return Report(evaluations=tuple(evaluations), comparison=comparison, findings=tuple(findings))
