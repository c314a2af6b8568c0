"""Bounds that hold for a whole class of models at once, from numbers or from a loss matrix."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.core.assess.evaluation import IN_ADVANCE, SAMPLING, with_limits
from erm_magic.core.bounds import growth, rademacher, tails
from erm_magic.core.bounds.exact import NOTES, OF_MEAN, check_method
from erm_magic.core.bounds.limits import Limits, check_count, check_delta, check_share, share
from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import METRICS, as_numbers, resolve_metric
from erm_magic.core.metrics.losses import within_range
from erm_magic.core.metrics.table import LOSS
from erm_magic.core.results.bounds import Formula, Theory
from erm_magic.core.results.evaluation import Bound, Evaluation
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

# An upper bound on the risk, given the empirical risk, the rows and ln δ.
Upper = Callable[[float, int, float], float]
HYPERGEOMETRIC = "Leboeuf, LeBlanc and Marchand's hypergeometric bound from the growth function."
ASSUMED = ("independent rows", SAMPLING, IN_ADVANCE)
_FIXED_CLASS = "the class was fixed before the rows were seen, and is counted in full"
_MOST_ROWS = 10**9
_MOST_PLOTTED = 10**7


def tabulate(
    uppers: Mapping[str, Upper], chosen: str, risk: float, n: int, log_delta: float
) -> Theory:
    """Return each bound at ``n`` rows, and from a tenth to a hundred times as many."""
    spaced = np.geomspace(max(n / 10, 1), max(min(100 * n, _MOST_PLOTTED), n), 19)
    sizes = tuple(sorted({n, *(round(size) for size in spaced.tolist())}))
    curves = {
        name: tuple(upper(risk, m, log_delta) for m in sizes) for name, upper in uppers.items()
    }
    at = sizes.index(n)
    return Theory(sizes, tuple(Formula(k, c[at], c, k == chosen) for k, c in curves.items()))


def growth_bounds(tau: growth.Growth) -> dict[str, Upper]:
    """Return the tight and the textbook bound for a growth function."""
    return {
        "hypergeometric": lambda r, n, ld: growth.hypergeometric(round(r * n), n, tau, ld),
        "vapnik-chervonenkis": lambda r, n, ld: min(1.0, r + growth.vc_deviation(n, tau, ld)),
    }


def _with_excess(theory: Theory, deviation: float, optimization: float, span: float) -> Theory:
    """Add the basic inequality: ERM is within 2Δ, plus its slack, of the best of its class."""
    excess = min(span, 2 * deviation + optimization)
    return replace(theory, deviation=deviation, excess_risk=excess, optimization=optimization)


def bound_class(
    *,
    n: int,
    risk: float | None = None,
    errors: int | None = None,
    n_models: int = 1,
    vc_dim: int | None = None,
    delta: float = 0.05,
    method: str | None = None,
    optimization: float = 0.0,
) -> Report:
    """Bound the risk of any model of a class that was fixed before ``n`` independent rows.

    The report shows the textbook forms beside the tight one, and bounds the excess risk of
    empirical risk minimization.

    Parameters
    ----------
    n : int
        The number of rows, at most a billion.
    risk, errors : float or int
        One of them: the mean of any loss in [0, 1], or the count of 0-1 errors.
    n_models : int
        The size of a finite class; ``10**400`` is fine.
    vc_dim : int, optional
        The VC dimension of a class of binary classifiers. Needs ``errors``.
    delta : float
        The chance that the bound is wrong.
    method : str, optional
        ``clopper-pearson`` (the default for ``errors``), ``kl`` (for ``risk``), ``hoeffding``,
        or ``realizable`` for zero risk.
    optimization : float
        How far the model's empirical risk may be above the least in its class.

    Examples
    --------
    >>> report = bound_class(n=1000, risk=0, n_models=1000, method="hoeffding")
    >>> round(report.evaluations[0].bound.value, 4)
    0.0704
    """
    n, delta = check_count(n, "n", most=_MOST_ROWS), check_delta(delta)
    n_models = check_count(n_models, "n_models")
    if (risk is None) == (errors is None):
        raise InputError("Pass either a mean loss, as in risk=0.1, or a count, as in errors=100.")
    if errors is not None:
        risk = check_count(errors, "errors", least=0, most=n) / n
    risk, log_delta = check_share(risk, "risk"), share(delta, n_models)
    check_method(method)
    metric = METRICS["error_rate"]
    if vc_dim is None:
        name, uppers = "Finite class", _finite_bounds(risk, counted=errors is not None)
        deviation = math.sqrt(-share(delta, 2 * n_models) / (2 * n))
    elif errors is None or method is not None:
        raise InputError("vc_dim needs a count of 0-1 errors, as in errors=100, and no method.")
    else:
        tau = growth.vc_growth(check_count(vc_dim, "vc_dim", most=_MOST_ROWS))
        name, uppers = f"Class of VC dimension {int(vc_dim):,}", growth_bounds(tau)
        deviation = growth.uniform_deviation(n, tau, log_delta)
        metric = replace(metric, limits=(0, 0.5))  # A coin does as well as that.
    method = _choose(method, uppers, counted=errors is not None)
    upper = uppers[method]
    # The same bound on the complementary losses gives the lower end.
    limits = Limits(
        lambda ld: 1 - upper(1 - risk, n, ld),
        lambda ld: upper(risk, n, ld),
        method,
        "proved",
        NOTES.get(method, HYPERGEOMETRIC),
    )
    loss = "risk" if errors is None else metric.name
    assumed = (*ASSUMED, _FIXED_CLASS, *["every loss lies in [0, 1]"] * (errors is None))
    evaluation = Evaluation(name, "class", loss, risk, n, assumptions=assumed)
    theory = tabulate(uppers, method, risk, n, log_delta)
    return Report(
        evaluations=(with_limits(evaluation, limits, metric, delta, n_models),),
        theory=_with_excess(theory, deviation, check_share(optimization, "optimization"), 1.0),
    )


def _finite_bounds(risk: float, *, counted: bool) -> dict[str, Upper]:
    """Return the bounds that apply, the tightest first."""
    uppers: dict[str, Upper] = {}
    if counted:
        uppers["clopper-pearson"] = lambda r, n, ld: tails.clopper_pearson(round(r * n), n, ld)
    return uppers | {name: f for name, f in OF_MEAN.items() if name != "realizable" or not risk}


def _choose(method: str | None, uppers: Mapping[str, Upper], *, counted: bool) -> str:
    if method is None or (method == "gaffke" and counted):
        return next(iter(uppers))
    if method in uppers:
        return method
    needs = {"realizable": "zero risk", "clopper-pearson": "a count, as in errors=100"}
    raise InputError(
        f"method={got(method)} needs {needs.get(method, 'the per-row losses')}. Use method='kl'."
    )


@heeding_signals(Exception)
def bound_rademacher(
    loss_matrix: Any,
    *,
    loss_range: tuple[float, float],
    delta: float = 0.05,
    optimization: float = 0.0,
) -> Report:
    """Bound the risk of the best of many models by their Rademacher complexity on the rows.

    It gains on a finite-class bound when the models are very many and much alike. The matrix
    must hold the whole class, fixed before the rows were seen.

    Parameters
    ----------
    loss_matrix : array of shape (rows, models)
        Each model's loss on each row.
    loss_range : (low, high)
        The range that no loss can leave.
    delta : float
        The chance that the bound is wrong. A tenth of it pays for sampling the random signs.
    optimization : float
        How far your model's empirical risk may be above the least, for its excess risk.

    Examples
    --------
    >>> losses = np.random.default_rng(0).random((5000, 20)) < 0.1
    >>> round(bound_rademacher(losses, loss_range=(0, 1)).evaluations[0].bound.value, 2)
    0.17
    """
    delta, losses = check_delta(delta), as_numbers(loss_matrix, "loss_matrix")
    if loss_range is None:
        raise InputError("loss_range must be declared in advance, as in loss_range=(0, 1).")
    metric = resolve_metric(LOSS, loss_range=loss_range)
    (low, high), n = metric.limits, len(losses)
    span, scaled = high - low, (within_range(metric, losses).reshape(n, -1) - low) / (high - low)
    best, models = int(scaled.mean(axis=0).argmin()), scaled.shape[1]
    risk, log_delta = float(scaled[:, best].mean()), math.log(delta)
    estimate, margin = rademacher.complexity(scaled, share(delta, 10))

    def gap(size: int, log_delta: float) -> float:
        scaled_complexity = max(estimate + margin, 0) * math.sqrt(n / size)
        return rademacher.deviation(scaled_complexity, size, log_delta + math.log(0.9))

    uppers: dict[str, Upper] = {
        "rademacher": lambda r, m, ld: low + span * min(1.0, r + gap(m, ld)),
        "kl": lambda r, m, ld: low + span * tails.kl(r, m, ld - math.log(models)),
        "hoeffding": lambda r, m, ld: low + span * tails.hoeffding(r, m, ld - math.log(models)),
    }
    value = uppers["rademacher"](risk, n, log_delta)
    evaluation = Evaluation(
        f"Column {best}, the best of {models:,}",
        "class",
        "risk",
        low + span * risk,
        n,
        higher_is_better=False,
        bound=Bound(value, "upper", delta, "rademacher", "proved", value >= high),
        candidates=models,
        assumptions=(*ASSUMED, _FIXED_CLASS, "the loss's range was fixed in advance"),
        notes=(
            f"The empirical Rademacher complexity is about {span * estimate:.3g}. The bound adds "
            f"{span * margin:.2g} to it for sampling the signs.",
        ),
    )
    slack = span * check_share(optimization / span, "optimization")
    theory = tabulate(uppers, "rademacher", risk, n, log_delta)
    theory = _with_excess(theory, span * gap(n, share(delta, 2)), slack, span)
    return Report(evaluations=(evaluation,), theory=theory)
