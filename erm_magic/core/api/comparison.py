"""Two models on the same rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from erm_magic.core.api.answers import is_answers
from erm_magic.core.api.request import Request
from erm_magic.core.assess import assess
from erm_magic.core.assess.evaluation import discounted
from erm_magic.core.assess.holdout import is_doubted
from erm_magic.core.bounds.exact import is_zero_one
from erm_magic.core.bounds.heldout import difference_limits, lone_errors
from erm_magic.core.errors import InputError
from erm_magic.core.findings import is_invalid
from erm_magic.core.records.scores import Holdout, Witness
from erm_magic.core.results.bounds import Comparison
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

_NAMES = ("A", "B")


@heeding_signals(Exception)
def compare(
    model_a: Any,
    model_b: Any,
    X: Any = None,
    y: Any = None,
    *,
    train: Any = None,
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
    watched: Witness | None = None,
) -> Report:
    """Put an interval on the first model's true score minus the second's.

    The rows are paired, so errors that both models make cancel, and the interval is far
    narrower than two separate ones suggest. It is proved for a bounded per-row loss. The options
    are those of `bound`; ``n_models`` counts the models from which the pair was picked.
    In place of models and rows, it takes two lists of right and wrong answers.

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
    request = Request.among(locals())
    models = [model_a, model_b]
    if X is None and y is None and all(map(is_answers, models)):
        request = replace(request, watched=None)
        return _report(request.of_answers(models), request, delta)
    if X is None:
        raise InputError("Pass two models with held-out rows, or two lists of True and False.")
    return _report(request.of_models(models, *request.labelled(models, X, y)), request, delta)


@heeding_signals(Exception)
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
    watched: Witness | None = None,
) -> Report:
    """Compare two arrays of predictions for the same rows, as `compare` does two models.

    Examples
    --------
    >>> a, b = [0] * 20 + [1] * 980, [1] * 960 + [0] * 40
    >>> interval = compare_predictions([1] * 1000, a, b).comparison.interval
    >>> round(interval.low, 4), round(interval.high, 4)
    (0.0039, 0.0365)
    """
    request = Request.among(locals())
    return _report(request.of_predictions(y_true, [y_pred_a, y_pred_b]), request, delta)


def _report(records: Sequence[Holdout], request: Request, delta: float) -> Report:
    usages = request.usages(records)
    reports = [
        assess(record, replace(usage, candidates=max(usage.candidates, 2)), delta=delta)
        for record, usage in zip(records, usages, strict=True)
    ]
    a, b = (record.scored for record in records if record.scored)
    # Two models that watching counts are this pair, and none that it was picked from.
    count = request.n_models if usages[0].candidates <= 2 else usages[0].candidates
    given, usage = reports[0].findings + reports[1].findings, replace(usages[0], candidates=count)
    doubted = any(is_doubted(record, usage) or record.out_of_fold for record in records)
    limits = discounted(difference_limits(a, b, records[0].sample.units), given, doubted=doubted)
    # Any two of the candidates, or one of them and an outside rival, could have been the pair.
    interval = limits.interval(delta, int(count) * (int(count) + 1) // 2)
    difference = a.value - b.value
    ahead = int(difference < 0 if a.metric.higher_is_better else difference > 0)
    decided = interval is not None and not interval.low <= 0 <= interval.high
    comparison = Comparison(
        _NAMES,
        a.metric.name,
        difference,
        interval,
        _NAMES[ahead] if decided else None,
        limits.note,
        lone_errors(a, b) if is_zero_one(a) else None,
    )
    results = (report.evaluations[0] for report in reports)
    named = (
        replace(e, label=f"{name}: {e.model}") for name, e in zip(_NAMES, results, strict=True)
    )
    findings = {f.code: f for f in given}.values() if is_invalid(given) else reports[ahead].findings
    return Report(evaluations=tuple(named), comparison=comparison, findings=tuple(findings))
