"""Bounds from held-out rows: for a model, for candidates, for predictions and for losses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.api.answers import is_answers
from erm_magic.core.api.certificate import certify, doubted
from erm_magic.core.api.native import holds_labels
from erm_magic.core.api.request import Request, check_train
from erm_magic.core.api.search import bound_search
from erm_magic.core.assess import assess
from erm_magic.core.assess.evaluation import with_defaults
from erm_magic.core.assess.selection import max_t_bound, standings
from erm_magic.core.assess.subgroups import subgroups
from erm_magic.core.errors import InputError
from erm_magic.core.findings import is_about_model, is_invalid
from erm_magic.core.metrics import METRICS, as_targets, is_search, resolve_metric, score_losses
from erm_magic.core.metrics.metric import POSITIVE
from erm_magic.core.metrics.table import LOSS
from erm_magic.core.naming import describe_key, numbered
from erm_magic.core.records.scores import Holdout, Witness
from erm_magic.core.results.bounds import Selection
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals
from erm_magic.core.tensors import joined

_IN_TURN = "The models were tried one after another, so the theorem may not apply."


@heeding_signals(Exception)
def bound(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    train: Any = None,
    metric: Any = None,
    delta: float = 0.05,
    n_models: int = 1,
    adaptive: bool = False,
    method: str | None = None,
    weights: Any = None,
    groups: Any = None,
    ordered: bool = False,
    costs: Any = None,
    clip: float | None = None,
    loss_range: tuple[float, float] | None = None,
    pos_label: Any = None,
    average: str | None = None,
    labels: Any = None,
    by: Any = None,
    baseline: Any = None,
    findings: tuple[Finding, ...] = (),
    watched: Witness | None = None,
) -> Report:
    """Put an interval and a one-sided bound on a fitted model's true score.

    The rows must be independent, drawn like future ones, and new to the model. The result is
    ``proved`` where a finite-sample theorem applies, and ``approximate`` otherwise.

    Parameters
    ----------
    model : estimator, network or native booster, or a list or dict of them
        Several are candidates, and every interval allows for picking the best. With no ``X``,
        a fitted search goes to `bound_search`, and a model with ``train`` to `certify`. One
        True or False per row, alone, is an accuracy.
    X, y : array-like
        The held-out rows. A loader, a dataset, a DMatrix or a Pool holds its own labels.
    train : (X_train, y_train), or a loader or container, optional
        Adds the training score, the gap and a check for overlap.
    metric : str or callable, optional
        A name, a scikit-learn scoring name, scorer or metric function, or a function of
        ``(y_true, y_pred)`` that returns a number or one loss per row. By default, the
        metric of the model's ``score``.
    delta : float
        The chance that the interval, or the bound, is wrong.
    n_models : int
        How many models were scored on these rows, this one included.
    adaptive : bool
        Whether they were tried one after another, so that later ones could react to earlier
        scores. The result is then approximate.
    method : str, optional
        ``clopper-pearson``, ``gaffke``, ``kl``, ``hoeffding``, ``empirical-bernstein`` or
        ``realizable``. Choose it before seeing any result.
    weights, groups : array-like, optional
        Each row's weight, and its group. Rows of one group need not be independent.
    ordered : bool
        Whether the rows follow each other in time; they are then taken in blocks.
    costs : matrix, DataFrame or dict, optional
        The cost of each (true, predicted) pair. The metric is then the mean cost.
    clip : float, optional
        A cap on each row's loss, which makes the bound on the capped loss proved.
    loss_range : (low, high), optional
        The range that no row's loss can leave.
    pos_label, average, labels : optional
        As in scikit-learn. ``labels`` also names classes that the rows may lack.
    by : array-like, frame or column name, optional
        Each row's subgroup. Adds an evaluation for each, with intervals that hold together.
    baseline : array-like, fitted model, constant or column name, optional
        Your own rival, compared row by row. ``{name: baseline}`` names it.
    findings : tuple of Finding
        Faults that are known from elsewhere.
    watched : optional
        What watched cells know of these rows and models. The magics pass it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> report = bound(GaussianNB().fit(X[::2], y[::2]), X[1::2], y[1::2])
    >>> round(report.evaluations[0].bound.value, 3)
    0.9
    """
    request = Request.among(locals())
    if X is None and y is None and all(map(is_answers, (lists := _candidates(model)).values())):
        request = replace(request, watched=None)
        return _report(_named(request.of_answers([*lists.values()]), lists), request, delta, method)
    if X is None and y is None and (train is not None or is_search(model)):
        extras = [weights, groups, costs, clip, loss_range, pos_label, average, by, baseline]
        extras.append(None if is_search(model) else method)
        if ordered or any(option is not None for option in extras):
            raise InputError("These options need held-out rows. Pass X and y as well.")
        return _without_test_rows(model, request, delta, method)
    if X is None or (y is None and not holds_labels(X)):
        raise InputError("Pass held-out rows X and y, or train=(X_train, y_train) alone.")
    models = _candidates(model)
    test, trained = request.labelled([*models.values()], X, y)
    reports = []
    for part in request.per_output(test.y):
        records = part.of_models([*models.values()], test, trained)
        reports.append(_report(_named(records, models), part, delta, method))
    return _joined(reports)


def _named(records: Sequence[Holdout], labels: Iterable[str | None]) -> list[Holdout]:
    return [replace(one, label=label) for one, label in zip(records, labels, strict=True)]


def _joined(reports: Sequence[Report]) -> Report:
    """Return the reports on several outputs as one, with each kind of finding once."""
    if len(reports) == 1:
        return reports[0]
    findings: dict[tuple[str, str], Finding] = {}
    for report in reports:
        for found in report.findings:
            place = f"{report.evaluations[0].options}: " * is_about_model(found)
            own = replace(found, message=place + found.message)
            findings.setdefault((found.code, found.severity), own)
    evaluations = tuple(e for report in reports for e in report.evaluations)
    return Report(evaluations=evaluations, findings=tuple(findings.values()))


def _without_test_rows(model: Any, request: Request, delta: float, method: str | None) -> Report:
    if holds_labels(train := request.train):
        raise InputError("A certificate takes no loader or container. Pass held-out rows as well.")
    check_train(train)
    metric = request.metric
    options: dict[str, Any] = {"delta": delta, "n_models": request.n_models}
    if is_search(model):
        options |= {"findings": request.findings, "watched": request.watched}
        return bound_search(model, *(train or ()), metric=metric, method=method, **options)
    if metric is not None and not resolve_metric(metric).zero_one:
        raise InputError("A certificate bounds only the error rate. Pass held-out rows X and y.")
    report = certify(model, *train, labels=request.labels, **options)
    report = doubted(report, [*request.findings, *_fitted_steps(model, request)])
    (result,) = report.evaluations
    if result.bound and request.adaptive and result.candidates > 1:
        result = replace(result, bound=replace(result.bound, guarantee="approximate"))
        return replace(report, evaluations=(replace(result, notes=(*result.notes, _IN_TURN)),))
    return report


def _fitted_steps(model: Any, request: Request) -> Iterator[Finding]:
    """Yield a finding for each watched step that made the training rows from their labels."""
    if request.watched:
        (record,) = request.of_models([model], request.labelled([model], *request.train)[0], None)
        for step in (step for step in record.sample.rows.steps if step.learns != "inputs"):
            message = (
                f"{step.name} made these rows from their own labels, so no certificate holds. "
                "Score held-out rows."
            )
            yield Finding("preprocessing-leak", "invalid", message, len(record.sample), step.cell)


def _candidates(model: Any) -> dict[str | None, Any]:
    """Return the models by their labels."""
    if not isinstance(model, Mapping | list | tuple) or is_answers(model):
        return {None: model}
    if not model:
        raise InputError("There are no candidates. Pass at least one fitted model.")
    if not isinstance(model, Mapping):
        return {f"[{place}]": one for place, one in enumerate(model)}
    labels = numbered([describe_key(key) for key in model])
    return dict(zip(labels, model.values(), strict=True))


def _report(records: Sequence[Holdout], request: Request, delta: float, method: Any) -> Report:
    usages = request.usages(records, least=len(records))
    reports = [
        assess(record, usage, delta=delta, method=method)
        for record, usage in zip(records, usages, strict=True)
    ]
    report = (
        reports[0] if len(reports) == 1 else _ranked(records, reports, usages[0].candidates, delta)
    )
    if records[0].by is None:
        return report
    best = next((i for i, e in enumerate(report.evaluations) if e.standing == "best"), 0)
    slices = subgroups(records[best], reports[best], delta=delta, method=method, table=1)
    return replace(report, evaluations=report.evaluations + slices)


def _ranked(
    records: Sequence[Holdout], reports: Sequence[Report], count: int, delta: float
) -> Report:
    evaluations = with_defaults([report.evaluations[0] for report in reports], records)
    if spoiled := [report.findings for report in reports if is_invalid(report.findings)]:
        findings = {finding.code: finding for found in spoiled for finding in found}
        return Report(evaluations=tuple(evaluations), findings=tuple(findings.values()))
    scored, units = [one.scored for one in records if one.scored], records[0].sample.units
    ranks = standings(scored, delta=delta, candidates=count, units=units)
    best = ranks.index("best")
    plain = count == len(scored) and units.codes is None
    selection = Selection(
        str(evaluations[best].label),
        scored[best].metric.name,
        count,
        ranks.count("tied"),
        max_t_bound(scored, scored[best], delta) if plain else None,
    )
    ranked = (replace(e, standing=rank) for e, rank in zip(evaluations, ranks, strict=True))
    return Report(evaluations=tuple(ranked), selection=selection, findings=reports[best].findings)


@heeding_signals(Exception)
def bound_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    metric: Any = None,
    delta: float = 0.05,
    n_models: int = 1,
    adaptive: bool = False,
    method: str | None = None,
    weights: Any = None,
    groups: Any = None,
    ordered: bool = False,
    costs: Any = None,
    clip: float | None = None,
    loss_range: tuple[float, float] | None = None,
    pos_label: Any = None,
    average: str | None = None,
    labels: Any = None,
    by: Any = None,
    baseline: Any = None,
    findings: tuple[Finding, ...] = (),
    watched: Witness | None = None,
) -> Report:
    """Put an interval on the score of held-out predictions from any framework.

    The options are those of `bound`. With no ``metric``, labels and a column per class get
    accuracy, and other numbers get RMSE. Scores, logits and probabilities come as the positive
    class's column, or as a column per class in the order of ``labels`` (sorted by default).

    Examples
    --------
    >>> interval = bound_predictions([1] * 100, [1] * 87 + [0] * 13).evaluations[0].interval
    >>> round(interval.low, 4), round(interval.high, 4), interval.guarantee
    (0.788, 0.9289, 'proved')
    """
    parts = Request.among(locals()).per_output(y_true)
    return _joined([_report(p.of_predictions(y_true, [y_pred]), p, delta, method) for p in parts])


@heeding_signals(Exception)
def bound_losses(
    losses: Any,
    *,
    loss_range: tuple[float, float] | None = None,
    delta: float = 0.05,
    n_models: int = 1,
    adaptive: bool = False,
    method: str | None = None,
    weights: Any = None,
    groups: Any = None,
    ordered: bool = False,
    clip: float | None = None,
    by: Any = None,
    baseline: Any = None,
) -> Report:
    """Put an interval on the true mean of per-row losses.

    It is proved given a ``loss_range`` that no row can leave, or a ``clip``. The range is never
    read from the losses, except that booleans are 0-1 errors. Other options are those of `bound`.

    Examples
    --------
    >>> report = bound_losses([0] * 90 + [0.1] * 8 + [1] * 2, loss_range=(0, 1))
    >>> round(report.evaluations[0].bound.value, 4)
    0.0695
    """
    request, values = Request.among(locals()), as_targets(joined(losses, "losses"), "losses")
    signed = values.dtype.kind in "if" and bool(np.any(values < 0))
    metric = LOSS if signed else replace(LOSS, limits=POSITIVE)
    if (
        loss_range is None
        and clip is None
        and (values.dtype == bool or method == "clopper-pearson")
    ):
        metric = METRICS["error_rate"]
    elif loss_range is not None or clip is not None:
        metric = resolve_metric(LOSS, clip=clip, loss_range=loss_range)
    record = request.of_losses(score_losses(metric, values, weights=weights), losses)
    return _report([record], request, delta, method)
